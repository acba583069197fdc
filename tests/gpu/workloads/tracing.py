"""Kernels' times, from PyTorch's profiler."""

import os
import time
import zlib

import torch
from analysis.kernel_time import Kernel
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity

from workloads.device import ON_GPU

# The profiler drops what its clock puts outside the trace.
MARGIN_SECONDS = 0.05

running: list[torch.profiler.profile] = []


def start() -> None:
    # Some versions of CUPTI crash when they start again after a teardown, and a tenant is traced twice.
    os.environ["TEARDOWN_CUPTI"] = "0"
    profile = torch.profiler.profile(activities=[ProfilerActivity.CUDA if ON_GPU else ProfilerActivity.CPU])
    profile.start()
    running.append(profile)
    time.sleep(MARGIN_SECONDS)


def stop() -> list[Kernel]:
    time.sleep(MARGIN_SECONDS)
    profile = running.pop()
    profile.stop()
    # These raw events cost seconds less than profile.events(), which builds a tree of them.
    return sorted(
        # Template names are long, and there may be 100,000.
        Kernel(event.start_ns(), event.duration_ns(), zlib.crc32(event.name().encode()))
        for event in profile.profiler.kineto_results.events()
        if event.device_type() == (DeviceType.CUDA if ON_GPU else DeviceType.CPU)
        and not event.name().startswith(("Memcpy", "Memset"))
    )

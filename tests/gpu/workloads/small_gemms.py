"""Products so small that the host's cost of each call is all that counts."""

import gc
import time
from functools import cache

import torch
from analysis.samples import spread

from workloads.device import DEVICE, HALF, synchronize

# Fewer than the driver's queue holds, so that no call waits for room in it.
CALLS_BETWEEN_WAITS = 200


@cache
def matrices() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.zeros(64, 64, dtype=HALF, device=DEVICE), torch.zeros(64, 64, dtype=HALF, device=DEVICE)


def loop(seconds: float) -> dict[str, int]:
    """Returns the nanoseconds of a call."""
    factor, product = matrices()
    calls: list[int] = []
    # A collection would be the worst call.
    gc.disable()
    began = time.perf_counter_ns()
    while not calls or time.perf_counter_ns() - began < seconds * 1e9:
        for _ in range(CALLS_BETWEEN_WAITS):
            before = time.perf_counter_ns()
            torch.mm(factor, factor, out=product)
            calls.append(time.perf_counter_ns() - before)
        synchronize()
    spent = time.perf_counter_ns() - began
    gc.enable()
    return spread(calls) | {"mean_with_waits": spent // len(calls)}


def start_late(delay: float) -> float:
    """Makes a context and loads cuBLAS, and returns the seconds that this took."""
    time.sleep(delay)
    began = time.monotonic()
    loop(0)
    return round(time.monotonic() - began, 2)

"""Which card and driver this is, and whom NVML sees on it."""

import os
import uuid
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p, create_string_buffer
from typing import Any

from probes import signatures
from probes.driver import MIB, call, context, device, get
from probes.memory import allocate

# The kernel's fixed inode for the first PID namespace.
HOST_PID_NAMESPACE = 0xEFFFFFFC


def card_uuid() -> str:
    raw = create_string_buffer(16)
    call("cuDeviceGetUuid", raw, device())
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"


def card() -> dict[str, Any]:
    name = create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device())
    attribute = signatures.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    return {
        "name": name.value.decode(),
        "uuid": card_uuid(),
        "memory_mib": get(c_size_t, "cuDeviceTotalMem_v2", device()) // MIB,
        "multiprocessors": get(c_int, "cuDeviceGetAttribute", attribute, device()),
    }


def driver() -> dict[str, str]:
    version, cuda = create_string_buffer(96), get(c_int, "cuDriverGetVersion")
    call("nvmlInit_v2")
    call("nvmlSystemGetDriverVersion", version, len(version))
    return {"version": version.value.decode(), "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}"}


def listed_pids() -> list[int]:
    handle, processes = c_void_p(), (signatures.ProcessInfo * 256)()
    count = c_uint(len(processes))
    call("nvmlInit_v2")
    call("nvmlDeviceGetHandleByUUID", card_uuid().encode(), byref(handle))
    call("nvmlDeviceGetComputeRunningProcesses_v3", handle, byref(count), processes)
    return [process.pid for process in processes[: count.value]]


def own_listing() -> dict[str, Any]:
    """NVML's list before and after this process takes memory on the card."""
    before = listed_pids()
    context()
    allocate(MIB)
    return {
        "pid": os.getpid(),
        "in_host_namespace": os.stat("/proc/self/ns/pid").st_ino == HOST_PID_NAMESPACE,
        "before": before,
        "after": listed_pids(),
    }

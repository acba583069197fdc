"""Allocations and copies."""

import time
from ctypes import addressof, byref, c_size_t, c_uint64, create_string_buffer, memset
from statistics import median
from typing import Any

from probes import signatures
from probes.driver import MIB, DriverError, Unsupported, answer_of, call, context, create, device, get, used_bytes
from probes.stream import spin_stream


def allocate(size: int) -> int:
    return int(get(c_uint64, "cuMemAlloc_v2", size))


def granularity() -> dict[str, int | str]:
    location = signatures.Location(signatures.CU_MEM_LOCATION_TYPE_DEVICE, device())
    properties = signatures.AllocationProperties(type=signatures.CU_MEM_ALLOCATION_TYPE_PINNED, location=location)

    def ask(option: int) -> int | str:
        return answer_of(lambda: int(get(c_size_t, "cuMemGetAllocationGranularity", byref(properties), option)))

    return {
        "minimum": ask(signatures.CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "recommended": ask(signatures.CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
    }


def footprint(size: int) -> dict[str, Any]:
    """What buffers of one size take of the card, and how close together they lie."""
    count, before = max(min(128 * MIB // size, 8192), 16), used_bytes()
    buffers = [allocate(size)]
    first = used_bytes() - before
    buffers = sorted(buffers + [allocate(size) for _ in range(count - 1)])
    taken = used_bytes() - before
    for buffer in buffers:
        call("cuMemFree_v2", buffer)
    return {
        "buffers": count,
        "first_takes": first,
        "each_takes": round(taken / count),
        "least_stride": min(after - buffer for buffer, after in zip(buffers, buffers[1:], strict=False)),
        "kept_after_free": used_bytes() - before,
    }


def fill(size: int, most_bytes: int) -> dict[str, Any]:
    """Allocates buffers until one is refused, and keeps them."""
    context()
    for count in range(most_bytes // size):
        try:
            allocate(size)
        except DriverError as error:
            if error.code != signatures.CUDA_ERROR_OUT_OF_MEMORY:
                raise
            return {"buffers": count, "refused": True}
    return {"buffers": most_bytes // size, "refused": False}


def small_buffers() -> None:
    """Takes them from the driver, since a framework's allocator would hide them in a few large ones."""
    context()
    for size in (100, 5000, 70_000, 300_000) * 1000:
        allocate(size)


def small_arrays() -> None:
    context()
    for side in (4, 17, 64, 100) * 500:
        create("cuArrayCreate_v2", byref(signatures.ArrayDescriptor(side, side, signatures.CU_AD_FORMAT_FLOAT, 1)))


def copy_ns_per_gi(pinned: bool) -> int:
    size, stream = 128 * MIB, spin_stream()
    pageable = create_string_buffer(0 if pinned else size)
    source, target = create("cuMemHostAlloc", size, 0) if pinned else addressof(pageable), allocate(size)
    memset(source, 1, size)

    def copy() -> int:
        began = time.perf_counter_ns()
        try:
            call("cuMemcpyHtoDAsync_v2", target, source, size, stream.handle)
        except Unsupported:
            call("cuMemcpyHtoD_v2", target, source, size)
        stream.synchronize()
        return time.perf_counter_ns() - began

    return round(median(copy() for _ in range(5)) * (1024 * MIB / size))

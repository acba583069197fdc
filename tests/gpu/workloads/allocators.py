"""Each library's allocator, asked for more than the limit."""

import ctypes
from collections.abc import Callable
from typing import Any

from probes.driver import MIB

CHUNK_MIB = 128


def fill(allocate: Callable[[], object], limit_mib: int) -> dict[str, Any]:
    """Allocates chunks until refused, or until well past the limit."""
    held: list[object] = []
    refusal = ""
    try:
        while len(held) * CHUNK_MIB <= 2 * limit_mib:
            held.append(allocate())
    except (MemoryError, RuntimeError, ValueError) as error:
        refusal = str(error)[:200]
    return {"got_mib": len(held) * CHUNK_MIB, "refusal": refusal}


def runtime(limit_mib: int) -> dict[str, Any]:
    """Calls the CUDA runtime that PyTorch brings, with no allocator between."""
    import torch

    torch.cuda.init()
    with open("/proc/self/maps", encoding="utf-8") as maps:
        cudart = ctypes.CDLL(next(line.split()[-1] for line in maps if "libcudart" in line))

    def allocate() -> object:
        pointer = ctypes.c_void_p()
        if code := cudart.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(CHUNK_MIB * MIB)):
            raise MemoryError(f"cudaMalloc: error {code}")
        return pointer

    return {"size_mib": torch.cuda.mem_get_info()[1] // MIB} | fill(allocate, limit_mib)


def pytorch(limit_mib: int) -> dict[str, Any]:
    """Fills the share twice, so what was freed must have been refunded."""
    import torch

    def allocate() -> object:
        return torch.ones(CHUNK_MIB * MIB, dtype=torch.uint8, device="cuda")

    first = fill(allocate, limit_mib)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    again = fill(allocate, limit_mib)
    size_mib = torch.cuda.get_device_properties(0).total_memory // MIB
    return first | {"again_mib": again["got_mib"], "size_mib": size_mib}


def jax(limit_mib: int) -> dict[str, Any]:
    import jax as library

    # With no GPU this raises, where an array would go to the CPU.
    with library.default_device(library.devices("gpu")[0]):
        return fill(lambda: library.numpy.ones(CHUNK_MIB * MIB, dtype="uint8").block_until_ready(), limit_mib)


def cupy(limit_mib: int) -> dict[str, Any]:
    import cupy as library

    return fill(lambda: library.empty(CHUNK_MIB * MIB, dtype="uint8"), limit_mib)

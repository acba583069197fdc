"""What runs under the limiter on a real GPU. Each case prints one line of JSON."""

import ctypes
import json
import sys
import time
from collections.abc import Callable
from typing import Any

MIB = 1 << 20
CHUNK_MIB = 128
Result = dict[str, Any]


def fill(allocate: Callable[[], object], limit_mib: int) -> Result:
    """Allocates chunks until refused, or until well past the limit."""
    held: list[object] = []
    refusal = ""
    try:
        while len(held) * CHUNK_MIB <= 2 * limit_mib:
            held.append(allocate())
    except (MemoryError, RuntimeError, ValueError) as error:
        refusal = str(error)[:200]
    return {"got_mib": len(held) * CHUNK_MIB, "refusal": refusal}


def runtime(limit_mib: int) -> Result:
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


def pytorch(limit_mib: int) -> Result:
    import torch

    def allocate() -> object:
        return torch.ones(CHUNK_MIB * MIB, dtype=torch.uint8, device="cuda")

    first = fill(allocate, limit_mib)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    again = fill(allocate, limit_mib)
    return again | {
        "size_mib": torch.cuda.get_device_properties(0).total_memory // MIB,
        "got_mib": min(first["got_mib"], again["got_mib"]),
    }


def jax(limit_mib: int) -> Result:
    import jax.numpy as numpy

    return fill(lambda: numpy.ones(CHUNK_MIB * MIB, dtype="uint8").block_until_ready(), limit_mib)


def cupy(limit_mib: int) -> Result:
    import cupy as library

    return fill(lambda: library.empty(CHUNK_MIB * MIB, dtype="uint8"), limit_mib)


def graphs(_: int) -> Result:
    import torch

    value = torch.zeros(1 << 20, device="cuda")
    value += 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        value += torch.ones_like(value)
    for _ in range(500):
        graph.replay()
    return {"right": bool((value == 501).all())}


def compiled(_: int) -> Result:
    import torch

    def plain(x: torch.Tensor) -> torch.Tensor:
        return (x.sin() + x.cos()).sum(dim=1)

    data = torch.rand(512, 512, device="cuda")
    return {"right": torch.allclose(torch.compile(plain)(data), plain(data), rtol=1e-3)}


def workers(_: int) -> Result:
    """Forks loader processes from one that has used CUDA."""
    import torch

    total = torch.zeros((), device="cuda")
    for batch in torch.utils.data.DataLoader(range(1000), batch_size=10, num_workers=4, pin_memory=True):
        total += batch.cuda(non_blocking=True).sum()
    return {"right": total.item() == 499500}


def rate(step: Callable[[], object], start_at: int, seconds: float) -> Result:
    """Steps a second, from a moment that the processes of one test agree on."""
    import torch

    def run(until: float) -> float:
        count, began = 0, time.time()
        while time.time() < until:
            for _ in range(8):
                step()
            torch.cuda.synchronize()
            count += 8
        return count / (time.time() - began)

    run(max(start_at, time.time() + 2))
    return {"rate": run(time.time() + seconds)}


def busy(start_at: int) -> Result:
    """Is bound by memory, not by power, so its rate follows its GPU time."""
    import torch

    data = torch.ones(256 * MIB, dtype=torch.float32, device="cuda")
    return rate(lambda: data.mul_(1.0), start_at, 6)


def training(start_at: int) -> Result:
    import torch

    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.rand(32, 128, 512, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        model(data).square().mean().backward()
        optimizer.step()

    return rate(step, start_at, 5)


CASES: dict[str, Callable[[int], Result]] = {
    case.__name__: case for case in (runtime, pytorch, jax, cupy, graphs, compiled, workers, busy, training)
}

if __name__ == "__main__":
    print(json.dumps(CASES[sys.argv[1]](int(sys.argv[2]))))

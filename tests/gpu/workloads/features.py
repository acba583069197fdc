"""Features of PyTorch that a limiter could break. Each says whether its result was right."""

import torch

from workloads.device import DEVICE, ON_GPU

# A graph's memory stays charged only while it lives.
graphs: list[object] = []


def graph() -> bool:
    value = torch.zeros(1 << 20, device=DEVICE)
    # Loads the kernels before the capture.
    value += torch.ones_like(value)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        value += torch.ones_like(value)
    for _ in range(500):
        captured.replay()
    graphs.append(captured)
    return bool((value == 501).all())


def compiled() -> bool:
    def plain(x: torch.Tensor) -> torch.Tensor:
        return (x.sin() + x.cos()).sum(dim=1)

    data = torch.rand(512, 512, device=DEVICE)
    return bool(torch.allclose(torch.compile(plain)(data), plain(data), rtol=1e-3))


def loader() -> bool:
    """Forks loader processes from one that has used CUDA."""
    total = torch.zeros((), device=DEVICE)
    batches = torch.utils.data.DataLoader(
        range(1000), batch_size=10, num_workers=4, pin_memory=ON_GPU, multiprocessing_context="fork"
    )
    for batch in batches:
        total += batch.to(DEVICE, non_blocking=True).sum()
    return bool(total.item() == 499500)

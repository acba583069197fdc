"""The device that PyTorch uses. The kit's own tests choose the CPU, and smaller sizes with it."""

import os

import torch

DEVICE = os.environ.get("KERF_TEST_TORCH_DEVICE", "cuda")
ON_GPU = DEVICE == "cuda"
HALF = torch.float16 if ON_GPU else torch.float32


def scaled(size: int) -> int:
    return size if ON_GPU else max(size // 32, 1)


def synchronize() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def imported() -> None:
    """Returns once PyTorch is imported, with no context made."""


def start() -> dict[str, str | None]:
    """Makes the context."""
    torch.ones(1, device=DEVICE).item()
    return {"torch": torch.__version__, "cuda": torch.version.cuda, "device": DEVICE}

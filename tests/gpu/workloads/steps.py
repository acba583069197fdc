"""Work that repeats. Each step of one kind launches the same kernels in the same order.

The data are zeros, which draw little power: a card that is always busy then runs at the clock of one that isn't.
"""

import time
from collections.abc import Callable
from functools import cache

import torch
from torch.nn import functional

from workloads.device import DEVICE, HALF, scaled, synchronize

Step = Callable[[], object]


def zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=HALF, device=DEVICE)


def mixed_gemms() -> Step:
    """Many short products and a few long ones. Those that differ only in depth can have one launch shape."""
    sizes = [(8192, 8192, 32768), (8192, 8192, 8192), (2048, 2048, 65536), (4096, 4096, 4096)]
    sizes += [(2048, 2048, 2048), (2048, 2048, 512), (2048, 2048, 8192), (256, 256, 256)] * 16
    made = {size: [scaled(side) for side in size] for size in sizes}
    operands = {size: (zeros(m, k), zeros(k, n), zeros(m, n)) for size, (m, n, k) in made.items()}

    def step() -> None:
        for left, right, product in map(operands.__getitem__, sizes):
            torch.mm(left, right, out=product)

    return step


class Layer:
    """A decoder layer with its cache of keys and values."""

    HEAD = 128

    def __init__(self, width: int, tokens: int) -> None:
        self.project, self.merge = zeros(3 * width, width), zeros(width, width)
        self.up, self.down = zeros(4 * width, width), zeros(width, 4 * width)
        self.cache = zeros(2, 1, width // self.HEAD, tokens, self.HEAD)

    def __call__(self, x: torch.Tensor, first: int) -> torch.Tensor:
        count, width = x.shape
        parts = functional.linear(x, self.project).view(1, count, 3, -1, self.HEAD).permute(2, 0, 3, 1, 4)
        self.cache[:, :, :, first : first + count] = parts[1:]
        keys, values = self.cache[:, :, :, : first + count]
        mixed = functional.scaled_dot_product_attention(parts[0], keys, values, is_causal=first == 0)
        x = x + functional.linear(mixed.transpose(1, 2).reshape(count, width), self.merge)
        return x + functional.linear(functional.gelu(functional.linear(x, self.up)), self.down)


def prefill_and_decode() -> Step:
    """One request to a language model: a long prompt, then tokens one by one."""
    width, prompt_tokens, new_tokens = scaled(8192), scaled(1024), 12
    layers = [Layer(width, prompt_tokens + new_tokens) for _ in range(2)]
    prompt = zeros(prompt_tokens, width)

    def step() -> None:
        x = prompt
        for first in (0, *range(prompt_tokens, prompt_tokens + new_tokens)):
            for layer in layers:
                x = layer(x, first)
            x = x[-1:]

    return step


def streaming() -> Step:
    """Is bound by memory, not by power, so its rate follows its GPU time."""
    data = torch.ones(scaled(256 << 20), device=DEVICE)
    return lambda: [data.mul_(1.0) for _ in range(8)]


def training() -> Step:
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.rand(scaled(32), scaled(128), 512, device=DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        model(data).square().mean().backward()
        optimizer.step()

    return step


@cache
def step_of(kind: str) -> Step:
    return {make.__name__: make for make in (mixed_gemms, prefill_and_decode, streaming, training)}[kind]()


def warm_up(kind: str) -> None:
    for _ in range(3):
        step_of(kind)()
    synchronize()


def run(kind: str, seconds: float) -> tuple[int, float]:
    """Returns the number of steps, and the seconds that they took."""
    step, count, began = step_of(kind), 0, time.monotonic()
    while not count or time.monotonic() - began < seconds:
        step()
        synchronize()
        count += 1
    return count, time.monotonic() - began


def rate(kind: str, lead_in: float, seconds: float) -> float:
    """Steps a second. It goes on after its window, so that a neighbour's window ends beside it too."""
    run(kind, lead_in)
    count, spent = run(kind, seconds)
    run(kind, lead_in / 2)
    return count / spent

"""A process's part of the GPU, from a profiler's trace.

A trace has only a start and an end for each kernel, so a kernel that was preempted seems to last through the
other process's slices too. Such a kernel is counted at the length that it has when its process is alone.
"""

import sys
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

LEAD_IN_NS = 1_000_000_000
LEAD_OUT_NS = 500_000_000


class Kernel(NamedTuple):
    start: int
    duration: int
    name_hash: int


class Trace(NamedTuple):
    """Whole steps, with their kernels in order of their starts."""

    steps: int
    seconds: float
    kernels: Sequence[Kernel]


def one_step(alone: Trace) -> list[Kernel]:
    """The usual length of each kernel of a step. Its place tells it apart: one name and grid may have any length."""
    each, left_over = divmod(len(alone.kernels), alone.steps)
    if not each or left_over:
        raise ValueError(f"the profiler saw {len(alone.kernels)} kernels in {alone.steps} equal steps")
    columns = (alone.kernels[place::each] for place in range(each))
    return [Kernel(0, round(median(kernel.duration for kernel in column)), column[0].name_hash) for column in columns]


def was_preempted(duration: int, alone: int) -> bool:
    return duration > 1.1 * alone + 20_000


def covered(kernels: Iterable[Kernel], begin: int, end: int) -> int:
    """The time from begin to end in which any of the kernels was running."""
    total = 0
    for kernel in kernels:
        if (until := min(kernel.start + kernel.duration, end)) > begin:
            total += max(until - max(kernel.start, begin), 0)
            begin = until
    return total


def raw_percent(trace: Trace, lead_in: int = 0, lead_out: int = 0) -> float:
    """Is right for a process that is alone. The lead-in leaves out the time that a share has saved up."""
    if not trace.kernels:
        raise ValueError("the profiler saw no kernel")
    first, last = trace.kernels[0], trace.kernels[-1]
    begin, end = first.start + lead_in, last.start + last.duration - lead_out
    if end <= begin:
        raise ValueError("the trace is no longer than its lead-in and lead-out")
    return round(100 * covered(trace.kernels, begin, end) / (end - begin), 2)


def own_percent(trace: Trace, alone: Trace, lead_in: int = LEAD_IN_NS, lead_out: int = LEAD_OUT_NS) -> dict[str, Any]:
    """Is right beside a neighbour too."""
    raw = raw_percent(trace, lead_in, lead_out)
    try:
        usual = one_step(alone) * trace.steps
    except ValueError:
        usual = []
    if [kernel.name_hash for kernel in usual] != [kernel.name_hash for kernel in trace.kernels]:
        # The profiler lost some. Every step is then counted at its length alone, over the whole trace.
        step_seconds = covered(alone.kernels, 0, sys.maxsize) / 1e9 / alone.steps
        percent = round(100 * trace.steps * step_seconds / trace.seconds, 2)
        return {"percent": percent, "raw_percent": raw, "method": "by steps", "kernels": len(trace.kernels)}
    own, undisturbed = [], []
    for kernel, same in zip(trace.kernels, usual, strict=True):
        if was_preempted(kernel.duration, same.duration):
            own.append(kernel._replace(duration=same.duration))
        else:
            own.append(kernel)
            undisturbed.append(kernel.duration / max(same.duration, 1))
    return {
        "percent": raw_percent(trace._replace(kernels=own), lead_in, lead_out),
        "raw_percent": raw,
        "method": "by kernels",
        "kernels": len(own),
        "preempted": len(own) - len(undisturbed),
        # Far from 1, the card ran at another clock than it did alone.
        "undisturbed_to_alone": round(median(undisturbed), 3) if undisturbed else None,
    }

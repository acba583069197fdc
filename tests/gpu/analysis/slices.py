"""The GPU's turns, as one of two busy processes sees them."""

from collections.abc import Sequence
from statistics import mean, median
from typing import NamedTuple


class Turns(NamedTuple):
    samples: int
    slice_ns: int
    switch_ns: int


def turns(runs: Sequence[Sequence[int]], usual_ns: float) -> Turns:
    """Finds the turns in runs of equal steps, each of which takes usual_ns alone.

    A step that took over twice that holds a pause: the neighbour's slice and two switches. The steps from one
    pause to the next make up a slice.
    """
    slices, pauses = [], []
    for steps in runs:
        paused = [index for index, step in enumerate(steps) if step > 2 * usual_ns]
        pauses += [steps[index] - usual_ns for index in paused]
        slices += [sum(steps[before + 1 : after]) + usual_ns for before, after in zip(paused, paused[1:], strict=False)]
    if len(slices) < 3:
        raise ValueError(f"only {len(pauses)} pauses: the two processes took no turns, or very long ones")
    # A slice is counted in whole steps, so only a mean is finer than one. A third process makes outliers.
    middle = sorted(slices)[len(slices) // 2]
    length = mean(each for each in slices if abs(each - middle) <= 1.5 * usual_ns)
    return Turns(len(slices), round(length), max(round((median(pauses) - length) / 2), 0))


def waits_for_turn(alone_ns: Sequence[int], beside_ns: Sequence[int], slice_ns: int) -> bool:
    """An event that waits for a neighbour's slice to end is late by half of one on average."""
    return median(beside_ns) - median(alone_ns) > slice_ns / 8

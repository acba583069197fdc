"""Summaries of samples."""

from collections.abc import Sequence


def spread(samples: Sequence[int]) -> dict[str, int]:
    ordered = sorted(samples)
    return {
        "count": len(ordered),
        "least": ordered[0],
        "median": ordered[len(ordered) // 2],
        "mean": round(sum(ordered) / len(ordered)),
        "p99": ordered[len(ordered) * 99 // 100],
        "worst": ordered[-1],
    }

"""Whose PIDs NVML lists."""

from collections.abc import Sequence


def kind_of(pid: int, in_host_namespace: bool, before: Sequence[int], after: Sequence[int]) -> str:
    """Judges by the lists before and after a process took memory on the card."""
    added = set(after) - set(before)
    if pid in added:
        return "can't tell: the process is in the host's namespace" if in_host_namespace else "container"
    if len(after) <= len(before) and not added:
        return "not listed"
    return "host" if added - {0} else "listed with no PID"

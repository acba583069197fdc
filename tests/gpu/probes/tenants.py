"""Processes that use the GPU in a known way."""

import itertools
import threading
import time
from collections.abc import Sequence

from probes.driver import call, context
from probes.stream import has_fired, new_event, spin_stream

latest_busy_event: list[int] = []


def idle() -> None:
    """Has a context and has launched a kernel."""
    spin_stream()


def stay_busy() -> None:
    """Keeps long kernels queued until the process's main thread ends."""
    stream, primary = spin_stream(), context()
    events = [new_event() for _ in range(4)]

    def queue(event: int) -> None:
        stream.launch(100_000_000)
        stream.record(event)
        latest_busy_event[:] = [event]

    def refill() -> None:
        call("cuCtxSetCurrent", primary)
        for event in itertools.takewhile(lambda _: threading.main_thread().is_alive(), itertools.cycle(events)):
            call("cuEventSynchronize", event)
            queue(event)

    for event in events:
        queue(event)
    threading.Thread(target=refill).start()


def is_busy() -> bool:
    return not has_fired(latest_busy_event[0])


def spin_percent(pattern_ns: Sequence[int], lead_in: float, seconds: float) -> float:
    """Repeats kernels of these lengths, and returns the part of the GPU that they took.

    It goes on after its window, so that a neighbour's window ends beside it too.
    """
    stream = spin_stream()

    def run(length: float) -> float:
        rounds, began = 0, time.monotonic()
        while time.monotonic() < began + length:
            for nanoseconds in pattern_ns:
                stream.launch(nanoseconds)
            stream.synchronize()
            rounds += 1
        return 100 * rounds * sum(pattern_ns) / 1e9 / (time.monotonic() - began)

    run(lead_in)
    percent = run(seconds)
    run(lead_in / 2)
    return round(percent, 2)

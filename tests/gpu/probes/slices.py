"""Samples of how a process's work fares, to be taken alone and beside a busy process."""

import random
import time

from probes.stream import elapsed_ns, has_fired, new_event, spin_stream


def steps_ns(kernel_ns: int, count: int) -> list[int]:
    """The times from the end of one queued kernel to the end of the next."""
    stream = spin_stream()
    events = [new_event() for _ in range(count + 1)]

    def enqueue() -> None:
        for event in events[1:]:
            stream.launch(kernel_ns)
            stream.record(event)

    stream.behind_gate(events[0], enqueue)
    return [elapsed_ns(before, after) for before, after in zip(events, events[1:], strict=False)]


def pause() -> None:
    """Lets the stream fall idle, and keeps samples out of step with the slices."""
    time.sleep(random.uniform(0.001, 0.005))


def idle_event_delays_ns(count: int) -> list[int]:
    """How long the host waits for an event on an idle stream."""
    stream, event, delays = spin_stream(), new_event(), []
    for _ in range(count):
        pause()
        began = time.perf_counter_ns()
        stream.record(event)
        while not has_fired(event):
            pass
        delays.append(time.perf_counter_ns() - began)
    return delays


def idle_pair_readings_ns(kernel_ns: int, count: int) -> list[int]:
    """What a pair of events reads round a kernel on an idle stream."""
    stream, start, end, readings = spin_stream(), new_event(), new_event(), []
    for _ in range(count):
        pause()
        readings.append(stream.timed(kernel_ns, start, end))
    return readings

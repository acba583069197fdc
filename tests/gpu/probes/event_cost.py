"""What events round each launch cost the host and the GPU."""

import time
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_void_p
from functools import cache
from statistics import median

from probes.driver import function
from probes.stream import elapsed_ns, new_event, spin_stream

# With their events, these fit in the driver's queue of about a thousand.
LAUNCHES = 128
ROUNDS = 7


@cache
def pairs() -> list[tuple[int, int]]:
    spin_stream()
    return [(new_event(), new_event()) for _ in range(LAUNCHES)]


def launches(kernel_ns: int, events_each: int) -> dict[str, float]:
    """Times queued launches that have no event, one after each, or a pair round each. Figures are per launch."""
    stream, events = spin_stream(), pairs()
    first, last = new_event(), new_event()

    def enqueue() -> int:
        began = time.perf_counter_ns()
        for start, end in events:
            if events_each == 2:
                stream.record(start)
            stream.launch(kernel_ns)
            if events_each:
                stream.record(end)
        spent = time.perf_counter_ns() - began
        stream.record(last)
        return spent

    host, gpu, readings = [], [], []
    for _ in range(ROUNDS):
        host.append(stream.behind_gate(first, enqueue) / LAUNCHES)
        gpu.append(elapsed_ns(first, last) / LAUNCHES)
        if events_each == 2:
            readings += [elapsed_ns(start, end) for start, end in events]
    figures = {"host_ns": median(host), "gpu_ns": median(gpu)} | ({"reading_ns": median(readings)} if readings else {})
    return {name: round(value) for name, value in figures.items()}


def host_calls_ns() -> dict[str, int]:
    """Times single calls. Each figure includes Python's own cost, for which cuCtxGetCurrent stands."""
    stream, events = spin_stream(), pairs()
    gate, milliseconds, current, status = new_event(), byref(c_float()), byref(c_void_p()), byref(c_int())

    def time_each(name: str, arguments: Callable[[int, int], tuple[object, ...]]) -> float:
        driver_call, rows = function(name), [arguments(start, end) for start, end in events]
        began = time.perf_counter_ns()
        for row in rows:
            driver_call(*row)
        return (time.perf_counter_ns() - began) / len(rows)

    def while_queued() -> dict[str, float]:
        time_each("cuEventRecord", lambda start, _: (start, stream.handle))
        return {
            "cuEventRecord": time_each("cuEventRecord", lambda _, end: (end, stream.handle)),
            "cuEventQuery, pending": time_each("cuEventQuery", lambda _, end: (end,)),
        }

    def one_round() -> dict[str, float]:
        return stream.behind_gate(gate, while_queued) | {
            "cuEventQuery, fired": time_each("cuEventQuery", lambda _, end: (end,)),
            "cuEventElapsedTime": time_each("cuEventElapsedTime", lambda start, end: (milliseconds, start, end)),
            "cuStreamIsCapturing": time_each("cuStreamIsCapturing", lambda *_: (stream.handle, status)),
            "cuCtxGetCurrent": time_each("cuCtxGetCurrent", lambda *_: (current,)),
        }

    rounds = [one_round() for _ in range(ROUNDS)]
    return {name: round(median(each[name] for each in rounds)) for name in rounds[0]}

"""A stream, with the spin kernel and events on it."""

import ctypes
from collections.abc import Callable
from ctypes import c_float, c_uint64, c_void_p
from functools import cache
from typing import TypeVar

from probes import ptx
from probes.driver import DriverError, call, context, create, function, get
from probes.signatures import CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_READY

T = TypeVar("T")
SPIN_IMAGE = ptx.SPIN.encode()


def load_spin() -> int:
    return create("cuModuleGetFunction", create("cuModuleLoadData", SPIN_IMAGE), b"spin")


def new_event() -> int:
    return create("cuEventCreate", 0)


def elapsed_ns(start: int, end: int, variant: str = "cuEventElapsedTime") -> int:
    return round(float(get(c_float, variant, start, end)) * 1e6)


def has_fired(event: int) -> bool:
    if (code := function("cuEventQuery")(event)) not in (0, CUDA_ERROR_NOT_READY):
        raise DriverError("cuEventQuery", code)
    return code == 0


class Stream:
    def __init__(self, handle: int, kernel: int) -> None:
        self.handle, self.kernel = handle, kernel
        self.argument = c_uint64()
        self.arguments = (c_void_p * 1)(ctypes.addressof(self.argument))

    def launch(self, argument: int) -> None:
        self.argument.value = argument
        call("cuLaunchKernel", self.kernel, 1, 1, 1, 1, 1, 1, 0, self.handle, self.arguments, None)

    def record(self, event: int) -> None:
        call("cuEventRecord", event, self.handle)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def timed(self, nanoseconds: int, start: int, end: int) -> int:
        """Returns what a pair of events reads round one kernel."""
        self.record(start)
        self.launch(nanoseconds)
        self.record(end)
        self.synchronize()
        return elapsed_ns(start, end)

    def behind_gate(self, start: int, enqueue: Callable[[], T]) -> T:
        """Queues work behind a long kernel and the event `start`, so that the host's pace leaves no gaps in it.

        A slow host needs a longer gate.
        """
        for gate_ms in (10, 40, 160, 640, 2560):
            self.launch(gate_ms * 1_000_000)
            self.record(start)
            result = enqueue()
            in_time = not has_fired(start)
            self.synchronize()
            if in_time:
                return result
        raise RuntimeError("launches block until earlier ones have run, so work can't be queued ahead")


@cache
def spin_stream() -> Stream:
    context()
    stream = Stream(create("cuStreamCreate", CU_STREAM_NON_BLOCKING), load_spin())
    stream.launch(1000)
    stream.synchronize()
    return stream

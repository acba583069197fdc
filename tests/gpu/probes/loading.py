"""Kernels' names, and the call in which their memory is taken."""

import time
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from typing import Any, TypeVar

from probes import ptx
from probes.driver import answer_of, context, create, get, used_bytes
from probes.signatures import CU_JIT_OPTIMIZATION_LEVEL, CU_MODULE_LAZY_LOADING
from probes.stream import Stream, load_spin

T = TypeVar("T")
# The option's value, 0, stands in place of a pointer.
OPTIONS, NO_OPTIMISATION = (c_int * 1)(CU_JIT_OPTIMIZATION_LEVEL), (c_void_p * 1)(0)


@cache
def image(text: str) -> bytes:
    """Stays alive, since a lazy driver may read it after the call that loads it."""
    return text.encode()


def load_module(text: str) -> int:
    return create("cuModuleLoadDataEx", image(text), 1, OPTIONS, NO_OPTIMISATION)


def load_library(text: str) -> int:
    return create("cuLibraryLoadData", image(text), OPTIONS, NO_OPTIMISATION, 1, None, None, 0)


def name_of(getter: str, handle: str) -> str:
    """Asks one of the two calls for the name of a CUkernel or a CUfunction. The right answer is "spin"."""
    context()
    if handle == "CUkernel":
        kernel = create("cuLibraryGetKernel", load_library(ptx.SPIN), b"spin")
    else:
        kernel = load_spin()
    return answer_of(lambda: (get(c_char_p, getter, kernel) or b"").decode(errors="replace")[:80])


def steps_of(route: str) -> dict[str, Any]:
    """The memory and the time that each call takes, from loading a kernel to its second launch."""
    context()
    text = ptx.heavy()
    steps: dict[str, Any] = {"lazy": answer_of(lambda: get(c_int, "cuModuleGetLoadingMode") == CU_MODULE_LAZY_LOADING)}

    def step(name: str, action: Callable[[], T]) -> T:
        before, began = used_bytes(), time.perf_counter_ns()
        result = action()
        steps[name] = {"ns": time.perf_counter_ns() - began, "bytes": used_bytes() - before}
        return result

    if route == "module":
        module = step("cuModuleLoadDataEx", lambda: load_module(text))
        kernel = step("cuModuleGetFunction", lambda: create("cuModuleGetFunction", module, b"heavy"))
    else:
        library = step("cuLibraryLoadData", lambda: load_library(text))
        kernel = step("cuLibraryGetKernel", lambda: create("cuLibraryGetKernel", library, b"heavy"))
    stream = Stream(0, kernel)
    if route == "library":
        stream.kernel = step("cuKernelGetFunction", lambda: create("cuKernelGetFunction", kernel))
        step("cuKernelGetFunction again", lambda: create("cuKernelGetFunction", kernel))
    for launch in ("first", "second"):
        step(f"{launch} launch", lambda: stream.launch(0))
        step(f"{launch} wait", stream.synchronize)
    return steps

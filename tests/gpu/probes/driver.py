"""libcuda and NVML through ctypes."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any, TypeVar

from probes import signatures

T = TypeVar("T")
MIB = 1 << 20


class Unsupported(Exception):
    """The driver lacks a call, or says that the card can't do it."""


class DriverError(Exception):
    def __init__(self, call: str, code: int) -> None:
        super().__init__(f"{call}: {result_name(code) if call in signatures.CUDA else f'error {code}'}")
        self.code = code


@cache
def function(name: str) -> Callable[..., int]:
    in_cuda = name in signatures.CUDA
    library = ctypes.CDLL("libcuda.so.1" if in_cuda else "libnvidia-ml.so.1")
    try:
        found = library[name]
    except AttributeError:
        raise Unsupported(f"the driver has no {name}") from None
    found.argtypes, found.restype = (signatures.CUDA if in_cuda else signatures.NVML)[name], c_int
    return found


def result_name(code: int) -> str:
    name = c_char_p()
    function("cuGetErrorName")(code, byref(name))
    return name.value.decode() if name.value else f"error {code}"


def call(name: str, *arguments: object) -> None:
    if code := function(name)(*arguments):
        in_cuda = name in signatures.CUDA
        if code == (signatures.CUDA_ERROR_NOT_SUPPORTED if in_cuda else signatures.NVML_ERROR_NOT_SUPPORTED):
            raise Unsupported(f"{name} is not supported")
        raise DriverError(name, code)


def get(kind: Any, name: str, *arguments: object) -> Any:
    """Calls a function whose first parameter is where its answer goes."""
    answer = kind()
    call(name, byref(answer), *arguments)
    return answer.value


def create(name: str, *arguments: object) -> int:
    return int(get(c_void_p, name, *arguments) or 0)


def answer_of(question: Callable[[], T]) -> T | str:
    """For calls whose refusal is itself the answer."""
    try:
        return question()
    except Unsupported as error:
        return f"unsupported: {error}"
    except DriverError as error:
        return str(error)


@cache
def device() -> int:
    call("cuInit", 0)
    return int(get(c_int, "cuDeviceGet", 0))


@cache
def context() -> int:
    """Makes the primary context, which PyTorch uses too, current on the first thread that asks."""
    primary = create("cuDevicePrimaryCtxRetain", device())
    call("cuCtxSetCurrent", primary)
    return primary


def used_bytes() -> int:
    """Is the card's use in a bare process, and the share's charge under the limiter."""
    context()
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return total.value - free.value

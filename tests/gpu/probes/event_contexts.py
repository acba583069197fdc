"""Whether events work away from the context that made them."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint, c_void_p, create_string_buffer
from functools import partial
from typing import Any

from probes import signatures
from probes.driver import answer_of, call, context, create, device
from probes.stream import Stream, elapsed_ns, has_fired, load_spin, new_event, spin_stream

KERNEL_NS = 1_000_000


def from_thread_with_no_context() -> dict[str, Any]:
    stream, start, end = spin_stream(), new_event(), new_event()
    reading = stream.timed(KERNEL_NS, start, end)

    def ask() -> dict[str, Any]:
        return {
            "had_context": bool(create("cuCtxGetCurrent")),
            "cuEventQuery": answer_of(lambda: has_fired(end)),
            "cuEventElapsedTime": answer_of(lambda: elapsed_ns(start, end)),
            "cuEventElapsedTime_v2": answer_of(lambda: elapsed_ns(start, end, "cuEventElapsedTime_v2")),
            "has_context_after": bool(create("cuCtxGetCurrent")),
        }

    with ThreadPoolExecutor(1) as thread:
        return {"reading_with_context_ns": reading} | thread.submit(ask).result()


def make_green_context() -> int:
    whole, part = create_string_buffer(signatures.RESOURCE_BYTES), create_string_buffer(signatures.RESOURCE_BYTES)
    call("cuDeviceGetDevResource", device(), whole, signatures.CU_DEV_RESOURCE_TYPE_SM)
    call("cuDevSmResourceSplitByCount", part, byref(c_uint(1)), whole, None, 0, 8)
    description = create("cuDevResourceGenerateDesc", part, 1)
    return create("cuGreenCtxCreate", description, device(), signatures.CU_GREEN_CTX_DEFAULT_STREAM)


def on_green_stream() -> dict[str, Any]:
    """Times a kernel on a green context's stream, for each context that can make the events or be current."""
    primary, green = context(), make_green_context()
    contexts = {"primary": primary, "green": create("cuCtxFromGreenCtx", green)}
    handle = create("cuGreenCtxStreamCreate", green, signatures.CU_STREAM_NON_BLOCKING, 0)

    def owner() -> str:
        found = c_void_p()
        call("cuStreamGetCtx", handle, byref(found))
        return next((name for name, each in contexts.items() if each == found.value), "another")

    def reading(maker: int, current: int) -> int:
        call("cuCtxSetCurrent", maker)
        start, end = new_event(), new_event()
        call("cuCtxSetCurrent", current)
        stream = Stream(handle, load_spin())
        stream.launch(1000)
        return stream.timed(KERNEL_NS, start, end)

    answers: dict[str, Any] = {"kernel_ns": KERNEL_NS, "cuStreamGetCtx": answer_of(owner)}
    for maker in contexts:
        for current in contexts:
            question = partial(reading, contexts[maker], contexts[current])
            answers[f"events of {maker}, {current} current"] = answer_of(question)
    return answers

"""What the bare driver does where its documentation doesn't say. No answer is wrong, not even a crash."""

import shutil
from typing import Any

from analysis.pids import kind_of
from probes.driver import MIB, Unsupported
from processes import CallFailed, Died, Worker
from trial import Trial

BUFFER_SIZES = (1, 512, 513, 4097, 65537, MIB // 2 + 1, MIB, MIB + 1, 2 * MIB, 2 * MIB + 1, 5 * MIB + 1)


def answer(trial: Trial, worker: Worker) -> Any:
    """Takes the answer to a question that has a process to itself."""
    try:
        return worker.receive()
    except Unsupported as error:
        return f"unsupported: {error}"
    except CallFailed as error:
        trial.faults.append(f"a question got no answer: {str(error).strip().splitlines()[-1]}")
        return f"no answer: {error}"
    except Died as error:
        if error.code >= 0:
            raise
        return f"crashes with signal {-error.code}"
    finally:
        # What the question has broken needn't end well.
        worker.kill()
        worker.child.wait()


def ask(trial: Trial, name: str, *arguments: object) -> Any:
    worker = trial.worker({"CUDA_MODULE_LOADING": "LAZY"})
    worker.send(name, *arguments)
    return answer(trial, worker)


def events_with_no_context(trial: Trial) -> None:
    trial.figures["answer"] = ask(trial, "probes.event_contexts:from_thread_with_no_context")


def green_context(trial: Trial) -> None:
    trial.figures["answer"] = ask(trial, "probes.event_contexts:on_green_stream")


def kernel_names(trial: Trial) -> None:
    for getter in ("cuFuncGetName", "cuKernelGetName"):
        for handle in ("CUkernel", "CUfunction"):
            trial.figures[f"{getter} on a {handle}"] = ask(trial, "probes.loading:name_of", getter, handle)


def lazy_loading(trial: Trial) -> None:
    for route in ("library", "library, launching the CUkernel", "module"):
        trial.figures[route] = ask(trial, "probes.loading:steps_of", route)


def page_sizes(trial: Trial) -> None:
    worker = trial.worker()
    trial.figures["granularity"] = worker.call("probes.memory:granularity")
    for size in BUFFER_SIZES:
        trial.figures[f"{size} bytes"] = worker.call("probes.memory:footprint", size)


def nvml_pids(trial: Trial) -> None:
    """Asks again in a PID namespace of its own, since outside a container both kinds of PID are the same."""

    def listing(*wrapper: str) -> dict[str, Any]:
        worker = trial.worker(wrapper=wrapper)
        seen: dict[str, Any] = worker.call("probes.identity:own_listing")
        worker.finish()
        return seen | {"pids": kind_of(**seen)}

    trial.figures["here"] = listing()
    try:
        if not shutil.which("unshare"):
            raise Unsupported("there is no unshare")
        trial.figures["in a new namespace"] = listing("unshare", "--pid", "--fork", "--mount-proc")
    except (Unsupported, Died, CallFailed) as error:
        trial.figures["in a new namespace"] = f"unsupported: {error}"

"""Frameworks work under the limiter, and are held by it."""

from processes import Variables
from trial import Trial, cap, memory_limit

LIMIT_MIB = 4096
# A context, the library's kernels, and the last chunk that didn't fit.
MOST_OVERHEAD_MIB = 1280


def held(name: str, variables: Variables, trial: Trial) -> None:
    trial.figures |= trial.worker(trial.share(memory_limit(LIMIT_MIB) | variables)).call(name, LIMIT_MIB)
    for got in (trial.figures[figure] for figure in ("got_mib", "again_mib") if figure in trial.figures):
        trial.check(LIMIT_MIB - MOST_OVERHEAD_MIB <= got <= LIMIT_MIB, f"it got {got}Mi of {LIMIT_MIB}Mi")
    if (size := trial.figures.get("size_mib")) is not None:
        trial.check(size == LIMIT_MIB, f"it sees a GPU of {size}Mi, under a limit of {LIMIT_MIB}Mi")


def right_under_cap(name: str, trial: Trial) -> None:
    worker = trial.worker(trial.share(cap(50)))
    trial.check(worker.call(name), "the result is wrong under a cap of 50")
    trial.check_limited(worker)


def own_processes(trial: Trial) -> None:
    neighbour, tenant = trial.worker(trial.share()), trial.worker(trial.share())
    neighbour.call("probes.identity:own_listing")
    trial.figures |= (seen := tenant.call("probes.identity:own_listing"))
    trial.check(not seen["before"], f"NVML lists a neighbour's processes: {seen['before']}")
    trial.check(len(seen["after"]) == 1, f"NVML lists {seen['after']} for a share of one process")

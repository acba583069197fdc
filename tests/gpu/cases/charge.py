"""The limiter's charge, against what an unhooked nvidia-smi says that the card gave up."""

import smi
from probes.driver import MIB, Unsupported
from processes import CallFailed
from trial import LIMIT_MIB, Trial, memory_limit

FILLED_MIB = 2048

# The compiler is last, because it is the likeliest to run out of time.
STAGES: dict[str, tuple[str, ...]] = {
    "context": ("workloads.device:start",),
    "transformer step": ("workloads.steps:warm_up", "training"),
    "graph capture": ("workloads.features:graph",),
    "4,000 small buffers": ("probes.memory:small_buffers",),
    "2,000 small CUDA arrays": ("probes.memory:small_arrays",),
    "torch.compile": ("workloads.features:compiled",),
}


def after_each_stage(trial: Trial) -> None:
    before = trial.figures["card_used_before_mib"] = smi.used_mib(trial)
    worker = trial.worker(trial.share())
    for stage, call in STAGES.items():
        try:
            trial.check(worker.call(*call) is not False, f"{stage} gave a wrong result")
        except (CallFailed, Unsupported) as error:
            trial.figures[stage] = {"error": str(error)}
            trial.check(False, f"{stage} failed: {str(error).strip().splitlines()[-1]}")
            continue
        charged = round(worker.call("probes.driver:used_bytes") / MIB)
        real = smi.used_mib(trial) - before
        trial.figures[stage] = {"charged_mib": charged, "real_mib": real}
        trial.check(abs(charged - real) <= LIMIT_MIB / 100, f"after {stage}: {charged}Mi charged, {real}Mi taken")
    trial.check_limited(worker)


def at_the_limit(trial: Trial) -> None:
    """Fills a share with buffers of sizes that leave most of a page unused."""
    for size in (2 * MIB + 1, MIB + 1, 700_000):
        before = smi.used_mib(trial)
        worker = trial.worker(trial.share(memory_limit(FILLED_MIB)))
        filled = worker.call("probes.memory:fill", size, 2 * FILLED_MIB * MIB)
        real = smi.used_mib(trial) - before
        worker.finish()
        trial.figures[f"{size} bytes"] = filled | {"limit_mib": FILLED_MIB, "real_mib": real}
        trial.check(abs(real - FILLED_MIB) <= FILLED_MIB / 100, f"{size}-byte buffers took {real}Mi of {FILLED_MIB}Mi")

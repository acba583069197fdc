"""Shares get their part of the GPU's time, by three judges that the limiter has no hand in."""

from collections.abc import Sequence

from analysis.kernel_time import LEAD_IN_NS, LEAD_OUT_NS, Kernel, Trace, own_percent, raw_percent
from processes import Worker, together
from trial import Trial, burst, cap

CAP_POINTS = 2
BURST_POINTS = 3
LEAD_IN, WINDOW = LEAD_IN_NS / 1e9, 4.0
# One launch shape, as a persistent kernel has.
UNEVEN_NS = [20_000] * 127 + [6_000_000]


def left_by_switches(trial: Trial) -> float:
    """The part of the GPU's time in which either of two busy processes runs."""
    timings = trial.report.timings
    if "time_slice_ns" not in timings:
        return 1
    return timings["time_slice_ns"] / (timings["time_slice_ns"] + timings["context_switch_ns"])


def judge(trial: Trial, name: str, got: float, cores: int, owed: float, points: int = CAP_POINTS) -> None:
    least, most = round(owed - points, 1), cores + points
    trial.figures.setdefault(name, {}).update(percent=got, least=least, most=most)
    trial.check(least <= got <= most, f"{name}: {got}% of the GPU, not {least} to {most}")


def judge_alone(trial: Trial, got: float, bare: float) -> None:
    judge(trial, "cap of 30", got, 30, min(30, bare))


def judge_pair(trial: Trial, policy: str, got: Sequence[float], bare: float, points: int = CAP_POINTS) -> None:
    """30 and 70 leave no slack, so each loses the gaps that it has when bare, and the switches."""
    for cores, percent in zip((30, 70), got, strict=True):
        owed = cores * bare / 100 * left_by_switches(trial)
        judge(trial, f"{policy} of {cores} beside {100 - cores}", percent, cores, owed, points)


def traces(workers: Sequence[Worker], kind: str, seconds: float) -> list[Trace]:
    """Starts every profiler before any work, since that can take seconds."""
    together(workers, "workloads.steps:warm_up", kind)
    together(workers, "workloads.tracing:start")
    runs = together(workers, "workloads.steps:run", kind, seconds)
    rows = together(workers, "workloads.tracing:stop")
    return [
        Trace(steps, spent, [Kernel(*row) for row in each]) for (steps, spent), each in zip(runs, rows, strict=True)
    ]


def by_profiler(kind: str, trial: Trial) -> None:
    bare, small, large = trial.worker(), trial.worker(trial.share(cap(30))), trial.worker(trial.share(cap(70)))
    together([bare, small, large], "workloads.device:imported")
    [alone] = traces([bare], kind, 1)
    bare.finish()
    whole = raw_percent(alone)
    trial.figures["bare"] = {"percent": whole, "steps": alone.steps, "kernels": len(alone.kernels)}
    trial.check(whole > 30 + CAP_POINTS, f"bare, the work takes only {whole}% of the GPU, so it can't test a cap")

    seconds = LEAD_IN + WINDOW + LEAD_OUT_NS / 1e9
    [capped] = traces([small], kind, seconds)
    # Nothing was preempted here, so the correction should change nothing.
    trial.figures["cap of 30"] = {"corrected": own_percent(capped, alone)}
    judge_alone(trial, raw_percent(capped, LEAD_IN_NS, LEAD_OUT_NS), whole)

    pair = [own_percent(trace, alone) for trace in traces([small, large], kind, seconds)]
    trial.figures["cap of 30 beside 70"], trial.figures["cap of 70 beside 30"] = pair
    judge_pair(trial, "cap", [each["percent"] for each in pair], whole)


def by_known_kernels(trial: Trial) -> None:
    """Needs neither PyTorch nor a profiler: each kernel takes the time that it is told to."""

    def percents(*workers: Worker, seconds: float = WINDOW) -> list[float]:
        together(workers, "probes.tenants:idle")
        return together(workers, "probes.tenants:spin_percent", UNEVEN_NS, seconds / 8, seconds)

    [whole] = percents(trial.worker(), seconds=1)
    trial.figures["bare"] = {"percent": whole}
    small = trial.worker(trial.share(cap(30)))
    judge_alone(trial, percents(small)[0], whole)
    judge_pair(trial, "cap", percents(small, trial.worker(trial.share(cap(70)))), whole)


def by_rate(trial: Trial) -> None:
    bare = trial.worker()
    caps = [trial.worker(trial.share(cap(cores), group="cap")) for cores in (30, 70)]
    bursts = [trial.worker(trial.share(burst(cores), group="burst")) for cores in (30, 70)]
    together([bare, *caps, *bursts], "workloads.device:imported")

    def rates(workers: Sequence[Worker], seconds: float) -> list[float]:
        together(workers, "workloads.steps:warm_up", "streaming")
        return together(workers, "workloads.steps:rate", "streaming", LEAD_IN / 2, seconds)

    def percents(workers: Sequence[Worker]) -> list[float]:
        return [round(100 * rate / whole, 2) for rate in rates(workers, WINDOW)]

    [whole] = rates([bare], 2)
    trial.figures["bare"] = {"steps_a_second": round(whole, 2)}
    judge_pair(trial, "burst", percents(bursts), 100, BURST_POINTS)
    judge_alone(trial, percents(caps[:1])[0], 100)
    judge_pair(trial, "cap", percents(caps), 100)

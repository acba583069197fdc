"""What the limiter costs a program that it doesn't hold back."""

from statistics import median
from typing import Any

from processes import Variables, Worker, together
from trial import Trial, cap

IDLE_SHARES = 10
# The loop keeps the GPU less busy than this, so it is paced but not held back.
HIGH_CAP = 95
MODES: dict[str, Variables | None] = {"bare": None, "no cap": {}, "cap": cap(HIGH_CAP)}
# Two bare Python processes can differ by about this much.
MOST_ADDED_TO_MEAN_NS = 2000
MOST_ADDED_TO_WORST_NS = 20_000_000
STARTING_SECONDS = 3.0
WITH_CORES = "beside an idle share with cores"


def start(trial: Trial, mode: str, variables: Variables | None) -> Worker:
    """Each mode has neighbours of its own, and those of the bare loop are bare."""
    return trial.worker(None if mode == "bare" else trial.share(variables, group=mode))


def loop_in_each_situation(trial: Trial, mode: str, looper: Worker, starter: Worker) -> None:
    figures: dict[str, Any] = trial.figures.setdefault(mode, {})
    looper.call("workloads.small_gemms:loop", 0.3)
    figures["alone"] = looper.call("workloads.small_gemms:loop", 1)

    starter.send("workloads.small_gemms:start_late", 0.1)
    figures["beside a starting process"] = looper.call("workloads.small_gemms:loop", STARTING_SECONDS)
    trial.figures.setdefault("seconds_to_start", {})[mode] = starter.receive()
    starter.finish()

    idle = [start(trial, mode, {}) for _ in range(IDLE_SHARES)]
    together(idle, "probes.tenants:idle")
    figures["beside idle shares"] = looper.call("workloads.small_gemms:loop", 1)

    idle.append(start(trial, mode, cap(100 - HIGH_CAP)))
    idle[-1].call("probes.tenants:idle")
    figures[WITH_CORES] = looper.call("workloads.small_gemms:loop", 1)
    if mode != "bare":
        trial.check_limited(looper)
    trial.finish([looper, *idle])


def judge_loops(trial: Trial, mode: str) -> None:
    for situation, calls in trial.figures[mode].items():
        mean, worst = (calls[figure] - trial.figures["bare"][situation][figure] for figure in ("mean", "worst"))
        trial.check(
            worst <= MOST_ADDED_TO_WORST_NS, f"{mode}, {situation}: the worst call is {worst / 1e6:.1f} ms longer"
        )
        # A paced launch has events round it. Their cost is the driver's, and is only reported.
        if mode == "no cap" and situation != WITH_CORES:
            trial.check(mean <= MOST_ADDED_TO_MEAN_NS, f"{mode}, {situation}: a call is {mean / 1e3:.1f} µs longer")


def small_gemms(trial: Trial) -> None:
    # All import PyTorch at once. None has a context before its turn.
    workers = {mode: (start(trial, mode, variables), start(trial, mode, {})) for mode, variables in MODES.items()}
    together([worker for pair in workers.values() for worker in pair], "workloads.device:imported")
    for mode, (looper, starter) in workers.items():
        loop_in_each_situation(trial, mode, looper, starter)
        if mode != "bare":
            judge_loops(trial, mode)


def training(trial: Trial) -> None:
    """Takes short turns, so that a drift of the card's clock hits all modes alike."""
    workers = {mode: start(trial, mode, variables) for mode, variables in MODES.items()}
    together(list(workers.values()), "workloads.steps:warm_up", "training")
    rates: dict[str, list[float]] = {mode: [] for mode in MODES}
    trial.figures["steps_a_second"] = rates
    for _ in range(5):
        for mode, worker in workers.items():
            rates[mode].append(round(worker.call("workloads.steps:rate", "training", 0.1, 0.7), 2))
    lost = trial.figures["percent_slower"] = {
        mode: round(100 * (1 - median(rate / bare for rate, bare in zip(rates[mode], rates["bare"], strict=True))), 2)
        for mode in ("no cap", "cap")
    }
    trial.check(lost["no cap"] < 1, f"training is {lost['no cap']}% slower with no cap")
    trial.check_limited(workers["no cap"])

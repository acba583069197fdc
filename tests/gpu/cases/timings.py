"""The bare card's timings, which the simulator takes over."""

from statistics import median

from analysis.samples import spread
from analysis.slices import turns, waits_for_turn
from probes.driver import Unsupported
from trial import Trial

STEP_NS = 200_000
SHORT_NS = 20_000
LONG_NS = 100_000_000


def event_pairs(trial: Trial) -> None:
    worker = trial.worker()
    for kernel_ns in (2000, SHORT_NS, STEP_NS):
        plain, one, pair = (worker.call("probes.event_cost:launches", kernel_ns, events) for events in range(3))
        idle = worker.call("probes.slices:idle_pair_readings_ns", kernel_ns, 50)
        trial.figures[f"kernel of {kernel_ns} ns"] = {
            "no_event": plain,
            "one_event": one,
            "pair": pair,
            "pair_host_ns": pair["host_ns"] - plain["host_ns"],
            "pair_gpu_ns": pair["gpu_ns"] - plain["gpu_ns"],
            "reads_beyond_kernel_ns": pair["reading_ns"] - kernel_ns,
            "reads_beyond_plain_launch_ns": pair["reading_ns"] - plain["gpu_ns"],
            "reads_beyond_kernel_from_idle_ns": spread([reading - kernel_ns for reading in idle]),
        }
    trial.report.timings["event_pair_ns"] = max(trial.figures[f"kernel of {SHORT_NS} ns"]["pair_gpu_ns"], 0)
    trial.figures["host_calls_ns"] = worker.call("probes.event_cost:host_calls_ns")


def time_slices(trial: Trial) -> None:
    worker, neighbour = trial.worker(), trial.worker()
    samples = {}
    for situation in ("alone", "beside"):
        if situation == "beside":
            neighbour.call("probes.tenants:stay_busy")
        samples[situation] = taken = {
            "steps": [worker.call("probes.slices:steps_ns", STEP_NS, 200) for _ in range(5)],
            "idle_event": worker.call("probes.slices:idle_event_delays_ns", 100),
            "idle_pair": worker.call("probes.slices:idle_pair_readings_ns", SHORT_NS, 100),
            "long_kernel": worker.call("probes.slices:idle_pair_readings_ns", LONG_NS, 3),
        }
        trial.figures[situation] = {
            f"first_steps_of_{STEP_NS}_ns": taken["steps"][0][:100],
            "idle_event_delay_ns": spread(taken["idle_event"]),
            f"idle_pair_round_{SHORT_NS}_ns": spread(taken["idle_pair"]),
            f"idle_pair_round_{LONG_NS}_ns": spread(taken["long_kernel"]),
        }
    if not neighbour.call("probes.tenants:is_busy"):
        raise RuntimeError("the neighbour ran out of work")
    alone, beside = samples["alone"], samples["beside"]
    found = turns(beside["steps"], median(step for steps in alone["steps"] for step in steps))
    # A second way to the same figure: a long kernel is stretched by the neighbour's slices and by the switches.
    stretch = median(beside["long_kernel"]) / median(alone["long_kernel"])
    timings = {
        "time_slice_ns": found.slice_ns,
        "context_switch_ns": found.switch_ns,
        "events_wait_for_turn": waits_for_turn(alone["idle_event"], beside["idle_event"], found.slice_ns),
    }
    trial.report.timings |= timings
    trial.figures |= timings | {
        "turns": found.samples,
        "context_switch_by_long_kernel_ns": round(found.slice_ns * (stretch / 2 - 1)),
        "idle_pair_includes_the_wait": waits_for_turn(alone["idle_pair"], beside["idle_pair"], found.slice_ns),
    }


def copies(trial: Trial) -> None:
    """The simulator gets the figure for pinned memory, if the driver has any."""
    worker = trial.worker()
    for kind in ("pageable", "pinned"):
        try:
            nanoseconds = worker.call("probes.memory:copy_ns_per_gi", kind == "pinned")
            trial.report.timings["copy_per_gi_ns"] = trial.figures[f"{kind}_ns_per_gi"] = nanoseconds
        except Unsupported as error:
            trial.figures[f"{kind}_ns_per_gi"] = f"unsupported: {error}"

"""Runs cases in turn, each within its own time, and saves the report after each."""

import importlib.util
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from probes.driver import Unsupported
from processes import CallFailed, Died
from report import Report
from trial import Trial


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Trial], None]
    # After this long it counts as hung.
    seconds: float
    # The Python package without which it is skipped.
    needs: str = ""


class OutOfTime(BaseException):
    """Is no Exception, so that no case can catch it by mistake."""


def ring(*_: object) -> None:
    raise OutOfTime


def attempt(case: Case, trial: Trial, seconds: float) -> tuple[str, str]:
    """Returns the outcome, and the reason for it."""
    try:
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            case.run(trial)
            trial.finish(trial.processes)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except OutOfTime:
        return "timed out", f"after {seconds:.0f} s, in:\n{traceback.format_exc()[-1500:]}"
    except KeyboardInterrupt:
        return "interrupted", ""
    except Unsupported as error:
        return "failed" if trial.faults else "unsupported", str(error)
    except (CallFailed, Died) as error:
        return "error", str(error)
    except Exception:
        return "error", traceback.format_exc()[-2000:]
    return "failed" if trial.faults else "passed" if trial.checks else "measured", ""


def run_case(case: Case, trial: Trial, seconds: float) -> dict[str, Any]:
    began = time.monotonic()
    outcome, reason = attempt(case, trial, seconds)
    details = {
        "reason": reason,
        "faults": trial.faults,
        "left_running": trial.kill(),
        "figures": trial.figures,
        "stderr": [tail for process in trial.processes if (tail := process.log_tail())],
    }
    return {"outcome": outcome, "seconds": round(time.monotonic() - began, 1)} | {k: v for k, v in details.items() if v}


def run_cases(cases: Sequence[Case], kit: Path, scratch: Path, report: Report, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    report.save()
    for case in cases:
        if (left := deadline - time.monotonic()) <= 0:
            return
        if case.needs and not importlib.util.find_spec(case.needs):
            result: dict[str, Any] = {"outcome": "skipped", "reason": f"{case.needs} is not installed"}
        else:
            result = run_case(case, Trial(kit, scratch, report), min(case.seconds, left))
        report.cases[case.name] = result
        report.save()
        print(f"{result['outcome']:12}{case.name} ({result.get('seconds', 0)} s)", flush=True)
        for line in [*result.get("faults", []), *result.get("reason", "").strip().splitlines()[-1:]]:
            print(f"{'':14}{line[:200]}", flush=True)
        if result["outcome"] == "interrupted":
            return

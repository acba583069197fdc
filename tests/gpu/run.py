"""Checks Kerf on a machine with an NVIDIA GPU, and writes gpu-report.json. It changes no setting of the card."""

import argparse
import os
import signal
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cases.order import CASES
from report import Report
from runner import run_cases

# With the time to end the last case's processes, this is under 8 minutes.
SECONDS_IN_ALL = 460


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kit", type=Path, default=Path(__file__).parent, help="the folder that `make gpu-kit` made")
    parser.add_argument("--patience", type=float, default=1, help="multiplies every time limit, for a slow machine")
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(case.name for case in CASES)}")
    options = parser.parse_args()
    kit = options.kit.resolve()
    if unknown := set(options.cases) - {case.name for case in CASES}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}; --help lists them")
    for name in ("libkerf.so", "kerf-discover"):
        if not (kit / name).exists():
            parser.error(f"{kit / name} is missing: run `make gpu-kit` on a machine with Go, and copy bin/gpu-kit here")
    if Path("/.kerf/shares").exists():
        parser.error("this container holds a share, so nothing can run bare in it: use a whole GPU")

    cases = [case for case in CASES if not options.cases or case.name in ("card", *options.cases)]
    cases = [replace(case, seconds=case.seconds * options.patience) for case in cases]
    report = Report(Path(os.environ.get("OUT") or kit.parent) / "gpu-report.json", (case.name for case in cases))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kerf-gpu-", ignore_cleanup_errors=True) as scratch:
        run_cases(cases, kit, Path(scratch), report, SECONDS_IN_ALL * options.patience)
    counts = Counter(case["outcome"] for case in report.cases.values())
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) + f". The report is {report.path}")
    return 0 if report.good() else 1


if __name__ == "__main__":
    sys.exit(main())

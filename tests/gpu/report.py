"""The JSON report. tests/simgpu/timings.go reads its version and its timings."""

import json
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

VERSION = 1
GOOD_OUTCOMES = ("passed", "measured", "unsupported", "skipped")


class Report:
    def __init__(self, path: Path, cases: Iterable[str]) -> None:
        self.path = path
        self.started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self.card: dict[str, Any] = {}
        self.driver: dict[str, Any] = {}
        self.timings: dict[str, int | bool] = {}
        self.cases: dict[str, dict[str, Any]] = {name: {"outcome": "not run"} for name in cases}

    def good(self) -> bool:
        return all(case["outcome"] in GOOD_OUTCOMES for case in self.cases.values())

    def save(self) -> None:
        """Replaces the file in one step, so a run that is killed leaves a whole one."""
        parts = {name: getattr(self, name) for name in ("started", "card", "driver", "timings", "cases")}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"version": VERSION} | parts, indent=1) + "\n")
        draft.replace(self.path)

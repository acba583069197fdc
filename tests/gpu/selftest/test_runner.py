"""A case that fails, crashes or hangs costs only itself."""

import ast
import contextlib
import io
import json
import os
import re
import signal
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import smi
from cases import caps, questions
from report import Report
from runner import Case, run_cases
from trial import Trial, bare_environment

SOURCES = Path(__file__).parent.parent
PATIENCE = 300


def fine(trial: Trial) -> None:
    trial.check(trial.worker().call("operator:add", 1, 2) == 3, "wrong sum")


def hung(trial: Trial) -> None:
    trial.figures["pid"] = (worker := trial.worker()).child.pid
    worker.call("signal:pause")


def calling(*call: Any) -> Callable[[Trial], None]:
    return lambda trial: trial.worker().call(*call)


class Runner(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "report.json"

    def saved(self) -> Any:
        return json.loads(self.path.read_text())["cases"]

    def outcomes(self, *cases: Case, seconds: float = PATIENCE) -> list[str]:
        self.report = Report(self.path, (case.name for case in cases))
        with contextlib.redirect_stdout(io.StringIO()):
            run_cases(cases, self.folder, self.folder, self.report, seconds)
        return [case["outcome"] for case in self.saved().values()]

    def trial(self) -> Trial:
        trial = Trial(self.folder, self.folder, Report(self.path, []))
        self.addCleanup(trial.kill)
        return trial

    def test_each_bad_end_is_told_and_the_next_case_runs(self) -> None:
        for outcome, reason, run in (
            ("failed", "", lambda trial: trial.check(False, "wrong")),
            ("error", "ZeroDivisionError", calling("operator:truediv", 1, 0)),
            ("error", "signal 9", calling("signal:raise_signal", 9)),
            ("error", "exit code 3", lambda trial: trial.output(["sh", "-c", "exit 3"])),
            ("error", "KeyError", lambda trial: trial.figures["none"]),
        ):
            with self.subTest(reason=reason):
                self.assertEqual(
                    self.outcomes(Case("a", run, PATIENCE), Case("b", fine, PATIENCE)), [outcome, "passed"]
                )
                self.assertIn(reason, self.saved()["a"].get("reason", ""))
                self.assertFalse(self.report.good())

    def test_a_hung_case_is_killed_and_keeps_its_figures(self) -> None:
        self.assertEqual(self.outcomes(Case("a", hung, 2), Case("b", fine, PATIENCE)), ["timed out", "passed"])
        self.assertRaises(ProcessLookupError, os.kill, self.saved()["a"]["figures"]["pid"], 0)

    def test_the_deadline_ends_the_run(self) -> None:
        outcomes = self.outcomes(Case("a", hung, PATIENCE), Case("b", fine, PATIENCE), seconds=2)
        self.assertEqual(outcomes, ["timed out", "not run"])

    def test_an_interrupt_leaves_the_report(self) -> None:
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        stop = Case("b", lambda _: signal.raise_signal(signal.SIGINT), PATIENCE)
        outcomes = self.outcomes(Case("a", fine, PATIENCE), stop, Case("c", fine, PATIENCE))
        self.assertEqual(outcomes, ["passed", "interrupted", "not run"])

    def test_printing_and_missing_packages_are_no_faults(self) -> None:
        cases = Case("a", calling("builtins:print", "noise"), PATIENCE), Case("b", hung, PATIENCE, "no_such_package")
        self.assertEqual(self.outcomes(*cases), ["measured", "skipped"])
        self.assertTrue(self.report.good())

    def test_a_crash_is_an_answer_to_a_question(self) -> None:
        self.assertEqual(questions.ask(self.trial(), "signal:raise_signal", 9), "crashes with signal 9")

    def test_only_shares_of_one_trial_and_group_are_neighbours(self) -> None:
        first = self.trial()
        shares = first.share(), first.share(), first.share(group="other"), self.trial().share()
        files = [Path(share["CUDA_DEVICE_MEMORY_SHARED_CACHE"]) for share in shares]
        self.assertEqual(len(set(files)), 4)
        self.assertEqual([file.parent == files[0].parent for file in files], [True, True, False, False])

    def test_the_callers_limiter_is_left_out(self) -> None:
        variables = {"LD_PRELOAD": "/a/libkerf.so:/b/other.so", "CUDA_DEVICE_SM_LIMIT_0": "5"}
        with mock.patch.dict(os.environ, variables):
            bare = bare_environment(self.folder)
        self.assertEqual((bare["LD_PRELOAD"], bare.get("CUDA_DEVICE_SM_LIMIT_0")), ("/b/other.so", None))

    def test_nvidia_smi_is_found_off_the_path(self) -> None:
        (self.folder / "bin").mkdir()
        (program := self.folder / "bin/nvidia-smi").touch(0o755)
        self.assertEqual(smi.find({"PATH": "/none", "LD_LIBRARY_PATH": f"{self.folder}/lib64/"}), str(program))
        with mock.patch("smi.CLOUD_FOLDER", str(program.parent)):
            self.assertEqual(smi.find({"PATH": "/none"}), str(program))

    def test_a_share_fails_above_its_cap_and_below_what_it_is_owed(self) -> None:
        for got, faults in (((30, 62), 0), ((33, 62), 1), ((24, 62), 1), ((50, 50), 2)):
            trial = self.trial()
            trial.report.timings |= {"time_slice_ns": 1900, "context_switch_ns": 100}
            caps.judge_pair(trial, "cap", got, 95)
            self.assertEqual(len(trial.faults), faults, got)

    def test_every_function_that_a_case_names_exists(self) -> None:
        text = "".join(file.read_text() for file in SOURCES.glob("cases/*.py"))
        names = re.findall(r'"(probes|workloads)\.(\w+):(\w+)"', text)
        self.assertTrue(names)
        for package, module, function in names:
            tree = ast.parse((SOURCES / package / f"{module}.py").read_text())
            self.assertIn(function, [node.name for node in tree.body if isinstance(node, ast.FunctionDef)])

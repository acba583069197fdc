"""Checks Kerf on a machine with one NVIDIA GPU and PyTorch. It changes no setting of the card.

Usage: run.py FOLDER, where FOLDER has the files of `make gpu-kit`.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

LIMIT_MIB = 4096
# A context, PyTorch's kernels, and the last chunk that didn't fit.
MOST_OVERHEAD_MIB = 1280
SECONDS_IN_ALL = 450

Variables = dict[str, str]
Verdict = tuple[bool, str]


def cores(percent: int, policy: str = "force") -> Variables:
    return {"CUDA_DEVICE_SM_LIMIT": str(percent), "GPU_CORE_UTILIZATION_POLICY": policy}


class Bench:
    def __init__(self, kit: Path, scratch: str) -> None:
        self.kit, self.scratch = kit, scratch
        self.deadline = time.time() + SECONDS_IN_ALL
        self.whole_rate = 0.0

    def output(self, command: list[str], variables: Variables | None) -> str:
        """Runs a command in a share of its own or, with None, with no limiter."""
        environment = dict(os.environ)
        if variables is not None:
            environment |= {
                "LD_PRELOAD": str(self.kit / "libkerf.so"),
                "CUDA_DEVICE_MEMORY_LIMIT": f"{LIMIT_MIB}m",
                "CUDA_DEVICE_MEMORY_SHARED_CACHE": f"{self.scratch}/{uuid.uuid4()}",
            } | variables
        left = max(min(self.deadline - time.time(), 120), 0.01)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=left, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"exit code {done.returncode}: {done.stderr[-1500:]}")
        return done.stdout

    def case(self, name: str, variables: Variables | None, argument: int = LIMIT_MIB) -> Any:
        command = [sys.executable, str(Path(__file__).with_name("cases.py")), name, str(argument)]
        return json.loads(self.output(command, variables).splitlines()[-1])

    def smi(self, fields: str, variables: Variables | None) -> list[str]:
        command = ["nvidia-smi", "--id=0", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
        return self.output(command, variables).strip().split(", ")

    def discovery(self) -> Verdict:
        found = json.loads(self.output([str(self.kit / "kerf-discover")], None))
        gpu = found["gpus"][0]
        *told, total, reserved = self.smi("uuid,name,driver_version,compute_cap,memory.total,memory.reserved", None)
        ours = [gpu["UUID"], gpu["Product"], found["driver"], "{Major}.{Minor}".format(**gpu["ComputeCapability"])]
        usable = int(total) - int(reserved)
        return ours == told and abs(gpu["MemoryMi"] - usable) <= 2, f"{ours[1:]}, {gpu['MemoryMi']}Mi of {usable}Mi"

    def smi_shows_share(self) -> Verdict:
        shown = self.smi("memory.total,memory.used,memory.free", {})
        return shown == [str(LIMIT_MIB), "0", str(LIMIT_MIB)], f"total, used, free: {shown}"

    def held(self, name: str, variables: Variables) -> Verdict:
        result = self.case(name, variables)
        within = LIMIT_MIB - MOST_OVERHEAD_MIB <= result["got_mib"] <= LIMIT_MIB
        return within and result.get("size_mib", LIMIT_MIB) == LIMIT_MIB, str(result)

    def right(self, name: str) -> Verdict:
        return self.case(name, cores(50))["right"], "under a cap of 50"

    def shares(self, policy: str, *percents: int) -> Verdict:
        self.whole_rate = self.whole_rate or self.case("busy", None, 0)["rate"]
        start_at = int(time.time()) + 12
        with ThreadPoolExecutor() as pool:
            results = pool.map(lambda percent: self.case("busy", cores(percent, policy), start_at), percents)
            got = [100 * result["rate"] / self.whole_rate for result in results]
        tolerance = 2 if policy == "force" else 3
        close = all(abs(each - wanted) <= tolerance for each, wanted in zip(got, percents, strict=True))
        return close, ", ".join(f"{each:.1f}% of the bare rate" for each in got)

    def overhead(self) -> Verdict:
        ratios = [self.case("training", {}, 0)["rate"] / self.case("training", None, 0)["rate"] for _ in range(3)]
        lost = 100 * (1 - statistics.median(ratios))
        return lost < 1, f"{lost:.2f}% slower with no cap"

    def checks(self) -> dict[str, Callable[[], Verdict] | None]:
        def allocator(setting: str) -> Callable[[], Verdict]:
            return partial(self.held, "pytorch", {"PYTORCH_CUDA_ALLOC_CONF": setting})

        def if_installed(name: str, variables: Variables) -> Callable[[], Verdict] | None:
            return partial(self.held, name, variables) if importlib.util.find_spec(name) else None

        return {
            "discovery": self.discovery,
            "nvidia-smi": self.smi_shows_share,
            "CUDA runtime": partial(self.held, "runtime", {}),
            "PyTorch": partial(self.held, "pytorch", {}),
            "PyTorch, expandable segments": allocator("expandable_segments:True"),
            "PyTorch, cudaMallocAsync": allocator("backend:cudaMallocAsync"),
            "CUDA graphs": partial(self.right, "graphs"),
            "DataLoader workers": partial(self.right, "workers"),
            "cap of 30": partial(self.shares, "force", 30),
            "caps of 30 and 70": partial(self.shares, "force", 30, 70),
            "burst at 30 and 70": partial(self.shares, "default", 30, 70),
            "training overhead": self.overhead,
            "torch.compile": partial(self.right, "compiled"),
            "JAX": if_installed("jax", {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}),
            "CuPy": if_installed("cupy", {}),
        }


def main(kit: Path) -> int:
    for name in ("libkerf.so", "kerf-discover"):
        if not (kit / name).exists():
            sys.exit(f"{kit / name} is missing: run `make gpu-kit` on a machine with Go, and copy bin/ here")
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in Bench(kit, scratch).checks().items():
            try:
                passed, detail = check() if check else (False, "not installed")
            except (OSError, RuntimeError, ValueError, LookupError, subprocess.TimeoutExpired) as error:
                passed, detail = False, str(error)
            outcome = "skipped" if not check else "passed" if passed else "failed"
            counts[outcome] += 1
            print(f"{outcome:8}{name}: {detail}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)

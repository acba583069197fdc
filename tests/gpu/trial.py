"""One run of a case: its shares, its processes, its figures and its faults."""

import contextlib
import importlib.util
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from processes import Process, Variables, Worker
from report import Report

LIMIT_MIB = 8192
SECONDS_TO_DIE = 5
LIMITER_VARIABLES = ("CUDA_DEVICE_MEMORY_", "CUDA_DEVICE_SM_LIMIT", "GPU_CORE_UTILIZATION_POLICY", "CUDA_TASK_PRIORITY")


def cap(percent: int) -> Variables:
    return {"CUDA_DEVICE_SM_LIMIT": str(percent), "GPU_CORE_UTILIZATION_POLICY": "force"}


def burst(percent: int) -> Variables:
    return cap(percent) | {"GPU_CORE_UTILIZATION_POLICY": "default"}


def memory_limit(mib: int) -> Variables:
    return {"CUDA_DEVICE_MEMORY_LIMIT": f"{mib}m"}


def bare_environment(scratch: Path) -> Variables:
    """Has no limiter, whatever the caller's shell has, and keeps compilers' caches out of the home folder."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(LIMITER_VARIABLES)}
    preloads = kept.pop("LD_PRELOAD", "").replace(":", " ").split()
    if others := [path for path in preloads if "libkerf" not in path]:
        kept["LD_PRELOAD"] = " ".join(others)
    caches = ["CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR"]
    # A read-only PyTorch with no bytecode would be compiled again by every worker.
    if (torch := importlib.util.find_spec("torch")) and torch.cached and not os.path.exists(torch.cached):
        caches.append("PYTHONPYCACHEPREFIX")
        kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {name: str(scratch / name.lower()) for name in caches}


class Trial:
    def __init__(self, kit: Path, scratch: Path, report: Report) -> None:
        self.kit, self.report = kit, report
        self.environment = bare_environment(scratch)
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.processes: list[Process] = []
        self.shares = 0
        # A case fills these as it goes, so a late failure loses nothing.
        self.figures: dict[str, Any] = {}
        self.faults: list[str] = []
        self.checks = 0

    def check(self, holds: bool, fault: str) -> None:
        self.checks += 1
        if not holds:
            self.faults.append(fault)

    def check_limited(self, worker: Worker) -> None:
        """For cases that would also pass if the limiter hadn't been loaded."""
        size = worker.call("probes.identity:card")["memory_mib"]
        self.check(size == LIMIT_MIB, f"the limiter is not in force: a share sees a GPU of {size}Mi")

    def share(self, variables: Variables | None = None, group: str = "shares") -> Variables:
        """Makes a new share. Its neighbours are those of the same group in this trial, and no earlier ones."""
        folder = self.folder / group
        folder.mkdir(exist_ok=True)
        self.shares += 1
        return {
            "LD_PRELOAD": f"{self.kit / 'libkerf.so'} {self.environment.get('LD_PRELOAD', '')}".strip(),
            "CUDA_DEVICE_MEMORY_SHARED_CACHE": str(folder / f"{self.shares}.state"),
            **memory_limit(LIMIT_MIB),
            **(variables or {}),
        }

    def next_log(self) -> Path:
        return self.folder / f"{len(self.processes)}.log"

    def worker(self, variables: Variables | None = None, wrapper: Sequence[str] = ()) -> Worker:
        """Starts a worker, which is bare unless the variables are a share's."""
        self.processes.append(worker := Worker(wrapper, self.environment | (variables or {}), self.next_log()))
        return worker

    def output(self, command: Sequence[str], variables: Variables | None = None) -> str:
        self.processes.append(process := Process(command, self.environment | (variables or {}), self.next_log()))
        text = b"".join(iter(process.read, b"")).decode(errors="replace")
        # nvidia-smi gives its errors on stdout.
        if process.child.wait():
            with process.log.open("a") as log:
                log.write(text)
        process.finish()
        return text

    def finish(self, processes: Sequence[Process]) -> None:
        for process in processes:
            process.input.close()
        for process in processes:
            process.finish()

    def kill(self) -> list[int]:
        """Returns the processes that a stuck driver keeps alive, which spoil later figures."""
        for process in self.processes:
            process.kill()
        deadline = time.monotonic() + SECONDS_TO_DIE
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.child.wait(max(deadline - time.monotonic(), 0))
        return [process.child.pid for process in self.processes if process.child.returncode is None]

"""The processes that a case starts. Their waits have no bound of their own: the case's alarm ends them."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probes.driver import Unsupported

Variables = dict[str, str]


class CallFailed(Exception):
    """A worker's function raised an exception. The worker lives on."""


class Died(Exception):
    """A process ended badly."""

    def __init__(self, code: int, log: str) -> None:
        super().__init__(f"{f'signal {-code}' if code < 0 else f'exit code {code}'}: {log}")
        self.code = code


class Process:
    def __init__(self, command: Sequence[str], environment: Variables, log: Path) -> None:
        self.log, self.ended = log, False
        with log.open("wb") as errors:
            # Its own group, so that its children end with it.
            self.child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,
            )
        assert self.child.stdin and self.child.stdout
        self.input, self.output = self.child.stdin, self.child.stdout

    def log_tail(self) -> str:
        return self.log.read_text(errors="replace")[-1500:].strip()

    def read(self) -> bytes:
        """Returns more output, or none at its end. Forked children may keep the pipe open after that."""
        while not select.select([self.output], [], [], 0.2)[0]:
            if self.child.poll() is not None and not select.select([self.output], [], [], 0)[0]:
                return b""
        return os.read(self.output.fileno(), 1 << 20)

    def finish(self) -> None:
        """Lets it end by itself, since a crash at exit is a fault too."""
        if self.ended:
            return
        self.input.close()
        code = self.child.wait()
        self.kill()
        if code:
            raise Died(code, self.log_tail())

    def kill(self) -> None:
        if not self.ended:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.input.close()
            self.output.close()
        self.ended = True


class Worker(Process):
    """Calls functions, named as "module:function", in a process of worker.py."""

    def __init__(self, wrapper: Sequence[str], environment: Variables, log: Path) -> None:
        super().__init__([*wrapper, sys.executable, str(Path(__file__).with_name("worker.py"))], environment, log)
        self.unread = bytearray()

    def send(self, name: str, *arguments: object) -> None:
        # If it has died, receive says how.
        with contextlib.suppress(BrokenPipeError):
            self.input.write(json.dumps([name, arguments]).encode() + b"\n")

    def receive(self) -> Any:
        while b"\n" not in self.unread:
            if not (more := self.read()):
                self.finish()
                raise Died(0, f"it gave no answer. {self.log_tail()}")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        answer = json.loads(line)
        if "unsupported" in answer:
            raise Unsupported(answer["unsupported"])
        if "error" in answer:
            raise CallFailed(answer["error"])
        return answer["result"]

    def call(self, name: str, *arguments: object) -> Any:
        self.send(name, *arguments)
        return self.receive()


def together(workers: Sequence[Worker], name: str, *arguments: object) -> list[Any]:
    for worker in workers:
        worker.send(name, *arguments)
    return [worker.receive() for worker in workers]

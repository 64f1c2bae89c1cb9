"""The processes that a benchmark starts. Each has a log, and none outlives it."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from protocol import MARKER, Figures

HERE = Path(__file__).resolve().parent
TARGETS = {
    "fusegraph": "cli",
    "gpt2": "examples/gpt2",
    "time_model": "bench/models",
    "launch_cost": "bench/python",
    "llm": "examples/llm",
    "take_turns": "bench/wide",
}


def find_program(name: str) -> Path:
    """In an unpacked bundle, or else among what Bazel has built."""
    root = HERE.parents[1]
    path = root / "bin" if (root / "bin").is_dir() else root / "bazel-bin" / TARGETS[name]
    if not (path / name).exists():
        sys.exit(f"{path / name} is missing: run ./dev build //{TARGETS[name]}:{name}")
    return path / name


class Child:
    def __init__(self, command: list[str], log: Path, environment: dict[str, str]) -> None:
        self.log = log
        self.late = False
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                command,
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                process_group=0,  # So that its own children can be ended with it.
            )

    def send_signal(self, number: signal.Signals) -> None:
        """To its own children too."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        def give_up() -> None:
            self.late = True
            self.kill()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def failure(self) -> RuntimeError:
        code = self.process.wait()
        last = self.log.read_text(errors="replace").strip().splitlines()[-3:]
        cause = "out of time" if self.late else f"exit {code}: {' | '.join(last)[-400:]}"
        return RuntimeError(f"{cause} (see {self.log})")

    def finish(self, seconds: float) -> str:
        with self.within(seconds):
            output, _ = self.process.communicate()
        if self.process.returncode != 0:
            raise self.failure()
        return output

    def proceed(self, line: str = "") -> None:
        print(line, file=self.process.stdin, flush=True)

    def figures(self, seconds: float) -> Figures:
        with self.within(seconds):
            for line in self.process.stdout or []:
                if line.startswith(MARKER):
                    return json.loads(line.removeprefix(MARKER))
        raise self.failure()


class Children:
    def __init__(self, work: Path, timeout: float) -> None:
        self.logs = work / "logs"
        self.logs.mkdir(parents=True, exist_ok=True)
        self.environment = {"FUSEGRAPH_KERNEL_CACHE": str(work / "kernels")}
        self.timeout = timeout
        self.started: list[Child] = []

    @staticmethod
    def program(name: str) -> list[str]:
        return [str(find_program(name))]

    @staticmethod
    def script(name: str) -> list[str]:
        return [sys.executable, str(HERE / name)]

    def start(self, name: str, command: list[str], **environment: str) -> Child:
        log = self.logs / f"{name.replace(' ', '-')}.txt"
        child = Child(command, log, self.environment | environment)
        self.started.append(child)
        return child

    def run(self, name: str, command: list[str], **environment: str) -> str:
        return self.start(name, command, **environment).finish(self.timeout)

    def kill(self) -> None:
        for child in self.started:
            child.kill()

"""What the outside checks share: a user's machine, and a log of cases for tools/ci_report.py."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "tests/outside/main.cc"


class Failure(Exception):
    pass


class Skip(Exception):
    pass


def expect(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def environment_of(spec: str) -> Path:
    """The conda environment that one of the checkout's .yml files describes."""
    return Path(subprocess.check_output([ROOT / "tools/prefix", spec], text=True).strip())


def from_manual(file_name: str) -> str:
    """The block of docs/installing.md that starts with the comment `# file_name`."""
    manual = (ROOT / "docs/installing.md").read_text()
    [block] = re.findall(rf"```\w*\n(# {re.escape(file_name)}\n.*?)```", manual, re.DOTALL)
    return str(block)


def run(
    *command: str | Path,
    folder: Path,
    env: dict[str, str] | None = None,
    stdin: str = "",
    statuses: Sequence[int] = (0,),
) -> subprocess.CompletedProcess[str]:
    """Runs a command in `folder`, which is also its home, with the system's own tools alone."""
    folder.mkdir(parents=True, exist_ok=True)
    clean = {
        "HOME": str(folder),
        "PATH": "/usr/bin:/bin",
        "ORT_DISABLE_TELEMETRY": "1",
        **(env or {}),
    }
    result = subprocess.run(
        command, cwd=folder, env=clean, input=stdin, capture_output=True, text=True, timeout=1800
    )
    expect(
        result.returncode in statuses,
        f"{shlex.join(map(str, command))} gave status {result.returncode}\n"
        f"{result.stdout[-4000:]}{result.stderr[-8000:]}",
    )
    return result


def pip_install(python_with_pip: Path, into: Path, *arguments: str | Path) -> None:
    """pip keeps the caller's settings, to reach its index."""
    subprocess.run(
        [python_with_pip, "-m", "pip", "--python", into, "install", "--quiet", *arguments],
        check=True,
        stdout=sys.stderr,
        env=os.environ | {"PIP_ROOT_USER_ACTION": "ignore"},
    )


def install(wheel: Path, python: Path, folder: Path, *options: str) -> Path:
    """Makes a virtual environment, and returns its Python."""
    run(python, "-m", "venv", "--without-pip", *options, folder, folder=folder.parent)
    pip_install(python, folder / "bin/python", wheel)
    return folder / "bin/python"


def run_pytest(python: Path, *arguments: str | Path, folder: Path) -> None:
    keep = {name: os.environ[name] for name in ("FUSEGRAPH_REQUIRE_GPU",) if name in os.environ}
    run(python, "-B", "-m", "pytest", "--quiet", *arguments, folder=folder, env=keep)


def run_cases(*rounds: Sequence[Callable[[], None]]) -> int:
    """Runs each round's cases side by side, and tells of each on stderr. Returns an exit status."""

    def outcome_of(case: Callable[[], None]) -> str:
        start = time.monotonic()
        outcome, detail = "passed", ""
        try:
            case()
        except Skip as reason:
            outcome, detail = "SKIPPED", f": {reason}"
        except (Failure, OSError, subprocess.SubprocessError) as error:
            outcome, detail = "FAILED", f": {error}"
        seconds = time.monotonic() - start
        print(f"{case.__name__} ({seconds:.0f} s) {outcome}{detail}", file=sys.stderr, flush=True)
        return outcome

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = [outcome for cases in rounds for outcome in pool.map(outcome_of, cases)]
    for case, outcome in zip(chain(*rounds), outcomes, strict=True):
        if outcome != "passed":
            print(outcome, case.__name__)
    print(f"{outcomes.count('passed')} passed, {outcomes.count('FAILED')} failed")
    return 1 if "FAILED" in outcomes else 0

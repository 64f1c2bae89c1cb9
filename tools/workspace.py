"""How the Python tools reach Bazel and the conda environment."""

from __future__ import annotations

import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def output_of(*command: str | Path, check: bool = True) -> str:
    """Runs a command in the repository's root. With `check`, its failure ends this program."""
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if check and result.returncode != 0:
        sys.exit(f"{Path(command[0]).name} {command[1]} failed with status {result.returncode}")
    return result.stdout


def bazel(*arguments: str, check: bool = True) -> str:
    return output_of(ROOT / "tools/bazel", *arguments, check=check)


def ask_bazel(command: str, *arguments: str, check: bool = True) -> str:
    """Like `bazel`, without progress messages."""
    return bazel(command, "--noshow_progress", "--ui_event_filters=-info", *arguments, check=check)


@cache
def conda_prefix(spec: str = "environment.yml") -> Path:
    """By default, the environment that holds the compiler and the libraries."""
    return Path(output_of(ROOT / "tools/prefix", spec).strip())


def files_of(*targets: str) -> list[Path]:
    listed = ask_bazel("cquery", "--output=files", f"set({' '.join(targets)})")
    return [ROOT / file for file in listed.splitlines()]

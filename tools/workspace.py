"""How the Python tools reach Bazel and the conda environment."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def output_of(*command: str | Path) -> str:
    """Runs a command in the repository's root. If it fails, so does this program."""
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"{Path(command[0]).name} {command[1]} failed with status {result.returncode}")
    return result.stdout


def bazel(*arguments: str) -> str:
    return output_of(ROOT / "tools/bazel", *arguments)


def ask_bazel(command: str, *arguments: str) -> str:
    """Like `bazel`, without progress messages."""
    return bazel(command, "--noshow_progress", "--ui_event_filters=-info", *arguments)


def conda_prefix() -> Path:
    """The environment that holds the compiler and the libraries."""
    return Path(output_of(ROOT / "tools/prefix", "environment.yml").strip())

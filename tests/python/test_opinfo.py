"""A few of PyTorch's samples of each operator. opinfo.py alone runs them all."""

import ast
import subprocess
import sys
from pathlib import Path


def test_operator_samples():
    # In a process of its own, since importing the samples changes PyTorch's global state.
    command = [
        sys.executable,
        Path(__file__).with_name("opinfo.py"),
        "--dtypes=float32",
        "--samples=2",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert ast.literal_eval(result.stdout.splitlines()[-1])["passed"] > 600

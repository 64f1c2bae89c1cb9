"""Times a call of a small graph from Python, beside its launch from C++. See docs/benchmarks.md.

A time is the host's alone. Python's includes allocating the output, which C++ is given.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fusegraph as fg

sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))
from children import find_program  # noqa: E402

CALLS = 500  # Few enough for a GPU's queue.
TURNS = 5


def zeros(library: str, device: str) -> Any:
    module = __import__(library)
    if library == "jax":
        return module.numpy.zeros(256, "float32", device=module.devices(device)[0])
    return module.zeros(256, device=device) if library == "torch" else module.zeros(256, "float32")


def from_python(function: fg.Function, a: Any, b: Any) -> float:
    for _ in range(2):  # The first warms up.
        start = time.perf_counter()
        for _ in range(CALLS):
            outputs = function(a=a, b=b)
        elapsed = time.perf_counter() - start
        outputs["y"].tolist()
    return elapsed / CALLS


def from_cpp(device: str) -> float:
    return float(subprocess.check_output([find_program("launch_cost"), device, str(CALLS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    device = parser.parse_args().device
    builder = fg.GraphBuilder()
    builder.output("y", fg.relu(builder.input("a", "f32", 256) + builder.input("b", "f32", 256)))
    function = fg.compile(builder.build())

    sides: dict[str, Callable[[], float]] = {"C++": partial(from_cpp, device)}
    for library in ("numpy" if device == "cpu" else "cupy", "torch", "jax"):
        sides[library] = partial(
            from_python, function, zeros(library, device), zeros(library, device)
        )
    turns = [{name: side() for name, side in sides.items()} for _ in range(TURNS)]
    for name in sides:
        print(f"{name}: {1e6 * statistics.median(turn[name] for turn in turns):.1f} µs")


if __name__ == "__main__":
    main()

"""The command line, which wide.py and its workers both parse. Importing this is quick."""

import argparse
import importlib
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

PEERS = {"cuda": ["eager", "compile"], "cpu": ["onnxruntime"]}

# The seconds of a burst of calls, and of the rest before it. A card that has just worked is up to a
# fifth slower, and a CPU library's threads spin for some time after their last call.
BURST_SECONDS = {"cuda": 0.02, "cpu": 0.1}
REST_SECONDS = {"cuda": 0.03, "cpu": 0.06}


def parse(description: str | None) -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--device", choices=PEERS, default="cuda")
    add("--cases", type=Path, nargs="+", help="files that define CASES; by default the device's")
    add("--only", type=re.compile, default="", help="a regular expression for the cases' names")
    add("--peers", nargs="+", choices=sum(PEERS.values(), []), help="by default the device's")
    add("--backend", action="store_true", help="also time our torch.compile back end")
    add("--threads", type=int, default=cores, help="of each side, on the CPU")
    add("--cpu-time", action="store_true", help="time by the CPU clock, on a busy machine")
    add("--turns", type=int, default=6, help="bursts of each side")
    add("--workers", type=int, help="cases that are prepared at once")
    add("--timeout", type=float, default=300, help="seconds to prepare a case")
    add("--deadline", type=float, default=3600, help="seconds after which the rest count as failed")
    add(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir(), "fusegraph-wide"),
        help="keeps exports and compiled kernels for the next run",
    )
    add("--json", type=Path, default=Path("wide.json"), help="rewritten after each case")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    args.cases = args.cases or [HERE / ("gpu_cases.py" if on_gpu else "cpu_cases.py")]
    args.peers = args.peers or PEERS[args.device]
    if args.workers is None:
        args.workers = min(cores, 14) if on_gpu else 1
    args.cores_each = max(cores // max(args.workers, 1), 1)
    if min(args.workers, args.threads, args.turns) < 1:
        parser.error("--workers, --threads and --turns must be at least 1")
    if on_gpu and (args.cpu_time or "onnxruntime" in args.peers):
        parser.error("--cpu-time and ONNX Runtime need --device cpu")
    if missing := [path for path in args.cases if not path.is_file()]:
        parser.error(f"no file {missing[0]}")
    args.work = args.work.resolve() / args.device
    return args


def load_cases(args: argparse.Namespace) -> dict[str, Any]:
    sys.path += [str(path.parent) for path in args.cases]
    modules = [importlib.import_module(path.stem) for path in args.cases]
    return {
        name: case
        for module in modules
        for name, case in module.CASES.items()
        if args.only.search(name)
    }

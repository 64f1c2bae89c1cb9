"""Runs //bench:suite and then the peers, and prints the tables of docs/performance.md.

On a GPU it needs PyTorch and JAX; on the CPU, PyTorch.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Cases = dict[str, dict[str, Any]]
Peers = dict[str, dict[str, float]]

PARTS = {
    "fusion": "^fusion/.*/(none|full)$",
    "sweep": "^sweep/",
    "cudnn": "^cudnn/",
    "compile": "^compile/",
    "plan": "^plan/",
}


def output_of(command: Sequence[str]) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_suite(suite: str, device: str, parts: Sequence[str]) -> Cases:
    pattern = "|".join(["^limit/", *(PARTS[part] for part in parts)])
    flags = [f"--device={device}", f"--benchmark_filter={pattern}", "--benchmark_format=json"]
    least = "0.02s" if device == "cuda" else "0.3s"
    report = output_of([suite, *flags, f"--benchmark_min_time={least}"])
    for case in report["benchmarks"]:
        if "error_message" in case:
            sys.exit(f"{case['name']}: {case['error_message']}")
    print(f"Device: {report['context']['device']}")
    return {case["name"]: case for case in report["benchmarks"]}


def run_peers(device: str) -> Peers:
    script = str(Path(__file__).with_name("measure.py"))
    # The suite's outputs are allocated once. Let the peers' memory stay mapped between calls too.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 36))
    peers: Peers = defaultdict(dict)
    for peer in ["torch", "jax"] if device == "cuda" else ["torch"]:
        for name, row in output_of([sys.executable, script, peer, device]).items():
            peers[name].update(row)
    return peers


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")


def share_of_copy(cases: Cases, name: str) -> float:
    case, copy = cases[name], cases["limit/copy"]
    return float(case["bytes"] / case["median_us"] / (copy["bytes"] / copy["median_us"]))


def report_fusion(cases: Cases, peers: Peers, size: str) -> None:
    names = [name for name in peers if name.endswith(size)]
    if not names:
        return
    rows, gains, shares = [], [], []
    for name in names:
        fused, unfused = (
            cases[f"fusion/{name}/{level}"]["median_us"] for level in ("full", "none")
        )
        gains.append(min(peers[name].values()) / fused)
        shares.append(share_of_copy(cases, f"fusion/{name}/full"))
        against_limit = (
            f"{shares[-1]:.0%}" if size == "large" else fused - cases["limit/launch"]["median_us"]
        )
        workload = name.split("/")[0]
        rows.append(
            [workload, fused, against_limit, unfused, *peers[name].values(), f"{gains[-1]:.2f}"]
        )
    limit = "Of copy speed" if size == "large" else "Over bare graph"
    header = ["Workload", "fusegraph", limit, "Unfused", *peers[names[0]], "Best peer / ours"]
    print_table(f"Fusion workloads, {size}, in microseconds", header, rows)
    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.2f} times the best peer", end="")
    print(f", {statistics.geometric_mean(shares):.0%} of copy speed." if size == "large" else ".")


def report_estimates(cases: Cases) -> None:
    rows = [
        [name.split("/")[1], case["median_us"], case["estimated_us"]]
        for name, case in cases.items()
        if name.startswith("fusion/") and name.endswith("/large/full")
    ]
    rows = [[*row, f"{row[2] / row[1] - 1:+.0%}"] for row in rows]
    header = ["Workload", "Measured", "Estimated", "Error"]
    print_table("The planner's estimates for the large workloads, in microseconds", header, rows)


def report_sweep(cases: Cases) -> None:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    ratios = {}
    for name in cases:
        if name.startswith("sweep/") and name.endswith("/full"):
            _, op, dtype, dims, _ = name.split("/")
            cells[f"{op}, {dtype}"][dims.split("x")[-1]] = f"{share_of_copy(cases, name):.0%}"
            unfused = cases[name.removesuffix("full") + "none"]
            ratios[name] = cases[name]["median_us"] / unfused["median_us"]
    lengths = list(next(iter(cells.values())))
    rows = [[op, *(row.get(n, "") for n in lengths)] for op, row in sorted(cells.items())]
    print_table("Share of copy speed by the length of the last axis", ["Op", *lengths], rows)
    worst = max(ratios, key=lambda name: ratios[name])
    print(f"\nFused over unfused time is at most {ratios[worst]:.3f}, in {worst}.")


def report_group(cases: Cases, prefix: str, columns: Sequence[str]) -> None:
    rows = [
        [name, *(case[column] for column in columns)]
        for name, case in cases.items()
        if name.startswith(prefix)
    ]
    print_table(prefix, ["Case", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", help="the path of the built //bench:suite")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    args = parser.parse_args()

    cases = run_suite(args.suite, args.device, args.only)
    report_group(cases, "limit/", ["median_us"])
    if "fusion" in args.only:
        report_estimates(cases)
        peers = run_peers(args.device)
        report_fusion(cases, peers, "large")
        report_fusion(cases, peers, "small")
    if "sweep" in args.only:
        report_sweep(cases)
    for part in ("cudnn", "compile"):
        if part in args.only:
            report_group(cases, f"{part}/", ["median_us"])
    if "plan" in args.only:
        report_group(cases, "plan/", ["real_time", "peak_mb"])


if __name__ == "__main__":
    main()

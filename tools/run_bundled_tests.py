#!/usr/bin/env python3
"""Runs a bundle's tests in parallel. Options that start with --gtest_ go to every test."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from test_results import TestResults

BUNDLE = Path(__file__).resolve().parent
LOG_TAIL_LINES = 60
PASSED_CASE = re.compile(r"^\[ RUN +\] .*\n\[ +OK \] .*\n", re.MULTILINE)

# Between them these launch every kind of generated kernel, as ScheduleKindTest makes sure.
SANITIZED_CASES = {
    "schedules_test": ["ScheduleKindTest.*/cuda", "ScheduleTest.*/cuda"],
    "cuda_test": ["TensorCoreTest.*/cuda"],
    "row_schedules_test": ["RowScheduleTest.FewRows*/cuda"],
    "launch_test": ["LaunchTest.Rebinds*/cuda"],
}


@dataclass
class Share:
    """What one process is to run of a test program."""

    name: str
    suffix: str
    flags: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class Run:
    """One process: a test program, or one shard of it."""

    name: str
    command: list[str]
    env: dict[str, str]
    stem: Path  # of its .log and .xml files
    status: int | None = None
    seconds: float = 0

    def execute(self, timeout: int) -> Run:
        xml = Path(f"{self.stem}.xml")
        xml.unlink(missing_ok=True)
        start = time.monotonic()
        with open(f"{self.stem}.log", "w") as log, tempfile.TemporaryDirectory() as scratch:
            self.status = subprocess.call(
                ["timeout", "--verbose", "--kill-after=5", str(timeout), *self.command],
                cwd=BUNDLE,
                env={
                    **os.environ,
                    **self.env,
                    "TEST_TMPDIR": scratch,
                    "GTEST_OUTPUT": f"xml:{xml}",
                },
                stdout=log,
                stderr=log,
            )
        self.seconds = time.monotonic() - start
        return self

    def report(self) -> None:
        verdict = "ok" if self.status == 0 else f"FAILED (status {self.status})"
        print(f"{self.stem.name}: {verdict} in {self.seconds:.1f} s", flush=True)
        if self.status != 0:
            log = Path(f"{self.stem}.log").read_text(errors="replace")
            lines = PASSED_CASE.sub("", log).splitlines()
            print(*lines[-LOG_TAIL_LINES:], f"The whole log is {self.stem}.log", sep="\n")


def list_cases(name: str, pattern: str) -> list[str]:
    """Exits if there are none, as after a renaming."""
    command = [f"bin/{name}", "--gtest_list_tests", f"--gtest_filter={pattern}"]
    cases = []
    suite = ""
    for line in subprocess.check_output(command, cwd=BUNDLE, text=True).splitlines():
        if line.startswith(" "):
            cases.append(suite + line.split()[0])
        elif line:
            suite = line.split()[0]
    if not cases:
        sys.exit(f"{name} has no case that matches {pattern}")
    return cases


def sanitized_shares() -> list[Share]:
    """A process for each case. With no guard bytes round tensors, stray reads show too."""
    env = {"FUSEGRAPH_TEST_GUARDS": "0"}
    return [
        Share(name, "." + case.replace("/", "."), [f"--gtest_filter={case}"], env)
        for name, patterns in SANITIZED_CASES.items()
        for pattern in patterns
        for case in list_cases(name, pattern)
    ]


def random_graph_shares(device: str, count: int, processes: int) -> list[Share]:
    """Deals out the seeds below `count`."""
    name, pattern = "random_dag_test", f"RandomDagTest.*/{device}"
    list_cases(name, pattern)
    hands = [(count * i // processes, count * (i + 1) // processes) for i in range(processes)]
    return [
        Share(
            name,
            f".{device}.{first}-{end - 1}",
            [f"--gtest_filter={pattern}"],
            {"FUSEGRAPH_DAG_SEED": str(first), "FUSEGRAPH_DAG_COUNT": str(end - first)},
        )
        for first, end in hands
        if first < end
    ]


def shards(name: str, count: int) -> list[Share]:
    return [
        Share(
            name,
            f".{shard}" if count > 1 else "",
            env={"GTEST_TOTAL_SHARDS": str(count), "GTEST_SHARD_INDEX": str(shard)},
        )
        for shard in range(count)
    ]


def plan_runs() -> tuple[list[Run], argparse.Namespace]:
    tests = json.loads((BUNDLE / "tests.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="TEST", help="programs in bin/ (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=int, default=900, help="seconds for each program")
    parser.add_argument("--under", default="", help="a command to run each program under")
    parser.add_argument("--logs", type=Path, default=BUNDLE / "logs", help="folder for the logs")
    parser.add_argument("--allow-no-gpu", action="store_true", help="skip GPU cases if need be")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--sanitize",
        choices=["memcheck", "racecheck", "synccheck"],
        help="run every kind of generated kernel under this tool of compute-sanitizer",
    )
    instead.add_argument(
        "--random-graphs",
        nargs=2,
        type=int,
        metavar=("ON_CPU", "ON_GPU"),
        help="check these counts of random graphs",
    )
    gtest_flags = [argument for argument in sys.argv[1:] if argument.startswith("--gtest_")]
    options = parser.parse_args([a for a in sys.argv[1:] if a not in gtest_flags])
    options.logs.mkdir(parents=True, exist_ok=True)

    under = shlex.split(options.under)
    if (options.sanitize or options.random_graphs) and (options.names or gtest_flags):
        parser.error("--sanitize and --random-graphs choose their own tests")
    for name in options.names:
        if name not in tests:
            parser.error(f"no test {name}; the bundle has {', '.join(tests)}")
    if options.sanitize:
        under = under or ["compute-sanitizer"]
        under += ["--tool", options.sanitize, "--error-exitcode=1"]
        shares = sanitized_shares()
    elif options.random_graphs:
        on_cpu, on_gpu = options.random_graphs
        shares = random_graph_shares("cuda", on_gpu, options.jobs)
        shares += random_graph_shares("cpu", on_cpu, 2 * options.jobs)
    else:
        shares = [s for name in options.names or tests for s in shards(name, tests[name]["shards"])]

    runs = []
    for share in shares:
        test = tests[share.name]
        command = [*under, f"bin/{share.name}", *test["args"], *gtest_flags, *share.flags]
        env = {**test["env"], **share.env, "FUSEGRAPH_KERNEL_CACHE": str(BUNDLE / "kernels")}
        if not options.allow_no_gpu:
            env["FUSEGRAPH_REQUIRE_GPU"] = "1"
        stem = options.logs.resolve() / f"{share.name}{share.suffix}"
        runs.append(Run(share.name, command, env, stem))
    return runs, options


def main() -> int:
    runs, options = plan_runs()
    results = TestResults()
    with ThreadPoolExecutor(options.jobs) as pool:
        for future in as_completed([pool.submit(run.execute, options.timeout) for run in runs]):
            run = future.result()
            run.report()
            results.add_run(run.name, Path(f"{run.stem}.xml"), run.status == 0)
    return results.report()


if __name__ == "__main__":
    sys.exit(main())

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
from dataclasses import dataclass
from pathlib import Path

from test_results import TestResults

BUNDLE = Path(__file__).resolve().parent
LOG_TAIL_LINES = 60
PASSED_CASE = re.compile(r"^\[ RUN +\] .*\n\[ +OK \] .*\n", re.MULTILINE)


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


def plan_runs() -> tuple[list[Run], argparse.Namespace]:
    tests = json.loads((BUNDLE / "tests.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="TEST", help="programs in bin/ (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=int, default=900, help="seconds for each program")
    parser.add_argument("--under", default="", help="a command to run each program under")
    parser.add_argument("--logs", type=Path, default=BUNDLE / "logs", help="folder for the logs")
    parser.add_argument("--allow-no-gpu", action="store_true", help="skip GPU cases if need be")
    gtest_flags = [argument for argument in sys.argv[1:] if argument.startswith("--gtest_")]
    options = parser.parse_args([a for a in sys.argv[1:] if a not in gtest_flags])
    options.logs.mkdir(parents=True, exist_ok=True)

    runs = []
    for name in options.names or tests:
        if name not in tests:
            parser.error(f"no test {name}; the bundle has {', '.join(tests)}")
        test, shards = tests[name], tests[name]["shards"]
        command = [*shlex.split(options.under), f"bin/{name}", *test["args"], *gtest_flags]
        for shard in range(shards):
            env = {
                **test["env"],
                "FUSEGRAPH_KERNEL_CACHE": str(BUNDLE / "kernels"),
                "GTEST_TOTAL_SHARDS": str(shards),
                "GTEST_SHARD_INDEX": str(shard),
            }
            if not options.allow_no_gpu:
                env["FUSEGRAPH_REQUIRE_GPU"] = "1"
            stem = options.logs.resolve() / (name if shards == 1 else f"{name}.{shard}")
            runs.append(Run(name, command, env, stem))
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

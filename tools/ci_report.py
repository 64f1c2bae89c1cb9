"""Prints the closing line of .ci/run, and exits with the run's status."""

import argparse
import json
import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

from test_results import Outcome, TestResults


def add_bazel_run(results: TestResults, events: Path) -> None:
    """Bazel's events name the XML files of this run alone, where its log folder keeps old ones."""
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if "testResult" not in event:
            continue
        run = event["testResult"]
        uris = {output["name"]: output["uri"] for output in run.get("testActionOutput", [])}
        xml = Path(unquote(urlparse(uris.get("test.xml", "/dev/null")).path))
        results.add_run(event["id"]["testResult"]["label"], xml, run.get("status") == "PASSED")


def add_case_log(results: TestResults, log: Path) -> None:
    """The log has a line for each failed or SKIPPED case, and ends with "N passed, M failed"."""
    *others, summary = log.read_text().splitlines() or [""]
    counts = re.fullmatch(r"(\d+) passed, \d+ failed", summary)
    if counts is None:
        results.add(log.stem, Outcome.FAILED)
        return
    for number in range(int(counts[1])):
        results.add(f"{log.stem} {number}", Outcome.PASSED)
    for line in others:
        skipped = line.startswith("SKIPPED ")
        results.add(f"{log.stem} {line}", Outcome.SKIPPED if skipped else Outcome.FAILED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bazel-events", action="append", default=[], type=Path)
    parser.add_argument("--failed-step", action="append", default=[])
    parser.add_argument("--skipped-step", action="append", default=[])
    parser.add_argument("--case-log", action="append", default=[], type=Path)
    parser.add_argument("--junit-xml", action="append", default=[], type=Path)
    arguments = parser.parse_args()

    results = TestResults()
    for events in filter(Path.exists, arguments.bazel_events):
        add_bazel_run(results, events)
    for log in filter(Path.exists, arguments.case_log):
        add_case_log(results, log)
    for xml in arguments.junit_xml:
        results.add_run(xml.stem, xml, succeeded=xml.exists())
    for step in arguments.skipped_step:
        results.add(f"step: {step}", Outcome.SKIPPED)
    for step in arguments.failed_step:
        results.add(f"step: {step}", Outcome.FAILED)
    return results.report()


if __name__ == "__main__":
    sys.exit(main())

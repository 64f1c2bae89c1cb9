"""Counts GoogleTest and pytest cases. A skip is never a pass, and no failure goes uncounted."""

from __future__ import annotations

import enum
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


class Outcome(enum.IntEnum):
    """Of two runs of one case, the greater outcome stands."""

    SKIPPED = 0
    PASSED = 1
    FAILED = 2


def _outcome(case: ElementTree.Element) -> Outcome:
    if case.find("failure") is not None or case.find("error") is not None:
        return Outcome.FAILED
    has_run = case.find("skipped") is None and case.get("result", "completed") == "completed"
    return Outcome.PASSED if has_run else Outcome.SKIPPED


def _read_cases(xml: Path) -> dict[str, Outcome]:
    try:
        cases = ElementTree.parse(xml).iter("testcase")
    except (FileNotFoundError, ElementTree.ParseError):
        return {}
    return {f"{case.get('classname', '')}.{case.get('name')}": _outcome(case) for case in cases}


class TestResults:
    def __init__(self) -> None:
        self._outcomes: dict[str, Outcome] = {}

    def add(self, name: str, outcome: Outcome) -> None:
        self._outcomes[name] = max(outcome, self._outcomes.get(name, outcome))

    def add_run(self, program: str, xml: Path, succeeded: bool) -> None:
        """Adds one run of a test program. A crash or a leak is one failure, whatever `xml` says."""
        cases = _read_cases(xml)
        for name, outcome in cases.items():
            self.add(f"{program} {name}", outcome)
        if not succeeded and Outcome.FAILED not in cases.values():
            self.add(program, Outcome.FAILED)

    def report(self) -> int:
        """Prints the failures and then the counts. Returns an exit status."""
        for name, outcome in sorted(self._outcomes.items()):
            if outcome == Outcome.FAILED:
                print("FAILED", name)
        counts = Counter(self._outcomes.values())
        passed, failed = counts[Outcome.PASSED], counts[Outcome.FAILED]
        print(f"{passed} passed, {failed} failed, {counts[Outcome.SKIPPED]} skipped")
        return 0 if passed and not failed else 1

"""What has been compiled so far, for users to ask about."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from torch import fx

import fusegraph as fg

if TYPE_CHECKING:
    from fusegraph.torch.region import Region


@dataclass(frozen=True)
class Fallback:
    """An operator that runs in PyTorch."""

    op: str
    reason: str
    place: str  # "model.py:12", if PyTorch recorded it.

    def __str__(self) -> str:
        return f"{self.place}: " * bool(self.place) + f"{self.op}: {self.reason}"


# Both are ordered sets.
FALLBACKS: dict[Fallback, None] = {}
REGIONS: "WeakKeyDictionary[Region, None]" = WeakKeyDictionary()


def note_fallback(node: fx.Node, reason: str) -> None:
    frames = re.findall(r'File "(.+)", line (\d+)', node.stack_trace or "")
    FALLBACKS[Fallback(str(node.target), reason, ":".join(frames[-1]) if frames else "")] = None


def fallbacks(*, clear: bool = False) -> list[Fallback]:
    """What the graphs compiled so far leave to PyTorch, and why. `clear` starts the list anew.

    A backward graph is compiled when it first runs.
    """
    listed = list(FALLBACKS)
    if clear:
        FALLBACKS.clear()
    return listed


def plans() -> list[fg.Plan]:
    """The plan that each compiled region last ran, in the order in which they were compiled."""
    return [plan for region in list(REGIONS) if (plan := region.last_plan())]

"""The figures of a comparison: kept in a JSON file as they come, and laid out as tables."""

import json
import statistics
import threading
import time
from collections.abc import Callable
from pathlib import Path

from protocol import DECODE, Figures

PEERS = ["compile", "max-autotune"]


class Results:
    """Figures by case ("bert/32") and then by what was measured. Adds to an earlier run's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cases: dict[str, Figures] = json.loads(path.read_text()) if path.exists() else {}
        self.failures: list[str] = []
        self.lock = threading.Lock()
        self.start = time.monotonic()

    def record(self, case: str, what: str, measure: Callable[[], Figures]) -> Figures | None:
        """Keeps what `measure` returns, or why it failed. Returns nothing after a failure."""
        try:
            figures = measure()
        except Exception as error:  # One failure must not cost the other figures.
            figures = {"error": str(error) or repr(error)}
        good = "error" not in figures and figures.get("passed", True)
        with self.lock:
            if not good:
                self.failures.append(f"{case} {what}")
            self.cases.setdefault(case, {})[what] = figures
            draft = self.path.with_suffix(".tmp")
            draft.write_text(json.dumps(self.cases, indent=1))
            draft.replace(self.path)
            shown = ", ".join(f"{key} {show(value, '.4g')}" for key, value in figures.items())
            print(f"[{time.monotonic() - self.start:4.0f} s] {case} {what}: {shown}", flush=True)
        return figures if good else None


def show(value: object, spec: str = ".0f") -> str:
    return "" if value is None else format(value, spec) if isinstance(value, float) else str(value)


def table(head: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows] if rows else []
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def accuracy_table(cases: dict[str, Figures]) -> str:
    rows = [
        [case, what.removeprefix("check "), "ok" if check.get("passed") else "FAILED"]
        + [show(check.get(key), ".2e") for key in ("max", "torch_max", "rms", "torch_rms")]
        for case, measured in sorted(cases.items())
        for what, check in sorted(measured.items())
        if what.startswith("check ")
    ]
    return table(["Case", "Run", "", "Largest error", "PyTorch's", "RMS error", "PyTorch's"], rows)


def speed_table(cases: dict[str, Figures]) -> str:
    rows = []
    gains: dict[str, list[float]] = {}
    for case, measured in sorted(cases.items()):
        ours, *peers = [measured.get(what, {}) for what in ["ours", *PEERS]]
        best = min((peer["us"] for peer in peers if "us" in peer), default=None)
        gain = best / ours["us"] if best and "us" in ours else None
        if gain and not case.startswith(DECODE):
            gains.setdefault(case.split("/")[1], []).append(gain)
        memory = min((peer["held_mb"] for peer in peers if "held_mb" in peer), default=None)
        if best or "us" in ours:
            rows.append(
                [case, show(ours.get("us")), show(peers[0].get("eager_us"))]
                + [*(show(peer.get("us")) for peer in peers), show(gain, ".2f")]
                + [show(ours.get(key), ".2f") for key in ("cold_compile_s", "cached_compile_s")]
                + [show(ours.get("kernels")), show(ours.get("peak_mb")), show(memory)]
            )
    head = ["Case", "Ours, us", "Eager", *PEERS, "Gain", "Cold, s", "Cached, s", "Kernels"]
    text = table([*head, "Our MB", "Peer's MB"], rows)
    for batch, values in gains.items():
        mean = statistics.geometric_mean(values)
        text += (
            f"Batch {batch}: {mean:.2f} times the best peer (geometric mean of {len(values)}).\n"
        )

    step = cases.get(f"{DECODE}/1", {}).get("ours", {})
    rate = cases.get("device", {}).get("copy", {}).get("bytes_per_second")
    if rate and "us" in step:
        floor = 1e6 * step["weight_bytes"] / rate
        text += f"Reading the weights at the copy rate of {rate / 1e9:.0f} GB/s takes "
        text += f"{floor:.0f} us, which is {floor / step['us']:.0%} of our decoding step.\n"
    return text

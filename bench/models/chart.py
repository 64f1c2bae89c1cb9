"""Draws the figures that compare_models.py left in its JSON file, as the README shows them."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

from matplotlib import pyplot
from protocol import DECODE, Figures
from results import PEERS

NAMES = {
    "bert": "BERT-base",
    "gpt2": "GPT-2 small",
    "llama": "Llama-style",
    "resnet50": "ResNet-50",
    DECODE: "GPT-2, one token",
}
SIDES = [
    (["ours"], "fusegraph", "#1f6feb"),
    (PEERS, "torch.compile, faster mode, in a CUDA Graph", "#b0b7c0"),
]


def best_us(case: dict[str, Figures], stages: Iterable[str]) -> float:
    return min(case[stage]["us"] for stage in stages if "us" in case.get(stage, {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    cases = json.loads(args.results.read_text())

    figure, panels = pyplot.subplots(1, 2, figsize=(9, 2.9), sharey=True, layout="constrained")
    for panel, batch in zip(panels, [1, 32], strict=True):
        rows = {row: cases.get(f"{model}/{batch}") for row, model in enumerate(NAMES)}
        for shift, (stages, label, colour) in zip([-0.2, 0.2], SIDES, strict=True):
            times = {row + shift: best_us(case, stages) for row, case in rows.items() if case}
            bars = panel.barh(list(times), list(times.values()), 0.38, color=colour, label=label)
            panel.bar_label(bars, fmt="%.0f", padding=3, fontsize=8)
        panel.set_title(f"Batch {batch}: µs a call, lower is better", loc="left", fontsize=10)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.margins(x=0.1)
    panels[0].set_yticks(range(len(NAMES)), list(NAMES.values()))
    panels[0].invert_yaxis()
    panels[1].legend(loc="lower right", frameon=False, fontsize=8)
    figure.savefig(args.picture, dpi=110)


if __name__ == "__main__":
    main()

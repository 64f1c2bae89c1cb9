"""What compare_models.py and the scripts that it starts agree on. Importing this is quick."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NETWORKS = ["bert", "gpt2", "llama", "resnet50"]

# One decoding step of GPT-2 small, after this many tokens, with a cache of this many slots.
DECODE = "decode"
CACHED_TOKENS = 128
CACHE_SLOTS = 256

Figures = dict[str, Any]

# Libraries print too, so a line of figures starts with this.
MARKER = "figures: "


def report(**figures: Any) -> None:
    print(MARKER + json.dumps(figures), flush=True)


@dataclass(frozen=True)
class Model:
    """A network, and where its files lie."""

    name: str
    layers: int | None
    device: str
    work: Path

    @staticmethod
    def parse(parser: argparse.ArgumentParser) -> tuple["Model", argparse.Namespace]:
        parser.add_argument("name", choices=[*NETWORKS, DECODE])
        parser.add_argument("--layers", type=int)
        parser.add_argument("--device", required=True)
        parser.add_argument("--work", type=Path, required=True)
        args = parser.parse_args()
        return Model(args.name, args.layers, args.device, args.work), args

    def arguments(self) -> list[str]:
        layers = [f"--layers={self.layers}"] if self.layers else []
        return [self.name, *layers, f"--device={self.device}", f"--work={self.work}"]

    @property
    def folder(self) -> Path:
        return self.work / (f"{self.name}-{self.layers}-layers" if self.layers else self.name)

    def export(self, dtype: str) -> Path:
        return self.folder / dtype / "model.onnx"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    def inputs(self, batch: int, dtype: str) -> Path:
        return self.folder / f"inputs-{batch}-{dtype}.safetensors"

    def expected(self, batch: int) -> Path:
        return self.folder / f"expected-{batch}-{self.device}.safetensors"

"""Sentence embeddings from a BERT-like ONNX model. An `Embedder` pickles, weights and all."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, Truncation

import fusegraph as fg

MODEL, TOKENIZER = "onnx/model.onnx", "tokenizer.json"


def find_model(name: str) -> Path:
    """A folder, or else a repository on Hugging Face."""
    if Path(name).is_dir():
        return Path(name)
    return Path(snapshot_download(name, allow_patterns=[MODEL, TOKENIZER]))


def declare(model: Path, max_batch: int, max_length: int, precision: str | None) -> fg.Graph:
    b = fg.GraphBuilder()
    shape = [b.dim("batch", max=max_batch), b.dim("length", max=max_length)]
    tokens, mask = b.input("tokens", "i64", shape), b.input("mask", "i64", shape)
    inputs = {"input_ids": tokens, "attention_mask": mask}
    if "token_type_ids" in fg.load(model).graph.inputs:
        inputs["token_type_ids"] = tokens * 0
    states = b.import_onnx(model, inputs, precision=precision)["last_hidden_state"]
    total = fg.sum(fg.where(fg.unsqueeze(mask, 2) != 0, fg.cast(states, "f32"), 0), 1)
    b.output("embeddings", total / fg.maximum(fg.norm2(total, 1, keep_dims=True), 1e-12))
    return b.build()


class Embedder:
    def __init__(
        self, name: str, max_batch: int, max_length: int, precision: str | None, threads: int
    ) -> None:
        folder = find_model(name)
        if not (folder / TOKENIZER).is_file():
            raise FileNotFoundError(f"{folder} has no {TOKENIZER}")
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=max_length)
        self.tokenizer = tokenizer.compile()
        graph = declare(folder / MODEL, max_batch, max_length, precision)
        self.function = fg.compile(graph, threads=threads)

    def use_gpu(self) -> None:
        """For a worker to call, since the process that made this may have none."""
        self.function = fg.compile(self.function.graph, device="cuda")

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """Texts of like lengths share a launch, so that little of its work is padding."""

        def octave(i: int) -> int:
            return max(len(texts[i]) - 1, 15).bit_length()

        embeddings: dict[int, np.ndarray] = {}
        for _, members in groupby(sorted(range(len(texts)), key=octave), octave):
            group = list(members)
            lengths = np.array([len(texts[i]) for i in group])
            mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
            tokens = np.zeros(mask.shape, np.int64)
            tokens[mask] = np.concatenate([texts[i] for i in group])
            outputs = self.function(tokens=tokens, mask=mask.astype(np.int64))
            embeddings.update(zip(group, outputs["embeddings"], strict=True))
        return [embeddings[i] for i in range(len(texts))]

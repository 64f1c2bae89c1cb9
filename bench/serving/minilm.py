"""all-MiniLM-L6-v2 with its pooling, and requests of mixed lengths for it."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from servers import config

NAME = "Xenova/all-MiniLM-L6-v2"
MAX_BATCH, MAX_LENGTH, VOCABULARY = 32, 256, 30522

Inputs = dict[str, np.ndarray]

POOLING = """
pooling () => (float[batch_size, 384] embedding) {
  pool_weights = Cast<to = 1>(attention_mask)
  pool_column = Unsqueeze<axes = [2]>(pool_weights)
  pool_kept = Mul(last_hidden_state, pool_column)
  pool_sum = ReduceSum<axes = [1], keepdims = 0>(pool_kept)
  pool_norm = ReduceL2<axes = [1]>(pool_sum)
  embedding = Div(pool_sum, pool_norm)
}"""


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=NAME, help="a folder, or a name on Hugging Face")
    parser.add_argument("--gpu", action="store_true", help="in f16; by default the CPU, in f32")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--median", type=int, default=32, help="of the lengths, in tokens")


def folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from fusegraph.ray.embedder import find_model

    return find_model(name)


def write_pooled(name: str, path: Path) -> None:
    model, pooling = (
        onnx.load(folder_of(name) / "onnx/model.onnx"),
        onnx.parser.parse_graph(POOLING),
    )
    model.graph.node.extend(pooling.node)
    model.graph.output[0].CopyFrom(pooling.output[0])
    onnx.save(model, path)


def lengths(count: int, median: int) -> list[int]:
    """Log-normal, as those of sentences and passages are."""
    drawn = np.random.default_rng(0).lognormal(np.log(median), 0.8, count)
    return drawn.clip(3, MAX_LENGTH).astype(int).tolist()


def inputs(seed: int, rows: int, length: int) -> Inputs:
    tokens = np.random.default_rng(seed).integers(1000, VOCABULARY, (rows, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": 0 * tokens,
    }


def requests(count: int, median: int) -> list[Inputs]:
    return [inputs(seed, 1, length) for seed, length in enumerate(lengths(count, median))]


def settings(gpu: bool, instances: int, delay_us: int = 0) -> str:
    return f"""
      max_batch_size: {MAX_BATCH}
      dynamic_batching {{ max_queue_delay_microseconds: {delay_us} }}
      instance_group {{ kind: KIND_{"GPU" if gpu else "CPU"} count: {instances} }}"""


def our_config(gpu: bool, instances: int, delay_us: int = 0) -> str:
    parameters = {"dims": f"sequence_length=1..{MAX_LENGTH}", "padded_dims": "sequence_length"}
    return config(
        settings(gpu, instances, delay_us), **parameters, **({"precision": "f16"} if gpu else {})
    )

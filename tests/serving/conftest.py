"""These tests are of the installed wheel. docs/contributing.md says how to run them."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench/serving"))

VOCABULARY, WIDTH = 4096, 64

# Masked attention and a mean, so padding changes nothing, and any other row would.
ENCODER = """
<ir_version: 9, opset_import: ["" : 18]>
encoder (int64[batch, length] input_ids, int64[batch, length] attention_mask)
     => (float[batch, length, 64] last_hidden_state, float[batch] total)
<int64[1] one = {1}, int64[1] two = {2}, int64[2] rest = {1, 2},
 float big = {1e30}, float unit = {1}> {
  x = Gather(table, input_ids)
  mask = Cast<to = 1>(attention_mask)
  keys = Transpose<perm = [0, 2, 1]>(x)
  products = MatMul(x, keys)
  missing = Sub(unit, mask)
  penalty = Mul(missing, big)
  by_key = Unsqueeze(penalty, one)
  scores = Sub(products, by_key)
  weights = Softmax(scores)
  mixed = MatMul(weights, x)
  last_hidden_state = MatMul(mixed, projection)
  by_query = Unsqueeze(mask, two)
  kept = Mul(last_hidden_state, by_query)
  total = ReduceSum<keepdims = 0>(kept, rest)
}
"""


class Encoder:
    """A small model in a folder as on Hugging Face, with ONNX Runtime as its oracle."""

    def __init__(self, folder, seed, vocabulary=VOCABULARY):
        random, model = np.random.default_rng(seed), onnx.parser.parse_model(ENCODER)
        for name, rows in {"table": vocabulary, "projection": WIDTH}.items():
            weights = random.standard_normal((rows, WIDTH), np.float32) / 8
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        self.folder, self.path = folder, folder / "onnx/model.onnx"
        self.path.parent.mkdir(parents=True)
        onnx.save(model, self.path)
        self.oracle = onnxruntime.InferenceSession(self.path)

    @staticmethod
    def inputs(seed, rows, length):
        tokens = np.random.default_rng(seed).integers(VOCABULARY, size=(rows, length))
        return {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}

    def __call__(self, inputs):
        return dict(zip(("last_hidden_state", "total"), self.oracle.run(None, inputs), strict=True))


def pytest_addoption(parser):
    parser.addoption("--triton-backends", help="a folder to use in place of the wheel's")


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    return lambda *arguments: Encoder(tmp_path_factory.mktemp("encoder"), *arguments)


@pytest.fixture(scope="session")
def encoder(make_encoder):
    return make_encoder(0)

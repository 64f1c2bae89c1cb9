"""Models and saved executables from files."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import fusegraph as fg

MODEL = """
<ir_version: 9, opset_import: ["" : 18]>
model (float[batch, 2] x, int64[1] unused) => (float[batch, 2] y, float[batch, 2] x)
<float[2, 2] w = {1, 2, 3, 4}> {
  h = MatMul(x, w)
  y = Softmax(h)
}
"""
UNUSED = np.zeros(1, np.int64)


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "a modèl"
    onnx.save(onnx.parser.parse_model(MODEL), path)
    return path


def test_a_model_runs_at_any_size_as_in_onnx_runtime(model, device):
    function, peer = fg.load(model), onnxruntime.InferenceSession(model)
    for batch in (3, 1, 0, 70):
        x = torch.rand(batch, 2)
        outputs = function(x=x.to(device), unused=torch.from_numpy(UNUSED).to(device))
        expected = peer.run(None, {"x": x.numpy(), "unused": UNUSED})
        assert list(outputs) == ["y", "x"]
        for ours, theirs in zip(outputs.values(), expected, strict=True):
            np.testing.assert_allclose(ours.cpu(), theirs, rtol=1e-5)


def test_import_options(model):
    assert fg.load(model, dims={"batch": (1, 8)}).graph.dims == {"batch": (1, 8)}
    narrow = fg.load(model, dims={"batch": 4}, precision="f16", narrow_arguments=True)
    assert narrow.graph.outputs["y"] == ("f16", (4, 2))
    fixed = fg.load(model, fixed_inputs={"x": np.zeros((1, 2), np.float32), "unused": UNUSED})
    assert fixed()["y"].tolist() == [[0.5, 0.5]]


def test_a_saved_executable_gives_the_same_bits_and_outlives_its_file(model, device):
    function = fg.load(model, dims={"batch": (1, 4)})
    inputs = {"x": torch.rand(3, 2, device=device), "unused": torch.tensor([0], device=device)}
    expected = function(**inputs)["y"]
    function.save(model)
    with pytest.raises(ValueError, match="compiled already"):
        fg.load(model, precision="f16")
    saved = fg.load(model)
    model.unlink()
    assert torch.equal(saved(**inputs)["y"], expected)


def test_bad_files(model):
    with pytest.raises(FileNotFoundError, match="absent"):
        fg.load(model.with_name("absent"))
    fg.load(model, dims={"batch": 1}).save(model, target="cpu")
    model.write_bytes(model.read_bytes()[:100])
    with pytest.raises(ValueError, match="modèl"):
        fg.load(model)
    model.write_bytes(b"\xff" * 100)
    with pytest.raises(ValueError, match="modèl"):
        fg.load(model)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_function_pickles_without_its_file(model, device, is_saved):
    function = fg.load(model, device=device)
    x = np.float32([[1, 0], [0, 0.5]])
    expected = function(x=x, unused=UNUSED)
    if is_saved:
        function.save(model)
        expected = (function := fg.load(model, device=device))(x=x, unused=UNUSED)
    model.unlink()
    copy = pickle.loads(pickle.dumps(function))
    outputs = copy(x=x, unused=UNUSED)
    assert list(outputs) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values)
    assert str(copy.plan(batch=2)) == str(function.plan(batch=2))
    assert copy(x=np.tile(x, (50, 1)), unused=UNUSED)["y"].shape == (100, 2)


def test_a_pickled_function_keeps_its_seed():
    b = fg.GraphBuilder()
    b.output("y", fg.dropout(b.input("x", "f32", [256])))
    graph, x = b.build(), np.ones(256, np.float32)
    copy = pickle.loads(pickle.dumps(fg.compile(graph, seed=7)))
    np.testing.assert_array_equal(copy(x)["y"], fg.compile(graph, seed=7)(x)["y"])

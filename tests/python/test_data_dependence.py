"""Shapes and paths that depend on data."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import fusegraph as fg

# Three queries. The second is the first again but less sure, and the third sees the image's red.
DETECTOR = """
<ir_version: 9, opset_import: ["" : 18]>
detector (float[1, 3, h, w] pixel_values) => (float[1, 3, 3] logits, float[1, 3, 4] pred_boxes)
<float[1, 2, 3] fixed = {9, 0, 0, 5, 0, 0}, int64[2] plane = {2, 3}, int64[3] row = {1, 1, 3},
 float[3, 3] red = {0, 4, 0, 0, 0, 0, 0, 0, 0}> {
  colour = ReduceMean<keepdims = 0>(pixel_values, plane)
  flat = MatMul(colour, red)
  seen = Reshape(flat, row)
  logits = Concat<axis = 1>(fixed, seen)
  pred_boxes = Constant<value = float[1, 3, 4]
    {0.5, 0.5, 1, 1, 0.5, 0.5, 1, 0.9, 0.2, 0.2, 0.2, 0.2}>()
}
"""


def test_outputs_have_their_true_shapes(device):
    b = fg.GraphBuilder()
    x = b.input("x", "i64", [b.dim("n", max=100)])
    b.output("where", fg.non_zero(x))
    b.output("counting", fg.range(0, fg.sum(x)))
    b.output("twice", x * 2)
    function = fg.compile(b.build())
    for values in ([0, 3, 1], [0], [50] * 70):
        x = torch.tensor(values, device=device)
        outputs = function(x)
        assert outputs["where"].equal(x.nonzero().T)
        assert outputs["counting"].tolist() == list(range(sum(values)))
        assert outputs["twice"].equal(x * 2)
    with pytest.raises(TypeError, match="depends on data"):
        function(x, where=torch.empty(1, 70, dtype=torch.int64, device=device))


def test_a_branch_in_a_loop(device):
    def step(_, carried):
        (n,) = carried
        (after,) = fg.cond(n % 2 == 0, lambda: [fg.div(n, 2)], lambda: [3 * n + 1])
        return [after], [after], after > 1

    b = fg.GraphBuilder()
    _, (path,) = fg.loop(b, [b.input("n", "i32", [])], step)
    b.output("path", path)
    function = fg.compile(b.build(), device=str(device))
    assert function(np.array(6, np.int32))["path"].tolist() == [3, 10, 5, 16, 8, 4, 2, 1]


@pytest.mark.parametrize(
    ("colour", "lines"),
    [("red", ["cat 1.00 0 0 40 20", "dog 1.00 4 2 12 6"]), ("blue", ["cat 1.00 0 0 40 20"])],
)
def test_the_detection_example(colour, lines, device, tmp_path, monkeypatch, capsys):
    onnx.save(onnx.parser.parse_model(DETECTOR), tmp_path / "model.onnx")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {0: "cat", 1: "dog"}}))
    Image.new("RGB", (40, 20), colour).save(tmp_path / "in.png")
    flags = [tmp_path, tmp_path / "in.png", "--output", tmp_path / "out.png", "--device", device]
    monkeypatch.setattr(sys, "argv", ["detect.py", *map(str, flags)])
    runpy.run_path(Path(__file__).parents[2] / "examples/detect/detect.py", run_name="__main__")
    assert capsys.readouterr().out.splitlines() == lines
    assert Image.open(tmp_path / "out.png").size == (40, 20)

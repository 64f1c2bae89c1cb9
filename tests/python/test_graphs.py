"""Declaring graphs and looking at their plans."""

import html
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest

import fusegraph as fg

ROOT = Path(__file__).parents[2]
X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)


def evaluate(function, *arrays):
    b = fg.GraphBuilder()
    b.output("y", function(*(b.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(arrays))))
    return fg.compile(b.build())(*arrays)["y"]


def test_every_op_is_there_with_its_documentation():
    # Users' own code can be registered only in C++.
    files = {*ROOT.glob("ops/**/*.h")} - {*ROOT.glob("ops/internal/*"), ROOT / "ops/custom.h"}
    headers = "".join(file.read_text() for file in files)
    declared = re.findall(
        r"^(?:Tensor|std::vector<Tensor>|DropoutResult) ([A-Z]\w+)\(", headers, re.M
    )
    bound = {name.replace("_", ""): getattr(fg, name) for name in dir(fg)}
    assert len(declared) > 120
    for name in declared:
        signature, _, text = bound[name.lower()].__doc__.partition("\n\n")
        assert "->" in signature and text, name
    assert "propagate_nan: If false, a NaN `x` counts as `lower_clip`." in fg.relu.__doc__


@pytest.mark.parametrize(
    "expression",
    [
        "x + 1 - x * 2", "1 - x", "3 / x / 2", "-x % 5", "7 % x", "x**2", "2**x", "abs(2 - x)",
        "x @ x.mT", "x.T", "x.reshape((4, -1))", "x.astype(np.int32)", "x * np.float32(2)",
        "np.float32(2) - x", "(x > 3) & ~(x >= 9) | (x == 20)", "(x < 3) ^ (x <= 9) ^ (x != 1)",
        "x[1]", "x[None]", "x[-1, 1:, ::-2]", "x[..., 0]", "x[None, :, None, ..., :2]",
        "x[np.int64(1)]",
    ],
)  # fmt: skip
def test_operators_are_numpys(expression):
    def function(x):
        return eval(expression, {"x": x, "np": np})

    np.testing.assert_allclose(evaluate(function, X), function(X), rtol=1e-6, strict=True)


def test_division_of_integers_is_true_and_a_tensor_indexes():
    index = np.array([[2, -1]], np.int64)
    np.testing.assert_array_equal(evaluate(lambda i: i / 4, index), index / 4)
    np.testing.assert_array_equal(evaluate(lambda x, i: x[:, i, 1:], X, index), X[:, index, 1:])


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (lambda x: fg.relu(x - 3, upper_clip=6), lambda x: np.clip(x - 3, 0, 6)),
        (lambda x: fg.sum(x, 1, keep_dims=True), lambda x: x.sum(1, keepdims=True)),
        (lambda x: fg.sum(x, None), np.sum),
        (lambda x: fg.sum(x, ()), lambda x: x),
        (lambda x: fg.argmax(x, -1, output_dtype="i32"), lambda x: x.argmax(-1).astype(np.int32)),
        (
            lambda x: fg.pad(x, [0, 1, (2, 0)], mode="reflect"),
            lambda x: np.pad(x, [(0, 0), (1, 1), (2, 0)], "reflect"),
        ),
        (lambda x: fg.concat(fg.split(x, 2, [1, 3])[::-1], 2), lambda x: np.roll(x, -1, 2)),
        (lambda x: fg.max_pool(x, 2), lambda x: x[..., 1::2]),
        (lambda x: fg.slice(x, [slice(1), slice(1, None)]), lambda x: x[:1, 1:]),
        (lambda x: fg.pointwise([x, 2], mode="cmp_gt"), lambda x: x > 2),
        (lambda x: fg.op_tensor("mul", x, x, x, alpha1=2, beta=1), lambda x: 2 * x * x + x),
        (lambda x: fg.dropout_forward(x, ratio=0).mask, lambda x: x > 0),
    ],
)
def test_keyword_options(ours, numpys):
    np.testing.assert_array_equal(evaluate(ours, X), numpys(X), strict=True)


def test_score_mod_is_a_python_function():
    def only_own_key(scores, at):
        return fg.where(at.query == at.key, scores, -np.inf)

    y = evaluate(lambda x: fg.attention(x, x, x, score_mod=only_own_key), X[None])
    np.testing.assert_allclose(y, X[None], rtol=1e-6)
    with pytest.raises(ZeroDivisionError):
        evaluate(lambda x: fg.attention(x, x, x, score_mod=lambda *_: 1 / 0), X[None])


def test_named_dims():
    b = fg.GraphBuilder()
    n, extra = b.dim("n", min=2, max=64), b.dim("extra")
    x = b.input("x", "f32", [n])
    pairs = x.reshape([n // 2, 2])
    assert pairs.shape == (n // 2, 2) and (2 * n + 1).bounds == (5, 129)
    b.output("y", fg.sum(pairs, 1) + b.value_of(extra, "f32") + b.constant(np.float32(0.5)))
    graph = b.build()
    assert graph.dims["n"] == (2, 64)
    assert graph.specialize(n=6, extra=1).outputs == {"y": ("f32", (3,))}
    function = fg.compile(graph)
    for size in (2, 6, 40, 6):
        assert function(np.ones(size, np.float32), extra=size)["y"].tolist() == [2.5 + size] * (
            size // 2
        )
    with pytest.raises(IndexError, match="n is 66, but must be from 2 to 64"):
        function(np.ones(66, np.float32), extra=1)


def test_errors_name_the_users_line_and_the_builder_goes_on():
    b = fg.GraphBuilder()
    x, index = b.input("x", "f32", [3]), b.input("index", "i64", [])
    line = inspect.currentframe().f_lineno
    with pytest.raises(ValueError, match=rf"test_graphs.py:{line + 2}: Add\(x: f32\[3\], f32\[2\]"):
        x + x[:2]
    b.output("y", x[index])
    with pytest.raises(IndexError, match=rf"test_graphs.py:{line + 3}: Gather.*index 3"):
        fg.compile(b.build())(np.ones(3, np.float32), np.array(3))


@pytest.mark.parametrize(
    ("mistake", "kind", "cause"),
    [
        (lambda x: fg.add(1, 2), TypeError, "needs a Tensor"),
        (lambda x: x + np.ones(3), TypeError, "Tensor"),
        (lambda x: x + fg.GraphBuilder().input("z", "f32", []), ValueError, "another graph"),
        (lambda x: fg.cast(x, "f33"), TypeError, "DTypeLike"),
        (lambda x: fg.pad(x, 1, mode="mirror"), TypeError, "'reflect'"),
        (lambda x: fg.split(x, 0, []), ValueError, "Split"),
        (lambda x: x if x > 0 else -x, TypeError, "no value"),
        (lambda x: x[0, 0, 0, 0], IndexError, "too many"),
        (lambda x: x[True], TypeError, "indexed by True"),
        (lambda x: x[2], ValueError, "out of range"),
        (list, TypeError, "not iterable"),
    ],
)
def test_mistakes(mistake, kind, cause):
    with pytest.raises(kind, match=cause):
        evaluate(mistake, X)


def test_plans_print_and_show_in_a_notebook():
    b = fg.GraphBuilder()
    b.output('"></iframe><b>', fg.softmax(fg.gelu(b.input("x", "f16", [64, 128]))))
    graph = b.build()
    plan = graph.plan("sm_90")
    assert plan.num_kernels == 1 < graph.plan("sm_90", fusion="none").num_kernels
    assert "Softmax" in str(plan) and "__global__" in plan.to_text(source=True)
    assert json.loads(plan.to_json()) and plan.to_dot().startswith("digraph")
    page = re.fullmatch(r'<iframe srcdoc="([^"<]*)"[^<]*></iframe>', plan._repr_html_())[1]
    assert html.unescape(page) == plan.to_html()
    assert fg.compile(graph).plan().target == "cpu"
    with pytest.raises(ValueError, match="no feature 'magic'"):
        graph.plan(disabled=["magic"])

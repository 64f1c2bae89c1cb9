"""Calling with each library's arrays."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fusegraph as fg

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def doubler(dtype="f32", shape=(2, 3), **options):
    b = fg.GraphBuilder()
    x = b.input("x", dtype, shape)
    b.output("y", x + x)
    b.output("best", fg.argmax(x))
    return fg.compile(b.build(), **options)


def incrementer(**options):
    b = fg.GraphBuilder()
    x = b.input("x", "f32", (2, 3))
    b.assign(x, x + 1)
    return fg.compile(b.build(), **options)


def array_of(library, values, device):
    if library == "torch":
        return torch.tensor(values, device=device)
    if library == "jax":
        import jax

        return jax.device_put(values, jax.devices(device)[0])
    if device == "cuda":
        import cupy

        return cupy.array(values)
    return values.copy()


@pytest.mark.parametrize("library", ["numpy or cupy", "torch", "jax"])
def test_outputs_are_of_the_inputs_kind_and_device(library, device):
    function = doubler()
    x, other = array_of(library, X, device), array_of(library, -X, device)
    first, second = function(x=x), function(x=other)
    assert type(first["y"]) is type(x) and first["y"].device == x.device
    assert first["y"].tolist() == (2 * X).tolist() and second["y"].tolist() == (-2 * X).tolist()
    assert (first["best"].tolist(), second["best"].tolist()) == (5, 0)

    b = fg.GraphBuilder()
    b.output("y", b.constant(x.T))
    assert fg.compile(b.build())()["y"].tolist() == X.T.tolist()


@pytest.mark.parametrize("library", ["numpy or cupy", "torch"])
def test_arrays_are_written_where_they_lie(library, device):
    x, y = array_of(library, X, device), array_of(library, X, device)
    incrementer()(x)
    assert doubler()(x, y=y)["y"] is y
    assert x.tolist() == (X + 1).tolist() and y.tolist() == (2 * X + 2).tolist()


@pytest.mark.parametrize("library", ["numpy or cupy", "torch"])
def test_other_strides_are_read_but_not_written(library, device):
    x = array_of(library, X.T.copy(), device).T
    assert doubler()(x)["y"].tolist() == (2 * X).tolist()
    with pytest.raises(ValueError, match=r"strides \[3, 1\]"):
        incrementer()(x)

    b = fg.GraphBuilder()
    b.output("y", b.input("x", "f32", (2, 3), strides=(1, 2)), strides=(1, 4))
    y = fg.compile(b.build())(x)["y"]
    assert y.tolist() == X.tolist() and torch.from_dlpack(y).stride() == (1, 4)


def test_libraries_mix(device):
    b = fg.GraphBuilder()
    b.output(
        "y", b.input("a", "f32", (2, 3)) + b.input("b", "f32", (2, 3)) + b.input("c", "f32", (2, 3))
    )
    arrays = [array_of(library, X, device) for library in ("numpy or cupy", "torch", "jax")]
    assert fg.compile(b.build())(*arrays)["y"].tolist() == (3 * X).tolist()


def test_what_is_immutable_is_not_written():
    frozen = np.frombuffer(X.tobytes(), np.float32).reshape(2, 3)
    assert doubler()(frozen)["y"].tolist() == (2 * X).tolist()
    for array in (frozen, array_of("jax", X, "cpu")):
        with pytest.raises(ValueError, match="read-only"):
            incrementer()(array)


def test_autograd_learns_of_a_write():
    x = torch.ones(2, 3)
    loss = (torch.ones(2, 3, requires_grad=True) * x).sum()
    incrementer()(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_bf16_needs_a_library_that_has_it():
    assert doubler(torch.bfloat16)(torch.tensor(X).bfloat16())["y"].dtype == torch.bfloat16
    b = fg.GraphBuilder()
    b.output("y", b.input("x", "f32", (2, 3)).astype("bf16"))
    with pytest.raises(TypeError, match="numpy has no bf16"):
        fg.compile(b.build())(X)


@pytest.mark.parametrize(
    ("args", "named", "kind", "cause"),
    [
        ((), {}, TypeError, "'x' is not given"),
        ((X, X), {}, TypeError, "has 1 inputs"),
        ((X,), {"x": X}, TypeError, "given twice"),
        ((), {"z": X}, TypeError, "named 'z'. Its inputs are 'x'"),
        ((X.tolist(),), {}, TypeError, "not list"),
        ((X.astype(np.float64),), {}, TypeError, "f32, not float64"),
        ((X.T,), {}, ValueError, r"\[2, 3\], not \[3, 2\]"),
        ((X,), {"y": X}, ValueError, "overlaps"),
    ],
)
def test_wrong_arguments(args, named, kind, cause):
    with pytest.raises(kind, match=cause):
        doubler()(*args, **named)


def test_calls_release_the_gil():
    function, x = doubler(shape=(1 << 22,)), np.ones(1 << 22, np.float32)
    y = function(x)["y"]
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets it.
    try:
        go.set()
        assert any(function(x, y=y) and ran.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_share_a_function_and_draw_masks_of_their_own(device):
    b = fg.GraphBuilder()
    b.output("y", fg.dropout(b.input("x", "f32", [b.dim("n")])))
    function = fg.compile(b.build(), seed=3)

    def call(i):
        y = function(torch.full([200 + i % 5], i + 1.0, device=device))["y"].cpu()
        assert len(y) == 200 + i % 5 and set(y.tolist()) == {0, 2 * i + 2}
        return tuple((y[:200] > 0).tolist())

    first = call(0)
    function.manual_seed(3)
    assert call(0) == first != call(0)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(call, range(200)))) == 200


def test_an_index_out_of_range_raises_at_its_call(device):
    b = fg.GraphBuilder()
    b.output("y", b.input("x", "f32", (2, 3))[b.input("i", "i64", ())])
    function, x = fg.compile(b.build()), torch.tensor(X, device=device)
    with pytest.raises(IndexError, match="index 2"):
        function(x, torch.tensor(2, device=device))
    assert function(x, torch.tensor(1, device=device))["y"].tolist() == X[1].tolist()


def test_host_arrays_go_to_a_named_gpu_and_back(gpu):
    x = X.copy()
    incrementer(device="cuda")(x)
    function = doubler(device="cuda:0")
    assert function(x)["y"].tolist() == (2 * X + 2).tolist()
    assert function.plan().target.startswith("sm_")
    with pytest.raises(ValueError, match="'y' is on cpu, but the first array is on cuda:0"):
        function(torch.tensor(X).cuda(), y=x)


def test_work_follows_the_current_stream(gpu):
    import cupy

    function, stream = doubler(), torch.cuda.Stream()
    x = torch.zeros(2, 3, device="cuda")
    for array, context in (
        (x, torch.cuda.stream(stream)),
        (cupy.from_dlpack(x), cupy.cuda.Stream.from_external(stream)),
    ):
        for _ in range(3):  # At first, loading kernels and allocating may wait.
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(400_000_000)
                x += 1
            with context:
                y = function(array)["y"]
        assert not stream.query()
        stream.synchronize()
        assert y.tolist() == (2 * x).tolist()


def test_a_call_that_checks_indices_can_be_captured(gpu):
    b = fg.GraphBuilder()
    b.output("y", b.input("x", "f32", (2, 3))[b.input("i", "i64", ())])
    function, x, i = fg.compile(b.build()), torch.tensor(X).cuda(), torch.tensor(0).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x, i)["y"]
    i += 1
    graph.replay()
    assert y.tolist() == X[1].tolist()

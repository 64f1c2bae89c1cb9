"""The back end under the real tritonserver, with the real client."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import servers
import tritonclient.grpc as grpc
from servers import config
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import fusegraph as fg

RAGGED = {"dims": "length=0..32", "padded_dims": "length"}


def waiting_for(rows):
    """So that requests which are sent together come as one batch."""
    return f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: 20000000 }}"


def on(kind, count=1):
    return f"instance_group {{ kind: KIND_{kind} count: {count} }}"


@pytest.fixture(scope="module")
def server(pytestconfig):
    backends = pytestconfig.getoption("triton_backends")
    with servers.triton(*[f"--backend-directory={backends}"] * bool(backends)) as server:
        yield server
    assert server.process.handle.returncode == 0


@pytest.fixture
def gpu(server):
    if "CUDA memory pool is created" not in server.process.log():
        (pytest.fail if os.environ.get("FUSEGRAPH_REQUIRE_GPU") else pytest.skip)("there is no GPU")


@pytest.fixture(params=["CPU", "GPU"])
def kind(request):
    if request.param == "GPU":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def load(server, request, tmp_path):
    """Takes a file or ONNX text, and gives the model's name."""
    names = []

    def load(model, *lines, file="model.onnx", **parameters):
        names.append(f"{request.node.originalname}{len(list(server.repository.iterdir()))}")
        if isinstance(model, str):
            text, model = (
                f'<ir_version: 9, opset_import: ["" : 18]> m {model}',
                tmp_path / names[-1],
            )
            onnx.save(onnx.parser.parse_model(text), model)
        server.add(names[-1], {file: model}, config(*lines, **parameters))
        return names[-1]

    yield load
    for name in names:
        server.client.unload_model(name)


def tensors(inputs, protocol=grpc):
    return [
        protocol.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in inputs.items()
    ]


def arrays(result):
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def infer(server, model, inputs, **options):
    return arrays(server.client.infer(model, tensors(inputs), client_timeout=60, **options))


def together(server, model, requests):
    """Each request's outputs, or its error as text."""
    futures = [Future() for _ in requests]
    for inputs, future in zip(requests, futures, strict=True):

        def done(result, error, future=future):
            future.set_result(error.message() if error else arrays(result))

        server.client.async_infer(model, tensors(inputs), done)
    return [future.result(60) for future in futures]


def assert_close(outputs, expected):
    assert not isinstance(outputs, str), outputs
    for name, values in expected.items():
        assert outputs[name].size == values.size
        np.testing.assert_allclose(outputs[name].reshape(values.shape), values, atol=2e-5)
        assert outputs[name].shape in (values.shape, (*values.shape, 1))


def statistics(server, model):
    [found] = server.client.get_inference_statistics(model).model_stats
    return found


def test_it_listens_on_the_loopback_address_alone(server):
    assert server.process.listens_on() == {"127.0.0.1"}


def test_the_configuration_is_completed_from_the_model(server, load, encoder):
    model = load(encoder.path)
    found = server.client.get_model_config(model).config
    assert found.max_batch_size == 32 and found.HasField("dynamic_batching")
    assert [(x.name, x.dims, x.allow_ragged_batch) for x in found.input] == [
        ("input_ids", [-1], True),
        ("attention_mask", [-1], True),
    ]
    assert [(y.name, y.dims) for y in found.output] == [
        ("last_hidden_state", [-1, 64]),
        ("total", [1]),
    ]
    inputs = encoder.inputs(0, 3, 7)
    assert_close(infer(server, model, inputs), encoder(inputs))
    only = infer(server, model, inputs, outputs=[grpc.InferRequestedOutput("total")])
    assert list(only) == ["total"]


def test_ragged_requests_share_a_launch_and_are_counted(server, load, encoder, kind):
    model = load(encoder.path, waiting_for(8), on(kind), **RAGGED)
    shapes = [(1, 29), (3, 32), (2, 30), (2, 31)]  # All of one bucket.
    requests = [encoder.inputs(seed, *shape) for seed, shape in enumerate(shapes)]
    for inputs, outputs in zip(requests, together(server, model, requests), strict=True):
        assert_close(outputs, encoder(inputs))
    counts = statistics(server, model)
    assert (counts.inference_count, counts.execution_count) == (8, 1)
    assert counts.inference_stats.success.count == 4
    [batch] = counts.batch_stats
    assert batch.batch_size == 8 and batch.compute_infer.ns > 0


def test_nothing_is_padded_unless_the_configuration_allows_it(server, load, kind):
    text = "(float[n, t] x) => (float[n, t] y) { y = Softmax(x) }"
    model = load(text, waiting_for(4), on(kind))
    requests = [{"x": np.zeros((1, length), np.float32)} for length in (2, 4, 2, 5)]
    for inputs, outputs in zip(requests, together(server, model, requests), strict=True):
        assert_close(outputs, {"y": inputs["x"] + 1 / inputs["x"].size})
    assert statistics(server, model).execution_count == 3


def test_padding_is_cut_off_along_any_axes(server, load, kind):
    text = (
        "(int16[n, h, w, 3] x) => (int16[n, w, h, 3] y) { y = Transpose<perm = [0, 2, 1, 3]>(x) }"
    )
    model = load(text, waiting_for(6), on(kind), padded_dims="h, w")
    shapes = [(1, 2, 5, 3), (2, 4, 3, 3), (1, 0, 2, 3), (2, 3, 3, 3)]
    requests = [{"x": np.arange(np.prod(s), dtype=np.int16).reshape(s) + s[1]} for s in shapes]
    for inputs, outputs in zip(requests, together(server, model, requests), strict=True):
        assert_close(outputs, {"y": inputs["x"].swapaxes(1, 2)})
    assert statistics(server, model).execution_count < 4


def test_a_wide_and_a_tall_request_are_not_padded_to_a_square(server, load):
    text = "(int8[n, h, w] x) => (int8[n, h, w] y) { y = Neg(x) }"
    model = load(text, waiting_for(2), on("CPU"), padded_dims="h, w")
    requests = [{"x": np.ones(shape, np.int8)} for shape in [(1, 1, 4096), (1, 4096, 1)]]
    for inputs, outputs in zip(requests, together(server, model, requests), strict=True):
        assert_close(outputs, {"y": -inputs["x"]})
    assert statistics(server, model).execution_count == 2


def test_a_model_whose_rows_meet_is_not_batched(server, load):
    model = load("(float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }")
    found = server.client.get_model_config(model).config
    assert found.max_batch_size == 0 and not found.HasField("dynamic_batching")
    assert f"{model} runs each request alone, since Softmax" in server.process.log()
    x = np.zeros((4, 2), np.float32)
    assert_close(infer(server, model, {"x": x}), {"y": x + 0.25})


def test_a_bad_request_fails_alone_with_its_cause(server, load, encoder, kind):
    model = load(encoder.path, waiting_for(8), on(kind), **RAGGED)
    requests = [encoder.inputs(seed, 1, 29 + seed % 4) for seed in range(8)]
    requests[2]["input_ids"][0, 3] = 99999
    requests[4] = encoder.inputs(4, 1, 33)
    requests[5]["attention_mask"] = requests[5]["attention_mask"][:, 1:]
    causes = {
        2: "99999 is out of range",
        4: "length is 33, but must be",
        5: "is 29 in 'attention_mask', but 30",
    }
    for i, outputs in enumerate(together(server, model, requests)):
        if i in causes:
            assert causes[i] in outputs
        else:
            assert_close(outputs, encoder(requests[i]))
    counts = statistics(server, model).inference_stats
    assert (counts.success.count, counts.fail.count) == (5, 3)


def test_scalars_and_shapes_that_depend_on_data(server, load, kind):
    text = """(float[n] x, float least) => (int64[1, k] where, float sum) {
      above = Greater(x, least)
      where = NonZero(above)
      sum = ReduceSum<keepdims = 0>(x)
    }"""
    model = load(text, on(kind))
    for least, where in ((2, [1, 3]), (9, [])):
        outputs = infer(
            server, model, {"x": np.float32([1, 5, 2, 7]), "least": np.float32([least])}
        )
        assert outputs["where"].tolist() == [where] and outputs["sum"].tolist() == [15]


def test_a_saved_executable(server, load, encoder, kind, tmp_path):
    function = fg.load(
        encoder.path,
        dims={"batch": (1, 4), "length": (1, 16)},
        device="cuda" if kind == "GPU" else "cpu",
    )
    function.plan(batch=4, length=16)
    function.save(tmp_path / "saved")
    model = load(tmp_path / "saved", on(kind), file="model.fgx", padded_dims="length")
    assert server.client.get_model_config(model).config.max_batch_size == 4
    inputs = encoder.inputs(0, 3, 7)
    assert_close(infer(server, model, inputs), encoder(inputs))
    with pytest.raises(InferenceServerException, match="takes no parameter precision"):
        load(tmp_path / "saved", file="model.fgx", precision="f16")
    with pytest.raises(InferenceServerException, match="max_batch_size is 5, but .* at most 4"):
        load(tmp_path / "saved", "max_batch_size: 5", file="model.fgx")
    (tmp_path / "short").write_bytes((tmp_path / "saved").read_bytes()[:-100])
    with pytest.raises(InferenceServerException, match="damaged"):
        load(tmp_path / "short", file="model.fgx")


@pytest.mark.parametrize(
    "line, parameters, cause",
    [
        ("", {"precison": "f16"}, "parameter precison .* there are only"),
        ("", {"dims": "length=1..x"}, "'x' is no count"),
        ("", {"dims": "lenght=8"}, "lenght"),
        ("", {"padded_dims": "len"}, "no dim 'len', but only .'batch', 'length'."),
        ('input { name: "ids" data_type: TYPE_INT64 dims: -1 }', {}, "no input 'ids'"),
        ('input { name: "input_ids" data_type: TYPE_INT32 }', {}, "TYPE_INT64 in the model"),
        (
            'output { name: "last_hidden_state" dims: [-1, 63] }',
            {},
            "dims .-1, 64. after its batch",
        ),
        ('default_model_filename: "other.onnx"', {}, "other.onnx"),
        ("max_batch_size: 2 sequence_batching {}", {}, "does not support sequence_batching"),
        (on("MODEL"), {}, "not as KIND_MODEL"),
    ],
)
def test_a_bad_configuration_is_refused(load, encoder, line, parameters, cause):
    with pytest.raises(InferenceServerException, match=cause):
        load(encoder.path, line, **parameters)


def test_whole_dims_in_the_configuration_turn_batching_off(server, load, encoder):
    model = load(encoder.path, 'input { name: "input_ids" data_type: TYPE_INT64 dims: [-1, -1] }')
    assert server.client.get_model_config(model).config.max_batch_size == 0
    inputs = encoder.inputs(0, 40, 3)
    assert_close(infer(server, model, inputs), encoder(inputs))


def test_a_large_request_over_http_comes_in_pieces(server, load):
    http = pytest.importorskip("tritonclient.http", exc_type=RuntimeError)
    model = load("(double[n, t] x) => (double[n, t] y) { y = Neg(x) }", on("CPU"))
    x = np.arange(600_002.0).reshape(2, -1)
    with http.InferenceServerClient(server.http) as client:
        np.testing.assert_array_equal(
            client.infer(model, tensors({"x": x}, http)).as_numpy("y"), -x
        )


def test_instances_share_their_weights(server, load, make_encoder, kind):
    large = make_encoder(0, 1 << 18)  # 64 MiB.

    def held():
        if kind == "CPU":
            return server.process.tree()[0].memory_info().rss
        from cuda.bindings import runtime

        _, free, total = runtime.cudaMemGetInfo()
        return total - free

    def use(count):
        model = load(large.path, on(kind, count), dims="length=4", file="model.onnx")
        together(server, model, [large.inputs(seed, 32, 4) for seed in range(64)])
        return held()

    use(1)
    one = use(1)
    assert use(8) - one < 3 << 26


def test_versions_come_and_go_under_load(server, load, make_encoder, kind):
    encoders = [make_encoder(seed) for seed in (1, 2)]
    settings = config("max_batch_size: 4", on("CPU"), on(kind, 2), **RAGGED)
    model = load(encoders[1].path, on(kind))
    stop, seen = threading.Event(), set()

    def client(seed):
        while not stop.is_set():
            seed += 100
            inputs = encoders[0].inputs(seed, 1, 1 + seed % 31)
            try:
                result = server.client.infer(model, tensors(inputs), client_timeout=60)
            except InferenceServerException as error:
                assert "unknown model" in error.message(), error
                seen.add("unloaded")
                continue
            version = int(result.get_response().model_version)
            assert_close(arrays(result), encoders[version % 2](inputs))
            seen.add(version)

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(client, seed) for seed in range(6)]

        def wait_for(event):
            server.process.wait_until(lambda: event in seen or any(c.done() for c in clients))

        try:
            for version in range(2, 6):
                wait_for(version - 1)
                if version == 4:
                    server.client.unload_model(model)
                    wait_for("unloaded")
                server.add(model, {"model.onnx": encoders[version % 2].path}, settings, version)
            wait_for(5)
        finally:
            stop.set()
    for finished in clients:
        finished.result()
    assert seen == {1, 2, 3, 4, 5, "unloaded"}


def test_an_ensemble_passes_tensors_on_the_gpu(server, load, encoder, gpu, kind):
    first = load("(int64[n, t] x) => (int64[n, t] y) { y = Neg(x) }", waiting_for(4), on("GPU"))
    second = load(encoder.path, waiting_for(4), on(kind), **RAGGED)
    steps = f"""
      platform: "ensemble" max_batch_size: 4
      input {{ name: "negated" data_type: TYPE_INT64 dims: -1 }}
      input {{ name: "attention_mask" data_type: TYPE_INT64 dims: -1 }}
      output {{ name: "last_hidden_state" data_type: TYPE_FP32 dims: [-1, 64] }}
      ensemble_scheduling {{
        step {{ model_name: "{first}" model_version: -1
          input_map {{ key: "x" value: "negated" }} output_map {{ key: "y" value: "ids" }} }}
        step {{ model_name: "{second}" model_version: -1
          input_map {{ key: "input_ids" value: "ids" }}
          input_map {{ key: "attention_mask" value: "attention_mask" }}
          output_map {{ key: "last_hidden_state" value: "last_hidden_state" }} }}
      }}"""
    server.add(f"both_{kind}", {}, steps)
    for shapes in ([(1, 29), (2, 32), (1, 30)], [(4, 5)]):
        requests = [encoder.inputs(seed, *shape) for seed, shape in enumerate(shapes)]
        sent = [
            {"negated": -r["input_ids"], "attention_mask": r["attention_mask"]} for r in requests
        ]
        for inputs, outputs in zip(requests, together(server, f"both_{kind}", sent), strict=True):
            assert_close(outputs, {"last_hidden_state": encoder(inputs)["last_hidden_state"]})
    server.client.unload_model(f"both_{kind}")


def test_inputs_and_outputs_in_cuda_shared_memory(server, load, gpu, kind):
    from tritonclient.utils import cuda_shared_memory as shared

    model = load("(float[n, t] x) => (float[n, t] y) { y = Neg(x) }", on(kind))
    x = np.arange(600, dtype=np.float32).reshape(2, -1)
    region = shared.create_shared_memory_region("region", 2 * x.nbytes + 16, 0)
    server.client.register_cuda_shared_memory(
        "region", shared.get_raw_handle(region), 0, 2 * x.nbytes + 16
    )
    for skipped in (0, 1):  # Read in place, and misaligned.
        shared.set_shared_memory_region(
            region, [np.zeros(skipped, np.float32), x, np.zeros_like(x)]
        )
        given, wanted = grpc.InferInput("x", x.shape, "FP32"), grpc.InferRequestedOutput("y")
        given.set_shared_memory("region", x.nbytes, 4 * skipped)
        wanted.set_shared_memory("region", x.nbytes, 4 * skipped + x.nbytes)
        server.client.infer(model, [given], outputs=[wanted])
        both = shared.get_contents_as_numpy(region, np.float32, [skipped + 2 * x.size])
        np.testing.assert_array_equal(both[skipped:].reshape(2, *x.shape), [x, -x])
    server.client.unregister_cuda_shared_memory("region")

"""Single operators against ONNX Runtime: its own, and attributes that ONNX's node tests lack."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import fusegraph as fg

random = np.random.default_rng(0)


def real(*shape):
    return random.standard_normal(shape).astype(np.float32)


def whole(dtype, low, high, *shape):
    return random.integers(low, high, shape).astype(dtype)


def u8(*shape):
    return whole(np.uint8, 0, 256, *shape)


def i8(*shape):
    return whole(np.int8, -60, 60, *shape)  # Without VNNI, greater ones saturate in ONNX Runtime.


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def case(operator, *inputs, outputs=1, **attributes):
    """The first input is given at the call, and the others are initializers."""
    return pytest.param(operator, inputs, outputs, attributes, id=operator.split(".")[-1])


def runtime(operator, *inputs, **more):
    return case(f"com.microsoft.{operator}", *inputs, **more)


def attention_cases():
    x, weights, bias = real(2, 5, 16), real(16, 48) / 4, real(48)
    padding = i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    for mask in (None, i32([3, 5]), i32([4, 5, 1, 0]), padding, whole(np.int32, 1, 2, 2, 5, 5)):
        yield runtime("Attention", x, weights, bias, mask, num_heads=2)
    yield runtime(
        "Attention",
        x,
        weights,
        bias,
        None,
        real(2, 2, 2, 3, 8),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    )
    yield runtime(
        "Attention", x, weights, bias, None, None, real(2, 2, 5, 5), num_heads=2, scale=0.3
    )
    yield runtime("Attention", x, weights, bias, num_heads=2, qkv_hidden_sizes=[12, 12, 24])
    k, v, past = real(2, 5, 16), real(2, 5, 16), (real(2, 2, 3, 8), real(2, 2, 3, 8))
    yield runtime("MultiHeadAttention", x, k, v, bias, padding, num_heads=2)
    yield runtime("MultiHeadAttention", x, k, v, None, None, real(1, 2, 5, 5), num_heads=2)
    yield runtime("MultiHeadAttention", x, *past, num_heads=2)
    yield runtime(
        "MultiHeadAttention",
        x,
        k,
        v,
        None,
        None,
        None,
        *past,
        num_heads=2,
        unidirectional=1,
        outputs=3,
    )
    tables = real(16, 8), real(16, 8)
    for steps, filled in ((1, 3), (4, 0)):
        qkv = [real(1, steps, width) for width in (64, 32, 32)]
        rest = real(1, 2, filled, 16), real(1, 2, filled, 16), i32([3]), i32(4)
        heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
        yield runtime("GroupQueryAttention", *qkv, *rest, softcap=2.0, **heads)
        yield runtime("GroupQueryAttention", *qkv, *rest, local_window_size=2, **heads)
        packed = np.concatenate(qkv, -1), None, None
        yield runtime(
            "GroupQueryAttention",
            *packed,
            *rest,
            *tables,
            do_rotary=1,
            rotary_interleaved=filled % 2,
            **heads,
        )
    yield runtime("RotaryEmbedding", real(2, 3, 32), i64([2]), *tables)
    yield runtime("RotaryEmbedding", real(1, 2, 3, 16), i64([[5, 0, 2]]), *tables, interleaved=1)


def layer_cases():
    x, row = real(2, 3, 8), real(8)
    yield from (runtime(name, x, row) for name in ("BiasGelu", "FastGelu"))
    yield runtime("QuickGelu", x, alpha=1.2)
    yield runtime("SkipLayerNormalization", x, real(3, 8), row, real(8), real(8))
    yield runtime("SkipSimplifiedLayerNormalization", x, real(2, 3, 8), row, epsilon=0.1)
    yield case("SimplifiedLayerNormalization", x, row, epsilon=0.1)
    ids = [whole(np.int32, 0, count, 2, 3) for count in (9, 2)]
    tables = real(9, 8), real(5, 8), real(2, 8)
    yield runtime(
        "EmbedLayerNormalization", *ids, *tables, row, row, i32([[1, 1, 0], [1, 0, 0]]), outputs=3
    )
    yield runtime("FusedMatMul", x, real(2, 3, 5), alpha=0.5, transA=1)
    yield runtime("FusedMatMul", x, real(3, 5, 8), transBatchA=1, transB=1)
    yield runtime(
        "FusedGemm", real(3, 8), real(8, 8), row, activation="LeakyRelu", activation_alpha=0.2
    )
    yield runtime(
        "FusedConv",
        real(1, 2, 5, 5),
        real(8, 2, 3, 3),
        row,
        activation="Clip",
        activation_params=[-1.0, 2.0],
    )


def quantized_cases():
    given, wanted = (f32(0.05), np.array(120, np.uint8)), (f32(0.1), np.array(100, np.uint8))
    x, weights, scales = u8(2, 4, 6), i8(6, 5), np.abs(real(5)) / 100
    for name in ("QLinearAdd", "QLinearMul"):
        yield runtime(name, x, *given, u8(6), *given, *wanted)
    for name in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
        yield runtime(name, x, *given, *wanted)
    yield runtime("QLinearAveragePool", x, *given, *wanted, kernel_shape=[3], pads=[1, 1])
    yield runtime("QLinearSoftmax", x, *given, f32(1 / 256), np.array(0, np.uint8), opset=13)
    yield runtime("QLinearConcat", *wanted, x, *given, x, *wanted, axis=1)
    for output in ((), wanted):
        yield runtime(
            "QGemm",
            x[0],
            *given,
            weights,
            scales,
            np.zeros(5, np.int8),
            whole(np.int32, -99, 99, 5),
            *output,
        )
    yield runtime("DynamicQuantizeMatMul", real(2, 4, 6), weights, scales, None, real(5))
    yield runtime(
        "MatMulIntegerToFloat", x, weights, given[0], scales, given[1], i8(5) // 9, real(5)
    )
    yield case(
        "QLinearConv",
        x,
        *given,
        i8(4, 2, 3),
        scales[:4],
        np.zeros(4, np.int8),
        *wanted,
        group=2,
        pads=[2, 1],
    )
    yield case("ConvInteger", x, u8(3, 4, 2), given[1], wanted[1], pads=[1, 0], strides=[2])
    for each in ((2,), (2, 16)):
        matrices, rest = (i8(2, 6, 16), i8(2, 4, 16)), (real(2, 32), None, None, None, None)
        steps = (np.abs(real(*each)) / 99, np.zeros(each, np.int8)) * 2
        yield runtime(
            "DynamicQuantizeLSTM",
            real(3, 1, 6),
            *matrices,
            *rest,
            *steps,
            hidden_size=4,
            direction="bidirectional",
            outputs=3,
        )
    for bits, zeros in ((4, None), (4, u8(10)), (4, real(15)), (8, u8(15))):
        yield runtime(
            "MatMulNBits",
            real(2, 40),
            u8(5, 3, 2 * bits),
            real(15) / 50,
            zeros,
            K=40,
            N=5,
            bits=bits,
            block_size=16,
        )


def vision_cases():
    x = real(2, 4, 5, 7)
    alignments = (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    )
    for mode, alignment in itertools.product(("nearest", "linear", "cubic"), alignments):
        settings = {"mode": mode, "coordinate_transformation_mode": alignment}
        yield case("Resize", x, None, f32([1, 1, 1.73, 0.62]), **settings)
        yield case("Resize", x, None, None, i64([2, 4, 1, 12]), **settings)
    for mode, border in itertools.product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection")
    ):
        yield case("GridSample", x, real(2, 3, 4, 2), mode=mode, padding_mode=border)
    for padding in ({"pads": [1, 0, 2, 3]}, {"auto_pad": "SAME_LOWER"}, {"output_shape": [10, 20]}):
        yield case(
            "ConvTranspose", x, real(4, 3, 3, 4), real(6), group=2, strides=[2, 3], **padding
        )
    boxes = f32([[0, 0, 6, 4], [-3, 1, 2.5, 9], [2, 2, 2, 2]])
    for mode, ratio in itertools.product(("avg", "max"), (0, 2)):
        yield case(
            "RoiAlign",
            x,
            boxes,
            i64([1, 0, 1]),
            mode=mode,
            sampling_ratio=ratio,
            output_height=2,
            output_width=3,
        )
    yield case("MaxRoiPool", x, np.insert(boxes, 0, 1, 1), pooled_shape=[2, 3])
    yield case(
        "NonMaxSuppression", real(2, 300, 4), real(2, 3, 300), i64([70]), f32([0.2]), f32([-0.5])
    )


def sequence_cases():
    for (name, gates, outputs), steps in itertools.product(
        (("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 2)), (3, 40)
    ):
        operands = (
            real(steps, 2, 5),
            real(2, 4 * gates, 5),
            real(2, 4 * gates, 4) / 4,
            real(2, 8 * gates),
        )
        yield case(
            name,
            *operands,
            i32([steps - 2, steps]),
            real(2, 2, 4),
            hidden_size=4,
            direction="bidirectional",
            clip=2.0,
            outputs=outputs,
        )
    yield case("DFT", real(2, 7, 3, 1), i64(10), i64(1), onesided=1)
    yield case("STFT", real(2, 50, 1), i64(7), real(16))


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs", "attributes"),
    [*attention_cases(), *layer_cases(), *quantized_cases(), *vision_cases(), *sequence_cases()],
)
def test_an_operator(operator, inputs, outputs, attributes, device, tmp_path):
    domain, _, name = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(name, names, results, domain=domain, **attributes)
    kind = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = helper.make_graph(
        [node],
        name,
        [helper.make_tensor_value_info("x0", kind, inputs[0].shape)],
        [onnx.ValueInfoProto(name=result) for result in results],
        [
            onnx.numpy_helper.from_array(x, n)
            for x, n in zip(inputs[1:], names[1:], strict=True)
            if n
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    path = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    expected = onnxruntime.InferenceSession(path).run(None, {"x0": inputs[0]})
    actual = fg.load(path, device=str(device))(inputs[0])
    for ours, theirs in zip(actual.values(), expected, strict=True):
        # A quantised result may round the other way.
        slack = 1 if theirs.dtype == np.uint8 else 1e-4
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(
            ours.astype(float), theirs.astype(float), 1e-4, slack, strict=True
        )


def weight_cases():
    """Nodes that give y from x [rows, 512], their initializers, and the bytes of the codes."""
    kinds = onnx.TensorProto
    scales = np.abs(real(8, 256)) / 100
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    for kind, low, high in ((kinds.INT4, -8, 8), (kinds.UINT4, 0, 16), (kinds.UINT8, 0, 256)):
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        codes, zeros = (whole(np.int32, low, high, n, 256).astype(dtype) for n in (512, 8))
        node = helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], axis=0, block_size=64)
        size = codes.size // (1 if high > 16 else 2)
        yield pytest.param(
            [node, product], {"q": codes, "s": scales, "z": zeros}, size, id=str(dtype)
        )
    for bits in (4, 8):
        sizes = {"K": 512, "N": 256, "bits": bits, "block_size": 64}
        node = helper.make_node(
            "MatMulNBits", ["x", "q", "s", "z"], ["y"], domain="com.microsoft", **sizes
        )
        weights = {"q": u8(256, 8, 8 * bits), "s": scales.ravel(), "z": u8(256 * bits)}
        yield pytest.param([node], weights, weights["q"].size, id=f"MatMulNBits{bits}")


@pytest.mark.parametrize("precision", [None, "f16"])
@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("nodes", "weights", "size"), list(weight_cases()))
def test_a_matmul_decodes_its_weights(nodes, weights, size, rows, precision, device, tmp_path):
    x = real(rows, 512)
    graph = helper.make_graph(
        nodes,
        "weights",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.ValueInfoProto(name="y")],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    path = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    # Optimising, it would round the rows to 8 bits.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, {"x": x})
    model = fg.load(path, device=str(device), precision=precision)
    slack = np.abs(expected).max() * (2e-3 if precision else 1e-5)
    np.testing.assert_allclose(model(x)["y"], expected, 0, slack)
    assert ("weights in int4" if size < 512 * 256 else "weights in u8") in str(model.plan())

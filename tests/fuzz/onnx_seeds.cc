// Models are small, since one bad node has the whole of one refused. Sizes that must agree are
// equal and others differ, so that changing every 3 into something else leaves a model sound.

#include "fusegraph/tests/fuzz/onnx_seeds.h"

#include <string_view>

#include "fusegraph/tests/onnx/model_text.h"

namespace fusegraph::fuzz {
namespace {

struct SeedText {
  std::string_view graph;
  int opset = 24;
  std::string_view patch;
};

constexpr SeedText kSeedTexts[] = {
    // Pointwise.
    {"(float[n, 3] x) => (y) { a = Abs(x) b = Sqrt(a) c = Log(b) d = Exp(c) y = Reciprocal(d) }"},
    {"(float[3] x) => (y) { a = Sin(x) b = Cos(a) c = Tan(b) d = Atan(c) y = Erf(d) }"},
    {"(float[3] x) => (y) { a = Floor(x) b = Ceil(a) c = Round(b) d = Neg(c) y = Sign(d) }"},
    {R"((float[3] x) => (y) { a = Celu <alpha = 2.0> (x) b = Elu <alpha = 0.5> (a)
        c = Selu <alpha = 1.5, gamma = 1.0> (b) y = LeakyRelu <alpha = 0.1> (c) })"},
    {R"((float16[3] x) => (y) { a = Gelu <approximate = "tanh"> (x) b = Sigmoid(a) c = Tanh(b)
        d = Gelu <approximate = "none"> (c) y = Swish <alpha = 2.0> (d) })"},
    {R"((float[3] x) => (y) { a = HardSigmoid <alpha = 0.25, beta = 0.5> (x) b = HardSwish(a)
        c = Mish(b) d = Softplus(c) e = Softsign(d) y = ThresholdedRelu <alpha = 0.1> (e) })"},
    {R"((int32[2, 3] x, int32[3] z) => (y) { a = Add(x, z) b = Sub(a, z) c = Mul(b, a)
        d = Div(c, z) e = Mod <fmod = 1> (d, z) y = Mod(e, x) })"},
    {R"((float[2, 1] x, float[3] z) => (y) { a = Max(x, z, x) b = Min(a, z) c = Sum(a, b, x)
        d = Mean(c, z) y = PRelu(d, z) })"},
    {R"((int64[3] x, int64[2, 1] z) => (y) { a = Less(x, z) b = LessOrEqual(x, z) c = And(a, b)
        d = Greater(x, z) e = GreaterOrEqual(x, z) f = Or(d, e) g = Xor(c, f) y = Not(g) })"},
    {R"((double[3] x) => (y) { a = IsInf <detect_negative = 0, detect_positive = 1> (x)
        b = IsNaN(x) c = Equal(a, b) d = Cast <to = 3, saturate = 1> (x) e = CastLike(d, x)
        y = Where(c, x, e) })"},
    {R"((float[3] x, int32[3] n) => (y, z) <float low = {-1}, float high = {2}> {
        a = Clip(x, low, high) b = Pow(a, high) y = Pow(b, n) z = Pow(n, a) })"},
    {R"((float[2, 3] x) => (y, mask) <float ratio = {0.25}, bool training = {1}> {
        y, mask = Dropout <seed = 1> (x, ratio, training) })"},

    // Shapes, and the arithmetic that decides them.
    {R"((float[n, 3, 4] x) => (y) <int64 one = {1}, int64[1] zero = {0}, int64[1] rest = {-1}> {
        s = Shape <start = 0, end = 3> (x) a = Gather <axis = 0> (s, one) b = Add(a, one)
        c = Unsqueeze(b, zero) d = Concat <axis = 0> (c, rest) y = Reshape(x, d) })"},
    {R"((float[2, 3] x) => (y) <int64 zero = {0}, int64 two = {2}> { n = Size(x)
        r = Range(zero, n, two) s = CumSum(r, zero) t = ReduceMax(s) u = Div(t, two)
        y = ConstantOfShape <value = int32[1] {7}> (u) })"},
    {R"((float[2, 3] x) => (y) <float half = {0.5}, int64[1] a = {-1}, int64[1] b = {-9}> {
        s = Shape(x) f = Cast <to = 1> (s) g = Pow(f, half) h = Ceil(g) t = Cast <to = 7> (h)
        u = Slice(t, a, b, a, a) y = Tile(x, u) })"},
    {R"(() => (y, z) { a = Constant <value_float = 0.5> () b = Constant <value = float {3}> ()
        y = Range(a, b, a) c = Constant <value_floats = [1.0, 2.0]> ()
        d = Constant <value_ints = [3, 1]> () z = Expand(c, d) })"},
    {R"((float[2, 1, 3] x) => (y) <int64[1] axes = {1}, int64[2] shape = {0, -1}> {
        a = Squeeze(x, axes) b = Flatten <axis = 1> (a) c = Reshape <allowzero = 0> (b, shape)
        y = Identity(c) })"},
    {"(float[2, 3] x, int64[2] shape, float[3] w) => (x, y) <float[3] w = {1, 2, 9000}> {"
     "  a = Expand(w, shape) y = Add(x, a) }"},
    {R"((float[1, 2, 4] x) => (y, z) { a = Squeeze <axes = [0]> (x) b = Unsqueeze <axes = [-1]> (a)
        c, d = Split <axis = 1, split = [1, 3]> (b) y = Softmax <axis = 1> (d)
        e = Dropout <ratio = 0.5> (c) z = ReduceSum <axes = [0, 2], keepdims = 0> (e) })",
     11},

    // Movement.
    {R"((float[2, 3] x) => (y) { a = Clip <min = 0.5, max = 2.0> (x) unused = NonZero(a)
        b = Pad <pads = [1, 0, -1, 2], value = 1.5> (a)
        y = Slice <starts = [1], ends = [-1], axes = [1]> (b) })",
     9},
    {R"((float[2, 3, 4] x) => (y) <int64[3] repeats = {1, 2, 1}> {
        a = Transpose <perm = [2, 0, 1]> (x) b = Tile(a, repeats) y = Concat <axis = -1> (b, b) })"},
    {R"((float[5, 4] x) => (y) <int64[2] starts = {1, -1}, int64[2] ends = {9, 0},
        int64[2] axes = {0, 1}, int64[2] steps = {2, -1}> {
        y = Slice(x, starts, ends, axes, steps) })"},
    {R"((float[5, 3] x) => (a, c, d) <int64[2] sizes = {1, 2}> {
        a, b = Split <num_outputs = 2> (x) c, d = Split <axis = 1> (b, sizes) })"},
    {R"((float[2, 3] x, float v) => (y) <int64[4] pads = {1, 0, -1, 2}> {
        a = Pad <mode = "constant"> (x, pads, v) y = Pad <mode = "edge"> (a, pads) })"},
    {R"((float[2, 3] x) => (y) <int64[2] pads = {1, 4}, int64[1] axes = {-1}> {
        a = Pad <mode = "reflect"> (x, pads, , axes) y = Pad <mode = "wrap"> (a, pads, , axes) })"},
    {R"((float[4, 3] x, int64[2, 3] i) => (y, z) {
        y = Gather <axis = 0> (x, i) z = GatherElements <axis = 0> (x, i) })"},
    {"(float[2, 3, 4] x, int64[2, 5, 1] i) => (y) { y = GatherND <batch_dims = 1> (x, i) }"},
    {R"((float[2, 3, 4] x, int64 k) => (y) <int64 one = {1}> {
        a = Trilu <upper = 0> (x, k) y = Trilu(a, one) })"},
    {R"((float[1, 3, 2, 4] x) => (y, z) { a = SpaceToDepth <blocksize = 2> (x)
        y = DepthToSpace <blocksize = 2, mode = "CRD"> (a)
        z = DepthToSpace <blocksize = 2, mode = "DCR"> (a) })"},

    // Reductions and norms.
    {R"((float[2, 3, 4] x) => (y, z) <int64[1] axes = {-1}> { a = ReduceL1 <keepdims = 0> (x, axes)
        b = ReduceL2(a, axes) y = ReduceLogSum(b) z = ReduceLogSumExp(x, axes) })"},
    {R"((int32[2, 3, 4] x) => (y, z) <int64[2] axes = {0, 2}> { a = ReduceMin(x, axes)
        b = ReduceSumSquare <noop_with_empty_axes = 1> (a) y = ReduceProd(b)
        z = ReduceMean(x, axes) })"},
    {R"((float[2, 3] x) => (y, z) <int32 axis = {1}> {
        a = CumSum <exclusive = 1, reverse = 1> (x, axis)
        y = ArgMax <axis = 1, keepdims = 0, select_last_index = 1> (a) z = ArgMin(x) })"},
    {R"((float[2, 3, 4] x) => (y, z) { a = GlobalAveragePool(x) y = LogSoftmax <axis = 1> (a)
        z = GlobalMaxPool(x) })"},
    {R"((float[2, 3] x, float[3] s, float[3] b) => (y, mean, inverse) {
        a, mean, inverse = LayerNormalization <axis = -1, epsilon = 0.1, stash_type = 1> (x, s, b)
        y = RMSNormalization <axis = 1> (a, s) })"},
    {R"((float[2, 3, 4] x, float[3] s, float[3] b) => (y, m, v) { a = InstanceNormalization(x, s, b)
        y, m, v = BatchNormalization <training_mode = 1, momentum = 0.5> (a, s, b, b, s) })"},
    {"(float[3, 4, 5] x, float[4] s) => (y) { y = GroupNormalization <num_groups = 2> (x, s, s) }"},
    {"(float[3, 4, 5] x, float[2] s) => (y) { y = GroupNormalization <num_groups = 2> (x, s, s) }",
     18},

    // Products and windows, with the neighbours that the planner looks for.
    {R"((float[2, 3] x, float[4, 3] w, float[4] c) => (y) {
        y = Gemm <alpha = 0.5, beta = 2.0, transA = 0, transB = 1> (x, w, c) })"},
    {R"((float[4, 5, 3] x) => (y, z) <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {1, 2},
        float[3, 2] v = {6, 5, 4, 3, 2, 1}> {
        a = MatMul(x, w) c = Add(a, b) y = Relu(c) z = MatMul(x, v) })"},
    {R"((float[1, 4, 5, 6] x, float[4, 2, 3, 3] w, float[4] b) => (y) { y = Conv <group = 2,
        kernel_shape = [3, 3], strides = [1, 2], dilations = [2, 1], pads = [1, 0, 1, 1]> (x, w, b)
        })"},
    {R"((float[4, 1, 5] x) => (y) <float[2, 1, 3] w = {1, 2, 3, 4, 5, 6}, float[2] s = {1, 2}> {
        a = Conv <auto_pad = "SAME_UPPER"> (x, w) b = BatchNormalization(a, s, s, s, s) c = Relu(b)
        y = MaxPool <kernel_shape = [2], auto_pad = "VALID"> (c) })"},
    {R"((float[1, 2, 4, 5] x) => (y, at) { y, at = MaxPool <kernel_shape = [2, 3], ceil_mode = 1,
        strides = [2, 2], dilations = [1, 1], pads = [0, 1, 0, 1], storage_order = 1> (x) })"},
    {R"((float[1, 2, 5] x) => (y) { a = AveragePool <kernel_shape = [3], auto_pad = "SAME_LOWER"> (x)
        y = AveragePool <kernel_shape = [2], strides = [3], dilations = [1], pads = [1, 1],
                         ceil_mode = 1, count_include_pad = 1> (a) })"},

    // Attention.
    {R"((float[1, 4, 3, 8] q, float[1, 2, 5, 8] k, float[3, 5] mask) => (y, scores) {
        y, "", "", scores = Attention <scale = 0.5, softcap = 2.0, is_causal = 1,
                                       qk_matmul_output_mode = 3> (q, k, k, mask) })"},
    {R"((float[1, 3, 8] q, float[1, 2, 5, 4] past, bool[3, 6] mask) => (y, keys, values) {
        y, keys, values = Attention <q_num_heads = 2, kv_num_heads = 2, softmax_precision = 1>
                                    (q, q, q, mask, past, past) })"},
    {R"((float16[2, 1, 3, 8] q, float16[2, 1, 5, 8] k, int64[2] lengths) => (y) {
        y = Attention <left_window_size = 2, right_window_size = 0> (q, k, k, , , , lengths) })",
     25},
    {R"((float[2, 3, 8] q, float[2, 5, 8] k, float[3, 5] mask) => (y) <float scale = {2}> {
        t = Transpose <perm = [0, 2, 1]> (k) a = MatMul(q, t) b = Div(a, scale) c = Add(b, mask)
        d = Softmax <axis = -1> (c) y = MatMul(d, k) })"},
    {R"((float[1, 3, 8] x, float[5, 2] table, int64[1, 3] positions) => (y) {
        y = RotaryEmbedding <num_heads = 2, interleaved = 1> (x, table, table, positions) })"},
    {R"((float[1, 5, 3, 8] x, float[1, 3, 2] table) => (y) {
        y = RotaryEmbedding <rotary_embedding_dim = 4> (x, table, table) })"},

    // Bits, rarer functions and random numbers.
    {R"((float[3] x) => (y) { a = Asin(x) b = Acos(a) c = Sinh(b) d = Cosh(c) e = Asinh(d)
        f = Acosh(e) y = Atanh(f) })"},
    {R"((uint32[3] x) => (y) { a = BitwiseNot(x) b = BitwiseAnd(a, x) c = BitwiseOr(b, a)
        d = BitwiseXor(c, x) e = BitShift <direction = "LEFT"> (d, x) y = BitCast <to = 1> (e) })",
     26},
    {R"((float[2, 3] x) => (y, z) { a = RandomNormal <shape = [2, 3]> () b = RandomUniformLike(a)
        y = Multinomial <sample_size = 4> (b) z = RandomNormalLike <scale = 2.0> (x) })"},
    {R"((float[2, 3] x, int64[3] lengths) => (y) { a = ReverseSequence(x, lengths) b = EyeLike <k = 1> (a)
        s = ReduceMax(x) y = SimplifiedLayerNormalization <axis = 0> (b, s) })"},
    // Selection.
    {R"((float[2, 5, 3] cache, float[2, 1, 3] x, int64[2] at) => (y) {
        y = TensorScatter <mode = "circular"> (cache, x, at) })"},
    {R"((float[2, 3] x) => (y, z) <int64[1] k = {2}> { a, at = TopK <axis = 1> (x, k)
        y = ScatterElements <axis = 1, reduction = "add"> (x, at, a) z = Hardmax(x) })"},
    {R"((float[4, 3] x, int64[2, 1] at, float[2, 3] u) => (y) { y = ScatterND(x, at, u) })"},
    {R"((int32[2, 3] x, bool[3] keep) => (y, z, counts) { a = Compress <axis = 1> (x, keep)
        y = NonZero(a) z, first, inverse, counts = Unique <sorted = 0> (x) })"},
    {R"((int64[3] x) => (y) <int64 depth = {4}, float[2] values = {0, 1}, int64 axis = {0}> {
        a = OneHot(x, depth, values) b = CumProd(a, axis)
        c = Einsum <equation = "ij,kj->ik"> (a, b) y = Det(c) })",
     26},
    {R"((float[1, 3, 4] boxes, float[1, 2, 3] scores) => (y) <int64[1] most = {2}, float[1] iou = {0.5}> {
        y = NonMaxSuppression(boxes, scores, most, iou) })"},
    // Vision and signals.
    {R"((float[1, 2, 3, 4] x) => (y, z) <float[4] scales = {1, 1, 2, 0.5}, int64[2] sizes = {5, 2}> {
        y = Resize <mode = "linear", antialias = 1> (x, , scales)
        z = Resize <mode = "nearest", nearest_mode = "floor", axes = [2, 3]> (x, , , sizes) })"},
    {R"((float[1, 2, 3, 4] x, float[2, 1, 3, 2] w, float[1, 5, 1, 2] grid) => (y) {
        a = ConvTranspose <strides = [2, 1], pads = [1, 0, 0, 1], output_padding = [1, 0]> (x, w)
        y = GridSample <mode = "linear", padding_mode = "reflection"> (a, grid) })"},
    {R"((float[1, 2, 5, 5] x, float[3, 4] boxes, int64[3] images) => (y) {
        y = RoiAlign <output_height = 2, output_width = 1, sampling_ratio = 2> (x, boxes, images) })"},
    {R"((float[1, 3, 4] x) => (y, z) { a = LRN <size = 3> (x) b = LpNormalization <p = 1> (a)
        y = LpPool <kernel_shape = [2], p = 3> (b) z = GlobalLpPool(x) })"},
    {R"((float[1, 6, 1] x) => (y, z) <int64 hop = {2}, int64 length = {3}> {
        y = DFT <onesided = 1> (x) z = STFT(x, hop, , length) })"},
    {R"((float[3, 1, 5] x, float[1, 8, 5] w, float[1, 8, 2] r) => (y, h) {
        y, h = LSTM <hidden_size = 2, direction = "reverse"> (x, w, r) })"},
    // Quantisation.
    {R"((float[2, 3] x, int8[3, 4] w) => (y, z) { q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero) a = DequantizeLinear(q, scale, zero) z = QuantizeLinear(a, scale) })"},
    // Control flow.
    {R"((bool c, float[3] x) => (y) { y = If(c) <then_branch = t () => (a) { a = Neg(x) },
        else_branch = e () => (b) { b = Concat <axis = 0> (x, x) }> })"},
    {R"((float[3] x) => (y, all) <int64 n = {2}> {
        y, all = Loop(n, , x) <body = b (int64 i, bool go, float[3] v) => (on, next, seen) {
          on = Identity(go) next = Add(v, x) seen = Neg(v) }> })"},
    {R"((float[3] s, float[2, 3] x) => (y, all) {
        y, all = Scan(s, x) <num_scan_inputs = 1, body = b (float[3] sum, float[3] v) => (next, seen) {
          next = Add(sum, v) seen = Identity(next) }> })"},
    // An embedding and a spelled-out norm, which a narrower precision treats with care.
    {R"((int64[n] ids) => (y) <float[3, 2] table = {1, 2, 3, 4, 5, 6}, int64[1] axes = {-1}> {
        x = Gather(table, ids) m = ReduceMean(x, axes) c = Sub(x, m) s = Mul(c, c)
        v = ReduceMean(s, axes) d = Sqrt(v) y = Div(c, d) })"},

    {"(float[3] x) => (y) { y = Mul(x, w) }", 24,
     R"(initializer { name: "w" data_type: 1 dims: 3 data_location: EXTERNAL
          external_data { key: "location" value: "data.bin" }
          external_data { key: "offset" value: "4" } external_data { key: "length" value: "12" } })"},
};

}  // namespace

std::vector<std::string> OnnxSeeds() {
  std::vector<std::string> seeds;
  for (const auto& [graph, opset, patch] : kSeedTexts) {
    seeds.push_back(test::ModelBytes(graph, opset, patch));
  }
  return seeds;
}

}  // namespace fusegraph::fuzz

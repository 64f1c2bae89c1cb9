// What differs between opsets, and the attributes that the ONNX project's own cases leave out.

#include <cmath>
#include <limits>
#include <string_view>

#include "absl/strings/substitute.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

using OnnxOperatorTest = OnnxTest;
FG_TEST_ON_EVERY_DEVICE(OnnxOperatorTest);

constexpr Tolerance kClose = {.relative = 1e-5, .absolute = 1e-5};

// 0, 1, 2, ...
Array Counting(const Dims& dims, DType dtype = kF32) {
  return Tabulate(dtype, dims, [](int64_t i) { return i; });
}

TEST_P(OnnxOperatorTest, Opset11TakesListsAsAttributesAndFlattensForSoftmax) {
  Arrays out =
      Run(R"((float[1, 2, 2] x, float[1, 2, 2] zeros) => (sum, squeezed, wider, b, soft, y) {
    sum = ReduceSum <axes = [-1], keepdims = 0> (x)
    squeezed = Squeeze <axes = [0]> (x)
    wider = Unsqueeze <axes = [-1, 0]> (x)
    a, b = Split <axis = 2, split = [0, 2]> (x)
    soft = Softmax(zeros)
    y = Dropout <ratio = 0.9> (x)
  })",
          {{"x", Counting({1, 2, 2})}, {"zeros", Filled(kF32, {1, 2, 2}, 0)}}, 11);
  EXPECT_THAT(out["sum"], ArrayIs(MakeArray(kF32, {1, 2}, {1, 5})));
  EXPECT_THAT(out["squeezed"], ArrayIs(Counting({2, 2})));
  EXPECT_THAT(out["wider"], ArrayIs(Counting({1, 1, 2, 2, 1})));
  EXPECT_THAT(out["b"], ArrayIs(Counting({1, 2, 2})));
  EXPECT_THAT(out["soft"], ValuesAre({0.25, 0.25, 0.25, 0.25}));
  EXPECT_THAT(out["y"], ArrayIs(Counting({1, 2, 2})));
}

TEST_P(OnnxOperatorTest, SixteenBitAndUnsignedIntegers) {
  Arrays out = Run(R"((int16[2] samples, uint16[2] depths, uint32[2] counts)
      => (real, nearest, wrapped) <uint32[1] step = {4000000000}, uint16[1] far = {40000}> {
    real = Cast <to = 1> (samples)
    nearest = Min(depths, far)
    wrapped = Add(counts, step)
  })",
                   {{"samples", MakeVector(kI16, {-32768, 32767})},
                    {"depths", MakeVector(kU16, {65535, 7})},
                    {"counts", MakeVector(kU32, {1, 300000000})}});
  EXPECT_THAT(out["real"], ArrayIs(MakeVector(kF32, {-32768, 32767})));
  EXPECT_THAT(out["nearest"], ArrayIs(MakeVector(kU16, {40000, 7})));
  EXPECT_THAT(out["wrapped"], ArrayIs(MakeVector(kU32, {4000000001, 5032704})));
}

TEST_P(OnnxOperatorTest, AnIndexOutOfRangeIsAnErrorUnlessClampingIsAskedFor) {
  constexpr char kKnown[] = "(float[3] x) => (y) <int64 at = {3}> { y = Gather(x, at) }";
  constexpr char kGiven[] = "(float[3] x, int64[2] at) => (y) { y = GatherElements(x, at) }";
  const Arrays given = {{"x", Counting({3})}, {"at", MakeVector(kI64, {-4, 2})}};
  EXPECT_THAT(GraphOf(kKnown), FailsWith("Gather(", "index 3 is out of range"));
  EXPECT_THAT(device().Run(GraphOf(kGiven).value(), given),
              FailsWith("GatherElements(x: f32[3], at: i64[2]): index -4 is out of range"));
  EXPECT_THAT(Run(kKnown, {{"x", Counting({3})}}, 21, {.clamp_indices = true})["y"],
              ValuesAre({2}));
  EXPECT_THAT(Run(kGiven, given, 21, {.clamp_indices = true})["y"], ValuesAre({0, 2}));
}

TEST_P(OnnxOperatorTest, Opset9TakesBoundsPadsAndSlicesAsAttributes) {
  Arrays out =
      Run(R"((float[2, 3] x, float16[2] h, double[1] d)
      => (clipped, capped, half, padded, mirrored, wide, leading, listed, mask) {
    clipped = Clip <min = 1.0, max = 3.5> (x)
    capped = Clip <max = 2.0> (x)
    half = Clip <min = 0.5> (h)
    padded = Pad <pads = [0, 1, -1, 0], value = 1.5> (x)
    mirrored = Pad <pads = [0, 0, -1, 2], mode = "reflect"> (x)
    wide = Pad <pads = [1, 0], value = 2.5> (d)
    leading = Slice <starts = [1], ends = [99]> (x)
    listed = Slice <starts = [1], ends = [-1], axes = [1]> (x)
    y, mask = Dropout <ratio = 0.5> (h)
  })",
          {{"x", Counting({2, 3})}, {"h", Counting({2}, kF16)}, {"d", Counting({1}, kF64)}}, 9);
  EXPECT_THAT(out["clipped"], ValuesAre({1, 1, 2, 3, 3.5, 3.5}));
  EXPECT_THAT(out["capped"], ValuesAre({0, 1, 2, 2, 2, 2}));
  EXPECT_THAT(out["half"], ArrayIs(MakeVector(kF16, {0.5, 1})));
  EXPECT_THAT(out["padded"], ArrayIs(MakeArray(kF32, {1, 4}, {1.5, 0, 1, 2})));
  EXPECT_THAT(out["mirrored"], ValuesAre({0, 1, 2, 1, 0}));
  EXPECT_THAT(out["wide"], ArrayIs(MakeVector(kF64, {2.5, 0})));
  EXPECT_THAT(out["leading"], ValuesAre({3, 4, 5}));
  EXPECT_THAT(out["listed"], ValuesAre({1, 4}));
  EXPECT_THAT(out["mask"], ArrayIs(MakeVector(kF16, {1, 1})));
}

TEST_P(OnnxOperatorTest, Opset10SlicesByInputsButClipsByAttributes) {
  Arrays out = Run(R"((float[4] x) => (y, mask) <int64[1] one = {1}, int64[1] end = {4}> {
    sliced = Slice(x, one, end)
    clipped = Clip <max = 2.0> (sliced)
    y, mask = Dropout(clipped)
  })",
                   {{"x", Counting({4})}}, 10);
  EXPECT_THAT(out["y"], ValuesAre({1, 2, 2}));
  EXPECT_THAT(out["mask"], ArrayIs(Filled(kBool, {3}, true)));
}

TEST_P(OnnxOperatorTest, ABoundOfNanClipsNothingAndAMissingOneIsFinite) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  Arrays out =
      Run(R"((float[4] x, float given) => (low, high, neither, missing)
    <float known = {nan}, float one = {1}> {
    low = Clip(x, one, given)
    high = Clip(x, known, one)
    neither = Clip(x, given, known)
    missing = Clip(x)
  })",
          {{"x", MakeVector(kF32, {-kInf, 2, kInf, kNan})}, {"given", Filled(kF32, {}, kNan)}});
  EXPECT_THAT(out["low"], ValuesAre({1, 2, kInf, kNan}));
  EXPECT_THAT(out["high"], ValuesAre({-kInf, 1, 1, kNan}));
  EXPECT_THAT(out["neither"], ValuesAre({-kInf, 2, kInf, kNan}));
  EXPECT_THAT(out["missing"], ValuesAre({-kLargest, 2, kLargest, kNan}));
}

TEST_P(OnnxOperatorTest, PowersKeepTheParityOfAnyExponent) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  Arrays out = Run(R"((float[5] x, int64[5] n, float16[1] h, double[2] e) => (y, known, most, real)
    <int64 odd = {16777217}, int32 largest = {2147483647}> {
    y = Pow(x, n)
    known = Pow(h, odd)
    most = Pow(h, largest)
    real = Pow(h, e)
  })",
                   {{"x", MakeVector(kF32, {-1, -1, -2, -0.0, 1})},
                    {"n", MakeVector(kI64, {kOdd, kOdd + 1, -3, -kOdd, kOdd})},
                    {"h", MakeVector(kF16, {-1})},
                    {"e", MakeVector(kF64, {16777217, 16777216.5})}});
  EXPECT_THAT(out["y"], ValuesNear({-1, 1, -0.125, -kInf, 1}, kClose));
  EXPECT_THAT(out["known"], ArrayIs(MakeVector(kF16, {-1})));
  EXPECT_THAT(out["most"], ValuesAre({-1}));
  EXPECT_THAT(out["real"], ValuesAre({-1, kNan}));
}

TEST_P(OnnxOperatorTest, PadCropsIntoItsOwnPadding) {
  constexpr std::string_view kPad =
      "(float[4] x) => (y) <float nine = {9}, int64[2] pads = {$0}> { y = Pad(x, pads, nine) }";
  const auto padded = [&](std::string_view pads) {
    return Run(absl::Substitute(kPad, pads), {{"x", Counting({4})}})["y"];
  };
  EXPECT_THAT(padded("-5, 3"), ValuesAre({9, 9}));
  EXPECT_THAT(padded("4, -7"), ValuesAre({9}));
  EXPECT_THAT(padded("-6, 2"), HasShape(kF32, {0}));
  for (const std::string_view pads : {"-6, 1", "-3, -3", "1, -9223372036854775807"}) {
    EXPECT_THAT(GraphOf(absl::Substitute(kPad, pads)), FailsWith("removes more than"));
  }
}

TEST_P(OnnxOperatorTest, AnAxisThatIsListedTwiceCountsOnce) {
  Arrays out = Run(R"((float[1, 2, 1] x) => (sum, mean, squeezed, all)
    <int64[2] middle = {1, -2}, int64[2] front = {0, 0}, int64[0] none = {}> {
    sum = ReduceSum(x, middle)
    mean = ReduceMean <keepdims = 0> (x, middle)
    squeezed = Squeeze(x, front)
    all = Squeeze(x, none)
  })",
                   {{"x", Counting({1, 2, 1})}});
  EXPECT_THAT(out["sum"], ArrayIs(Filled(kF32, {1, 1, 1}, 1)));
  EXPECT_THAT(out["mean"], ArrayIs(Filled(kF32, {1, 1}, 0.5)));
  EXPECT_THAT(out["squeezed"], ArrayIs(Counting({2, 1})));
  EXPECT_THAT(out["all"], ArrayIs(Counting({2})));
}

TEST_P(OnnxOperatorTest, PReluBroadcastsBothWays) {
  Arrays out = Run(R"((float x) => (one, two) <float[1] a = {0.25}, float[2, 1] b = {1, 2}> {
    one = PRelu(x, a)
    two = PRelu(x, b)
  })",
                   {{"x", Filled(kF32, {}, -2)}});
  EXPECT_THAT(out["one"], ArrayIs(MakeVector(kF32, {-0.5})));
  EXPECT_THAT(out["two"], ArrayIs(MakeArray(kF32, {2, 1}, {-2, -4})));
}

TEST_P(OnnxOperatorTest, SumsKeepTheirOperandsDType) {
  Arrays out = Run(R"((uint8[2] x) => (sum, product, squares, running) <int64 axis = {0}> {
    sum = ReduceSum(x)
    product = ReduceProd(x)
    squares = ReduceSumSquare(x)
    running = CumSum(x, axis)
  })",
                   {{"x", MakeVector(kU8, {3, 4})}});
  EXPECT_THAT(out["sum"], ArrayIs(MakeVector(kU8, {7})));
  EXPECT_THAT(out["product"], ArrayIs(MakeVector(kU8, {12})));
  EXPECT_THAT(out["squares"], ArrayIs(MakeVector(kU8, {25})));
  EXPECT_THAT(out["running"], ArrayIs(MakeVector(kU8, {3, 7})));
}

TEST_P(OnnxOperatorTest, ReducesNoAxesAndIntegers) {
  Arrays out = Run(R"((int32[2] x) => (squares, norm, mean, log) {
    squares = ReduceSumSquare <noop_with_empty_axes = 1> (x)
    norm = ReduceL2(x)
    mean = ReduceMean(x)
    log = ReduceLogSumExp(x)
  })",
                   {{"x", MakeVector(kI32, {-5, 2})}});
  EXPECT_THAT(out["squares"], ArrayIs(MakeVector(kI32, {25, 4})));
  EXPECT_THAT(out["norm"], ArrayIs(MakeVector(kI32, {5})));
  EXPECT_THAT(out["mean"], ValuesAre({-1}));
  EXPECT_THAT(out["log"], ValuesAre({2}));
}

TEST_P(OnnxOperatorTest, SlicesSplitsAndPadsAtTheEdges) {
  Arrays out = Run(R"((float[5] x) => (back, first, c, d, cropped, picked)
    <int64[1] far = {9223372036854775807}, int64[1] before = {-9223372036854775807},
     int64[1] minus = {-2}, int64[2] pads = {-2, 2}, int64[1, 1] index = {-1}> {
    back = Slice(x, far, before, , minus)
    first = Slice(x, before, before, , minus)
    a, b, c, d = Split <num_outputs = 4> (x)
    cropped = Pad <mode = "reflect"> (x, pads)
    picked = Gather(x, index)
  })",
                   {{"x", Counting({5})}});
  EXPECT_THAT(out["back"], ValuesAre({4, 2, 0}));
  EXPECT_THAT(out["first"], ValuesAre({0}));
  EXPECT_THAT(out["c"], ValuesAre({4}));
  EXPECT_THAT(out["d"], HasShape(kF32, {0}));
  EXPECT_THAT(out["cropped"], ValuesAre({2, 3, 4, 3, 2}));
  EXPECT_THAT(out["picked"], ArrayIs(MakeArray(kF32, {1, 1}, {4})));
}

TEST_P(OnnxOperatorTest, RangesAreExact) {
  Arrays out = Run(R"(() => (large, down, none)
    <int64 a = {9007199254740993}, int64 b = {9007199254740998}, int64 two = {2},
     float one = {1}, float zero = {0}, float step = {-0.375}> {
    large = Range(a, b, two)
    down = Range(one, zero, step)
    none = Range(b, a, two)
  })");
  EXPECT_THAT(out["large"], ValuesAre({9007199254740993, 9007199254740995, 9007199254740997}));
  EXPECT_THAT(out["down"], ValuesAre({1, 0.625, 0.25}));
  EXPECT_THAT(out["none"], HasShape(kI64, {0}));
}

TEST_P(OnnxOperatorTest, PowersMixDTypesAndCompositesRoundOnce) {
  Arrays out = Run(R"((int32[3] n, float[3] e, float16[1] h) => (whole, real, mean) {
    whole = Pow(n, e)
    real = Pow(e, n)
    mean = Mean(h, h, h)
  })",
                   {{"n", MakeVector(kI32, {3, 5, 2})},
                    {"e", MakeVector(kF32, {4, 0.5, -1})},
                    {"h", MakeVector(kF16, {60000})}});
  EXPECT_THAT(out["whole"], ArrayIs(MakeVector(kI32, {81, 2, 0})));
  EXPECT_THAT(out["real"], ValuesNear({64, 0.03125, 1}, kClose));
  EXPECT_THAT(out["mean"], ValuesAre({60000}));
}

TEST_P(OnnxOperatorTest, DropoutDrawsInTrainingMode) {
  Arrays out = Run(R"((float[1000] x) => (y, mask) <float ratio = {0.75}, bool training = {1}> {
    y, mask = Dropout(x, ratio, training)
  })",
                   {{"x", Filled(kF32, {1000}, 1)}});
  int kept = 0;
  for (int64_t i = 0; i < out["y"].num_elements(); ++i) {
    kept += out["mask"][i].ToInt64();
    EXPECT_EQ(out["y"][i].ToDouble(), 4 * out["mask"][i].ToDouble());
  }
  EXPECT_NEAR(kept, 250, 60);
}

TEST_P(OnnxOperatorTest, GroupNormScalesGroupsBeforeOpset21) {
  Arrays out = Run(R"((float[1, 4] x) => (y) <float[2] scale = {2, 3}, float[2] bias = {0, 10}> {
    y = GroupNormalization <num_groups = 2, epsilon = 0.0> (x, scale, bias)
  })",
                   {{"x", Counting({1, 4})}}, 18);
  EXPECT_THAT(out["y"], ValuesNear({-2, 2, 7, 13}, kClose));
}

TEST_P(OnnxOperatorTest, BatchNormTrains) {
  Arrays out = Run(R"((float[2, 1] x) => (y, mean, variance) <float[1] one = {1}> {
    y, mean, variance = BatchNormalization <training_mode = 1, momentum = 0.75, epsilon = 0.0>
        (x, one, one, one, one)
  })",
                   {{"x", MakeArray(kF32, {2, 1}, {2, 8})}});
  EXPECT_THAT(out["y"], ValuesNear({0, 2}, kClose));
  EXPECT_THAT(out["mean"], ValuesAre({2}));
  EXPECT_THAT(out["variance"], ValuesAre({3}));
}

TEST_P(OnnxOperatorTest, OldBatchNormTakesSpatialAndSavesItsStatistics) {
  Arrays out = Run(R"((float[2, 1, 2] x) => (channels, elements, mean, saved, inverse)
    <float[1] one = {1}, float[1, 2] each = {1, 4}> {
    channels = BatchNormalization <spatial = 1, epsilon = 0.0> (x, one, one, one, one)
    elements = BatchNormalization <spatial = 0, epsilon = 0.0> (x, each, each, each, each)
    y, mean, variance, saved, inverse = BatchNormalization
        <spatial = 0, momentum = 0.5, epsilon = 0.0> (x, each, each, each, each)
  })",
                   {{"x", MakeArray(kF32, {2, 1, 2}, {0, 2, 4, 10})}}, 7);
  EXPECT_THAT(out["channels"], ValuesNear({0, 2, 4, 10}, kClose));
  EXPECT_THAT(out["elements"], ValuesNear({0, 0, 4, 16}, kClose));
  EXPECT_THAT(out["mean"], ArrayIs(MakeArray(kF32, {1, 2}, {1.5, 5})));
  EXPECT_THAT(out["saved"], ValuesAre({2, 6}));
  EXPECT_THAT(out["inverse"], ValuesNear({0.5, 0.25}, kClose));
}

TEST_P(OnnxOperatorTest, GemmScalesAndBroadcasts) {
  Arrays out = Run(R"((float[2, 2] x, int32[2, 2] n) => (column, ignored, whole)
    <float[2, 1] c = {10, 20}, float[1] unread = {nan}> {
    column = Gemm <transA = 1, beta = 0.5> (x, x, c)
    ignored = Gemm <transB = 1, beta = 0.0> (x, x, unread)
    whole = Gemm <alpha = 0.5> (n, n, n)
  })",
                   {{"x", Counting({2, 2})}, {"n", Counting({2, 2}, kI32)}});
  EXPECT_THAT(out["column"], ValuesAre({9, 11, 16, 20}));
  EXPECT_THAT(out["ignored"], ValuesAre({1, 3, 3, 13}));
  EXPECT_THAT(out["whole"], ArrayIs(MakeArray(kI32, {2, 2}, {1, 2, 5, 8})));
}

TEST_P(OnnxOperatorTest, PadsWindowsAutomatically) {
  Arrays out = Run(R"((float[1, 1, 4] x) => (upper, lower, valid) <float[1, 1, 2] w = {1, 10}> {
    upper = Conv <auto_pad = "SAME_UPPER", dilations = [3]> (x, w)
    lower = Conv <auto_pad = "SAME_LOWER"> (x, w)
    valid = AveragePool <auto_pad = "VALID", kernel_shape = [3], strides = [2], ceil_mode = 1> (x)
  })",
                   {{"x", Counting({1, 1, 4})}});
  EXPECT_THAT(out["upper"], ValuesAre({20, 30, 1, 2}));
  EXPECT_THAT(out["lower"], ValuesAre({0, 10, 21, 32}));
  EXPECT_THAT(out["valid"], ValuesNear({1}, kClose));
}

TEST_P(OnnxOperatorTest, MaxPoolCountsPositionsThroughTheBatch) {
  Arrays out = Run(R"((float[2, 1, 2, 3] x) => (rows, columns) {
    a, rows = MaxPool <kernel_shape = [2, 2]> (x)
    b, columns = MaxPool <kernel_shape = [2, 2], storage_order = 1> (x)
  })",
                   {{"x", Counting({2, 1, 2, 3})}});
  EXPECT_THAT(out["rows"], ValuesAre({4, 5, 10, 11}));
  EXPECT_THAT(out["columns"], ValuesAre({3, 5, 9, 11}));
}

TEST_P(OnnxOperatorTest, AttentionKeepsToWindowsAndLengths) {
  // Equal scores, so that a result is the mean of the positions attended to.
  Arrays out = Run(R"(
    (float[1, 1, 2, 1] q, float[1, 1, 5, 1] v, int64[1] length, int64[1] one)
        => (window, cached, starved, weights) {
      window = Attention <left_window_size = 0, right_window_size = 2> (q, v, v)
      cached = Attention <is_causal = 1, left_window_size = 1> (q, v, v, , , , length)
      starved, , , weights = Attention <is_causal = 1, qk_matmul_output_mode = 3> (q, v, v, , , , one)
    })",
                   {{"q", Filled(kF32, {1, 1, 2, 1}, 0)},
                    {"v", MakeArray(kF32, {1, 1, 5, 1}, {1, 2, 3, 4, 5})},
                    {"length", MakeVector(kI64, {4})},
                    {"one", MakeVector(kI64, {1})}},
                   25);
  EXPECT_THAT(out["window"], ValuesNear({2, 3}, kClose));
  EXPECT_THAT(out["cached"], ValuesNear({2.5, 3.5}, kClose));
  EXPECT_THAT(out["starved"], ValuesNear({0, 1}, kClose));
  EXPECT_THAT(out["weights"], ValuesNear({0, 0, 0, 0, 0, 1, 0, 0, 0, 0}, kClose));
}

TEST_P(OnnxOperatorTest, CastsToFloat8SaturateUnlessToldNotTo) {
  Arrays out = Run(R"((float[6] x) => (a, b, c, d) {
      a = Cast <to = 17> (x)
      b = Cast <to = 17, saturate = 0> (x)
      c = Cast <to = 19> (x)
      d = Cast <to = 19, saturate = 0> (x) })",
                   {{"x", MakeVector(kF32, {1.3, 464, -465, 1e6, -kInf, kNan})}});
  EXPECT_THAT(out["a"], ValuesAre({1.25, 448, -448, 448, -448, kNan}));
  EXPECT_THAT(out["b"], ValuesAre({1.25, 448, kNan, kNan, kNan, kNan}));
  EXPECT_THAT(out["c"], ValuesAre({1.25, 448, -448, 57344, -57344, kNan}));
  EXPECT_THAT(out["d"], ValuesAre({1.25, 448, -448, kInf, -kInf, kNan}));
}

TEST_P(OnnxOperatorTest, OnlyDequantizeLinearTakesNibbles) {
  const auto model = [](std::string_view text) {
    return OnnxModel::Parse(ModelBytes(text, 21, R"(
        initializer { name: "signed" data_type: 22 dims: 3 raw_data: "\x87\x0f" }
        initializer { name: "unsigned" data_type: 21 dims: 3 int32_data: [135, 15] })"));
  };
  FG_ASSERT_OK_AND_ASSIGN(both, model(R"((float s) => (a, b) {
      a = DequantizeLinear(signed, s)
      b = DequantizeLinear(unsigned, s) })"));
  FG_ASSERT_OK_AND_ASSIGN(outputs, both.Import(builder(), {{"s", Input(Filled(kF32, {}, 0.5))}}));
  for (const auto& [name, tensor] : outputs) Output(name, tensor);
  Arrays out = RunAtEveryLevel();
  EXPECT_THAT(out["a"], ValuesAre({3.5, -4, -0.5}));
  EXPECT_THAT(out["b"], ValuesAre({3.5, 4, 7.5}));
  EXPECT_THAT(model("(float[3] x) => (y) { y = QuantizeLinear <axis = 0> (x, x, signed) }"),
              FailsWith("only DequantizeLinear takes 4-bit tensors"));
}

}  // namespace
}  // namespace fusegraph::test

// What can be known of ops without running them: errors, result types and options read back.

#include <cstdint>
#include <limits>
#include <set>
#include <source_location>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/ops/ops.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

using ::absl_testing::StatusIs;
using ::testing::HasSubstr;
using enum DType;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kMost = std::numeric_limits<int64_t>::max();

class DeclarationTest : public testing::Test {
 protected:
  // A nameless tensor of the current graph.
  Tensor T(const Dims& dims, DType dtype = kF32) { return builder_.Full(dtype, dims, 1); }

  // Checks that the graph's error was made on the caller's line, and starts a new graph.
  void Refused(const Tensor& result, const std::string& message,
               std::source_location where = std::source_location::current()) {
    const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "here");
    EXPECT_FALSE(result.valid());
    EXPECT_THAT(builder_.status(),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(message)));
    EXPECT_THAT(std::string(builder_.status().message()),
                testing::StartsWith(absl::StrCat(where.file_name(), ":", where.line(), ": ")));
    builder_ = GraphBuilder();
  }

  // The names of the primitives that `result` added to the graph, and starts a new one.
  std::multiset<std::string> PrimitivesOf(const Tensor& result) {
    builder_.Output("y", result);
    const absl::StatusOr<Graph> graph = builder_.Build();
    builder_ = GraphBuilder();
    if (!graph.ok()) return {graph.status().ToString()};
    std::multiset<std::string> names;
    for (const ir::Node& node : ir::DagOf(*graph).nodes) {
      if (const auto* map = node.As<ir::Map>()) names.emplace(InfoOf(map->op).name);
    }
    return names;
  }

  GraphBuilder& builder() { return builder_; }

 private:
  GraphBuilder builder_;
};

TEST_F(DeclarationTest, PointwiseErrors) {
  Refused(T({2, 3}) + T({4}), "Add(f32[2, 3], f32[4]): the shapes do not broadcast");
  Refused(Gelu(builder().Input("x", kI32, {2})), "Gelu(x: i32[2]): it computes in floats, not i32");
  Refused(T({2}) * T({2}, kF16), "Mul(f32[2], f16[2]): the dtypes differ");
  Refused(-T({2}, kBool), "Neg(bool[2]): it computes in integers or floats, not bool");
  Refused(LogicalAnd(T({2}), T({2})), "LogicalAnd(f32[2], f32[2]): it computes in bools, not f32");
  Refused(Where(T({2}), 1, T({2})), "Where(f32[2], 1, f32[2]): the condition must be a bool");
  Refused(Where(T({2}, kBool), 1, 0), "literals have no dtype");
  Refused(Relu(T({2}), {.lower_clip = 3, .upper_clip = 1}), "3 must be at most upper_clip 1");
  Refused(Relu(T({2}), {.upper_clip = kNan}), "must be at most upper_clip nan");
  Refused(Cast(T({2}), static_cast<DType>(99)), "99 is not a dtype");
  Refused(Exp(T({2}), {.compute_dtype = static_cast<DType>(99)}), "99 is not a dtype");
  Refused(GenIndex(T({2}), 1), "GenIndex(f32[2]): axis 1 is out of range for rank 1");
  Refused(T({1 << 30, 1}) + T({1 << 30}), "overflows the limit");
  Refused(T({2}) + GraphBuilder().Full(kF32, {2}, 0), "a tensor of another graph");
  Refused(T({2}) + Exp(1), "made from literals alone");
}

TEST_F(DeclarationTest, LiteralsThatWouldChange) {
  Refused(T({2}, kI32) * 0.5, "Mul(i32[2], 0.5): i32 cannot hold the literal 0.5");
  Refused(T({2}, kI32) + (int64_t{1} << 31), "i32 cannot hold the literal 2147483648");
  Refused(T({2}, kI64) + 0x1p63, "i64 cannot hold");
  Refused(Maximum(T({2}, kI8), 300), "i8 cannot hold the literal 300");
  Refused(Less(T({2}, kI64), kNan), "i64 cannot hold the literal nan");
  Refused(LogicalOr(T({2}, kBool), 2), "bool cannot hold the literal 2");
  Refused(Relu(T({2}, kI32), {.lower_clip_slope = 0.5}), "i32 cannot hold the literal 0.5");
  Refused(Pad(T({2}, kU8), {{1, 1}}, {.value = -1}), "u8 cannot hold the literal -1");
  Refused(SetTensor(T({2}, kI8), 300), "i8 cannot hold the literal 300");
  Refused(ScaleTensor(T({2}, kI8), 1.5), "i32 cannot hold the literal 1.5");
}

TEST_F(DeclarationTest, ViewErrors) {
  Refused(Reshape(T({2, 3}), {4}), "Reshape(f32[2, 3]): 6 elements do not fill [4]");
  Refused(Reshape(T({2, 3}), {4, -1}), "6 elements do not fill [4, -1]");
  Refused(Reshape(T({2, 3}), {-1, -1}), "more than one -1");
  Refused(Reshape(T({0}), {0, -1}), "could be anything");
  Refused(Reshape(T({6}), {-2, -3}), "negative dim");
  Refused(Reshape(T({6}), {kMost, kMost, -1}), "overflows");
  Refused(Squeeze(T({2, 1}), {0}), "Squeeze(f32[2, 1]): axis 0 has size 2, not 1");
  Refused(Unsqueeze(T({2}), {2}), "axis 2 is out of range for rank 2");
  Refused(Unsqueeze(T({2}), Axes::All()), "must be listed");
  Refused(Transpose(T({2, 3}), {0}), "the permutation has 1 axes, not 2");
  Refused(Transpose(T({2, 3}), {1, -1}), "axis 1 is given twice");
  Refused(SwapAxes(T({}), 0, 0), "SwapAxes(f32[]): axis 0 is out of range for rank 0");
  Refused(BroadcastTo(T({2}), {3}), "[2] does not broadcast to [3]");
  Refused(Tile(T({2}), {-1}), "[-1] is not a count for each axis");
  Refused(Tile(T({2}), {kMost}), "overflows");
  Refused(Slice(T({2}), 0, {.step = 0}), "Slice(f32[2]): the step on axis 0 is 0");
  Refused(Slice(T({2}), {{0, 1}, {0, 1}}), "2 ranges are too many for rank 1");
  Refused(Flip(T({2}), {-2}), "Flip(f32[2]): axis -2 is out of range");
  Refused(Split(T({5}), 0, {2, 2})[1], "Split(f32[5]): sizes [2, 2] do not add up to 5");
  Refused(Split(T({5}), 0, {6, kLeast, kMost})[2], "do not add up");
  Refused(SplitEvenly(T({5}), 0, 2)[1], "5 does not divide into 2 equal parts");
  Refused(SplitEvenly(T({5}), 0, 0)[0], "the count of parts, 0, is outside");
}

TEST_F(DeclarationTest, MovementErrors) {
  Refused(Concat({T({2, 3}), T({2, 4})}, 0), "Concat(f32[2, 3], f32[2, 4]): the dims differ");
  Refused(Concat({T({2}), T({2}, kI32)}, 0), "the dtypes differ");
  Refused(Concat({T({2}), T({2, 1})}, 0), "the ranks differ");
  Refused(Stack({T({2}), T({3})}, 0), "Stack(f32[2], f32[3]): the shapes differ");
  Refused(Pad(T({2}), {}), "Pad(f32[2]): the padding has 0 axes, not 1");
  Refused(Pad(T({2}), {{-2, -1}}), "removes more than the 2 elements of axis 0");
  Refused(Pad(T({2}), {{kLeast, 0}}), "removes more");
  Refused(Pad(T({2}), {{kMost, 0}}), "overflows");
  Refused(Pad(T({0}), {{1, 0}}, {.mode = PadMode::kEdge}), "no elements to pad with");
  Refused(Pad(T({2}), {{1, 0}}, {.value = T({2})}), "the value must be a literal or f32[]");
  Refused(Gather(T({2}), T({3})), "Gather(f32[2], f32[3]): indices must be integers, not f32");
  Refused(Gather(T({0}), T({3}, kI32)), "the axis has no element to gather");
  Refused(Gather(T({0}), 0), "the axis has no element to gather");
  Refused(Gather(1, T({3}, kI32)), "the source must be a tensor, not a literal");
  Refused(GatherElements(T({2, 2}), T({3, 2}, kI32), 1), "larger than the source on axis 0");
  Refused(GatherElements(T({2, 2}), T({2}, kI32), 0), "the ranks differ");
  Refused(UpdateSlice(T({2}), T({3}), {0}), "UpdateSlice(f32[2], f32[3], 0): the patch is larger");
  Refused(UpdateSlice(T({2}), T({1}), {}), "one start for each axis");
  Refused(UpdateSlice(T({2}), T({1}), {T({2}, kI32)}), "exactly one element");
  Refused(UpdateSlice(T({2}), T({1}), {T({})}), "must be integers");
  Refused(UpdateSlice(T({2}), T({1}, kF16), {0}), "the dtypes differ");
}

TEST_F(DeclarationTest, ReductionErrors) {
  Refused(Sum(T({2, 3}), {2}), "Sum(f32[2, 3]): axis 2 is out of range for rank 2");
  Refused(Mean(T({2, 3}), {0, -2}), "axis 0 is given twice");
  Refused(Norm2(T({2}, kI32)), "Norm2(i32[2]): it computes in floats, not i32");
  Refused(ArgMax(T({2, 0}), {1}), "ArgMax(f32[2, 0]): there is no element to pick");
  Refused(ArgMin(T({257}), {0}, {.output_dtype = kU8}), "that holds position 256");
  Refused(CumSum(T({}), 0), "CumSum(f32[]): axis 0 is out of range for rank 0");
  Refused(Softmax(T({2}, kI32)), "Softmax(i32[2]): it computes in floats");
  Refused(LayerNorm(T({3}), {0}, {.scale = T({2, 3})}), "LayerNorm(f32[3], f32[2, 3]): the scale");
  Refused(RmsNorm(T({3}, kF16), {0}, {.scale = T({3})}), "the dtypes differ");
  Refused(RmsNorm(T({3}), {0}, {.epsilon = -1}), "epsilon must be at least 0, not -1");
}

TEST_F(DeclarationTest, IndexingErrors) {
  Refused(GatherND(T({2, 3}), T({3}, kI32)), "an index has 3 coordinates, not 1 to 2");
  Refused(GatherND(T({2, 3}), T({3, 1}, kI32), 1), "the batch dims differ");
  Refused(GatherND(T({2, 3}), T({}, kI32)), "batch_dims must be from 0 to below both ranks");
  Refused(GatherND(T({2, 3}), T({1})), "indices must be integers");
  Refused(Tril(T({3})), "Tril(f32[3], 0): the operand must have rank 2 or more");
  Refused(Triu(T({3, 3}), T({2}, kI32)), "exactly one element");
  Refused(Triu(T({3, 3}), 0.5), "cannot hold the literal 0.5");
}

TEST_F(DeclarationTest, MatmulErrors) {
  Refused(Matmul(T({3}), T({4, 5})), "Matmul(f32[3], f32[4, 5]): the summed axes differ: 3 and 4");
  Refused(Matmul(T({2, 1, 1}), T({3, 1, 1})), "the batch dims [2] and [3] do not broadcast");
  Refused(Matmul(T({}), T({1})), "rank 0");
  Refused(Matmul(T({1}), 2), "must be a tensor");
  Refused(Matmul(T({1}), T({1}, kF16)), "the dtypes differ");
  Refused(Matmul(T({1}, kBool), T({1}, kBool)), "not bools");
  Refused(Matmul(T({1}, kI8), T({1}, kI8), {.output_dtype = kF32}), "must be i8 or i32");
  Refused(Matmul(T({1 << 30, 1 << 9}), T({1 << 9, 1 << 30})), "2^48 multiplications");
  Refused(Linear(T({3}), T({3})), "the weight must be [N, K]");
  Refused(Linear(T({3}), T({2, 3}), {.bias = T({3})}), "the bias must be [2]");
  Refused(Linear(T({3}), T({2, 3}), {.bias = T({2}, kF64)}), "the dtypes differ");
}

TEST_F(DeclarationTest, WindowErrors) {
  const auto x = [&] { return T({1, 4, 5, 5}); };
  const auto filters = [&] { return T({2, 4, 3, 3}); };
  Refused(Conv(x(), T({2, 4, 3})), "must be [N, C, spatial...] and [O, C / groups, taps...]");
  Refused(Conv(T(Dims(6, 1)), T(Dims(6, 1))), "1 to 3 spatial axes");
  Refused(Conv(x(), filters(), {.groups = 2}), "the filters take 4 channels, but a group has 2");
  Refused(Conv(x(), filters(), {.groups = 0}), "do not divide into 0 groups");
  Refused(Conv(x(), filters(), {.bias = T({4})}), "the bias must be [2]");
  Refused(Conv(x(), filters(), {.strides = {1, 1, 1}}), "there are 3 strides for 2 spatial axes");
  Refused(Conv(x(), filters(), {.strides = {0}}), "a stride of 0 is outside [1, 2^44]");
  Refused(Conv(x(), filters(), {.dilations = {kMost}}), "a dilation of");
  Refused(Conv(x(), filters(), {.dilations = {1LL << 44}}), "the dilated window overflows");
  Refused(Conv(x(), filters(), {.dilations = {3}}), "spans 7 elements, but axis 2 has 5");
  Refused(Conv(x(), filters(), {.padding = {{0, -1}}}), "a padding of -1");
  Refused(Conv(x(), filters(), {.padding = {{1LL << 40, 0}}}), "the padded operand overflows");
  Refused(MaxPool(x(), {}), "MaxPool(f32[1, 4, 5, 5]): the window has no size");
  Refused(MaxPool(x(), {2, 0}), "a window size of 0");
  Refused(MaxPool(T({4, 4}), {2}), "1 to 3 spatial axes");
  Refused(MaxPoolIndices(T({1, 1, 2}, kBool), {2}), "not bools");
  Refused(AveragePool(T({1, 1, 2}, kI32), {2}), "it takes floats");
  Refused(AveragePool(T({1, 1, 1LL << 40}), {1LL << 39}, {.strides = {1}}), "overflows");
}

TEST_F(DeclarationTest, ChannelNormErrors) {
  Refused(BatchNorm(T({3}), T({3}), T({3})), "must be [N, C, spatial...]");
  Refused(BatchNorm(T({2, 3}), T({3}), T({1})), "for each channel must be [3]");
  Refused(BatchNorm(T({2, 3}), 0, T({3})), "must be a tensor");
  Refused(BatchNorm(T({2, 3}, kF16), T({3}), T({3})), "give a compute_dtype");
  Refused(GroupNorm(T({2, 6}), 4), "GroupNorm(f32[2, 6]): 6 channels do not divide into 4 groups");
  Refused(GroupNorm(T({2, 6}), 0), "into 0 groups");
  Refused(InstanceNorm(T({2, 6, 4}), {.scale = T({4})}), "must be [6]");
  Refused(InstanceNorm(T({2, 6, 4}), {.epsilon = -1}), "epsilon must be at least 0");
}

TEST_F(DeclarationTest, AttentionErrors) {
  const auto q = [&] { return T({2, 4, 3, 8}); };
  const auto k = [&] { return T({2, 2, 5, 8}); };
  Refused(Attention(T({3, 8}), k(), k()), "must be [batch, heads, sequence, head size]");
  Refused(Attention(T({1, 4, 3, 8}), k(), k()), "the batch sizes differ");
  Refused(Attention(T({2, 3, 3, 8}), k(), k()), "3 query heads do not divide among 2 key heads");
  Refused(Attention(T({2, 4, 3, 7}), k(), k()), "differ in their head size");
  Refused(Attention(q(), k(), T({2, 2, 6, 8})), "differ in their heads or slots");
  Refused(Attention(T({1}, kI32), T({1}, kI32), T({1}, kI32)), "it takes floats, not i32");
  Refused(Attention(q(), k(), k(), {.scale = kNan}), "the scale must be finite");
  Refused(Attention(q(), k(), k(), {.softcap = -1}), "the softcap must be finite and at least 0");
  Refused(Attention(q(), k(), k(), {.mask = T({5, 3})}), "does not broadcast to [2, 4, 3, 5]");
  Refused(Attention(q(), k(), k(), {.mask = T({5}, kI64)}), "the mask must be bools or floats");
  Refused(Attention(q(), k(), k(), {.causal = true}), "0 aligns the first ones, and 2 the last");
  Refused(Attention(q(), k(), k(), {.query_offset = 0}), "for causal attention alone");
  Refused(Attention(q(), k(), k(), {.key_length = T({3}, kI32)}), "integers of rank 0 or [2]");
  Refused(Attention(q(), k(), k(), {.key_length = 1.5}), "cannot hold the literal 1.5");
  Refused(Attention(q(), k(), k(), {.window = 2}), "a window is for causal attention alone");
  Refused(Attention(q(), k(), k(), {.causal = true, .query_offset = 0, .window = 0}),
          "the window must hold at least 1 key, not 0");
  const auto across = [](const Tensor& s, const ScoreIndices&) { return Softmax(s); };
  Refused(Attention(q(), k(), k(), {.score_mod = across}), "must be pointwise in the scores");
  const auto bools = [](const Tensor& s, const ScoreIndices&) { return Less(s, 0); };
  Refused(Attention(q(), k(), k(), {.score_mod = bools}), "must return floats like the scores");
  const auto nothing = [](const Tensor&, const ScoreIndices&) { return Tensor(); };
  Refused(Attention(q(), k(), k(), {.score_mod = nothing}), "returned an invalid tensor");
  Refused(UpdateCache(k(), q(), 0), "must be [B, G, K, D] and [B, G, S, D]");
  Refused(UpdateCache(k(), T({2, 2, 6, 8}), T({2}, kI32)), "larger than the base on axis 2");
  Refused(UpdateCache(k(), k(), T({})), "the offset must be integers");
  Refused(RotaryEmbedding(q(), T({3, 8}), T({3, 8})), "8 elements do not hold 8 pairs");
  Refused(RotaryEmbedding(q(), T({5, 4}), T({5, 4})), "[5, 4] do not broadcast to [2, 4, 3, 4]");
  Refused(RotaryEmbedding(q(), T({3, 4}), T({4})), "floats of the same dims");
  Refused(RotaryEmbedding(q(), T({4}), T({4}), {.positions = T({3}, kI32)}), "must be [P, R]");
}

TEST_F(DeclarationTest, TensorOpErrors) {
  using Mode = ReduceTensorMode;
  Refused(TransformTensor(T({1}), T({3})), "TransformTensor(f32[1], f32[3]): the dims differ");
  Refused(AddTensor(T({3}), T({1})), "[3] does not broadcast to the destination");
  Refused(AddTensor(T({3}), T({3}), {.beta = T({2})}), "[2] does not broadcast");
  Refused(AddTensor(T({3}), 0), "the destination must be a tensor, not a literal");
  Refused(ScaleTensor(T({3}, kI32), T({})), "a float factor needs a float compute_dtype");
  Refused(OpTensor(OpTensorMode::kSqrt, T({3}, kI32), 0, T({3}, kI32)), "sqrt does not take i32");
  Refused(OpTensor(static_cast<OpTensorMode>(9), T({3}), 0, T({3})), "the mode is unknown");
  Refused(ReduceTensor(Mode::kAdd, T({4, 3}), T({2, 3})), "on each axis its dim or 1");
  Refused(ReduceTensor(Mode::kAdd, T({4, 3}), T({3})), "must have the source's rank");
  Refused(ReduceTensorIndices(Mode::kAvg, T({3}), T({1})), "avg has no indices");
}

TEST_F(DeclarationTest, DropoutErrors) {
  constexpr auto kCurand = XorwowVariant::kCurand;
  constexpr auto kBits = MaskFormat::kBits;
  Refused(Dropout(T({4}), {.ratio = 1.5}), "Dropout(f32[4]): the ratio, 1.5, is outside [0, 1]");
  Refused(Dropout(T({4}), {.ratio = -0.5}), "the ratio, -0.5, is outside");
  Refused(DropoutForward(T({4}), {.ratio = kNan}).mask, "the ratio, nan, is outside");
  Refused(Dropout(T({4}, kI8)), "it computes in floats, not i8");
  Refused(Dropout(T({4}), {.noise_shape = {2, 4}}), "the noise shape [2, 4] does not broadcast");
  Refused(Dropout(T({4}), {.stream = 1 << 20}), "stream 1048576 is outside [0, 2^20)");
  Refused(Dropout(T({4}), {.state = T({2}, kI32)}), "a Philox state must be an i64[2]");
  Refused(Dropout(T({4}), {.xorwow = kCurand}), "XORWOW needs a state");
  Refused(Dropout(T({4}), {.xorwow = kCurand, .state = T({0, 6}, kI32)}), "a count of 1 or more");
  Refused(Dropout(T({4}), {.xorwow = kCurand, .stream = 0, .state = T({1, 6}, kI32)}), "no stream");
  Refused(Dropout(T({4}), {.mask = T({4})}), "the mask must be a bool or a u8");
  Refused(Dropout(T({2, 4}), {.mask = T({4}, kBool)}), "of rank 1 with 8 elements or more");
  Refused(Dropout(T({33}), {.mask = T({5}, kU8), .mask_format = kBits}), "8 elements or more");
  Refused(Dropout(T({4}), {.mask = GraphBuilder().Full(kBool, {4}, 1)}), "of another graph");
  Refused(DropoutBackward(T({4}), {}), "DropoutBackward(f32[4]): it needs the forward op's mask");
}

TEST_F(DeclarationTest, EveryKindOfOpPassesTheFirstErrorAlong) {
  const Tensor x = T({2, 3}) + T({4});
  const absl::Status first = builder().status();
  for (const Tensor& y : {Gelu(x),
                          Where(x, x, x),
                          Clip(x, 0, 1),
                          Tile(x, {2}),
                          Transpose(x),
                          Split(x, 1, {1, 2})[1],
                          Stack({x, x}, 0),
                          Pad(x, {}),
                          Gather(x, x),
                          UpdateSlice(x, x, {}),
                          Sum(x, {1}),
                          Any(x),
                          ArgMax(x),
                          CumSum(x, 1),
                          Softmax(x),
                          LayerNorm(x),
                          BatchNorm(x, x, x),
                          GroupNorm(x, 2),
                          GatherND(x, x),
                          Tril(x, x),
                          Matmul(x, x),
                          Linear(x, x),
                          Conv(x, x),
                          MaxPoolIndices(x, {2}),
                          AveragePool(x, {2}),
                          Attention(x, x, x),
                          UpdateCache(x, x, x),
                          RotaryEmbedding(x, x, x),
                          SetTensor(x, 1),
                          AddTensor(x, x),
                          ReduceTensor(ReduceTensorMode::kMax, x, x),
                          DropoutForward(x, {.mask_format = MaskFormat::kBits}).mask}) {
    EXPECT_FALSE(y.valid());
  }
  EXPECT_EQ(builder().status(), first);
}

TEST_F(DeclarationTest, ACompositeIsOneDeclaredOp) {
  builder().Output("y", LayerNorm(T({2, 3})));
  const absl::StatusOr<Graph> graph = builder().Build();
  ABSL_ASSERT_OK(graph.status());
  std::vector<std::string> types;
  for (const ir::DeclaredOp& op : ir::DagOf(*graph).ops) types.push_back(op.type);
  EXPECT_THAT(types, testing::ElementsAre("Full", "LayerNorm", "Output"));
}

TEST_F(DeclarationTest, BodiesHoldNoNeedlessWork) {
  using testing::ElementsAre;
  EXPECT_THAT(PrimitivesOf(Relu(T({2}), {.upper_clip = 6})), ElementsAre("max", "min"));
  EXPECT_THAT(PrimitivesOf(Swish(T({2}))), ElementsAre("max", "mul", "sigmoid"));
  EXPECT_THAT(PrimitivesOf(Gelu(T({2}))), ElementsAre("max", "mul", "normal_cdf"));
  EXPECT_THAT(PrimitivesOf(Gelu(T({2}, kBF16))),
              ElementsAre("cast", "cast", "fast_normal_cdf", "max", "mul"));
  EXPECT_THAT(PrimitivesOf(Exp(T({2}, kF16), {.output_dtype = kF32})), ElementsAre("cast", "exp"));
  EXPECT_THAT(PrimitivesOf(Pow(T({2}), 2)), ElementsAre("mul"));
  EXPECT_THAT(PrimitivesOf(TransformTensor(T({2}), T({2}))), ElementsAre());
}

TEST_F(DeclarationTest, EveryPointwiseModeReadsBackAndDeclares) {
  ASSERT_EQ(AllPointwiseModes().size(), 51);
  std::multiset<int> ports;
  for (const PointwiseMode mode : AllPointwiseModes()) {
    const PointwiseOp op{.mode = mode, .axis = 0};
    EXPECT_EQ(ParsePointwiseMode(NameOf(mode)), mode);
    const Tensor x = T({2}, NameOf(mode).starts_with("logical") ? kBool : kF16);
    EXPECT_EQ(Pointwise(op, std::vector<Operand>(op.port_count() - 1, x)).dims(), Dims{2}) << op;
    ports.insert(op.port_count());
  }
  EXPECT_EQ(ports.count(2), 24);
  EXPECT_EQ(ports.count(3), 26);
  EXPECT_EQ(ports.count(4), 1);
  EXPECT_EQ(PointwiseOp().port_count(), 0);
  EXPECT_EQ(ParsePointwiseMode("relu"), std::nullopt);

  Refused(Pointwise({}, {T({2})}), "Pointwise(f32[2]): no mode is set");
  Refused(Pointwise({.mode = PointwiseMode::kAdd}, {T({2})}), "add takes 2 operands, not 1");
  Refused(Pointwise({.mode = PointwiseMode::kGenIndex}, {T({2})}), "no axis is set");
}

TEST_F(DeclarationTest, OptionsPrint) {
  using enum PointwiseMode;
  EXPECT_EQ(testing::PrintToString(PointwiseOp{
                .mode = kEluFwd, .upper_clip = 6, .elu_alpha = 0.5, .compute_dtype = kF32}),
            "elu_fwd(elu_alpha=0.5, compute_dtype=f32)");
  EXPECT_EQ(PointwiseOp{.mode = kReluBwd}.ToString(),
            "relu_bwd(lower_clip=0, upper_clip=inf, lower_clip_slope=0, propagate_nan=true)");
  EXPECT_EQ(testing::PrintToString(DropoutOptions{.ratio = 0.1, .stream = 3}),
            "dropout(ratio=0.1, generator=philox, stream=3, evolve_state=true, mask_format=bytes)");
  const DropoutOptions options{.noise_shape = {2, 1},
                               .xorwow = XorwowVariant::kRocrand,
                               .state = T({4, 6}, kI32),
                               .evolve_state = false,
                               .mask_format = MaskFormat::kBits};
  EXPECT_EQ(options.ToString(),
            "dropout(ratio=0.5, noise_shape=[2, 1], generator=xorwow/rocrand, state=i32[4, 6], "
            "evolve_state=false, mask_format=bits)");
  EXPECT_EQ(ParseOpTensorMode("not"), OpTensorMode::kNot);
  EXPECT_EQ(ParseReduceTensorMode("mul_no_zeros"), ReduceTensorMode::kMulNoZeros);
  EXPECT_EQ(NameOf(ReduceTensorMode::kAmax), "amax");
}

TEST_F(DeclarationTest, OnlyDrawsWithoutAStreamUseUpANumber) {
  const Tensor x = T({4});
  EXPECT_EQ(DropoutForward(x).stream, 0);
  EXPECT_EQ(DropoutForward(x, {.stream = 7}).stream, 7);
  EXPECT_EQ(DropoutForward(x, {.mask = T({4}, kBool)}).stream, std::nullopt);
  EXPECT_TRUE(DropoutBackward(x, {.stream = 0}).valid());
  EXPECT_EQ(DropoutForward(x, {.ratio = 0}).stream, 1);
  EXPECT_EQ(DropoutForward(x).stream, 2);
}

TEST_F(DeclarationTest, AFloatLiteralIsRefusedWhereIntegersWouldTruncateOrWrap) {
  Refused(T({2}, kU8) / 255.0, "the literal is a float, but the op would compute in u8");
  Refused(T({2}, kU8) - 128.0, "would compute in u8");
  Refused(2.0 * T({2}, kI16), "would compute in i16");
  Refused(1.0 / T({2}, kI64), "would compute in i64");
  Refused(Pow(10.0, T({2}, kI32)), "would compute in i32");
  Refused(Div(T({2}, kU8), 255.0, {.output_dtype = kF32}), "would compute in u8");
  EXPECT_EQ((T({2}, kI32) * 2.0).dtype(), kI32);
  EXPECT_EQ(Clip(T({2}, kU8), 0.0, 200.0).dtype(), kU8);
  EXPECT_EQ(Div(T({2}, kU8), 255.0, {kF32, kF32}).dtype(), kF32);
}

TEST_F(DeclarationTest, ALiteralMayNotBecomeInfinityOrZero) {
  const auto half = [&] { return T({2}, kF16); };
  Refused(Where(T({2}, kBool), half(), -1e9),
          "f16 cannot hold the literal -1e+09, which would become -inf");
  Refused(half() + 1e-12, "f16 cannot hold the literal 1e-12, which would become 0");
  Refused(half() * -1e9, "f16 cannot hold");
  Refused(Maximum(half(), 1e-12), "f16 cannot hold");
  Refused(Clip(half(), 1e5, 1e6), "f16 cannot hold");
  Refused(Pad(half(), {{1, 1}}, {.value = -1e9}), "f16 cannot hold");
  Refused(SetTensor(half(), 70000), "f16 cannot hold");
  Refused(T({2}) - 1e300, "f32 cannot hold");
  Refused(builder().Full(kF16, {}, -1e9), "f16 cannot hold");
  Refused(builder().Full(kU8, {}, 300), "u8 cannot hold");
  Refused(builder().Full(kI32, {}, 0.5), "i32 cannot hold");
  for (const Tensor& meant :
       {half() / 1e6, half() * 1e-9, half() * 65536, Clip(half(), -1e9, 1e9), Less(half(), 1e9),
        half() + 1e-7, Where(T({2}, kBool), half(), -std::numeric_limits<double>::infinity()),
        Add(half(), 1e-12, {.output_dtype = kF32}), Add(half(), 1e5, {.compute_dtype = kF32})}) {
    EXPECT_TRUE(meant.valid()) << builder().status();
  }
}

TEST_F(DeclarationTest, TotalsOfNarrowIntegersHaveRoom) {
  EXPECT_EQ(Sum(T({2}, kU8)).dtype(), kI32);
  EXPECT_EQ(Sum(T({3, 2160, 3840}, kU8)).dtype(), kI64);
  EXPECT_EQ(Sum(T({3, 2160, 3840}, kU8), {-1}).dtype(), kI32);
  EXPECT_EQ(Sum(T({1 << 16, 1 << 16}, kBool)).dtype(), kI64);
  EXPECT_EQ(Norm1(T({2}, kI8)).dtype(), kI32);
  EXPECT_EQ(CumSum(T({1 << 17}, kI16), 0).dtype(), kI64);
  EXPECT_EQ(Prod(T({2}, kI8)).dtype(), kI64);
  EXPECT_EQ(Matmul(T({2, 2}, kI8), T({2, 2}, kI8)).dtype(), kI32);
  EXPECT_EQ(Conv(T({1, 1, 2}, kU8), T({1, 1, 2}, kU8)).dtype(), kI32);
  EXPECT_EQ(Sum(T({2}, kU8), {0}, {.output_dtype = kU8}).dtype(), kU8);
}

TEST(TakeErrorTest, LeavesNothingOfTheFailedOp) {
  GraphBuilder b;
  const Dim n = b.Dim("n");
  const Tensor x = b.Input("x", kF32, {3, n, 1});
  const Tensor other = b.Input("other", kF32, {3, b.Dim("m"), 1});
  // One fails after it has required n = m, and one after it has taken its name.
  Concat({x, other, b.Full(kF32, {2, n, 1}, 0)}, 2);
  EXPECT_FALSE(GraphBuilder::Of(x)->TakeError().ok());
  b.Output("y", b.Full(kF32, {2}, 0), {.strides = {0}});
  EXPECT_FALSE(b.TakeError().ok());

  b.Output("y", -x);
  const absl::StatusOr<Graph> graph = b.Build();
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(graph->SpecOf("y", {{"n", 4}, {"m", 7}}).value().dims, Dims({3, 4, 1}));
  EXPECT_FALSE(GraphBuilder::Of(Tensor()));
}

TEST_F(DeclarationTest, OnePositionDoesNotTurnManyTokens) {
  Refused(RotaryEmbedding(T({1, 2, 5, 4}), T({9, 2}), T({9, 2}), {.positions = T({}, kI32)}),
          "one position would turn all 5 tokens alike");
}

}  // namespace
}  // namespace fusegraph

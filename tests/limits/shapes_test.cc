// Every kind of op takes tensors at the limits, though many make larger ones on their way.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/onnx/model_text.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

using enum DType;

using AtTheLimitsTest = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(AtTheLimitsTest);

TEST_P(AtTheLimitsTest, OpsOnSixteenAxes) {
  const Dims dims = {2, 4, 1, 2, 1, 1, 2, 1, 3, 1, 1, 2, 1, 1, 2, 2};
  const Tensor x = Input(RandomIntegers(kF32, dims, 1, -4, 4));
  const Tensor angles = Input(RandomIntegers(kF32, {1}, 2, 1, 4));
  const Tensor small = Input(MakeArray(kF32, Dims(16, 1), {3}));
  const Tensor scale = builder().Constant(RandomIntegers(kF32, {4}, 3, 1, 4));
  const Tensor results[] = {
      Transpose(x) + 1,
      Sum(x, {0, 3, 8, 14}),
      Softmax(x, {1, 11}),
      CumSum(x, 8, {.exclusive = true}),
      ArgMax(x, {1, 8}),
      Dropout(x),
      GroupNorm(x, 2, {.scale = scale + 1}),
      RotaryEmbedding(x, angles, -angles),
      Matmul(x, x),
      Matmul(Cast(x, kI32), Cast(Sum(x, {1, 6}, {.keep_dims = true}), kI32)),
      Gather(x, Input(MakeVector(kI32, {2, 0})), 8),
      Concat({x, -x}, 12),
      Sum(Pad(small, std::vector<Padding>(16, {1, 0}), {.value = 1}), {0, 2, 4, 6, 8, 10, 12, 14}),
      Sum(Tile(small, Dims(16, 2))),
  };
  for (const Tensor& result : results) Output(absl::StrCat("y", &result - results), result);
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  const Allowed allowed = AskOracle(graph, inputs());
  for (const Fusion fusion : {Fusion::kFull, Fusion::kNone}) {
    EXPECT_EQ(DescribeViolations(RunOnce({.fusion = fusion}), allowed), "") << NameOf(fusion);
  }
}

constexpr int64_t kSide = int64_t{1} << 22;
constexpr int64_t kAll = kSide * kSide;

// The first piece is evaluated all along the second, where its positions would pass 2^63.
TEST_P(AtTheLimitsTest, ALongStepIsConcatenatedWithALongPiece) {
  constexpr int64_t kLong = 1 << 21;
  const Tensor positions = GenIndex(builder().Full(kI64, {kAll}, 0), 0);
  const Tensor grid = Reshape(Slice(positions, 0, {.step = kAll / 4}), {2, 2});
  const Tensor ends = Slice(positions, 0, {.step = kAll - 1});
  const Tensor joined =
      Concat({ends, Reshape(Transpose(grid), {4}), builder().Full(kI64, {kLong}, 1)}, 0);
  Output("y", Sum(joined));
  EXPECT_THAT(RunAtEveryLevel()["y"], ValuesAre({kAll - 1 + 6 * (kAll / 4) + kLong}));
}

struct LargestCase {
  std::string name;
  DType dtype;
  Dims dims;  // Of 2^44 elements.
  Tensor (*body)(GraphBuilder&, const Tensor&);
};

void PrintTo(const LargestCase& c, std::ostream* out) { *out << c.name; }

std::vector<LargestCase> LargestCases() {
  using B = GraphBuilder&;
  using X = const Tensor&;
  const Dims square = {kSide, kSide};
  const Dims images = {1 << 11, 8, 1 << 15, 1 << 15};
  return {
      {"flat", kF64, {kAll}, [](B, X x) { return Dropout(Gelu(x)) + x; }},
      {"bit_mask",
       kF16,
       {kAll},
       [](B, X x) { return DropoutForward(x, {.mask_format = MaskFormat::kBits}).mask; }},
      {"transpose", kU8, square, [](B, X x) { return Transpose(x) + x; }},
      {"rows", kBF16, square, [](B, X x) { return LayerNorm(Softmax(x)); }},
      {"columns", kF32, square, [](B, X x) { return x - Sum(x, {0}); }},
      {"whole", kF32, {kAll}, [](B, X x) { return ArgMax(CumSum(x, 0, {.exclusive = true})); }},
      {"gather", kI64, {kAll}, [](B, X x) { return Gather(x, x); }},
      {"tile", kU8, square, [](B, X x) { return x + Tile(Slice(x, 0, {0, 2}), {kSide / 2, 1}); }},
      {"pad", kU8, square, [](B, X x) { return Pad(x, {{1, 0}, {0, -2}}); }},
      {"concat",
       kF32,
       {2, kAll / 2},
       [](B, X x) { return Concat({Slice(x, 1, {0, 1}), Slice(x, 1, {2})}, 1); }},
      {"uneven_concat",
       kF32,
       {kAll / 2, 2},
       [](B, X x) {
         const Tensor ends = Slice(x, 0, {.step = kAll / 2 - 1});
         return Concat({ends, Slice(x, 0, {2})}, 0);
       }},
      {"group_norm", kF16, images, [](B, X x) { return GroupNorm(x, 2); }},
      {"pool", kF16, images,
       [](B, X x) { return MaxPool(x, {3}, {.strides = {1}, .padding = {{1, 1}}}); }},
      {"conv", kF16, images,
       [](B b, X x) { return Relu(Conv(x, b.Input("w", kF16, {8, 8, 1, 1}))); }},
      {"matmul",
       kF16,
       {kAll / 16, 16},
       [](B b, X x) { return Gelu(Linear(x, b.Input("w", kF16, {16, 16}))); }},
      {"dot", kF32, {kAll}, [](B, X x) { return Matmul(x, x); }},
      {"attention", kF16, {kSide, kSide / 256, 16, 16}, [](B, X x) { return Attention(x, x, x); }},
      {"spelled_attention",
       kF32,
       {kAll / 16, 4, 4},
       [](B, X x) { return Matmul(Softmax(Matmul(x, SwapAxes(x, 1, 2))), x); }},
  };
}

// No device could run these. UndefinedBehaviorSanitizer sees any overflow that the checks miss.
class SizeLimitTest : public testing::TestWithParam<LargestCase> {};
INSTANTIATE_TEST_SUITE_P(, SizeLimitTest, testing::ValuesIn(LargestCases()),
                         testing::PrintToStringParamName());

TEST_P(SizeLimitTest, IsPlannedAndCompiled) {
  const auto& [name, dtype, dims, body] = GetParam();
  GraphBuilder b;
  const Tensor x = b.Input("x", dtype, dims);
  ASSERT_EQ(x.num_elements(), kAll);
  b.Output("y", body(b, x));
  FG_ASSERT_OK_AND_ASSIGN(graph, b.Build());
  FG_ASSERT_OK_AND_ASSIGN(cpu, Device::Cpu({.threads = 2}));
  for (const Target& target : {cpu.target(), Target::Cuda(90)}) {
    for (const Fusion fusion : {Fusion::kFull, Fusion::kNone}) {
      FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(graph, target, {.fusion = fusion}));
      SCOPED_TRACE(plan);
      EXPECT_GE(plan.bytes_moved(), kAll / 8);
      EXPECT_GE(plan.workspace_bytes(), 0);
      const PlanDescription description = Describe(plan);
      EXPECT_THAT(description.estimated_seconds,
                  testing::AllOf(testing::Gt(0.1), testing::Lt(1e9)));
      if (target.kind == DeviceKind::kCpu) {
        ABSL_EXPECT_OK(cpu.Compile(plan));
      } else if (fusion == Fusion::kFull && !kSlowBuild) {
        const absl::Status compiled = cuda::CompileWithoutGpu(plan).status();
        EXPECT_TRUE(compiled.ok() || absl::IsUnavailable(compiled)) << compiled;
      }
    }
  }
}

TEST(SumsOfSizesTest, SaturateOrAreRefused) {
  if (kSlowBuild) GTEST_SKIP() << "too slow in this build";
  GraphBuilder b;
  std::vector<Tensor> chain = {b.Input("x", kF64, {kAll})};
  for (int i = 0; i < 20'000; ++i) chain.push_back(-chain.back());
  b.Output("y", chain.back());
  const auto plan = [&] { return MakePlan(*b.Build(), Target::Cuda(90), {Fusion::kNone}); };
  EXPECT_EQ(plan().value().bytes_moved(), int64_t{1} << 62);

  // Now all of them must be in memory at once.
  Tensor sum = chain.back();
  for (int i = 0; i < 10'000; ++i) sum = sum + chain[i];
  b.Output("sum", sum);
  EXPECT_THAT(plan(), absl_testing::StatusIs(absl::StatusCode::kResourceExhausted,
                                             testing::HasSubstr("workspace")));
}

TEST(OnnxLimitTest, ImportsSixteenAxesAndTheLargestTensor) {
  FG_ASSERT_OK_AND_ASSIGN(model, OnnxModel::Parse(ModelBytes(R"(
      (float[2,8,8,8,8,8,8,8,8,8,8,8,8,8,8,2] x, float[8] scale) => (y)
      <int64[2] ends = {0, 15}, int64[16] repeats = {2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2}> {
        normal = GroupNormalization <num_groups = 2> (x, scale, scale)
        most = ReduceMax(normal, ends)
        y = Tile(most, repeats)
      })")));
  FG_ASSERT_OK_AND_ASSIGN(graph, model.ToGraph());
  EXPECT_EQ(graph.arguments().back().num_elements(), kAll);
  ABSL_EXPECT_OK(MakePlan(graph, Target::Cuda(90)));
}

}  // namespace
}  // namespace fusegraph::test

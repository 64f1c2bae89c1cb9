// The streaming kernel, and the persistent one on codes, in tiles that the planner may not choose
// for problems this small.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"
#include "fusegraph/planner/schedule/streaming_tiles.h"
#include "fusegraph/tests/support/dice.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

class DecodingGemmTest : public TilesTest {
 protected:
  using enum DType;

  uint64_t draws = 100;

  Tensor Codes(DType dtype, const Dims& dims) {
    return builder().Constant(
        IsFloat(dtype) ? RandomReals(dtype, dims, ++draws, -9, 9)
                       : RandomIntegers(dtype, dims, ++draws, 0, dtype == kU8 ? 255 : 127));
  }

  // Some of all that the last step can take. A CPU, which only compiles, takes one of each kernel.
  void ExpectRightWithSomeTiles() {
    const Target target = on_gpu() ? device().target() : Target::Cuda(90);
    FG_ASSERT_OK_AND_ASSIGN(
        plan, MakePlan(*builder().Build(), target, {.disabled = {PlanFeature::kLibraries}}));
    const auto* gemm =
        std::get_if<planner::GemmKernel>(&planner::ProgramOf(plan).steps.back().work);
    ASSERT_NE(gemm, nullptr) << plan;
    const planner::GemmSizes sizes = SizesOf(*gemm);
    std::vector<planner::GemmTiles> some;
    Dice dice(draws);
    const auto draw = [&](const std::vector<planner::GemmTiles>& all) {
      for (int i = 0; i < (on_gpu() ? 5 : 1) && !all.empty(); ++i) some.push_back(dice.Of(all));
    };
    draw(StreamingTiles(sizes, target));
    if (gemm->rows > 64) draw(PersistentTiles(sizes, target));
    ASSERT_FALSE(some.empty());
    ExpectRightWith(some);
  }
};
FG_TEST_ON_EVERY_DEVICE(DecodingGemmTest);

TEST_P(DecodingGemmTest, PlainWeights) {
  Output("y", Relu(Linear(Reals(kBF16, {11, 1096}), Reals(kBF16, {100, 1096}),
                          {.bias = Reals(kBF16, {100})})));
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, NibblesWithZeroPoints) {
  const Tensor weights =
      Dequantize(UnpackInt4(Codes(kU8, {72, 592}), kU8), Weights(kF16, {72, 19}),
                 {.zero_point = BitwiseAnd(Codes(kU8, {72, 19}), 15), .block_size = 64});
  Output("y", Linear(Reals(kF16, {70, 1184}), weights));
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, NormBeforeNibbles) {
  const Tensor x = RmsNorm(Reals(kBF16, {2, 1120}), {-1}, {.scale = Weights(kBF16, {1120})});
  Output("y", Linear(x, DequantizeWeights(Codes(kU8, {128, 560}), Weights(kBF16, {128, 35}))));
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, Float8CodesUnderAGate) {
  const std::vector<Tensor> halves =
      SplitEvenly(Linear(Reals(kBF16, {80, 416}),
                         DequantizeWeights(Codes(kF8E4M3, {160, 416}), Weights(kBF16, {160, 1}))),
                  1, 2);
  Output("y", halves[0] * halves[1]);
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, BytesInF32) {
  Output("y", Linear(Reals(kF32, {13, 640}),
                     DequantizeWeights(Codes(kI8, {50, 640}), Weights(kF32, {50, 5}))));
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, BytesTimesBytes) {
  Output("y", Linear(Input(RandomIntegers(kI8, {140, 416}, 1, -128, 127)), Codes(kI8, {96, 416})));
  ExpectRightWithSomeTiles();
}

TEST_P(DecodingGemmTest, Float8TimesFloat8) {
  if (on_gpu() && device().target().compute_capability != 90) GTEST_SKIP() << "needs sm_90";
  const auto whole = [&](const Dims& dims) {
    return Input(RandomIntegers(kF8E4M3, dims, ++draws, -8, 8));
  };
  Output("y", Linear(whole({140, 288}), whole({256, 288}),
                     {.output_dtype = kF32, .fast_accumulation = true}));
  ExpectRightWithSomeTiles();
}

}  // namespace
}  // namespace fusegraph::test

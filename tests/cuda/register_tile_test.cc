#include <algorithm>
#include <string>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/planner/schedule/register_tiles.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;

class RegisterTileTest : public TilesTest {
 protected:
  // The graph must be one kernel with a register tile. It gets that tile, and one from further down
  // the ranking, which is ragged more often than not.
  void ExpectRightAs(const Tensor& y, const LayoutOptions& layout = {}) {
    Output("y", y, layout);
    FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
    const Target target = on_gpu() ? device().target() : Target::Cuda(80);
    FG_ASSERT_OK_AND_ASSIGN(chosen,
                            MakePlan(graph, target, {.disabled = {PlanFeature::kTensorCores}}));
    planner::Program program = planner::ProgramOf(chosen);
    ASSERT_EQ(program.steps.size(), 1) << chosen;
    auto& [nest, shape] = std::get<planner::Kernel>(program.steps[0].work).parts[0];
    ASSERT_FALSE(shape.register_tile.empty()) << chosen;
    const std::vector<planner::GpuShape> ranked = RankRegisterTiles(nest, target);
    const Allowed allowed = on_gpu() ? AskOracle(graph, inputs()) : Allowed();
    for (size_t i = 0; i < ranked.size();
         i += std::max<size_t>(ranked.size() / (on_gpu() ? 6 : 1), 1)) {
      shape = ranked[i];
      const Plan plan = planner::AsPlan(program);
      SCOPED_TRACE(plan);
      on_gpu() ? ExpectAllowed(plan, allowed) : ExpectCompiles(program);
    }
  }
};
FG_TEST_ON_EVERY_DEVICE(RegisterTileTest);

TEST_P(RegisterTileTest, DepthwiseConvolution) {
  ExpectRightAs(Swish(Conv(Reals(kF16, {2, 3, 19, 24}), Weights(kF16, {3, 1, 3, 3}),
                           {.bias = Weights(kF16, {3}), .padding = {{1, 1}}, .groups = 3})));
}

TEST_P(RegisterTileTest, GroupedConvolutionWithChannelsLast) {
  const Tensor y =
      Conv(Image(kBF16, {2, 16, 13, 9}), Weights(kBF16, {8, 4, 3, 2}),
           {.strides = {2, 1}, .dilations = {1, 2}, .padding = {{2, 0}, {1, 1}}, .groups = 4});
  ExpectRightAs(y, ChannelsLast(y.dims()));
}

TEST_P(RegisterTileTest, CausalConvolution) {
  ExpectRightAs(
      Conv(Reals(kF32, {2, 5, 72}), Reals(kF32, {5, 1, 4}), {.padding = {{3, 0}}, .groups = 5}));
}

TEST_P(RegisterTileTest, PoolingInThreeDimensions) {
  ExpectRightAs(MaxPool(Relu(Reals(kF16, {1, 2, 5, 9, 16})), {3, 3, 3},
                        {.strides = {2}, .padding = {{1, 1}}}));
}

TEST_P(RegisterTileTest, RowsThatShareAWindow) {
  const auto pool = [](const Tensor& x) { return AveragePool(x, {3, 3}, {.strides = {1}}); };
  ExpectRightAs(pool(BroadcastTo(Reals(kF32, {4, 1, 34, 34}), {4, 8, 34, 34})));
}

TEST_P(RegisterTileTest, TwoPassesOverEachWindow) {
  ExpectRightAs(MaxPoolIndices(Reals(kF32, {2, 3, 11, 12}), {3, 2}, {.strides = {1}}));
}

TEST_P(RegisterTileTest, PixelShuffle) {
  const Tensor parts = Reshape(Relu(Reals(kF16, {3, 8, 9, 24})), {3, 2, 2, 2, 9, 24});
  ExpectRightAs(Reshape(Transpose(parts, {0, 1, 4, 2, 5, 3}), {3, 2, 18, 48}));
}

TEST_P(RegisterTileTest, BytesToPlanes) {
  const Tensor image = Cast(Input(RandomIntegers(kU8, {2, 10, 16, 3}, 1, 0, 255)), kF16);
  ExpectRightAs(Transpose(image / 255 - Reals(kF16, {3}), {0, 3, 1, 2}));
}

TEST_P(RegisterTileTest, PaddingOfEveryMode) {
  for (const PadMode mode :
       {PadMode::kConstant, PadMode::kEdge, PadMode::kReflect, PadMode::kWrap}) {
    Reset();
    ExpectRightAs(Pad(Reals(kF16, {3, 9, 12}), {{0, 0}, {2, 1}, {3, 2}}, {.mode = mode}));
  }
}

}  // namespace
}  // namespace fusegraph::test

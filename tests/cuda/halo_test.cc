#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/planner/schedule/halo_tiles.h"
#include "fusegraph/tests/support/dice.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;
using planner::GemmTiles;
using planner::HaloTile;

class HaloTest : public TilesTest {
 protected:
  static GemmTiles Tiles(const HaloTile& box, int columns, int warps_down = 1, int stages = 1) {
    return {.columns = columns,
            .threads = 32 * warps_down * columns / box.warp_columns,
            .stages = stages,
            .halo = box};
  }

  void OutputImage(const Tensor& y) { Output("y", y, ChannelsLast(y.dims())); }

  void OutputSomeConvolution(std::string_view name, Dice& dice) {
    const DType dtype = dice.Of({kF16, kBF16});
    const int64_t groups = dice.Of({2, 3, 4, 8, 9});
    const int64_t inputs = dice.Of({1, 2, 3, 4, 4, 8, 8, 16});
    const int axes = dice.Of({1, 2, 2, 2, 3});
    Dims dims = {dice.Between(1, 3), groups * inputs};
    Dims filters = {groups * dice.Of<int64_t>({inputs, inputs, 2, 8}), inputs};
    ConvOptions options = {.strides = Dims(axes), .dilations = Dims(axes), .groups = groups};
    options.padding.resize(axes);
    for (int i = 0; i < axes; ++i) {
      filters.push_back(i == 0 ? dice.Between(2, 3) : dice.Between(1, axes == 2 ? 3 : 2));
      options.strides[i] = dice.Of({1, 1, 2, 3});
      options.dilations[i] = dice.Of({1, 1, 1, 2});
      options.padding[i] = {dice.Between(0, 2), dice.Between(0, 2)};
      dims.push_back(dice.Between(5, axes == 1 ? 140 : axes == 2 ? 14 : 6));
    }
    const Tensor x = dice.OneIn(2) ? Image(dtype, dims) : Reals(dtype, dims);
    const Tensor y = Conv(x, Weights(dtype, filters), options);
    Output(name, y, dice.OneIn(2) ? ChannelsLast(y.dims()) : LayoutOptions());
  }
};
FG_TEST_ON_EVERY_DEVICE(HaloTest);

TEST_P(HaloTest, RaggedTilesAndSlabsWithAnEpilogue) {
  const Tensor y = Conv(Image(kF16, {3, 40, 11, 13}), Weights(kF16, {40, 8, 3, 3}),
                        {.bias = Reals(kF16, {40}), .padding = {{1, 1}}, .groups = 5});
  OutputImage(Relu(y) * Reals(kF16, {3, 40, 1, 1}) + Image(kF16, y.dims()));
  ExpectRightWith(std::vector{Tiles({.width = 5, .height = 8, .run = 4}, 32, 1, 2),
                              Tiles({.width = 13, .height = 11, .images = 2}, 8, 3)});
}

TEST_P(HaloTest, StridesDilationsAndUnevenPadding) {
  OutputImage(
      Conv(Image(kBF16, {2, 48, 23, 20}), Reals(kBF16, {96, 24, 2, 3}),
           {.strides = {3, 2}, .dilations = {2, 3}, .padding = {{4, 0}, {1, 5}}, .groups = 2}));
  ExpectRightWith(
      std::vector{Tiles({.width = 10, .height = 9, .run = 3, .warp_columns = 16}, 48, 2),
                  Tiles({.width = 4, .height = 2, .run = 2}, 96, 1, 2)});
}

TEST_P(HaloTest, PlanesOfEvenWidth) {
  const Tensor y = Conv(Reals(kF16, {2, 20, 10, 14}), Weights(kF16, {20, 4, 3, 3}),
                        {.bias = Weights(kF16, {20}), .padding = {{1, 1}}, .groups = 5});
  Output("y", y + Reals(kF16, y.dims()));
  ExpectRightWith(std::vector{Tiles({.width = 14, .height = 4, .run = 4}, 16),
                              Tiles({.width = 4, .height = 6, .run = 2}, 8, 2),
                              Tiles({.width = 5, .height = 5, .run = 5}, 24)});
}

TEST_P(HaloTest, ThreeAxesOfPlanes) {
  Output("y", Conv(Reals(kBF16, {2, 9, 7, 6, 9}), Weights(kBF16, {18, 1, 3, 2, 3}),
                   {.strides = {2, 1, 2}, .padding = {{1, 1}}, .groups = 9}));
  ExpectRightWith(std::vector{
      Tiles({.width = 3, .height = 4, .planes = 3, .run = 2, .warp_columns = 16}, 16, 2)});
}

TEST_P(HaloTest, OneAxisOfASliceOfChannels) {
  const Tensor x = Slice(Image(kF16, {3, 48, 150}), 1, {8, 40});
  OutputImage(Conv(x, Weights(kF16, {32, 2, 5}), {.padding = {{4, 0}}, .groups = 16}));
  ExpectRightWith(std::vector{Tiles({.width = 64}, 32, 2, 2)});
}

TEST_P(HaloTest, GroupsThatStraddleVectors) {
  OutputImage(Conv(Image(kF16, {2, 33, 6, 7}), Weights(kF16, {55, 3, 2, 2}), {.groups = 11}));
  ExpectRightWith(std::vector{Tiles({.width = 6, .height = 6, .run = 3}, 40)});
}

TEST_P(HaloTest, BlocksTakeManyTiles) {
  OutputImage(Conv(Image(kF16, {700, 16, 4, 4}), Weights(kF16, {16, 1, 2, 1}), {.groups = 16}));
  ExpectRightWith(std::vector{Tiles({.width = 1}, 16, 1, 2), Tiles({.width = 2}, 8)});
}

TEST_P(HaloTest, InfinitiesAndNansStayInTheirGroups) {
  const Dims dims = {2, 24, 7, 9};
  const Array xs = Tabulate(kF16, dims, [](int64_t i) {
    return i % 211 == 0 ? kNan : i % 97 == 0 ? kInf : std::sin(static_cast<double>(i));
  });
  OutputImage(Conv(Input(xs, ChannelsLast(dims)), Weights(kF16, {24, 6, 3, 2}),
                   {.strides = {1, 2}, .padding = {{1, 1}}, .groups = 4}));
  ExpectRightWith(std::vector{Tiles({.width = 5, .height = 8, .run = 4}, 24)});
}

TEST_P(HaloTest, NansInASwizzledSlab) {
  const Dims dims = {2, 64, 5, 9};
  const Array xs = Tabulate(kBF16, dims, [](int64_t i) {
    return i % 211 == 0 ? kNan : std::sin(static_cast<double>(i));
  });
  OutputImage(Conv(Input(xs, ChannelsLast(dims)), Weights(kBF16, {64, 4, 3, 3}),
                   {.padding = {{1, 1}}, .groups = 16}));
  ExpectRightWith(std::vector{Tiles({.width = 9, .height = 6, .images = 2, .run = 2}, 64, 2, 2)});
}

TEST_P(HaloTest, RandomConvolutionsInAnyOfTheirTiles) {
  const int64_t graphs = IntegerFromEnvironment("FUSEGRAPH_HALO_COUNT", 1);
  for (int64_t seed = 0; seed < graphs; ++seed) {
    Reset();
    Dice dice(seed);
    for (int i = 0; i < (on_gpu() ? 16 : 1); ++i) OutputSomeConvolution(absl::StrCat("y", i), dice);
    FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
    const Target target = on_gpu() ? device().target() : Target::Cuda(80);
    planner::Program program = planner::ProgramOf(
        MakePlan(graph, target, {.disabled = {PlanFeature::kLibraries, PlanFeature::kStencils}})
            .value());
    int imposed = 0;
    for (planner::Step& step : program.steps) {
      auto* const gemm = std::get_if<planner::GemmKernel>(&step.work);
      if (gemm == nullptr) continue;
      const std::vector<GemmTiles> ranked = RankHaloTiles(HaloSizesOf(*gemm), target);
      ASSERT_FALSE(ranked.empty());
      gemm->tiles = dice.Of(ranked);
      ++imposed;
    }
    ASSERT_GT(imposed, 0);
    const Plan plan = planner::AsPlan(program);
    SCOPED_TRACE(plan);
    on_gpu() ? ExpectAllowed(plan, AskOracle(graph, inputs())) : ExpectCompiles(program);
  }
}

}  // namespace
}  // namespace fusegraph::test

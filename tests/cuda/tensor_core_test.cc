// The kernels whose blocks each have one tile.

#include "fusegraph/planner/program/tensor_core.h"

#include <vector>

#include "fusegraph/ops/ops.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;
using planner::AttentionTiles;
using planner::GemmTiles;

// Between them: rows short of wgmma's 64, idle warps, all steps at once, rings of both lags, and
// clusters that do not divide the rows.
constexpr GemmTiles kGemmTiles[] = {
    {.rows = 16, .columns = 24, .depth = 192, .threads = 128, .stages = 4},
    {.rows = 64, .columns = 40, .depth = 64, .threads = 256, .stages = 5},
    {.rows = 128, .columns = 48, .depth = 64, .threads = 256, .stages = 2},
    {.rows = 32, .columns = 16, .depth = 128, .threads = 128, .stages = 2, .split = 3},
    {.rows = 64, .columns = 72, .depth = 64, .threads = 128, .stages = 2, .split = 8}};

constexpr AttentionTiles kAttentionTiles[] = {
    {.queries = 16, .keys = 128, .query_warps = 1, .key_warps = 4},
    {.queries = 128, .keys = 32, .query_warps = 4, .key_warps = 1, .stages = 3},
    {.queries = 64, .keys = 128, .query_warps = 2, .key_warps = 2, .stages = 1},
    {.queries = 16, .keys = 32, .query_warps = 1, .key_warps = 1, .split = 8},
    {.queries = 32, .keys = 64, .query_warps = 2, .key_warps = 2, .split = 3}};

class TensorCoreTest : public TilesTest {
 protected:
  static std::vector<GemmTiles> AllGemmTiles() {
    std::vector<GemmTiles> all;
    for (GemmTiles tiles : kGemmTiles) {
      all.push_back(tiles);
      tiles.wgmma = true;
      all.push_back(tiles);
    }
    return all;
  }

  static std::vector<AttentionTiles> AllAttentionTiles() {
    return {std::begin(kAttentionTiles), std::end(kAttentionTiles)};
  }
};
FG_TEST_ON_EVERY_DEVICE(TensorCoreTest);

TEST_P(TensorCoreTest, MatmulWithRaggedEdgesAndTwoResults) {
  const Tensor sums =
      Linear(Reals(kF16, {77, 712}), Reals(kF16, {101, 712}), {.bias = Reals(kF16, {101})});
  Output("sums", sums);
  Output("y", Relu(sums) * Reals(kF16, {77, 1}) + Reals(kF16, {77, 101}));
  ExpectRightWith(AllGemmTiles());
}

TEST_P(TensorCoreTest, PaddedConvolution) {
  const Tensor y = Conv(Image(kBF16, {2, 72, 11, 9}), Weights(kBF16, {48, 72, 3, 3}),
                        {.strides = {2, 1}, .padding = {{1, 1}}});
  Output("y", Relu(y), ChannelsLast(y.dims()));
  ExpectRightWith(AllGemmTiles());
}

TEST_P(TensorCoreTest, AttentionInF32WithEveryOption) {
  const Tensor slopes = Reals(kF32, {4, 1, 1});
  const Array band = Tabulate(kF32, {37, 267}, [](int64_t i) {
    return i % 267 < i / 267 + 70 || i / 267 == 20 ? -kInf : i % 267 == 250 ? 1 : 0;
  });
  const Array values = Tabulate(kF32, {3, 2, 267, 36}, [&](int64_t i) {
    return i == 36 * 140 ? kInf : std::sin(static_cast<double>(i));
  });
  Output("y", Attention(Reals(kF32, {3, 4, 37, 20}), Reals(kF32, {3, 2, 267, 20}), Input(values),
                        {.scale = 1.5,
                         .softcap = 4,
                         .mask = builder().Constant(band),
                         .causal = true,
                         .query_offset = Input(MakeVector(kI32, {167, -9, 1000})),
                         .key_length = Input(MakeVector(kI32, {190, 204, 267})),
                         .score_mod = [&](const Tensor& s, const ScoreIndices& at) {
                           return s + slopes * Cast(at.key - at.query, kF32) / 64;
                         }}));
  ExpectRightWith(std::vector<AttentionTiles>{{.queries = 128, .keys = 64, .query_warps = 4},
                                              {.queries = 8, .keys = 32, .query_warps = 2}});
}

TEST_P(TensorCoreTest, AttentionInF32WithWideValues) {
  Output("y", Attention(Reals(kF32, {2, 2, 45, 32}), Reals(kF32, {2, 2, 71, 32}),
                        Reals(kF32, {2, 2, 71, 132})));
  ExpectRightWith(std::vector<AttentionTiles>{{.queries = 32, .keys = 64, .query_warps = 2},
                                              {.queries = 16, .keys = 64, .query_warps = 8}});
}

TEST_P(TensorCoreTest, AttentionWithSpansAndAScoreMod) {
  const Tensor gains = Reals(kF16, {2, 1, 1, 523});
  const Array band = Tabulate(kBool, {37, 523}, [](int64_t i) {
    return i % 523 > i / 523 + 140 && i % 523 < i / 523 + 460 && i != 523 * 36 + 300;
  });
  Output("y", Attention(Reals(kF16, {2, 4, 37, 16}), Reals(kF16, {2, 2, 523, 16}),
                        Reals(kF16, {2, 2, 523, 8}),
                        {.mask = builder().Constant(band),
                         .score_mod = [&](const Tensor& s, const ScoreIndices& at) {
                           return s * Cast(gains, kF32) +
                                  Cast(Minimum(at.head * at.query, at.key) / 32, kF32);
                         }}));
  ExpectRightWith(AllAttentionTiles());
}

TEST_P(TensorCoreTest, GroupedConvolution) {
  const Tensor y = Conv(Image(kF16, {2, 72, 9, 7}), Weights(kF16, {48, 24, 3, 3}),
                        {.padding = {{1, 1}}, .groups = 3});
  Output("y", Relu(y), ChannelsLast(y.dims()));
  ExpectRightWith(std::vector<GemmTiles>{{.rows = 64, .columns = 16, .stages = 2},
                                         {.rows = 32, .columns = 8, .split = 2, .wgmma = true}});
}

TEST_P(TensorCoreTest, AttentionWithHeadsOfWholeLines) {
  Output("y", Attention(Reals(kF16, {2, 4, 9, 128}), Reals(kF16, {2, 2, 300, 128}),
                        Reals(kF16, {2, 2, 300, 64})));
  ExpectRightWith(std::vector{kAttentionTiles[0], kAttentionTiles[4]});
}

TEST_P(TensorCoreTest, GroupsOfAnUnusualWidth) {
  const Tensor y = Conv(Image(kF16, {2, 176, 6, 7}), Weights(kF16, {176, 88, 2, 2}), {.groups = 2});
  Output("y", y, ChannelsLast(y.dims()));
  ExpectRightWith(
      std::vector<GemmTiles>{{.rows = 32, .columns = 88, .stages = 2},
                             {.rows = 128, .columns = 88, .threads = 256, .wgmma = true}});
}

TEST_P(TensorCoreTest, AttentionWithEveryBound) {
  const Tensor queries = Reals(kF16, {3, 4, 37, 40});
  const Tensor keys = Reals(kF16, {3, 2, 204, 40});
  const Tensor values = Reals(kF16, {3, 2, 204, 24});
  Output("y", Attention(queries, keys, values,
                        {.scale = 1.5,
                         .mask = Reals(kF32, {37, 204}),
                         .causal = true,
                         .query_offset = Input(MakeVector(kI32, {167, -9, 1000})),
                         .key_length = Input(MakeVector(kI32, {190, 204, 33}))}));
  ExpectRightWith(AllAttentionTiles());
}

}  // namespace
}  // namespace fusegraph::test

#include <vector>

#include "fusegraph/ops/ops.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;
using planner::AttentionTiles;

class PersistentAttentionTest : public TilesTest {
 protected:
  static AttentionTiles Tiles(int queries, int keys) {
    return {.queries = queries, .keys = keys, .query_warps = queries / 16, .persistent = true};
  }

  void ExpectRightWithTwoAndThreeConsumers() {
    ExpectRightWith(std::vector{Tiles(128, 80), Tiles(192, 64)});
  }

  Tensor Attend(DType dtype, int64_t queries, int64_t keys, const AttentionOptions& options) {
    return Attention(Reals(dtype, {2, 2, queries, 16}), Reals(dtype, {2, 1, keys, 16}),
                     Reals(dtype, {2, 1, keys, 8}), options);
  }
};
FG_TEST_ON_EVERY_DEVICE(PersistentAttentionTest);

TEST_P(PersistentAttentionTest, WideHeadsThatAreViews) {
  const auto heads = [&](int64_t count, int64_t rows, int64_t depth) {
    return Transpose(Reals(kBF16, {1, rows, count, depth}), {0, 2, 1, 3});
  };
  Output("y", Attention(heads(2, 37, 136), heads(1, 150, 136), heads(1, 150, 200)));
  ExpectRightWith(std::vector{Tiles(128, 64)});
}

TEST_P(PersistentAttentionTest, BlocksTakeManyTiles) {
  const Tensor cache = BroadcastTo(Reals(kF16, {1, 5, 70, 8}), {4, 5, 70, 8});
  Output("y", Attention(Reals(kF16, {4, 35, 130, 8}), cache, cache,
                        {.causal = true, .query_offset = -40}));
  ExpectRightWith(std::vector{Tiles(128, 64)});
}

// The cache holds NaN past each length.
TEST_P(PersistentAttentionTest, EveryBound) {
  const std::vector<Scalar> lengths = {190, 204, 33, 0};
  const Array random = RandomReals(kF16, {4, 1, 204, 24}, 1);
  const Tensor cache = Input(Tabulate(kF16, random.dims(), [&](int64_t i) {
    return i / 24 % 204 < lengths[i / 24 / 204].ToInt64() ? random[i] : Scalar(kNan);
  }));
  Output("y", Attention(Reals(kF16, {4, 2, 137, 24}), cache, cache,
                        {.scale = 1.5,
                         .mask = Reals(kF32, {137, 204}),
                         .causal = true,
                         .query_offset = Input(MakeVector(kI32, {67, -9, 1000, 0})),
                         .key_length = Input(MakeVector(kI32, lengths))}));
  ExpectRightWithTwoAndThreeConsumers();
}

// Scores that keep rising, by little and by much, that are all negative, and that are huge.
TEST_P(PersistentAttentionTest, BasesFollowTheScores) {
  const Tensor gains = Input(MakeArray(kF16, {4, 1, 1, 1}, {0.02, 1, -1, 3000}));
  const Tensor ramp = Input(
      Tabulate(kF16, {300, 1}, [](int64_t key) { return 1 + 0.1 * static_cast<double>(key); }));
  Output("y", Attention(Abs(Reals(kF16, {4, 1, 20, 8})) * gains,
                        (Reals(kF16, {4, 1, 300, 8}) + ramp), Reals(kF16, {4, 1, 300, 8})));
  ExpectRightWith(std::vector{Tiles(128, 64)});
}

TEST_P(PersistentAttentionTest, AMaskInSharedMemory) {
  const Array random = RandomReals(kBF16, {2, 1, 150, 200}, 1);
  // One row is wholly under the least finite value, and one under minus infinity.
  const Tensor mask = Input(Tabulate(kBF16, random.dims(), [&](int64_t i) {
    return i / 200 == 3 ? Scalar(-3.3e38) : i / 200 == 4 || i % 7 == 0 ? Scalar(-kInf) : random[i];
  }));
  Output("y", Attend(kBF16, 150, 200, {.mask = mask}));
  ExpectRightWithTwoAndThreeConsumers();
}

TEST_P(PersistentAttentionTest, AMaskOfBoolsAndASoftCap) {
  Output("y",
         Attend(kF16, 37, 131,
                {.softcap = 0.5, .mask = Input(RandomIntegers(kBool, {2, 1, 1, 131}, 1, 0, 1))}));
  ExpectRightWithTwoAndThreeConsumers();
}

// The band has a hole in one tile of queries alone.
TEST_P(PersistentAttentionTest, SpansAndAScoreMod) {
  const Tensor band = builder().Constant(Tabulate(kF16, {200, 400}, [](int64_t i) {
    const bool shown = i % 400 > i / 400 + 40 && i % 400 < i / 400 + 190 && i != 400 * 195 + 300;
    return shown ? 0 : -kInf;
  }));
  const auto alibi = [](const Tensor& s, const ScoreIndices& at) {
    return s + Cast((at.key - at.query) * (at.head + 1), kF32) / 64;
  };
  Output("y", Attend(kF16, 200, 400, {.mask = band, .score_mod = alibi}));
  ExpectRightWithTwoAndThreeConsumers();
}

// As exporters spell it. Unscaled, the sums of the last head would overflow.
TEST_P(PersistentAttentionTest, ScalesOnQueriesAndKeysComeBeforeTheSums) {
  constexpr int kHeads = 132;
  const auto heads = [](double last) {
    const Array random = RandomReals(kBF16, {kHeads, 256, 72}, 1);
    return Tabulate(kBF16, random.dims(), [&](int64_t i) {
      return i / 72 / 256 == kHeads - 1 ? Scalar(last) : random[i];
    });
  };
  const Tensor x = Input(heads(0x1p61));
  const Tensor scores = Matmul(x * 0.3, SwapAxes(x, 1, 2) * 0.3);
  Output("y", Matmul(Softmax(scores), Input(heads(1))));
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(graph, Target::Cuda(90)));
  ASSERT_EQ(plan.num_kernels(), 1) << plan;
  if (!on_gpu()) return ExpectCompiles(planner::ProgramOf(plan));
  const Array y = RunOnce()["y"];
  EXPECT_EQ(y[y.num_elements() - 1], Scalar(1.0));
  EXPECT_THAT(y, ArrayNear(RunOnce({.fusion = Fusion::kNone})["y"], {.absolute = 0.02}));
}

TEST_P(PersistentAttentionTest, ASlidingWindow) {
  Output("y", Attend(kF16, 400, 400, {.causal = true, .window = 90}));
  ExpectRightWithTwoAndThreeConsumers();
}

}  // namespace
}  // namespace fusegraph::test

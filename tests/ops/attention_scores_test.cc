// What happens to attention's scores: masks that let keys be skipped, and score mods.

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <variant>

#include "absl/functional/function_ref.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/ops/layer_test.h"

namespace fusegraph::test {
namespace {

constexpr double kLeastF32 = std::numeric_limits<float>::lowest();

// A [queries, keys] of bools, or of 0 and `fill`.
Array MaskWhere(DType dtype, int64_t queries, int64_t keys, double fill,
                absl::FunctionRef<bool(int64_t query, int64_t key)> is_shown) {
  return Tabulate(dtype, {queries, keys}, [&](int64_t i) -> Scalar {
    const bool shown = is_shown(i / keys, i % keys);
    return dtype == kBool ? Scalar(shown) : shown ? 0.0 : fill;
  });
}

class AttentionScoresTest : public LayerTest {
 protected:
  // A GPU's libraries skip nothing, and may be faster at these sizes.
  int CountSkipping() {
    PlanOptions options;
    if (on_gpu()) options.disabled = {PlanFeature::kLibraries};
    const Plan plan = *MakePlan(*builder().Build(), device().target(), options);
    int count = 0;
    for (const planner::Step& step : planner::ProgramOf(plan).steps) {
      if (const auto* kernel = std::get_if<planner::FlashAttention>(&step.work)) {
        count += kernel->call.spans.has_value();
      } else if (const auto* library = std::get_if<planner::LibraryCall>(&step.work)) {
        const auto* attention = std::get_if<planner::AttentionCall>(&library->call);
        count += attention != nullptr && attention->spans;
      }
    }
    return count;
  }

  // Ragged sizes, and grouped heads.
  void ExpectSkipping(DType dtype) {
    constexpr int64_t kQueries = 139;
    constexpr int64_t kKeys = 331;
    const Known q = Hold(RandomReals(dtype, {1, 2, kQueries, 16}, 1, -6, 6));
    const Known k = Real(dtype, {1, 1, kKeys, 16});
    const Known v = Real(dtype, {1, 1, kKeys, 8});
    const auto expect = [&](const Array& mask, double softcap, std::optional<int64_t> offset = {},
                            Here where = Here::current()) {
      AttentionOptions options = {
          .scale = 0.25, .softcap = softcap, .mask = builder().Constant(mask)};
      naive::Scoring scoring = {0.25, softcap, mask};
      if (offset) {
        options.causal = true;
        options.query_offset = *offset;
        options.key_length = kKeys;
        scoring.offsets = {*offset};
      }
      Expect(Attention(q.tensor, k.tensor, v.tensor, options), dtype,
             naive::Attention(q.values, k.values, v.values, scoring), {Roundings(dtype)}, where);
    };
    const auto band = [](int64_t i, int64_t j) { return j > i + 40 && j <= i + 230; };
    const auto holes = [&](int64_t i, int64_t j) { return band(i, j) && (i < 70 || j % 50 != 7); };
    const auto few_rows = [&](int64_t i, int64_t j) { return i > 100 && i % 9 != 0 && band(i, j); };
    expect(MaskWhere(kBool, kQueries, kKeys, 0, band), 0);
    expect(MaskWhere(kBool, kQueries, kKeys, 0, holes), 0);
    expect(MaskWhere(kBool, kQueries, kKeys, 0, few_rows), 0);
    EXPECT_EQ(CountSkipping(), 3);
    // Float masks need a guard, which pays only at larger sizes.
    expect(MaskWhere(kF32, kQueries, kKeys, -kInf, holes), 0);
    // Rows that are filled throughout weigh all keys alike.
    expect(MaskWhere(kF32, kQueries, kKeys, kLeastF32, few_rows), 5);
    // So do the first queries here, since the keys that are not filled lie ahead of them.
    expect(MaskWhere(kF32, 1, kKeys, kLeastF32, [](int64_t, int64_t j) { return j >= 200; }), 5,
           150);
  }

  // Large enough that a guard and a scan of the mask are cheap beside it.
  Dims LargeHeads(DType dtype) const {
    if (!on_gpu()) return {1, 2, kSlowBuild ? 512 : 1024, 32};
    return dtype == kF32 ? Dims{1, 8, 2048, 32} : Dims{1, 32, 4096, 32};
  }

  void ExpectScoreMods(DType dtype) {
    constexpr int64_t kQueries = 37;
    constexpr int64_t kKeys = 77;
    const Dims scores = {2, 4, kQueries, kKeys};
    const Known q = Hold(RandomReals(dtype, {2, 4, kQueries, 16}, 1, -3, 3));
    const Known k = Real(dtype, {2, 2, kKeys, 16});
    const Known v = Real(dtype, {2, 2, kKeys, 8});
    const auto expect = [&](AttentionOptions options, const naive::Scoring& scoring,
                            Here where = Here::current()) {
      options.scale = 0.25;
      Expect(Attention(q.tensor, k.tensor, v.tensor, options), dtype,
             naive::Attention(q.values, k.values, v.values, scoring), {Roundings(dtype, 2)}, where);
    };

    const Known slopes = Hold(RandomReals(kF32, {4, 1, 1}, 2, 0, 0.1));
    const auto alibi = [&](const Tensor& s, const ScoreIndices& at) {
      return s - slopes.tensor * Cast(Abs(at.key - at.query + at.batch), kF32);
    };
    const Array bias = Tabulate(kF64, scores, [&](int64_t i) {
      const Dims at = CoordinatesOf(i, scores);
      return -slopes.values[at[1]].ToDouble() *
             static_cast<double>(std::abs(at[3] - at[2] + at[0]));
    });
    expect({.score_mod = alibi}, {.scale = 0.25, .mask = bias});
    expect({.softcap = 2, .causal = true, .query_offset = 9, .score_mod = alibi},
           {.scale = 0.25, .softcap = 2, .mask = bias, .offsets = {9, 9}});

    // The mask comes after it, and is not halved.
    const Known mask = Real(dtype, {2, 1, 1, kKeys});
    const auto capped = [](const Tensor& s, const ScoreIndices&) { return Tanh(s) * 0.5; };
    expect({.mask = mask.tensor, .score_mod = capped},
           {.scale = 0.125, .softcap = 0.5, .mask = mask.values});

    const auto by_head = [&](const Tensor& s, const ScoreIndices& at) {
      return Where(LessEqual(at.key, at.head * 20), s, -kInf);
    };
    expect({.score_mod = by_head},
           {.scale = 0.25, .mask = Tabulate(kBool, {4, 1, kKeys}, [](int64_t i) {
                             return i % kKeys <= i / kKeys * 20;
                           })});
  }
};
FG_TEST_ON_EVERY_DEVICE(AttentionScoresTest);

TEST_P(AttentionScoresTest, SkipsInF32) { ExpectSkipping(kF32); }
TEST_P(AttentionScoresTest, SkipsInF16) { ExpectSkipping(kF16); }

// Only full fusion skips, so the other levels are the reference.
TEST_P(AttentionScoresTest, AFiniteFillHidesNoKeyWhoseScoreMakesUpForIt) {
  for (const DType dtype : {kF32, kBF16}) {
    Reset();
    const Dims dims = LargeHeads(dtype);
    const int64_t tokens = dims[2];
    const Dims group = {1, 1, tokens, dims[3]};
    const Array queries = With(RandomReals(dtype, dims, 1), {0, 1, 5, 0}, 512);
    const Array keys = With(RandomReals(dtype, group, 2), {0, 0, tokens - 3, 0}, 512);
    const Array values = With(RandomReals(dtype, group, 3), {0, 0, tokens - 3, 2}, 64);
    const Tensor is_shown = Tril(builder().Full(kBool, {tokens, tokens}, true));
    const Tensor mask = Where(is_shown, 0, -1e4, {.output_dtype = kF32});
    Output("y", Attention(Input(queries), Input(keys), Input(values), {.mask = mask}));
    EXPECT_EQ(CountSkipping(), 1);
    Arrays out = RunAtEveryLevel({}, Roundings(dtype, 64));
    EXPECT_NEAR(out["y"][(tokens + 5) * dims[3] + 2].ToDouble(), 64, 1e-3);
  }
}

TEST_P(AttentionScoresTest, AnAddedFillDoesNotHideANan) {
  const Dims dims = LargeHeads(kF32);
  const int64_t tokens = dims[2];
  const Array values = RandomReals(kF32, dims, 1);
  const Tensor x = Input(values);
  const Tensor keys = Input(With(values, {0, 0, tokens - 1, 0}, kNan));
  const Tensor is_shown = Tril(builder().Full(kBool, {tokens, tokens}, true));
  const auto mask = [&](double fill) { return Where(is_shown, 0, fill, {.output_dtype = kF32}); };
  Output("infinite", Attention(x, keys, x, {.mask = mask(-kInf)}));
  Output("finite", Attention(x, keys, x, {.softcap = 5, .mask = mask(kLeastF32)}));
  EXPECT_EQ(CountSkipping(), 2);
  Arrays out = RunAtEveryLevel({}, Roundings(kF32));
  for (const auto& [name, y] : out) {
    EXPECT_TRUE(std::isnan(y[0].ToDouble())) << name;
    // The next head has no NaN, and its first query sees one key.
    const int64_t next = tokens * dims[3];
    EXPECT_NEAR(y[next].ToDouble(), values[next].ToDouble(), 1e-6) << name;
  }
}

TEST_P(AttentionScoresTest, AQueryThatSeesOnlyFilledKeysSkipsNone) {
  const Dims dims = LargeHeads(kF32);
  const int64_t tokens = dims[2];
  const Array values = RandomReals(kF32, dims, 1);
  const Tensor x = Input(values);
  const Array mask = MaskWhere(kF32, tokens, tokens, kLeastF32,
                               [](int64_t i, int64_t j) { return i != 1 && j >= 200; });
  Output("y", Attention(x, x, x, {.mask = builder().Constant(mask), .causal = true}));
  EXPECT_EQ(CountSkipping(), 1);
  Arrays out = RunAtEveryLevel({}, Roundings(kF32));
  EXPECT_NEAR(out["y"][0].ToDouble(), values[0].ToDouble(), 1e-6);
  EXPECT_NEAR(out["y"][dims[3]].ToDouble(), (values[0].ToDouble() + values[dims[3]].ToDouble()) / 2,
              1e-6);
}

TEST_P(AttentionScoresTest, SpansFollowAMaskThatIsAnInput) {
  Dims dims = LargeHeads(kF32);
  dims[0] = 4;
  const int64_t tokens = dims[2];
  const Array mask = Tabulate(kF32, {4, 1, 1, tokens}, [&](int64_t i) {
    const int64_t key = i % tokens;
    const double fills[] = {-kInf, kLeastF32, -1e9, -kInf};
    if (i == 3 * tokens + 1) return kNan;
    return key < 150 || key > tokens - 200 ? fills[i / tokens] : i == 2 * tokens + 160 ? 3.0 : 0.0;
  });
  const Tensor x = Input(RandomReals(kF32, dims, 1));
  Output("y", Attention(x, x, x, {.mask = Input(mask)}));
  EXPECT_EQ(CountSkipping(), 1);
  Arrays out = RunAtEveryLevel({}, Roundings(kF32));
  EXPECT_FALSE(std::isnan(out["y"][0].ToDouble()));
  EXPECT_TRUE(std::isnan(out["y"][out["y"].num_elements() - 1].ToDouble()));
}

TEST_P(AttentionScoresTest, Windows) {
  for (const DType dtype : {kF16, kF32}) {
    const Known q = Real(dtype, {2, 1, 40, 16});
    const Known k = Real(dtype, {2, 1, 300, 16});
    const Known bias = Real(dtype, {300});
    const auto near = [](const Dims& offsets) {
      return Tabulate(kF64, {2, 1, 40, 300}, [&](int64_t i) {
        return i % 300 > i / 300 % 40 + offsets[i / 300 / 40] - 70 ? 0 : -kInf;
      });
    };
    Expect(Attention(q.tensor, k.tensor, k.tensor,
                     {.scale = 1, .causal = true, .query_offset = 260, .window = 70}),
           dtype,
           naive::Attention(q.values, k.values, k.values,
                            {.scale = 1, .mask = near({260, 260}), .offsets = {260, 260}}),
           {Roundings(dtype)});
    Expect(Attention(q.tensor, k.tensor, k.tensor,
                     {.scale = 1,
                      .mask = bias.tensor,
                      .causal = true,
                      .query_offset = Input(MakeVector(kI32, {3, 200})),
                      .window = 70}),
           dtype,
           naive::Attention(
               q.values, k.values, k.values,
               {.scale = 1, .mask = naive::Add(near({3, 200}), bias.values), .offsets = {3, 200}}),
           {Roundings(dtype)});
  }
}

TEST_P(AttentionScoresTest, ScoreModsInF32) { ExpectScoreMods(kF32); }
TEST_P(AttentionScoresTest, ScoreModsInF16) { ExpectScoreMods(kF16); }

TEST_P(AttentionScoresTest, SpelledOutWorkOnScores) {
  for (const DType dtype : {kF16, kF32}) {
    const Known q = Real(dtype, {2, 2, 37, 16});
    const Known k = Real(dtype, {2, 2, 77, 16});
    const Known mask = Real(dtype, {2, 1, 1, 77});
    const auto expect = [&](auto work, const naive::Scoring& scoring,
                            Here where = Here::current()) {
      Expect(Matmul(Softmax(work(Matmul(q.tensor, SwapAxes(k.tensor, 2, 3)))), k.tensor), dtype,
             naive::Attention(q.values, k.values, k.values, scoring), {Roundings(dtype, 4)}, where);
    };
    expect([&](const Tensor& s) { return Tanh(s / 4) * -2 + mask.tensor; },
           {.scale = -0.5, .softcap = 2, .mask = mask.values});
    expect([&](const Tensor& s) { return (s + mask.tensor) * 0.5; },
           {.scale = 0.5, .mask = naive::Map(mask.values, [](double x) { return x / 2; })});
    expect([&](const Tensor& s) { return Relu(s) - Relu(-s) + mask.tensor; },
           {.scale = 1, .mask = mask.values});
  }
}

TEST_P(AttentionScoresTest, ABiasStaysApartFromPadding) {
  if (!on_gpu()) GTEST_SKIP() << "only a GPU's kernels take a score mod";
  const Tensor x = Input(RandomReals(kF16, {4, 4, 520, 16}, 1));
  const Tensor padding = Input(Tabulate(
      kF16, {4, 1, 1, 520}, [](int64_t i) { return i % 520 < 520 - i / 520 * 100 ? 0 : -65504; }));
  Output("y", Attention(x, x, x, {.mask = Input(RandomReals(kF16, {4, 520, 520}, 2)) + padding}));
  const Tensor bias = builder().Constant(RandomReals(kF16, {4, 520, 520}, 3));
  Output("filled", Attention(x, x, x, {.mask = Where(Less(padding, 0), -kInf, bias)}));
  EXPECT_THAT(MakePlan(*builder().Build(), device().target())->ToString(),
              testing::HasSubstr("score mod"));
  RunAtEveryLevel({}, Roundings(kF16));
}

}  // namespace
}  // namespace fusegraph::test

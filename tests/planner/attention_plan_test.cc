// Attention as exporters spell it, and what only looks like it.

#include <limits>
#include <variant>
#include <vector>

#include "gmock/gmock.h"
#include "tests/planner/plan_fixture.h"

namespace fusegraph {
namespace {

using planner::AttentionCall;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

class AttentionPlanTest : public ContractionPlanTest {
 protected:
  // Heads of 64 cut from rows of tokens.
  static Tensor Heads(const Tensor& x) {
    return Transpose(Reshape(x, {2, 32, -1, 64}), {0, 2, 1, 3});
  }

  Tensor NewHeads(int64_t count = 4) { return Heads(Input({2, 32, count * 64})); }
  Tensor NewScores() { return Matmul(NewHeads(), SwapAxes(NewHeads(), 2, 3)); }
  void Attend(const Tensor& weights) { Output(Matmul(weights, NewHeads())); }

  AttentionCall OnlyCall() const {
    const Plan plan = ForLibraries();
    EXPECT_THAT(KindsOf(plan), ElementsAre("attention")) << plan;
    return CallAt<AttentionCall>(plan, 0);
  }

  // The calls of the generated kernels.
  static std::vector<AttentionCall> KernelCalls(const Plan& plan) {
    std::vector<AttentionCall> calls;
    for (const planner::Step& step : planner::ProgramOf(plan).steps) {
      const auto* attention = std::get_if<planner::FlashAttention>(&step.work);
      if (attention != nullptr) calls.push_back(attention->call);
    }
    return calls;
  }

  Tensor CausalMask(int64_t tokens, double fill, DType dtype = DType::kBF16) {
    return Where(Tril(builder().Full(DType::kBool, {tokens, tokens}, true)), 0, fill,
                 {.output_dtype = dtype});
  }

  void ExpectNoAttention() const { EXPECT_THAT(KindsOf(Make()), Not(Contains("attention"))); }
};

TEST_F(AttentionPlanTest, ABlockIsThreeStepsAndMovesNoHeads) {
  const Tensor x = Input({2, 32, 256});
  const auto linear = [&](const Tensor& in) {
    return Matmul(in, Weights({256, 256})) + Weights({256});
  };
  const Tensor queries = Heads(linear(x)) * 0.5;
  const Tensor keys =
      Reshape(SwapAxes(Reshape(Heads(linear(x)), {8, 32, 64}), 1, 2), {2, 4, 64, 32});
  const Tensor weights = Softmax(Matmul(queries, keys * 0.25) + Input({2, 1, 1, 32}));
  const Tensor mixed = Matmul(Where(IsNan(weights), 0, weights), Heads(linear(x)));
  Output(linear(Reshape(SwapAxes(mixed, 1, 2), {2, 32, 256})) + x);

  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("matmul", "attention", "matmul")) << plan;
  const auto call = CallAt<AttentionCall>(plan, 1);
  EXPECT_EQ(call.attention.scale, 0.125);
  EXPECT_EQ(call.attention.zero_rows, ir::Attention::ZeroRows::kAll);
  EXPECT_THAT(call.mask.value().strides, ElementsAre(32, 0, 0, 1));
  EXPECT_THAT(KindsOf(Make({.fusion = Fusion::kPointwise})), Not(Contains("attention")));
}

TEST_F(AttentionPlanTest, RepeatedHeadsAreGroups) {
  const auto repeated = [&] {
    return Reshape(BroadcastTo(Unsqueeze(NewHeads(2), {2}), {2, 2, 3, 32, 64}), {2, 6, 32, 64});
  };
  Output(Matmul(Softmax(Matmul(NewHeads(6), SwapAxes(repeated(), 2, 3)) / 8), repeated()));
  EXPECT_THAT(OnlyCall().keys.dims, ElementsAre(2, 2, 32, 64));
}

TEST_F(AttentionPlanTest, TiledHeadsAreNotGroups) {
  const auto tiled = [&] { return Tile(NewHeads(2), {1, 3, 1, 1}); };
  Output(Matmul(Softmax(Matmul(NewHeads(6), SwapAxes(tiled(), 2, 3))), tiled()));
  const Plan plan = ForLibraries();
  EXPECT_THAT(CallAt<AttentionCall>(plan, plan.num_kernels() - 1).keys.dims,
              ElementsAre(2, 6, 32, 64));
}

TEST_F(AttentionPlanTest, ABoolMaskIsReadAsItIs) {
  const double masked = -std::numeric_limits<double>::infinity();
  Attend(Softmax(Where(Input({32, 32}, DType::kBool), NewScores(), masked)));
  const AttentionCall call = OnlyCall();
  EXPECT_EQ(call.mask.value().dtype, DType::kBool);
  EXPECT_EQ(call.attention.zero_rows, ir::Attention::ZeroRows::kNone);
}

TEST_F(AttentionPlanTest, AFiniteFillKeepsItsValue) {
  Attend(Softmax(Where(Input({32, 32}, DType::kBool), NewScores(), -5)));
  EXPECT_EQ(OnlyCall().attention.masked_score, -5);
}

TEST_F(AttentionPlanTest, AFillThatOverflowsIsInfinite) {
  Attend(Softmax(Where(Input({32, 32}, DType::kBool), NewScores(), -1e9, {DType::kF32})));
  EXPECT_EQ(OnlyCall().attention.masked_score, -std::numeric_limits<double>::infinity());
}

TEST_F(AttentionPlanTest, TwoMasksAreAddedAtTheirOwnSize) {
  Attend(Softmax(NewScores() + Input({32, 32}) + Input({2, 1, 1, 32})));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "attention")) << plan;
  EXPECT_THAT(CallAt<AttentionCall>(plan, 1).mask.value().strides, ElementsAre(1024, 0, 32, 1));
}

TEST_F(AttentionPlanTest, AMaskOnUnflattenedHeadsIsReadInPlace) {
  const auto flat = [&] { return Input({8, 32, 64}); };
  const Tensor scores = Reshape(Matmul(flat(), SwapAxes(flat(), 1, 2)), {2, 4, 32, 32});
  Output(Matmul(Softmax(Reshape(scores + Input({2, 1, 32, 32}), {8, 32, 32})), flat()));
  EXPECT_THAT(OnlyCall().queries.dims, ElementsAre(2, 4, 32, 64));
}

TEST_F(AttentionPlanTest, HeadsOfSizeZeroAreLeftAlone) {
  Output(Matmul(Softmax(Matmul(Input({2, 3, 0}), SwapAxes(Input({2, 5, 0}), 1, 2))),
                Input({2, 5, 4})));
  ExpectNoAttention();
}

TEST_F(AttentionPlanTest, AScaledMaskIsAScoreModWhereAnEngineTakesOne) {
  Attend(Softmax((NewScores() + Input({32, 32})) * 0.5));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("attention")) << plan;
  EXPECT_THAT(KernelCalls(plan)[0].mod_operands.at(0).strides, ElementsAre(0, 0, 32, 1));
  EXPECT_THAT(KindsOf(ForLibraries()), Not(Contains("attention")));
  EXPECT_THAT(KindsOf(Make({}, Target::Cpu(2))), Not(Contains("attention")));
}

TEST_F(AttentionPlanTest, AScoreModLiesBetweenTheScaleAndTheMask) {
  Attend(Softmax(Clip(NewScores() / 8, -5, 5) + Input({2, 1, 1, 32})));
  const AttentionCall call = KernelCalls(Make()).at(0);
  EXPECT_EQ(call.attention.scale, 0.125);
  EXPECT_FALSE(call.attention.score_mod.empty());
  EXPECT_THAT(call.mask.value().strides, ElementsAre(32, 0, 0, 1));
}

TEST_F(AttentionPlanTest, WorkAcrossScoresOrTooMuchOfItIsLeftAlone) {
  const Tensor scores = NewScores();
  Attend(Softmax(scores / Max(scores, {-1}, {.keep_dims = true})));
  Tensor waves = NewScores();
  for (int i = 0; i < 8; ++i) waves = Sin(waves);
  Attend(Softmax(waves));
  ExpectNoAttention();
}

TEST_F(AttentionPlanTest, ASpelledOutSoftCapIsOne) {
  Attend(Softmax(Tanh(NewScores() * 0.0625 / 32) * 32 + Input({32, 32})));
  const AttentionCall call = OnlyCall();
  EXPECT_EQ(call.attention.scale, 0.0625);
  EXPECT_EQ(call.attention.softcap, 32);
}

TEST_F(AttentionPlanTest, AConstantMaskAndItsSpansAreFoldedOnceForAllLayers) {
  Tensor x = Input({1, 4, 8192, 64}, DType::kBF16);
  for (int layer = 0; layer < 2; ++layer)
    x = Attention(x, x, x, {.mask = Tril(builder().Full(DType::kBool, {8192, 8192}, true))});
  Output(x);
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("attention", "attention")) << plan;
  const std::vector<AttentionCall> calls = KernelCalls(plan);
  EXPECT_THAT(calls.at(0).spans.value().strides, ElementsAre(0, 0, 3, 1));
  EXPECT_EQ(calls.at(0).spans, calls.at(1).spans);
}

TEST_F(AttentionPlanTest, AFillThatReplacesScoresNeedsNoGuardUnderASoftCapOrKnownRanges) {
  const Tensor x = Input({1, 8, 2048, 64}, DType::kBF16);
  const Tensor is_shown = Tril(builder().Full(DType::kBool, {2048, 2048}, true));
  const auto scores = [](const Tensor& rows) { return Matmul(rows, SwapAxes(rows, 2, 3)); };
  Output(Matmul(Softmax(Where(is_shown, Tanh(scores(x) / 32) * 32, -1e4)), x));
  Output(Matmul(Softmax(Where(is_shown, scores(Tanh(x)), -1e9)), x));
  const Plan plan = Make();
  ASSERT_EQ(plan.num_kernels(), 3) << plan;
  for (const AttentionCall& call : KernelCalls(plan)) EXPECT_EQ(call.spans.value().strides[1], 0);
}

TEST_F(AttentionPlanTest, AnAddedMinusInfinityIsGuarded) {
  const Tensor x = Input({1, 4, 8192, 64}, DType::kBF16);
  Output(Attention(x, x, x, {.mask = CausalMask(8192, kHidden)}));
  EXPECT_NE(KernelCalls(Make()).at(0).spans.value().strides[1], 0);
}

TEST_F(AttentionPlanTest, EachHeadsSpansAreGuardedWhereScoresHaveNoBound) {
  const Tensor keys = Input({1, 8, 4096, 64}, DType::kBF16);
  Output(Attention(Input({1, 32, 4096, 64}, DType::kBF16), keys, keys,
                   {.mask = CausalMask(4096, -1e9)}));
  const Plan plan = Make();
  EXPECT_LE(plan.num_kernels(), 5) << plan;
  EXPECT_NE(KernelCalls(plan).at(0).spans.value().strides[1], 0);
}

TEST_F(AttentionPlanTest, NoSpansWhereTheyWouldNotPay) {
  const auto attend = [&](int64_t queries, int64_t keys, const Tensor& mask) {
    const Tensor cache = Input({1, 12, keys, 64}, DType::kBF16);
    Output(Attention(Input({1, 12, queries, 64}, DType::kBF16), cache, cache, {.mask = mask}));
  };
  attend(128, 128, CausalMask(128, kHidden));
  attend(1, 4096, Input({4096}, DType::kBool));
  attend(256, 256, Input({256}, DType::kBool));
  attend(512, 512, CausalMask(512, -1e9));
  attend(2048, 2048, CausalMask(2048, -100));
  const Plan plan = Make();
  EXPECT_EQ(plan.num_kernels(), 5) << plan;
  for (const AttentionCall& call : KernelCalls(plan)) EXPECT_FALSE(call.spans) << plan;
}

TEST_F(AttentionPlanTest, ABiasAndPaddingAreNotSummedInMemory) {
  const Tensor x = Input({8, 8, 512, 64});
  const Tensor scores = Matmul(x, SwapAxes(x, 2, 3));
  Output(Matmul(Softmax(scores + Input({8, 512, 512}) + Input({8, 1, 1, 512})), x));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("attention")) << plan;
  EXPECT_EQ(KernelCalls(plan)[0].mask.value().strides[0], 0);
  EXPECT_THAT(KernelCalls(plan)[0].mod_operands.at(0).strides, ElementsAre(512, 0, 0, 1));
}

// In f16 the least value does not swallow a bias, which would then show in a row of padding.
TEST_F(AttentionPlanTest, NorAreTheyWhereAFillReplacesTheBiasAndWouldSwallowIt) {
  const Tensor x = Input({8, 8, 512, 64});
  const Tensor is_token = Input({8, 1, 1, 512}, DType::kBool);
  const Tensor bias = builder().Constant(
      *Array::From<float>({8, 512, 512}, std::vector<float>(size_t{8} * 512 * 512, 2)));
  for (const double fill : {kHidden, -1e30, -65504.0}) {
    Output(Attention(x, x, x, {.mask = Where(is_token, bias, fill)}));
  }
  std::vector<int64_t> batch_strides;
  for (const AttentionCall& call : KernelCalls(Make({.disabled = {PlanFeature::kLibraries}}))) {
    batch_strides.push_back(call.mask.value().strides[0]);
  }
  EXPECT_THAT(batch_strides, testing::UnorderedElementsAre(0, 0, 8 * 512 * 512));
}

TEST_F(AttentionPlanTest, ABiasFromPositionsIsNotStored) {
  const Tensor x = Input({1, 8, 1024, 64});
  const Tensor at = Input({1024}, DType::kI32);
  const Tensor bias = Input({8, 1, 1}) * Cast(at - Unsqueeze(at, {1}), DType::kF16);
  Output(Matmul(Softmax(Matmul(x, SwapAxes(x, 2, 3)) + bias), x));
  const Plan plan = Make({.disabled = {PlanFeature::kLibraries}});
  EXPECT_THAT(KindsOf(plan), ElementsAre("attention")) << plan;
}

TEST_F(AttentionPlanTest, F32StoresNoScores) {
  for (const int64_t size : {32, 64, 80, 128, 256}) {
    const Tensor x = Input({2, 12, 4096, size}, DType::kF32);
    Output(Attention(x, x, x, {.causal = size == 80}));
  }
  const Plan plan = Make();
  EXPECT_EQ(KernelCalls(plan).size(), 5) << plan;
  EXPECT_EQ(plan.workspace_bytes(), 0);
}

TEST_F(AttentionPlanTest, ASoftmaxOverQueriesIsLeftAlone) {
  Attend(Softmax(NewScores(), {2}));
  ExpectNoAttention();
}

TEST_F(AttentionPlanTest, WeightsThatAreAlsoAnOutputAreLeftAlone) {
  const Tensor weights = Softmax(NewScores());
  Output(weights);
  Attend(weights);
  ExpectNoAttention();
}

TEST_F(AttentionPlanTest, AGuardWithAnotherValueIsLeftAlone) {
  const Tensor weights = Softmax(NewScores());
  Attend(Where(IsNan(weights), 1, weights));
  ExpectNoAttention();
}

TEST_F(AttentionPlanTest, ACacheIsReadWhereItLies) {
  const Tensor position = Input({}, DType::kI32);
  const auto cached = [&] {
    const Tensor cache = Input({1, 4, 1024, 64});
    const Tensor updated = UpdateSlice(cache, Input({1, 4, 1, 64}), {0, 0, position, 0});
    builder().Assign(cache, updated);
    return updated;
  };
  Output(Attention(Input({1, 4, 1, 64}), cached(), cached(), {.key_length = position + 1}));
  const Plan plan = Make();
  EXPECT_THAT(KindsOf(plan), ElementsAre("kernel", "attention")) << plan;
  EXPECT_LT(plan.workspace_bytes(), 1024);
}

// Without clusters cuDNN would be estimated to be faster, if only it took a length.
TEST_F(AttentionPlanTest, DecodingNeverWaitsForCudnnToRefuse) {
  for (const int64_t keys : {1024, 1536, 2048}) {
    const auto cache = [&] { return Input({1, 12, keys, 64}); };
    Output(
        Attention(Input({1, 12, 1, 64}), cache(), cache(), {.key_length = Input({}, DType::kI32)}));
  }
  const Plan plan = Make({}, Target::Cuda(80));
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    EXPECT_FALSE(std::holds_alternative<planner::LibraryCall>(step.work)) << plan;
  }
}

TEST_F(AttentionPlanTest, NoClusterIsLargerThanItsGpu) {
  Output(Attention(Input({1, 1, 1, 64}), Input({1, 1, 65536, 64}), Input({1, 1, 65536, 64}),
                   {.key_length = Input({}, DType::kI32)}));
  Output(Softmax(Input({4096, 1 << 17}, DType::kF32)));
  const auto large = testing::ContainsRegex("(clusters of|split) [5-9]");
  Target target = Target::Cuda(90);
  EXPECT_THAT(Make({}, target).ToString(), large);
  target.processors = 7;
  EXPECT_THAT(Make({}, target).ToString(), Not(large));
}

}  // namespace
}  // namespace fusegraph

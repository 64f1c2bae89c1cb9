// How products meet their neighbours: each rule, and a look-alike that it must leave alone.

#include <set>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/status/status_matchers.h"
#include "fusegraph/planner/pipeline.h"
#include "fusegraph/planner/program/program.h"
#include "gmock/gmock.h"
#include "tests/planner/plan_fixture.h"

namespace fusegraph {
namespace {

using planner::Activation;
using planner::BufferInfo;
using planner::Constant;
using planner::ConvCall;
using planner::MatmulCall;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::set<Constant::Key> KeysOfConstants(const Plan& plan) {
  std::set<Constant::Key> keys;
  for (const BufferInfo& buffer : planner::ProgramOf(plan).buffers) {
    if (buffer.kind == BufferInfo::Kind::kConstant) {
      keys.insert(planner::ProgramOf(plan).constants[buffer.index].key);
    }
  }
  return keys;
}

// Of the derived constants that a launch reads.
int64_t DerivedBytes(const Plan& plan) {
  const std::set<Constant::Key> held = KeysOfConstants(plan);
  int64_t bytes = 0;
  for (const Constant& constant : planner::ProgramOf(plan).constants) {
    const bool is_derived = std::holds_alternative<Constant::Derived>(constant.origin);
    if (is_derived && held.contains(constant.key)) bytes += constant.size_bytes;
  }
  return bytes;
}

int CountDerived(const Plan& plan) {
  int count = 0;
  for (const Constant& constant : planner::ProgramOf(plan).constants) {
    count += std::holds_alternative<Constant::Derived>(constant.origin);
  }
  return count;
}

TEST_F(ContractionPlanTest, TransposedAndSlicedOperandsAreReadInPlace) {
  Output(Matmul(Transpose(Input({64, 32})), Slice(Input({64, 128}), 1, {16, 64})));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("matmul"));
  const auto call = CallAt<MatmulCall>(plan, 0);
  EXPECT_THAT(call.a.strides, ElementsAre(testing::_, 1, 32));
  EXPECT_THAT(call.b.strides, ElementsAre(testing::_, 128, 1));
  EXPECT_EQ(call.b.offset, 16);
  EXPECT_EQ(plan.workspace_bytes(), 0);
}

TEST_F(ContractionPlanTest, AFlippedOperandIsStaged) {
  Output(Matmul(Flip(Input({32, 64})), Input({64, 48})));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("kernel", "matmul"));
}

TEST_F(ContractionPlanTest, ABatchedResultIsWrittenTransposed) {
  Output(Transpose(Matmul(Input({2, 4, 32, 64}), Input({2, 4, 64, 16})), {0, 2, 1, 3}));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("matmul"));
}

TEST_F(ContractionPlanTest, BiasAndResidualAreAnEpilogue) {
  Output(Matmul(Input({32, 64}), Input({64, 48})) + Input({48}) + Input({32, 48}));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("matmul"));
  EXPECT_TRUE(CallAt<MatmulCall>(plan, 0).epilogue.bias);
  EXPECT_TRUE(CallAt<MatmulCall>(plan, 0).epilogue.residual);
  EXPECT_EQ(Make({.fusion = Fusion::kNone}).num_kernels(), 3);
  EXPECT_EQ(Make({.fusion = Fusion::kPointwise}).num_kernels(), 2);
  EXPECT_EQ(Make({.disabled = {PlanFeature::kEpilogues}}).num_kernels(), 2);
}

TEST_F(ContractionPlanTest, AValuePerRowIsNoBias) {
  Output(Matmul(Input({48, 64}), Input({64, 48})) + Input({48, 1}));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("matmul", "kernel"));
}

TEST_F(ContractionPlanTest, OneDnnTakesEitherGelu) {
  Output(Gelu(Matmul(Input({32, 64}, DType::kF32), Input({64, 48}, DType::kF32))));
  Output(GeluTanh(Matmul(Input({32, 64}), Input({64, 48}))));
  const Plan plan = Make({}, Target::Cpu(2));
  ASSERT_THAT(KindsOf(plan), ElementsAre("matmul", "matmul"));
  EXPECT_EQ(CallAt<MatmulCall>(plan, 0).epilogue.activation, Activation::kGelu);
  EXPECT_EQ(CallAt<MatmulCall>(plan, 1).epilogue.activation, Activation::kGeluTanh);
}

TEST_F(ContractionPlanTest, CublasIsGivenNoGelu) {
  Output(Gelu(Matmul(Input({32, 64}), Input({64, 48}))));
  Output(GeluTanh(Matmul(Input({32, 64}), Input({64, 48}))));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("matmul", "matmul", "kernel"));
}

TEST_F(ContractionPlanTest, TensorCoresTakeAnyEpilogueAndAGate) {
  const Tensor x = Input({128, 576});
  const Tensor gated = Swish(Matmul(x, Weights({576, 1536}))) * Matmul(x, Weights({576, 1536}));
  Output(Erf(Matmul(gated, Weights({1536, 576}))) * x);
  EXPECT_THAT(KindsOf(Make()), ElementsAre("tiled", "tiled"));
}

TEST_F(ContractionPlanTest, AnEpilogueThatTheLibraryLacksTipsTheChoice) {
  const Tensor product =
      builder().Name("product", Matmul(Input({1024, 8192}), Weights({8192, 2304})));
  Output(Gelu(product));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("tiled"));
  EXPECT_THAT(KindsOf(Make({.cuts = {"product"}})), ElementsAre("matmul", "kernel"));
}

TEST_F(ContractionPlanTest, AnImagesTapsFillItsPaddedChannels) {
  Output(
      Conv(Input({8, 3, 224, 224}), Weights({64, 3, 7, 7}), {.strides = {2}, .padding = {{3, 3}}}));
  const Plan plan = Make();
  EXPECT_EQ(std::get<planner::GemmKernel>(planner::ProgramOf(plan).steps.back().work).depth,
            7 * 24);
}

TEST_F(ContractionPlanTest, ALongFilterIsNotUnfolded) {
  Output(Conv(Input({4, 1, 480'000}), Weights({16, 1, 1024})));
  EXPECT_LE(Make().workspace_bytes(), 128 << 20);
}

TEST_F(ContractionPlanTest, OddSizesStayOnTheTensorCores) {
  Output(Matmul(Input({4096, 771}), Weights({771, 5025})));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "tiled"));
  EXPECT_EQ(std::get<planner::GemmKernel>(planner::ProgramOf(plan).steps.back().work).depth, 832);
}

TEST_F(ContractionPlanTest, AnActivationBeforeAStencilJoinsTheEpilogue) {
  const Tensor wide = Swish(Conv(Input({8, 16, 28, 28}), Weights({96, 16, 1, 1})));
  Output(Conv(wide, Weights({96, 1, 5, 5}), {.padding = {{2, 2}}, .groups = 96}));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "tiled", "kernel")) << plan;
  EXPECT_THAT(planner::ProgramOf(plan).steps.back().ops, testing::SizeIs(1)) << plan;
}

TEST_F(ContractionPlanTest, NarrowGroupsTakeHaloTilesInAnyLayout) {
  const Tensor planes = Input({48, 192, 30, 30});
  Output(Gelu(Conv(planes, Weights({192, 8, 3, 3}), {.padding = {{1, 1}}, .groups = 24})));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("tiled")) << plan;
  EXPECT_THAT(plan.ToString(), HasSubstr("halo tiles"));
}

TEST_F(ContractionPlanTest, WideGroupsAndSingleChannelsTakeNoHaloTiles) {
  const Tensor x = Conv(Input({32, 512, 28, 28}), Weights({512, 1, 5, 5}), {.groups = 512});
  Output(Conv(x, Weights({512, 64, 3, 3}), {.groups = 8}));
  EXPECT_THAT(Make().ToString(), testing::Not(HasSubstr("halo tiles")));
}

TEST_F(ContractionPlanTest, ColumnsArePermutedOnlyForWholeVectorsOfResults) {
  const Tensor y = Gelu(Matmul(Input({8192, 512}), Weights({512, 2048})));
  Output(y);
  EXPECT_THAT(Make().ToString(), HasSubstr("permuted columns"));
  Output(Transpose(y));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("tiled")) << plan;
  EXPECT_THAT(plan.ToString(), testing::Not(HasSubstr("permuted columns")));
}

TEST_F(ContractionPlanTest, ColumnsAreNotPermutedForAnEpilogueThatRoundsMidway) {
  Output(Erf(Matmul(Input({8192, 512}), Weights({512, 2048}))));
  const Plan plan = Make();
  ASSERT_THAT(KindsOf(plan), ElementsAre("tiled")) << plan;
  EXPECT_THAT(plan.ToString(), testing::Not(HasSubstr("permuted columns")));
}

TEST_F(ContractionPlanTest, OnlyAnEpilogueThatMayBeAbsorbedSkipsItsRoundings) {
  const Tensor x = Input({128, 576});
  Output(Gelu(Linear(x, Weights({64, 576}), {.bias = Weights({64})})));
  Output(Erf(Linear(Input({128, 576}), Weights({64, 576}))));
  const Plan plan = Make();
  std::vector<int64_t> roundings;
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    roundings.push_back(absl::c_count_if(
        std::get<planner::GemmKernel>(step.work).epilogue.instructions, [](const auto& value) {
          return value.kind == planner::Instruction::Kind::kCompute && value.dtype == DType::kF16;
        }));
  }
  EXPECT_THAT(roundings, ElementsAre(1, 2));
}

TEST_F(ContractionPlanTest, HalvesOfARowAreAGateIfTheWeightsCanBeInterleaved) {
  const auto gate = [&](const Tensor& weights) {
    const std::vector<Tensor> halves = SplitEvenly(Matmul(Input({128, 576}), weights), 1, 2);
    Output(halves[0] * halves[1]);
  };
  gate(Weights({576, 1536}));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("tiled"));
  gate(Input({576, 1536}));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("tiled", "matmul", "kernel"));
}

TEST_F(ContractionPlanTest, ARoundingToFewerBitsStays) {
  const Tensor product = Matmul(Input({32, 64}, DType::kF32), Input({64, 48}, DType::kF32));
  Output(Cast(Cast(product + Weights({48}, DType::kF32), DType::kF16), DType::kF32));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("matmul", "kernel"));
}

TEST_F(ContractionPlanTest, AProductDoesNotOverwriteItsOwnOperand) {
  const Tensor x = Input({64, 64});
  builder().Assign(x, Matmul(x, Weights({64, 64})));
  EXPECT_EQ(Make().num_kernels(), 2);
}

TEST_F(ContractionPlanTest, MatmulsOfOneInputBecomeOne) {
  const Tensor x = Input({2, 16, 64});
  const auto project = [&] { return Matmul(x, Weights({64, 32})) + Weights({32}); };
  Output(project() * project() * project());
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("matmul", "kernel"));
  EXPECT_THAT(CallAt<MatmulCall>(plan, 0).out.dims, ElementsAre(1, 32, 96));
  EXPECT_TRUE(CallAt<MatmulCall>(plan, 0).epilogue.bias);
}

TEST_F(ContractionPlanTest, MatmulsWithTheCallersWeightsStayApart) {
  const Tensor x = Input({32, 64});
  Output(Matmul(x, Input({64, 32})));
  Output(Matmul(x, Input({64, 32})));
  EXPECT_THAT(KindsOf(ForLibraries()), ElementsAre("matmul", "matmul"));
}

TEST_F(ContractionPlanTest, OneRowIsAReductionThatFusesOnBothSides) {
  Output(Gelu(Matmul(Input({1, 768}) + Input({1, 768}), Weights({768, 3072})) + Weights({3072})));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("kernel"));
}

TEST_F(ContractionPlanTest, OneRowTakesAGateInItsKernel) {
  const Tensor x = Input({1, 576});
  Output(Swish(Matmul(x, Weights({576, 1536}))) * Matmul(x, Weights({576, 1536})));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("kernel"));
}

TEST_F(ContractionPlanTest, EachSequenceUpdatesItsCacheInPlace) {
  const Tensor cache = Input({8, 4, 1024, 64});
  builder().Assign(cache, UpdateCache(cache, Input({8, 4, 1, 64}), Input({8}, DType::kI32)));
  EXPECT_EQ(Make().num_kernels(), 1);
  EXPECT_LT(Make().bytes_moved(), 16384);
}

TEST_F(ContractionPlanTest, IntegersTakeGeneratedKernels) {
  Output(Matmul(Input({32, 64}, DType::kI32), Input({64, 48}, DType::kI32)));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("kernel"));
}

TEST_F(ContractionPlanTest, WhatALibraryRefusesIsGeneratedAndSaidSo) {
  Output(Matmul(Input({32, 64}, DType::kF32), Input({64, 48}, DType::kF32)));
  const Plan first = Make();
  const planner::Program& program = planner::ProgramOf(first);
  planner::Refusals refusals;
  refusals.contractions[std::get<planner::LibraryCall>(program.steps[0].work).contraction] =
      "too odd";
  const Plan second = planner::AsPlan(
      *planner::MakeProgram(program.graph, program.target, program.options, refusals));
  EXPECT_THAT(KindsOf(second), ElementsAre("kernel"));
  EXPECT_THAT(second.ToString(), HasSubstr("too odd"));
}

TEST_F(ContractionPlanTest, ABiasThatALibraryRefusesIsAddedToItsWideResult) {
  Output(Relu(Linear(Input({32, 61}), Input({45, 61}), {.bias = Input({45})})));
  const Plan first = ForLibraries();
  ASSERT_THAT(KindsOf(first), ElementsAre("matmul"));
  const planner::Program& program = planner::ProgramOf(first);
  planner::Refusals refusals;
  refusals.biases[std::get<planner::LibraryCall>(program.steps[0].work).contraction] = "too early";
  const Plan second = planner::AsPlan(
      *planner::MakeProgram(program.graph, program.target, program.options, refusals));
  ASSERT_THAT(KindsOf(second), ElementsAre("matmul", "kernel"));
  EXPECT_EQ(CallAt<MatmulCall>(second, 0).out.dtype, DType::kF32);
  EXPECT_FALSE(CallAt<MatmulCall>(second, 0).epilogue.bias);
  EXPECT_THAT(second.ToString(), HasSubstr("its bias: too early"));
}

TEST_F(ContractionPlanTest, ConvolutionsStayChannelsLastWithBatchNormFolded) {
  const auto layer = [&](const Tensor& x) {
    const Tensor y = Conv(x, Weights({16, 16, 3, 3}), {.padding = {{1, 1}, {1, 1}}});
    return BatchNorm(y, Weights({16}), Weights({16}),
                     {.scale = Weights({16}), .bias = Weights({16})});
  };
  const Tensor x = MaxPool(layer(Input({2, 16, 32, 32})), {2, 2});
  Output(Mean(layer(layer(x) + x), {2, 3}));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "conv", "kernel", "conv", "conv", "kernel"));
  const auto call = CallAt<ConvCall>(plan, 3);
  EXPECT_TRUE(call.channels_last);
  EXPECT_TRUE(call.epilogue.bias);
  EXPECT_TRUE(call.epilogue.residual);
}

TEST_F(ContractionPlanTest, FiltersThatAreStagedDoNotCostAConvolutionItsEpilogue) {
  Output(Gelu(Conv(Input({1, 64, 56, 56}, DType::kF16, {200704, 1, 3584, 64}),
                   Input({64, 64, 3, 3}), {.padding = {{1, 1}, {1, 1}}})));
  const Plan plan = Make();
  const std::vector<planner::Step>& steps = planner::ProgramOf(plan).steps;
  ASSERT_EQ(steps.size(), 2) << plan;
  EXPECT_TRUE(std::holds_alternative<planner::GemmKernel>(steps[1].work)) << plan;
}

TEST_F(ContractionPlanTest, ABatchNormFoldsIfEachChannelStaysFinite) {
  const auto pair = [&](double first, double second) {
    return builder().Constant(*Array::FromScalars(DType::kF16, {2}, {first, second}));
  };
  const auto biases_with = [&](const Tensor& mean) {
    const Tensor y = Conv(Input({2, 16, 8, 8}), Weights({2, 16, 1, 1}));
    Output(BatchNorm(y, mean, pair(0, 4000)));
    const Plan plan = ForLibraries();
    return absl::c_count_if(planner::ProgramOf(plan).steps, [](const planner::Step& step) {
      const auto* call = std::get_if<planner::LibraryCall>(&step.work);
      return call != nullptr && call->epilogue()->bias;
    });
  };
  EXPECT_EQ(biases_with(pair(1000, 0)), 0);
  EXPECT_EQ(biases_with(pair(0, 1000)), 1);
}

TEST_F(ContractionPlanTest, AFactorThatVariesOverTheImageIsNotFolded) {
  Output(Mean(Conv(Input({2, 16, 8, 8}), Weights({8, 16, 1, 1})) * Weights({8, 8}), {1}));
  const Plan plan = ForLibraries();
  EXPECT_EQ(CountDerived(plan), 0);
}

TEST_F(ContractionPlanTest, AResultWithAnotherUserIsNotFolded) {
  const Tensor product = Matmul(Input({32, 64}), Transpose(Weights({48, 64})));
  Output(product);
  Output(product + Weights({48}));
  const Plan plan = ForLibraries();
  EXPECT_THAT(KindsOf(plan), Contains("matmul").Times(1));
  EXPECT_FALSE(CallAt<MatmulCall>(plan, 0).epilogue.bias);
}

TEST_F(ContractionPlanTest, WorkOnConstantsLeavesTheLaunch) {
  Output(Input({64, 64}) + Softmax(Matmul(Weights({64, 32}), Weights({32, 64}))));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("kernel"));
  EXPECT_EQ(CountDerived(Make()), 1);
  EXPECT_EQ(Make({.disabled = {PlanFeature::kSetUp}}).num_kernels(), 2);
}

TEST_F(ContractionPlanTest, ConstantsAreNotKeptWidenedOrHugelyGrown) {
  Output(Input({64, 64}) + Weights({64, 64}));
  Output(Input({8192, 8192}) + Weights({8192, 1}) * Weights({1, 8192}));
  EXPECT_EQ(CountDerived(Make()), 0);
}

TEST_F(ContractionPlanTest, TiedWeightsAreNotCopiedForEachScale) {
  const Tensor tied = Weights({256, 256}, DType::kF32);
  Tensor h = Input({64, 256}, DType::kF32);
  for (int i = 0; i < 20; ++i) {
    h = Tanh(Matmul(h, tied) * (2 + i));
    h = Tanh(Matmul(h, Transpose(tied)) * Weights({256}, DType::kF32));
  }
  Output(h);
  EXPECT_LE(DerivedBytes(Make()), 256 * 256 * 4);
  EXPECT_EQ(DerivedBytes(Make({}, Target::Cpu(2))), 0);
}

TEST_F(ContractionPlanTest, TiedWeightsAreNotCopiedForEachSibling) {
  const Tensor tied = Transpose(Weights({256, 256}));
  Tensor h = Input({64, 256});
  for (int i = 0; i < 20; ++i) {
    h = Tanh(Matmul(h, tied)) * Matmul(h, Transpose(Weights({256, 256})));
  }
  Output(h);
  EXPECT_EQ(DerivedBytes(Make()), 0);
}

TEST_F(ContractionPlanTest, LayersThatShareAllTheirWeightsAreFoldedAndMergedOnce) {
  const Tensor gate = Weights({64, 64}, DType::kF32);
  const Tensor up = Weights({64, 64}, DType::kF32);
  const Tensor scale = Weights({64}, DType::kF32);
  Tensor h = Input({32, 64}, DType::kF32);
  for (int i = 0; i < 3; ++i) h = Tanh(Matmul(h, gate) * scale) * Matmul(h, up);
  Output(h);
  EXPECT_THAT(KindsOf(Make()), Contains("matmul").Times(3));
  EXPECT_EQ(DerivedBytes(Make()), 2 * 64 * 64 * 4);
}

TEST_F(ContractionPlanTest, SmallWeightsThatAreInputsAreJoinedForManyRows) {
  const Tensor x = Input({4096, 512});
  for (int i = 0; i < 3; ++i) Output(Softmax(Matmul(x, Transpose(Input({512, 512})))));
  EXPECT_THAT(KindsOf(ForLibraries()), Contains("matmul").Times(1));
}

TEST_F(ContractionPlanTest, WeightsThatAreInputsAreNotJoinedIfLargeOrForFewRows) {
  for (const auto [rows, width] : {std::pair(4096, 2048), std::pair(64, 512)}) {
    const Tensor x = Input({rows, width});
    for (int i = 0; i < 2; ++i) Output(Softmax(Matmul(x, Transpose(Input({width, width})))));
  }
  EXPECT_THAT(KindsOf(ForLibraries()), Contains("matmul").Times(4));
}

TEST_F(ContractionPlanTest, CopiesOfOneArrayThatTheGraphAsksForAreBounded) {
  const Tensor tied = Weights({1024, 1024}, DType::kF32);
  Tensor h = Input({64, 1024}, DType::kF32);
  for (int i = 0; i < 100; ++i) h = Tanh(Matmul(h, tied * (2 + i)));
  Output(h);
  const Plan plan = Make({}, Target::Cpu(2));
  EXPECT_LT(DerivedBytes(plan) + plan.workspace_bytes(), 100 << 20);
}

TEST_F(ContractionPlanTest, OnlyWhatIsReadOfAGrownConstantIsKept) {
  Tensor doubled = Weights({2});
  for (int i = 0; i < 30; ++i) doubled = Concat({doubled, doubled}, 0);
  Output(Input({4}) + Slice(doubled, 0, {0, 4}));
  Output(Matmul(Input({32, 64}), Reshape(Slice(doubled, 0, {8, 8 + 64 * 48}), {64, 48})));
  EXPECT_LE(DerivedBytes(Make()), 2 * (4 + 64 * 48));

  Output(Gather(doubled, Input({4}, DType::kI64)));
  EXPECT_LE(DerivedBytes(Make()), 32 << 20);
}

TEST_F(ContractionPlanTest, ScalesOnQueriesAndKeysAreAbsorbedWhereANormBoundsThem) {
  const Tensor x = RmsNorm(Input({2, 32, 256}, DType::kBF16));
  const auto heads = [&] {
    return SwapAxes(Reshape(Matmul(x, Weights({256, 256}, DType::kBF16)), {2, 32, 4, 64}), 1, 2);
  };
  Output(Matmul(Softmax(Matmul(heads() * 0.5, SwapAxes(heads(), 2, 3) * 0.25)), heads()));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "matmul", "attention")) << plan;
  EXPECT_EQ(CallAt<planner::AttentionCall>(plan, 2).attention.scale, 0.125);
}

TEST_F(ContractionPlanTest, AScaleThatMustComeFirstLeavesRepeatedHeadsAsGroups) {
  const auto repeated = [&] {
    return Reshape(BroadcastTo(Input({2, 2, 1, 32, 64}, DType::kBF16), {2, 2, 3, 32, 64}),
                   {2, 6, 32, 64});
  };
  const Tensor keys = SwapAxes(repeated(), 2, 3) * 0.125;
  Output(Matmul(Softmax(Matmul(Input({2, 6, 32, 64}, DType::kBF16), keys)), repeated()));
  const Plan plan = ForLibraries();
  ASSERT_THAT(KindsOf(plan), ElementsAre("kernel", "attention")) << plan;
  EXPECT_THAT(CallAt<planner::AttentionCall>(plan, 1).keys.dims, ElementsAre(2, 2, 32, 64));
}

TEST(SharedWeightsTest, EveryShapeOfAModelUsesTheSameConstants) {
  const auto weights = [](const Dims& dims) {
    return *Array::FromBytes(DType::kF16, dims, std::vector<std::byte>(2 * ir::NumElements(dims)));
  };
  const Array gate = weights({64, 128});
  const Array up = weights({64, 128});
  const Array filters = weights({16, 8, 3, 3});
  const Array moments = weights({16});
  const auto keys_for = [&](int64_t rows) {
    GraphBuilder b;
    const Tensor x = b.Input("x", DType::kF16, {rows, 64});
    b.Output("y", Sigmoid(Matmul(x, b.Constant(gate))) * Matmul(x, b.Constant(up)));
    const Tensor image = Conv(b.Input("image", DType::kF16, {rows, 8, 4, 4}), b.Constant(filters));
    b.Output("z", BatchNorm(image, b.Constant(moments), b.Constant(moments)));
    return KeysOfConstants(*MakePlan(*b.Build(), Target::Cuda(90)));
  };
  EXPECT_THAT(keys_for(1), testing::SizeIs(3));
  EXPECT_EQ(keys_for(1), keys_for(128));
  EXPECT_EQ(keys_for(1), keys_for(65536));
}

TEST_F(ContractionPlanTest, FoldingStopsAtACut) {
  const Tensor y = Matmul(Input({2, 16, 64}), Weights({64, 48})) + Weights({48});
  Output(Relu(Reshape(builder().Name("y", y), {2, 16, 4, 12})));
  EXPECT_EQ(Make().num_kernels(), 1);
  EXPECT_THAT(Make({.cuts = {"y"}}).ToString(), HasSubstr("a cut was asked for"));
}

TEST_F(ContractionPlanTest, ALiteralBiasIsSetUpOnce) {
  Output(Matmul(Input({32, 64}, DType::kF32), Weights({64, 48}, DType::kF32)) + 1);
  EXPECT_THAT(KindsOf(Make()), ElementsAre("matmul"));
}

TEST_F(ContractionPlanTest, ADivisionByZeroIsNotFolded) {
  Output(Matmul(Input({32, 64}, DType::kF32), Transpose(Weights({48, 64}, DType::kF32))) / 0);
  EXPECT_EQ(CountDerived(Make()), 0);
}

TEST_F(ContractionPlanTest, ACutKeepsItsTensorInMemory) {
  const Tensor product = builder().Name("product", Matmul(Input({32, 64}), Weights({64, 48})));
  Output(Relu(builder().Name("shifted", product + Weights({48})) * 2));
  EXPECT_EQ(Make({.cuts = {"product", "shifted"}}).num_kernels(), 3);
  EXPECT_THAT(Make({.cuts = {"shifted"}}).ToString(), HasSubstr("a cut was asked for"));
  EXPECT_THAT(MakePlan(*builder().Build(), Target::Cuda(90), {.cuts = {"missing"}}),
              absl_testing::StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("'missing'")));
}

}  // namespace
}  // namespace fusegraph

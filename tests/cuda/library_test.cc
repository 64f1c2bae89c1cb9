// Steps that cuBLASLt and cuDNN do, under every way of binding and launching them.

#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

using planner::LibraryCall;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

constexpr DType kFloats[] = {DType::kF16, DType::kBF16, DType::kF32, DType::kF64};

std::vector<std::string> EnginesOf(const Plan& plan) {
  std::vector<std::string> engines;
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    if (const auto* call = std::get_if<LibraryCall>(&step.work)) engines.push_back(call->engine);
  }
  return engines;
}

Plan WithAlgorithm(const Plan& plan, int algorithm) {
  planner::Program program = planner::ProgramOf(plan);
  for (planner::Step& step : program.steps) {
    if (auto* call = std::get_if<LibraryCall>(&step.work)) call->algorithm = algorithm;
  }
  return planner::AsPlan(std::move(program));
}

class LibraryTest : public DeviceTest {
 protected:
  Tensor Random(DType dtype, const Dims& dims, const LayoutOptions& layout = {}) {
    return Input(RandomReals(dtype, dims, inputs().size()), layout);
  }

  // Whose first elements are what an activation may get wrong.
  Tensor WildBias(DType dtype, int64_t size) {
    const double wild[] = {kNan, kInf, -kInf};
    return Input(Tabulate(dtype, {size}, [&](int64_t i) { return i < 3 ? wild[i] : 0.25; }));
  }

  void Check(const Tensor& result, const LayoutOptions& layout = {}) {
    Output(absl::StrCat("y", num_results_++), result, layout);
  }

  Plan LibraryPlan() {
    const PlanOptions options{
        .disabled = {PlanFeature::kTensorCores, PlanFeature::kFewRows, PlanFeature::kStencils}};
    return MakePlan(builder().Build().value(), device().target(), options).value();
  }

  // Checks the results against the oracle, and that they have the same bits wherever the arguments
  // lie and however the steps are launched. Gives the plan that ran.
  Plan RunEveryWay(const Plan& plan) {
    Runner runner = Runner::Create(device(), plan, inputs()).value();
    SCOPED_TRACE(runner.plan().ToString());
    EXPECT_THAT(EnginesOf(runner.plan()), Each(Not(HasSubstr("outside the CUDA Graph"))));
    const Arrays first = runner.Launch().value();
    EXPECT_EQ(DescribeViolations(first, AskOracle(planner::ProgramOf(plan).graph, inputs())), "");
    Runner plain = Runner::Create(device(), plan, inputs(), {.use_cuda_graph = false}).value();
    for (Runner* way : {&runner, &plain}) {
      for (const Misalign misalign : {Misalign::kAll, Misalign::kEveryOther, Misalign::kNone}) {
        ABSL_EXPECT_OK(way->Rebind(inputs(), misalign));
        const Arrays again = way->Launch().value();
        for (const auto& [name, array] : again) EXPECT_THAT(array, ArrayIs(first.at(name))) << name;
      }
    }
    return runner.plan();
  }

  // As above, for a graph with one call of `library` for each result.
  Plan RunAllWith(std::string_view library) {
    const Plan ran = RunEveryWay(LibraryPlan());
    EXPECT_THAT(EnginesOf(ran), AllOf(SizeIs(num_results_), Each(StartsWith(library)))) << ran;
    EXPECT_THAT(planner::ProgramOf(ran).refusals.epilogues, IsEmpty());
    EXPECT_THAT(planner::ProgramOf(ran).refusals.biases, IsEmpty());
    Reset();
    num_results_ = 0;
    return ran;
  }

 private:
  int num_results_ = 0;
};

INSTANTIATE_TEST_SUITE_P(, LibraryTest, testing::Values(DeviceKind::kCuda), DeviceTest::NameOfCase);

TEST_P(LibraryTest, MatmulReadsAndWritesAnyLayoutInPlace) {
  for (const DType t : kFloats) {
    Check(Matmul(Random(t, {24, 32}, {.strides = {1, 24}}),
                 Random(t, {32, 16}, {.strides = {1, 40}})));
    Check(Matmul(Random(t, {7, 9}), Random(t, {9, 5})));
    Check(Matmul(Random(t, {1, 32}), Random(t, {32, 24})));
    Check(Matmul(Random(t, {8, 2048}), Random(t, {2048, 8})));  // Its sum may be split.
    Check(Matmul(Random(t, {2, 3, 8, 16}), Random(t, {3, 16, 8})), {.strides = {512, 144, 16, 1}});
    EXPECT_EQ(RunAllWith("cuBLASLt").num_kernels(), 5);
  }
}

TEST_P(LibraryTest, MatmulTakesBiasResidualAndReluWithTheirNans) {
  for (const DType t : kFloats) {
    const Tensor product =
        Linear(Random(t, {24, 32}), Random(t, {16, 32}), {.bias = WildBias(t, 16)});
    Check(Relu(product + Random(t, {24, 16})));
    EXPECT_EQ(RunAllWith("cuBLASLt").num_kernels(), 1);
  }
}

// The library may have no kernel for these that rounds only once.
TEST_P(LibraryTest, UnalignedMatmulsStayWithTheLibraryIfTheirBiasesCannot) {
  for (const DType t : kFloats) {
    for (const int64_t k : {32, 5}) {
      const Tensor product =
          Linear(Random(t, {24, k}), Random(t, {5, k}), {.bias = WildBias(t, 5)});
      Check(Relu(product + Random(t, {24, 5})));
    }
  }
  EXPECT_THAT(EnginesOf(RunEveryWay(LibraryPlan())), SizeIs(2 * std::size(kFloats)));
}

TEST_P(LibraryTest, MatmulLeavesGeluToAKernelOfOurs) {
  const DType t = DType::kF16;
  Check(GeluTanh(Linear(Random(t, {24, 32}), Random(t, {16, 32}), {.bias = WildBias(t, 16)})));
  const Plan ran = RunEveryWay(LibraryPlan());
  EXPECT_THAT(EnginesOf(ran), SizeIs(1));
  EXPECT_EQ(ran.num_kernels(), 2);
}

TEST_P(LibraryTest, MatmulWidensItsResult) {
  const DType t = DType::kBF16;
  Check(Matmul(Random(t, {24, 32}), Random(t, {32, 16}), {.output_dtype = DType::kF32}));
  RunAllWith("cuBLASLt");
}

TEST_P(LibraryTest, MatmulTakesMoreBatchesThanAGridHas) {
  const Dims dims = {65537, 2, 2};
  const Array values = RandomIntegers(DType::kF16, dims, 1, -9, 9);
  const auto identities = [](int64_t i) { return i % 4 % 3 == 0 ? 1 : 0; };
  Output("y", Matmul(Input(values), Input(Tabulate(DType::kF16, dims, identities))));
  Runner runner = Runner::Create(device(), LibraryPlan(), inputs()).value();
  EXPECT_THAT(EnginesOf(runner.plan()), SizeIs(1));
  EXPECT_THAT(runner.Launch().value()["y"], ArrayNear(values, {}));
}

// On an H100, cuBLASLt 13.1's first choice for each of these leaves out the last terms.
TEST_P(LibraryTest, ASplitSumHasAllItsTerms) {
  constexpr std::pair<int64_t, int64_t> kSizes[] = {{64, 3073},  {16, 6145},   {128, 6147},
                                                    {256, 4097}, {256, 16387}, {512, 12289}};
  for (const auto& [side, depth] : kSizes) {
    Reset();
    const auto ones = [&](const Dims& dims, const Dims& strides) {
      return Input(Filled(DType::kF16, dims, 1), {.strides = strides});
    };
    Output("y", Matmul(ones({side, depth}, {1, side}), ones({depth, side}, {side, 1}),
                       {.output_dtype = DType::kF32}));
    for (int algorithm = 0;; ++algorithm) {
      auto runner = Runner::Create(device(), WithAlgorithm(LibraryPlan(), algorithm), inputs());
      if (algorithm > 0 && absl::IsOutOfRange(runner.status())) break;
      ASSERT_THAT(EnginesOf(runner.value().plan()), SizeIs(1)) << runner->plan();
      EXPECT_THAT(runner->Launch().value()["y"].ToDoubles(), Each(depth));
    }
  }
}

// At these sizes the libraries' kernels have clusters, tensor maps and split sums. Sums of small
// integers are exact in any order, so generated kernels must give the same.
TEST_P(LibraryTest, LargeCallsFollowTheirOperands) {
  for (const DType t : {DType::kF16, DType::kF32}) {
    Reset();
    const auto small = [&](const Dims& dims) {
      return Input(RandomIntegers(t, dims, inputs().size(), -1, 1));
    };
    Check(Matmul(small({1024, 512}), small({512, 1024})));
    Check(Matmul(small({16, 8192}), small({8192, 64})));
    Check(Relu(Linear(small({128, 768}), small({3072, 768}), {.bias = small({3072})})));
    Check(Conv(small({8, 128, 28, 28}), small({128, 128, 3, 3}), {.padding = {{1, 1}}}));
    Check(Conv(small({1, 512, 7, 7}), small({512, 512, 3, 3}), {.padding = {{1, 1}}}));
    Check(Relu(Conv(small({1, 64, 56, 56}), small({64, 64, 3, 3}), {.bias = small({64})})));
    const PlanOptions generated{.disabled = {PlanFeature::kLibraries}};
    const Plan plan = MakePlan(builder().Build().value(), device().target(), generated).value();
    const Arrays want = Runner::Create(device(), plan, inputs()).value().Launch().value();
    for (const auto& [algorithm, use_cuda_graph] : {std::pair{0, true}, {0, false}, {1, true}}) {
      Runner runner = Runner::Create(device(), WithAlgorithm(LibraryPlan(), algorithm), inputs(),
                                     {.use_cuda_graph = use_cuda_graph})
                          .value();
      EXPECT_THAT(EnginesOf(runner.plan()), AllOf(SizeIs(6), Each(Not(HasSubstr("outside")))));
      for (const Misalign misalign : {Misalign::kNone, Misalign::kAll, Misalign::kNone}) {
        ABSL_ASSERT_OK(runner.Rebind(inputs(), misalign));
        const Arrays got = runner.Launch().value();
        for (const auto& [name, array] : got) {
          EXPECT_THAT(array, ArrayNear(want.at(name), {})) << name;
        }
      }
    }
  }
}

TEST_P(LibraryTest, ConvolvesInOneToThreeDimensions) {
  for (const DType t : kFloats) {
    Check(Conv(Random(t, {2, 8, 19}), Random(t, {8, 8, 3}), {.strides = {2}, .padding = {{1, 1}}}));
    Check(Conv(Random(t, {1, 3, 12, 12}), Random(t, {8, 3, 5, 5}), {.padding = {{1, 2}}}));
    Check(
        Conv(Random(t, {1, 16, 7, 7}), Random(t, {16, 8, 3, 3}), {.dilations = {2}, .groups = 2}));
    Check(Conv(Random(t, {1, 8, 4, 4, 4}), Random(t, {8, 8, 2, 3, 2})));
    RunAllWith("cuDNN");
  }
}

TEST_P(LibraryTest, ConvolutionTakesAnyOfBiasResidualAndReluWithTheirNans) {
  const LayoutOptions channels_last{.strides = {288, 1, 48, 8}};
  for (const DType t : kFloats) {
    for (int parts = 1; parts < 8; ++parts) {
      ConvOptions options{.padding = {{1, 1}}};
      if ((parts & 1) != 0) options.bias = WildBias(t, 8);
      Tensor y = Conv(Random(t, {1, 8, 6, 6}, channels_last),
                      Random(t, {8, 8, 3, 3}, {.strides = {72, 1, 24, 8}}), options);
      if ((parts & 2) != 0) y = y + Random(t, {1, 8, 6, 6}, channels_last);
      Check((parts & 4) != 0 ? Relu(y) : y, channels_last);
    }
    EXPECT_EQ(RunAllWith("cuDNN").num_kernels(), 7);
  }
}

TEST_P(LibraryTest, DepthwiseConvolutionGoesToCudnnOnlyWithoutABias) {
  const DType t = DType::kF16;
  const Tensor x = Random(t, {1, 16, 6, 6});
  Check(Conv(x, Random(t, {16, 1, 3, 3}), {.groups = 16}));
  Check(Conv(x, Random(t, {16, 1, 3, 3}), {.bias = Random(t, {16}), .groups = 16}));
  EXPECT_THAT(EnginesOf(RunEveryWay(LibraryPlan())), SizeIs(1));
}

// On an H100, cuDNN's own choices get both of these wrong.
TEST_P(LibraryTest, NoAlgorithmLosesANanOrAnInfinity) {
  const auto convolve = [&](DType t, int64_t channels, int64_t taps, double value) {
    const int64_t row = 28 * channels;
    return Conv(
        Input(Filled(t, {4, channels, 28, 28}, value), {.strides = {28 * row, 1, row, channels}}),
        builder().Constant(Filled(t, {256, channels, taps, taps}, 1)), {.allow_tf32 = true});
  };
  Output("infinities", convolve(DType::kF16, 3, 3, -kInf));
  Output("conv", Relu(convolve(DType::kF32, 64, 1, kNan)), {.strides = {200704, 1, 7168, 256}});
  for (const int algorithm : {0, 1}) {
    Runner runner =
        Runner::Create(device(), WithAlgorithm(LibraryPlan(), algorithm), inputs()).value();
    Arrays out = runner.Launch().value();
    EXPECT_THAT(out["infinities"].ToDoubles(), Each(-kInf));
    EXPECT_THAT(out["conv"].ToDoubles(), Each(testing::IsNan()));
  }
}

TEST_P(LibraryTest, ANanStaysInItsGroup) {
  const DType t = DType::kF16;
  const auto image = [](int64_t i) { return i == 20 ? kNan : 1.0; };
  const Tensor x = Input(Tabulate(t, {1, 64, 6, 6}, image));
  for (const int64_t groups : {8, 16, 32}) {
    const Dims filters = {64, 64 / groups, 3, 3};
    Check(Conv(x, Random(t, filters), {.groups = groups}));
    Check(Relu(Conv(x, Random(t, filters), {.bias = Random(t, {64}), .groups = groups})));
  }
  RunAllWith("cuDNN");
}

// Neither TF32 nor Winograd's transforms would pass.
TEST_P(LibraryTest, SinglePrecisionKeepsEveryBitAndANanStaysInItsWindows) {
  const auto image = [](int64_t i) { return i == 200 ? kNan : 4097.0; };
  const auto identity = [](int64_t i) { return i % 257 == 0 ? 1 : 0; };
  Output("conv", Conv(Input(Tabulate(DType::kF32, {1, 32, 16, 16}, image)),
                      Input(RandomIntegers(DType::kF32, {8, 32, 3, 3}, 1, -1, 1))));
  Output("matmul", Matmul(Input(Filled(DType::kF32, {256, 256}, 4097)),
                          Input(Tabulate(DType::kF32, {256, 256}, identity))));
  Runner runner = Runner::Create(device(), LibraryPlan(), inputs()).value();
  EXPECT_THAT(EnginesOf(runner.plan()), SizeIs(2));
  Arrays out = runner.Launch().value();
  EXPECT_THAT(out["matmul"].ToDoubles(), Each(4097));
  int nans = 0;
  for (const double sum : out["conv"].ToDoubles()) {
    nans += std::isnan(sum);
    EXPECT_TRUE(std::isnan(sum) || std::fmod(sum, 4097) == 0) << sum;
  }
  EXPECT_EQ(nans, 8 * 3 * 3);
}

TEST_P(LibraryTest, AttendsWithGroupedHeadsCausalityAndMasks) {
  const auto attend = [&](DType t, int64_t queries, const AttentionOptions& options) {
    Check(Attention(Random(t, {1, 2, queries, 16}), Random(t, {1, 1, 24, 16}),
                    Random(t, {1, 1, 24, 16}), options));
  };
  const auto first_row_hidden = [](int64_t i) { return i < 24 || i % 5 == 0 ? -kInf : 0.5; };
  attend(DType::kBF16, 9, {});
  attend(DType::kF16, 24, {.causal = true});
  attend(DType::kBF16, 9, {.causal = true, .query_offset = 15});
  attend(DType::kF16, 9, {.mask = Input(Tabulate(DType::kF16, {9, 24}, first_row_hidden))});
  RunAllWith("cuDNN");
}

TEST_P(LibraryTest, PlansThatCudnnCompiledAreRecalledFromDisk) {
  const DType t = DType::kF16;
  Check(Attention(Random(t, {1, 1, 8, 32}), Random(t, {1, 1, 8, 32}), Random(t, {1, 1, 8, 32})));
  const std::filesystem::path folder = testing::TempDir() + absl::StrCat("/plans", getpid());
  const auto run = [&] {
    const Device own = Device::Cuda(0, {.cache = {.directory = folder}}).value();
    return Runner::Create(own, LibraryPlan(), inputs()).value().Launch().value()["y0"];
  };
  // The tally grows with whatever is stored.
  const auto stored = [&] { return std::filesystem::file_size(folder / "fusegraph.tally"); };
  const Array first = run();
  const auto stored_by_first = stored();
  EXPECT_THAT(run(), ArrayIs(first));
  EXPECT_EQ(stored(), stored_by_first);
  std::filesystem::remove_all(folder);
}

// These plans share kernels, which need the more shared memory the further the keys are split.
TEST_P(LibraryTest, APlanStillRunsAfterOthersWereCompiled) {
  const DType t = DType::kF16;
  std::vector<std::pair<Executable, Arrays>> compiled;
  for (const auto [batch, keys] : {std::pair(1, 32768), std::pair(8, 4096), std::pair(32, 1024)}) {
    const Tensor threes = Input(Filled(t, {batch, 8, keys, 128}, 3));
    Output("y", Attention(Input(Filled(t, {batch, 32, 1, 128}, 0)), threes, threes));
    compiled.emplace_back(device().Compile(LibraryPlan()).value(), inputs());
    Reset();
  }
  for (const auto& [executable, arrays] : compiled) {
    for (const bool use_cuda_graph : {true, false}) {
      FG_ASSERT_OK_AND_ASSIGN(
          runner, Runner::Create(device(), executable, arrays, {.use_cuda_graph = use_cuda_graph}));
      EXPECT_THAT(EnginesOf(runner.plan()), testing::ElementsAre(StartsWith("cuDNN")));
      FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
      EXPECT_THAT(out["y"].ToDoubles(), Each(3));
    }
  }
}

TEST_P(LibraryTest, AttentionThatCudnnWouldGetWrongIsRefused) {
  const DType t = DType::kBF16;
  Check(Attention(Random(t, {1, 1, 8, 16}), Random(t, {1, 1, 8, 16}), Random(t, {1, 1, 8, 16}),
                  {.mask = Input(Filled(t, {8, 8}, -0x1.fep127))}));
  EXPECT_THAT(EnginesOf(RunEveryWay(LibraryPlan())), Each(Not(StartsWith("cuDNN"))));
}

TEST_P(LibraryTest, OtherAlgorithmsAreRightUntilThereAreNoMore) {
  const DType t = DType::kF16;
  Check(Matmul(Random(t, {32, 64}), Random(t, {64, 32})));
  Check(Conv(Random(t, {1, 8, 8, 8}), Random(t, {8, 8, 3, 3})));
  for (const int algorithm : {1, 2}) RunEveryWay(WithAlgorithm(LibraryPlan(), algorithm));
  EXPECT_THAT(device().Compile(WithAlgorithm(LibraryPlan(), 1000)).status(),
              absl_testing::StatusIs(absl::StatusCode::kOutOfRange, HasSubstr("algorithms")));
}

TEST_P(LibraryTest, ThreadsThatShareTheLibrariesPlansCompileAndLaunchAtOnce) {
  const DType t = DType::kF16;
  // cuDNN spreads groups over streams of its own.
  const Tensor x = Conv(Random(t, {1, 32, 10, 10}), Random(t, {64, 16, 3, 3}), {.groups = 2});
  Check(Matmul(Tanh(x), Random(t, {8, 16})));
  const Plan plan = LibraryPlan();
  Runner first = Runner::Create(device(), plan, inputs()).value();
  const Array want = first.Launch().value()["y0"];
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      FG_ASSERT_OK_AND_ASSIGN(
          runner, Runner::Create(device(), plan, inputs(), {.use_cuda_graph = id % 2 == 0}));
      for (int round = 0; round < 10; ++round) {
        ABSL_ASSERT_OK(runner.Rebind(inputs(), round % 3 == 0 ? Misalign::kAll : Misalign::kNone));
        FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
        EXPECT_THAT(out["y0"], ArrayIs(want));
      }
    });
  }
}

}  // namespace
}  // namespace fusegraph::test

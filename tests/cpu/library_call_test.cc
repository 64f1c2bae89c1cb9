// The CPU's library calls, at sizes that cross their blocks. Sums of small integers are exact in
// any order, so they are compared with generated kernels, which other tests hold to the oracle.

#include <set>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/dice.h"
#include "hwy/targets.h"

namespace fusegraph::test {
namespace {

using planner::LibraryCall;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;

constexpr DType kFloats[] = {DType::kF32, DType::kF16, DType::kBF16};

std::vector<std::string> EnginesOf(const Plan& plan) {
  std::vector<std::string> engines;
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    if (const auto* call = std::get_if<LibraryCall>(&step.work)) engines.push_back(call->engine);
  }
  return engines;
}

class LibraryCallTest : public testing::Test {
 protected:
  ~LibraryCallTest() override { hwy::SetSupportedTargetsForTest(0); }

  Array Small(DType dtype, const Dims& dims) { return RandomIntegers(dtype, dims, ++seed_, -2, 2); }

  Tensor Input(const Array& values, const LayoutOptions& layout = {}) {
    const std::string name = "x" + std::to_string(inputs_.size());
    inputs_[name] = values;
    return builder_.Input(name, values.dtype(), values.dims(), layout);
  }

  Tensor Constant(const Array& values) { return builder_.Constant(values); }

  // Ends the graph; `Input` then starts another.
  void Finish(const Tensor& y) {
    builder_.Output("y", y);
    graph_ = builder_.Build().value();
    builder_ = GraphBuilder();
    arguments_ = std::exchange(inputs_, {});
  }

  Plan PlanWith(int algorithm) const {
    planner::Program program = planner::ProgramOf(MakePlan(*graph_, device_.target()).value());
    for (planner::Step& step : program.steps) {
      if (auto* call = std::get_if<LibraryCall>(&step.work)) call->algorithm = algorithm;
    }
    return planner::AsPlan(std::move(program));
  }

  Array Generated() const {
    const Plan plan =
        MakePlan(*graph_, device_.target(), {.disabled = {PlanFeature::kLibraries}}).value();
    return Runner::Create(device_, plan, arguments_).value().Launch().value()["y"];
  }

  // Runs each algorithm on misaligned memory, and gives their engines.
  std::vector<std::string> CheckEveryAlgorithm(const Tensor& y, const Tolerance& tolerance = {}) {
    Finish(y);
    const Array expected = Generated();
    std::vector<std::string> engines;
    for (int algorithm = 0;; ++algorithm) {
      auto runner =
          Runner::Create(device_, PlanWith(algorithm), arguments_, {.misalign = Misalign::kAll});
      if (absl::IsOutOfRange(runner.status())) return engines;
      EXPECT_THAT(runner.value().Launch().value()["y"], ArrayNear(expected, tolerance))
          << runner->plan();
      if (EnginesOf(runner->plan()).empty()) return engines;
      engines.push_back(EnginesOf(runner->plan()).front());
    }
  }

  const Device& device() const { return device_; }
  const Arrays& arguments() const { return arguments_; }

 private:
  const Device device_ = Device::Cpu({.threads = 3}).value();
  uint64_t seed_ = 0;
  GraphBuilder builder_;
  Arrays inputs_;
  std::optional<Graph> graph_;
  Arrays arguments_;
};

TEST_F(LibraryCallTest, MatmulsCrossEveryKindOfBlock) {
  struct Sizes {
    int64_t rows, depth, columns;
  };
  for (const int64_t targets : {int64_t{0}, int64_t{HWY_STATIC_TARGET}}) {
    hwy::SetSupportedTargetsForTest(targets);
    for (const auto [m, k, n] : {Sizes{1, 1101, 443}, {263, 9, 317}, {7, 3203, 63}}) {
      for (const DType dtype : kFloats) {
        // The wide result is not rounded, so it is exact whatever is fused.
        const Tensor product = Linear(
            Input(Small(dtype, {m, k}), {.strides = {k + 3, 1}}), Constant(Small(dtype, {n, k})),
            {.bias = Input(Small(dtype, {n})), .output_dtype = DType::kF32});
        EXPECT_THAT(CheckEveryAlgorithm(Relu(product + Input(Small(DType::kF32, {m, n})))),
                    testing::Contains(StartsWith("oneDNN")));
      }
    }
  }
}

TEST_F(LibraryCallTest, BatchesAreSharedAmongThreadsOrTakenInTurn) {
  for (const DType dtype : kFloats) {
    for (const int64_t batches : {2, 6}) {
      const Tensor a = Transpose(Input(Small(dtype, {batches, 70, 90})), {0, 2, 1});
      EXPECT_THAT(CheckEveryAlgorithm(Matmul(a, Input(Small(dtype, {batches, 70, 75})))),
                  ElementsAre(StartsWith("oneDNN")));
    }
  }
}

TEST_F(LibraryCallTest, ConvolutionsOfRandomGeometry) {
  Dice dice(1);
  std::set<std::string> libraries;
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    const DType dtype = kFloats[trial % 3];
    const int64_t rank = dice.Between(1, 3);
    const int64_t groups = trial % 5 == 4 ? 2 : 1;
    const int64_t channels = trial % 8 == 0 ? 400 : dice.Between(1, 9);
    Dims x = {dice.Between(1, 2), groups * channels};
    Dims filters = {2 * dice.Between(30, 33), channels};
    ConvOptions options = {.bias = Input(Small(dtype, {filters[0]})), .groups = groups};
    for (int axis = 0; axis < rank; ++axis) {
      filters.push_back(dice.Between(1, rank == 3 ? 2 : 3));
      options.strides.push_back(dice.Between(1, 3));
      options.dilations.push_back(dice.Between(1, 2));
      options.padding.push_back({dice.Between(0, 2), dice.Between(0, 2)});
      x.push_back(dice.Between(5, rank == 3 ? 5 : 9));
    }
    const Array weights = Small(dtype, filters);
    const Tensor y =
        Conv(Input(Small(dtype, x)), trial % 4 == 3 ? Input(weights) : Constant(weights), options);
    for (const std::string& engine : CheckEveryAlgorithm(Relu(y))) {
      libraries.insert(engine.substr(0, engine.find_first_of(", ")));
    }
  }
  EXPECT_THAT(libraries, ElementsAre("Highway", "oneDNN"));
}

TEST_F(LibraryCallTest, NarrowGroupsOfRandomGeometry) {
  Dice dice(2);
  std::set<std::string> engines;
  for (int trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(trial);
    hwy::SetSupportedTargetsForTest(trial % 4 == 3 ? HWY_STATIC_TARGET : 0);
    const DType dtype = kFloats[trial % 3];
    const int64_t rank = dice.Between(1, 3);
    const int64_t width = dice.Of({1, 1, 1, 2, 4, 8});
    const int64_t groups = dice.OneIn(6) ? 500 / width : dice.Between(2, 37);
    Dims x = {dice.Between(1, 2), groups * width};
    Dims filters = {x[1], width};
    ConvOptions options = {.groups = groups, .output_dtype = trial % 2 == 0 ? dtype : DType::kF32};
    if (!dice.OneIn(3)) options.bias = Input(Small(dtype, {x[1]}));
    for (int axis = 0; axis < rank; ++axis) {
      const bool is_last = axis + 1 == rank;
      filters.push_back(is_last ? dice.Of({1, 3, 3, 4, 5, 7}) : dice.Between(1, 3));
      options.strides.push_back(dice.Of({1, 1, 2, 3}));
      options.dilations.push_back(dice.OneIn(5) ? 2 : 1);
      options.padding.push_back({dice.Between(0, 4), dice.Between(0, 4)});
      x.push_back((filters.back() - 1) * options.dilations.back() +
                  dice.Between(1, is_last ? 40 : 2));
    }
    Tensor y = Conv(Input(Small(dtype, x)), Constant(Small(dtype, filters)), options);
    if (trial % 2 == 1) {
      // A channels-last residual.
      Dims strides = {0, 1};
      for (int64_t axis = rank + 1, step = x[1]; axis > 1; step *= y.dims()[axis--]) {
        strides.insert(strides.begin() + 2, step);
      }
      strides[0] = strides[2] * y.dims()[2];
      y = Relu(y + Input(Small(DType::kF32, y.dims()), {.strides = strides}));
    }
    for (const std::string& engine : CheckEveryAlgorithm(y)) engines.insert(engine);
  }
  EXPECT_THAT(engines, testing::Contains("Highway, direct"));
}

TEST_F(LibraryCallTest, PanelsAreAsNarrowAsTheColumnsNeed) {
  std::set<std::string> engines;
  for (const int64_t columns : {8, 9, 16, 24, 40, 72, 96, 128}) {
    for (const int64_t rows : {1, 47}) {
      const Tensor y = Linear(Input(Small(DType::kF32, {rows, 300})),
                              Constant(Small(DType::kF32, {columns, 300})));
      engines.insert(
          CheckEveryAlgorithm(Clip(y + Input(Small(DType::kF32, y.dims())), 0, 6)).front());
      EXPECT_EQ(PlanWith(0).num_kernels(), 1);
    }
  }
  EXPECT_THAT(engines, testing::Each(StartsWith("Highway, panels")));
  EXPECT_GT(engines.size(), 1);
}

// oneDNN's code for AMX is reported to get this wrong.
TEST_F(LibraryCallTest, AStridedConvolutionWithOneColumn) {
  for (const int64_t width : {3, 4, 5}) {
    const Tensor y = Conv(Input(Small(DType::kBF16, {2, 32, 6, 6, width})),
                          Input(Small(DType::kBF16, {32, 32, 3, 3, 3})), {.strides = {3}});
    EXPECT_THAT(CheckEveryAlgorithm(y), ElementsAre(testing::Not(HasSubstr("amx"))));
  }
}

// oneDNN's code for AMX crashes on these.
TEST_F(LibraryCallTest, AConvolutionWhoseTapsStraddleAShortAxis) {
  for (const int64_t stride : {1, 3}) {
    const Tensor y =
        Conv(Input(Small(DType::kBF16, {1, 32, 1, 34})), Input(Small(DType::kBF16, {8, 32, 3, 3})),
             {.strides = {stride, 1}, .dilations = {2}, .padding = {{1, 3}, {0, 0}}});
    EXPECT_THAT(CheckEveryAlgorithm(y), ElementsAre(testing::Not(HasSubstr("amx"))));
  }
}

TEST_F(LibraryCallTest, EpiloguesKeepTheSpecialValuesOfTheirOps) {
  const std::vector<double> values = {kNan, -kInf, kInf, -1e30, -9, -0.5, 0, 3, 1.7, 11};
  const Array bias =
      Tabulate(DType::kF32, {64}, [&](int64_t i) { return values[i % values.size()]; });
  using Function = Tensor (*)(const Tensor&);
  const Function activations[] = {
      [](const Tensor& x) { return Relu(x); },
      [](const Tensor& x) { return Gelu(x); },
      [](const Tensor& x) { return GeluTanh(x); },
      [](const Tensor& x) { return Swish(x); },
      [](const Tensor& x) { return x * Sigmoid(x); },
      [](const Tensor& x) { return Relu(x, {.upper_clip = 6}); },
      [](const Tensor& x) { return x * Clip(x * (1.0 / 6) + 0.5, 0, 1); }};
  for (const Function activation : activations) {
    const Tensor x = Linear(Input(Filled(DType::kF32, {5, 8}, 0)),
                            Constant(Small(DType::kF32, {64, 8})), {.bias = Input(bias)});
    const Tensor y = activation(x);
    EXPECT_THAT(CheckEveryAlgorithm(y), ElementsAre(StartsWith("Highway"), StartsWith("oneDNN")));
    EXPECT_EQ(PlanWith(0).num_kernels(), 1);
  }
}

TEST_F(LibraryCallTest, AttentionCrossesBlocksOfQueriesAndKeys) {
  constexpr int64_t kKeys = 205;
  int turn = 0;
  for (const int64_t targets : {int64_t{0}, int64_t{HWY_STATIC_TARGET}}) {
    hwy::SetSupportedTargetsForTest(targets);
    for (const int64_t queries : {1, 2, 71}) {
      for (const DType mask : {DType::kBool, DType::kF16, DType::kF32, DType::kF64}) {
        const DType dtype = kFloats[++turn % 3];
        // The second sequence has NaN past its length, and its first query sees nothing.
        const auto cache = [&](int64_t size) {
          const Array values = RandomReals(dtype, {2, 2, kKeys, size}, size);
          return Input(Tabulate(dtype, values.dims(), [&](int64_t i) {
            const Dims at = CoordinatesOf(i, values.dims());
            return at[0] == 1 && at[2] >= 40 ? Scalar(kNan) : values[i];
          }));
        };
        const Tensor y = Attention(
            Input(RandomReals(dtype, {2, 4, queries, 19}, 1, -4, 4)), cache(19), cache(37),
            {.softcap = turn % 2 * 3.0,
             .mask = Input(RandomIntegers(mask, {2, 1, queries, kKeys}, 2, 0, 1)),
             .causal = true,
             .query_offset = Input(MakeVector(DType::kI32, {kKeys - queries, -1})),
             .key_length = Input(MakeVector(DType::kI32, {kKeys + 9, 40}))});
        EXPECT_THAT(CheckEveryAlgorithm(y, {.absolute = dtype == DType::kF32 ? 2e-6 : 1e-2}),
                    ElementsAre(HasSubstr("Highway")));
      }
    }
  }
}

TEST_F(LibraryCallTest, WeightsThatAGuardZeroesStillMeetTheValues) {
  for (const int64_t queries : {1, 20}) {
    const Array values = Tabulate(DType::kF32, {1, 1, 100, 4}, [](int64_t i) {
      return i == 1 ? kNan : i == 398 ? kInf : 1.0;
    });
    const Tensor weights =
        Softmax(Matmul(Input(Filled(DType::kF32, {1, 1, queries, 8}, kNan)),
                       SwapAxes(Input(Small(DType::kF32, {1, 1, 100, 8})), 2, 3)));
    EXPECT_THAT(CheckEveryAlgorithm(Matmul(Where(IsNan(weights), 0, weights), Input(values))),
                ElementsAre(StartsWith("Highway")));
  }
}

TEST_F(LibraryCallTest, AllShapesShareOnePackedForm) {
  const Array matrix = Small(DType::kF32, {256, 128});
  const Array filters = Small(DType::kF32, {128, 64, 3, 3});
  const auto forms = [&](int algorithm, auto layer) {
    std::set<planner::Constant::Key> keys;
    std::vector<Executable> executables;
    for (const int64_t size : {1, 2, 7, 14, 20, 33}) {
      Finish(layer(size));
      executables.push_back(device().Compile(PlanWith(algorithm)).value());
      for (const planner::Constant& constant :
           planner::ProgramOf(executables.back().plan()).constants) {
        if (std::holds_alternative<planner::Constant::Packed>(constant.origin)) {
          keys.insert(constant.key);
        }
      }
    }
    return keys;
  };
  const auto linear = [&](int64_t rows) {
    return Linear(Input(Small(DType::kF32, {rows, 128})), Constant(matrix));
  };
  const auto conv = [&](int64_t side) {
    return Conv(Input(Small(DType::kF32, {1, 64, side, side})), Constant(filters),
                {.padding = {{1, 1}}});
  };
  EXPECT_THAT(forms(0, linear), SizeIs(1));
  EXPECT_THAT(forms(1, linear), SizeIs(1));
  EXPECT_THAT(forms(0, conv), SizeIs(1));
}

TEST_F(LibraryCallTest, WhatIsRefusedRunsInGeneratedKernels) {
  const auto square = [&](DType dtype, const Dims& dims) {
    return Matmul(Input(Small(dtype, dims)), Input(Small(dtype, dims)));
  };
  EXPECT_THAT(CheckEveryAlgorithm(square(DType::kF64, {40, 40})), IsEmpty());
  EXPECT_THAT(CheckEveryAlgorithm(square(DType::kF32, {100, 3, 3})), IsEmpty());
}

TEST_F(LibraryCallTest, InstancesOfOneExecutableRunAtOnce) {
  const Tensor hidden =
      Matmul(Input(Small(DType::kF32, {90, 100})), Constant(Small(DType::kF32, {100, 128})));
  Finish(Matmul(hidden, Input(Small(DType::kF32, {128, 70}))));
  const Array expected = Generated();
  const Executable executable = device().Compile(PlanWith(0)).value();
  ASSERT_THAT(EnginesOf(executable.plan()),
              ElementsAre(StartsWith("Highway"), StartsWith("oneDNN")));

  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Instance instance = executable.Instantiate().value();
      const Buffer x0 = device().Upload(arguments().at("x0")).value();
      const Buffer x1 = device().Upload(arguments().at("x1")).value();
      for (int launch = 0; launch < 10; ++launch) {
        const Buffer y = device().Upload(Filled(DType::kF32, expected.dims(), kNan)).value();
        ABSL_ASSERT_OK(instance.Launch({{"x0", x0}, {"x1", x1}, {"y", y}}));
        EXPECT_THAT(device().Download(y, executable.plan().arguments().back()).value(),
                    ArrayIs(expected));
      }
    });
  }
}

}  // namespace
}  // namespace fusegraph::test

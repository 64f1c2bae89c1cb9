#include "fusegraph/backend/cpu/tile/unrolling.h"

#include <utility>
#include <variant>

#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

// Checks the results of `layer` against the oracle, and tells whether it was unrolled.
bool Unrolls(const Dims& strides, absl::FunctionRef<Tensor(const Tensor&)> layer) {
  const Dims dims = {1, 20, 11, 13};
  const Array reals = RandomReals(DType::kF32, dims, 1);
  const Arrays inputs = {{"x", Tabulate(DType::kF32, dims, [&](int64_t i) {
                            return i == 500 ? Scalar(kNan) : reals[i];
                          })}};
  GraphBuilder b;
  b.Output("y", layer(b.Input("x", DType::kF32, dims, {.strides = strides})));
  const Graph graph = b.Build().value();
  Runner runner = Runner::Create(Device::Cpu({.threads = 3}).value(), graph, inputs).value();
  EXPECT_EQ(DescribeViolations(runner.Launch().value(), AskOracle(graph, inputs)), "");

  bool unrolled = false;
  for (const planner::Step& step : planner::ProgramOf(runner.plan()).steps) {
    for (const planner::Kernel::Part& part : std::get<planner::Kernel>(step.work).parts) {
      unrolled |= cpu::UnrollWindows(part.nest).has_value();
    }
  }
  return unrolled;
}

TEST(UnrollingTest, SmallWindowsAreWrittenOutInEitherLayout) {
  const PoolOptions options = {.strides = {2}, .padding = {{1, 1}}};
  for (const Dims& strides : {Dims{}, Dims{2860, 1, 260, 20}}) {
    EXPECT_TRUE(Unrolls(strides, [&](const Tensor& x) { return MaxPool(Relu(x), {3}, options); }));
    EXPECT_TRUE(Unrolls(strides, [&](const Tensor& x) { return AveragePool(x, {3, 2}, options); }));
  }
}

TEST(UnrollingTest, SoAreShortAxes) {
  EXPECT_TRUE(Unrolls({}, [](const Tensor& x) { return Sum(Reshape(x, {-1, 5}), {1}); }));
  EXPECT_TRUE(Unrolls({}, [](const Tensor& x) { return Max(Reshape(x, {-1, 5, 4}), {1}); }));
}

TEST(UnrollingTest, BagsOfGatheredRowsAreSummedWhateverTheirSize) {
  for (const auto [bag, width] : {std::pair(3, 13), {8, 32}, {70, 9}, {2, 1500}}) {
    for (const DType dtype : {DType::kF32, DType::kF16}) {
      const Arrays inputs = {{"table", RandomReals(dtype, {50, width}, 1)},
                             {"ids", RandomIntegers(DType::kI64, {37, bag}, 2, -50, 49)}};
      GraphBuilder b;
      const Tensor table = b.Input("table", dtype, {50, width});
      b.Output("y", Sum(Gather(table, b.Input("ids", DType::kI64, {37, bag})), {1}));
      const Graph graph = b.Build().value();
      Runner runner = Runner::Create(Device::Cpu({.threads = 3}).value(), graph, inputs).value();
      EXPECT_EQ(DescribeViolations(runner.Launch().value(), AskOracle(graph, inputs)), "");
    }
  }
}

TEST(UnrollingTest, LargeWindowsStayReductions) {
  EXPECT_FALSE(Unrolls({}, [](const Tensor& x) { return MaxPool(x, {8}, {.strides = {1}}); }));
}

}  // namespace
}  // namespace fusegraph::test

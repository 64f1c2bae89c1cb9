#include "fusegraph/backend/cpu/tile/index_set_splitting.h"

#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

using Tensors = std::vector<Tensor>;

// Checks the results of `layer` against the oracle, and counts the elements that it loads.
int64_t ElementsLoaded(const std::vector<Dims>& parts,
                       absl::FunctionRef<Tensor(const Tensors&)> layer) {
  GraphBuilder b;
  Arrays inputs;
  Tensors tensors;
  for (const Dims& dims : parts) {
    const std::string name = absl::StrCat("x", tensors.size());
    inputs[name] = RandomReals(DType::kF32, dims, tensors.size());
    tensors.push_back(b.Input(name, DType::kF32, dims));
  }
  b.Output("y", layer(tensors));
  const Graph graph = b.Build().value();
  Runner runner = Runner::Create(Device::Cpu({.threads = 3}).value(), graph, inputs).value();
  EXPECT_EQ(DescribeViolations(runner.Launch().value(), AskOracle(graph, inputs)), "");

  int64_t loaded = 0;
  for (const planner::Step& step : planner::ProgramOf(runner.plan()).steps) {
    for (const planner::Kernel::Part& part : std::get<planner::Kernel>(step.work).parts) {
      for (const planner::LoopNest& piece : cpu::SplitIndexSet(part.nest)) {
        loaded += piece.Count(planner::Instruction::Kind::kLoad) * piece.rows() * piece.columns();
      }
    }
  }
  return loaded;
}

TEST(IndexSetSplittingTest, AConcatenationLoadsEachElementOnce) {
  for (const int axis : {0, 1, 2}) {
    for (const int count : {2, 5, 16, 17, 40}) {
      std::vector<Dims> parts(count, {9, 11, 37});
      int64_t elements = 0;
      for (int i = 0; i < count; ++i) {
        parts[i][axis] += i;
        elements += ir::NumElements(parts[i]);
      }
      EXPECT_EQ(ElementsLoaded(parts, [&](const Tensors& x) { return Concat(x, axis); }), elements)
          << count << " parts on axis " << axis;
    }
  }
}

TEST(IndexSetSplittingTest, PiecesOfLargeNestsTakeTurnsAndCopyLongRuns) {
  const auto joined = [](const Tensors& x) { return Concat(x, 1); };
  EXPECT_EQ(ElementsLoaded({{5, 17000}, {5, 3}, {5, 4500}, {5, 33000}}, joined), 5 * 54503);
  EXPECT_EQ(ElementsLoaded({{3001, 32}, {3001, 5}, {3001, 60}}, joined), 3001 * 97);
}

TEST(IndexSetSplittingTest, NestedConcatenationsAreCutAlongBothAxes) {
  const auto blocks = [](const Tensors& x) {
    return Relu(Concat({Concat({x[0], Exp(x[1])}, 1), Concat({x[2], x[3]}, 1)}, 0));
  };
  EXPECT_EQ(ElementsLoaded({{50, 70}, {50, 30}, {61, 45}, {61, 55}}, blocks), 111 * 100);
}

TEST(IndexSetSplittingTest, PartsMayBeOneElementWide) {
  const auto joined = [](const Tensors& x) { return Concat(x, 1); };
  EXPECT_EQ(ElementsLoaded({{300, 1}, {300, 64}, {300, 1}, {300, 40}}, joined), 300 * 106);
}

TEST(IndexSetSplittingTest, RowsThatAreReducedStayWhole) {
  const auto sums = [](int axis) {
    return [axis](const Tensors& x) { return Sum(Concat(x, 0), {axis}); };
  };
  const std::vector<Dims> parts(4, {40, 100});
  EXPECT_EQ(ElementsLoaded(parts, sums(1)), 160 * 100);
  EXPECT_EQ(ElementsLoaded(parts, sums(0)), 4 * 160 * 100);
}

}  // namespace
}  // namespace fusegraph::test

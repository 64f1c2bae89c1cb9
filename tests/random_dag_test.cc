// Seeded random graphs, at every fusion level, against the oracle and against each other.
// FUSEGRAPH_DAG_SEED and FUSEGRAPH_DAG_COUNT give the first seed and the number of graphs.

#include <algorithm>
#include <iostream>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/tests/support/deep_graph.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/dice.h"
#include "fusegraph/tests/support/graph_text.h"
#include "fusegraph/tests/support/oracle.h"
#include "fusegraph/tests/support/random_graph.h"
#include "fusegraph/tests/support/tensor_pool.h"

namespace fusegraph::test {
namespace {

using absl::StrCat;

// The seeds are dealt among this many test cases, which shards can run side by side.
constexpr int kHands = 4;

// Calls `check` with each seed of a hand until it has failed a few times.
void ForEachSeed(int hand, int64_t default_count, absl::FunctionRef<bool(uint64_t)> check) {
  const int64_t first = IntegerFromEnvironment("FUSEGRAPH_DAG_SEED", 0);
  const int64_t count = IntegerFromEnvironment("FUSEGRAPH_DAG_COUNT", default_count);
  int failures = 0;
  for (int64_t i = hand; i < count && failures < 3; i += kHands) {
    std::cout << first + i << ' ' << std::flush;  // After a crash, the last one is the culprit.
    if (!check(first + i)) ++failures;
  }
  std::cout << '\n';
}

RunOptions OptionsFor(uint64_t seed) {
  Dice dice(~seed);
  return {.misalign =
              dice.Of({Misalign::kNone, Misalign::kNone, Misalign::kAll, Misalign::kEveryOther}),
          .random = {.seed = dice.Bits(), .step = dice.OneIn(2) ? 0 : dice.Bits()},
          .use_cuda_graph = !dice.OneIn(8)};
}

// Each fusion level, from none on, and then a plan with some features off and some tensors cut.
std::vector<PlanOptions> PlansFor(const Graph& graph, uint64_t seed) {
  Dice dice(seed);
  PlanOptions steered = {.fusion = dice.OneIn(6) ? dice.Of(kAllFusions) : Fusion::kFull};
  for (const PlanFeature feature : AllPlanFeatures()) {
    if (dice.OneIn(4)) steered.disabled.push_back(feature);
  }
  for (const ir::NamedTensor& tensor : ir::DagOf(graph).names) {
    if (dice.OneIn(3)) steered.cuts.push_back(tensor.name);
  }
  return {{Fusion::kNone}, {Fusion::kPointwise}, {Fusion::kFull}, steered};
}

std::string Describe(const PlanOptions& plan, const RunOptions& run) {
  std::string text = StrCat("At fusion level ", NameOf(plan.fusion));
  for (const PlanFeature feature : plan.disabled) absl::StrAppend(&text, ", no ", NameOf(feature));
  for (const std::string& name : plan.cuts) absl::StrAppend(&text, ", cut at '", name, "'");
  return StrCat(text, run.misalign == Misalign::kNone ? "" : ", with misaligned pointers",
                run.use_cuda_graph ? "" : ", without a CUDA Graph");
}

// All that is needed to understand how the recipe's graph goes wrong. Empty if it does not.
std::string FindFault(const Device& device, const Recipe& recipe, const RunOptions& options) {
  const absl::StatusOr<RandomGraph> cooked = Cook(recipe);
  if (!cooked.ok()) return StrCat("The graph was refused: ", cooked.status().ToString());
  const auto& [graph, inputs] = *cooked;
  StrayIndex stray = StrayIndex::kNone;
  const Allowed allowed =
      AskOracle(graph, inputs, options.random.seed, options.random.step, &stray);

  Arrays unfused;
  for (const PlanOptions& plan_options : PlansFor(graph, options.random.seed)) {
    const absl::StatusOr<Plan> plan = MakePlan(graph, device.target(), plan_options);
    absl::StatusOr<Runner> runner =
        plan.ok() ? Runner::Create(device, *plan, inputs, options) : plan.status();
    const absl::StatusOr<Arrays> results = runner.ok() ? runner->Launch() : runner.status();
    std::string fault = StrCat(results.status().ToString(), "\n");
    if (absl::IsOutOfRange(results.status()) && stray != StrayIndex::kNone) continue;
    if (results.ok() && stray == StrayIndex::kCertain) {
      fault = "An index was out of range, but the launch did not fail.\n";
    } else if (results.ok()) {
      if (unfused.empty()) unfused = *results;
      fault = DescribeViolations(*results, allowed);
      if (fault.empty()) {
        fault = DescribeDisagreements(*results, unfused, allowed);
        if (fault.empty()) continue;
        fault = StrCat("Against the unfused plan: ", fault);
      }
    }
    if (plan.ok()) fault += (runner.ok() ? runner->plan() : *plan).ToString();
    return StrCat(DescribeGraph(graph, inputs), Describe(plan_options, options), ":\n", fault);
  }
  return "";
}

class RandomDagTest : public DeviceTest {
 protected:
  void CheckHand(int hand) {
    const int64_t on_cpu = kSlowBuild ? 160 : 2000;
    ForEachSeed(hand, on_gpu() ? 120 : on_cpu, [this](uint64_t seed) { return Check(seed); });
  }

 private:
  bool Check(uint64_t seed) {
    RunOptions options = OptionsFor(seed);
    std::string fault;
    const auto fails = [&](const Recipe& recipe) {
      const std::string found = FindFault(device(), recipe, options);
      if (!found.empty()) fault = found;
      return !found.empty();
    };
    Recipe whole = Recipe::FromSeed(seed);
    whole.max_elements = IntegerFromEnvironment("FUSEGRAPH_DAG_ELEMENTS", whole.max_elements);
    if (!fails(whole)) return true;

    // After a fault that ruins a CUDA context every graph fails, and shrinking would mislead.
    if (device().Synchronize().ok()) {
      const Recipe small = Shrink(whole, fails, on_gpu() ? 25 : 300);
      options.misalign = Misalign::kNone;
      fails(small);
    }
    ADD_FAILURE() << "FUSEGRAPH_DAG_SEED=" << seed << " FUSEGRAPH_DAG_COUNT=1 shrinks to\n"
                  << fault;
    return false;
  }
};
FG_TEST_ON_EVERY_DEVICE(RandomDagTest);

TEST_P(RandomDagTest, Hand0) { CheckHand(0); }
TEST_P(RandomDagTest, Hand1) { CheckHand(1); }
TEST_P(RandomDagTest, Hand2) { CheckHand(2); }
TEST_P(RandomDagTest, Hand3) { CheckHand(3); }

TEST_P(RandomDagTest, DeepGraphs) {
  const int64_t count =
      IntegerFromEnvironment("FUSEGRAPH_DEEP_COUNT", on_gpu() || kSlowBuild ? 1 : 6);
  for (int64_t seed = 0; seed < count; ++seed) {
    FG_ASSERT_OK_AND_ASSIGN(deep, DeepGraph(seed, kSlowBuild ? 200 : 1000));
    const Allowed allowed = AskOracle(deep.graph, deep.inputs);
    for (const Fusion fusion : {Fusion::kNone, Fusion::kFull}) {
      SCOPED_TRACE(StrCat("seed ", seed, " at fusion level ", NameOf(fusion)));
      FG_ASSERT_OK_AND_ASSIGN(out, RunGraph(device(), deep.graph, deep.inputs, {fusion}));
      ASSERT_EQ(DescribeViolations(out, allowed), "");
    }
  }
}

// A GPU's steps overlap, so its plans reuse memory under other rules than the CPU's.
TEST(RandomDagPlanTest, DeepGraphsHavePlansForAGpu) {
  int most_kernels = 0;
  for (uint64_t seed = 0; seed < (kSlowBuild ? 2 : 12); ++seed) {
    FG_ASSERT_OK_AND_ASSIGN(deep, DeepGraph(seed, 1000));
    for (const Fusion fusion : kAllFusions) {
      SCOPED_TRACE(StrCat("seed ", seed, " at fusion level ", NameOf(fusion)));
      FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(deep.graph, Target::Cuda(90), {fusion}));
      most_kernels = std::max(most_kernels, plan.num_kernels());
    }
  }
  EXPECT_GT(most_kernels, 3000);
}

// Hash tables iterate in another order each time, so this shows any decision that depends on it.
TEST(RandomDagPlanTest, PlanningForAGpuRepeatsExactly) {
  for (uint64_t seed = 0; seed < (kSlowBuild ? 20 : 500); ++seed) {
    FG_ASSERT_OK_AND_ASSIGN(cooked, Cook(Recipe::FromSeed(seed)));
    FG_ASSERT_OK_AND_ASSIGN(first, MakePlan(cooked.graph, Target::Cuda(90)));
    FG_ASSERT_OK_AND_ASSIGN(second, MakePlan(cooked.graph, Target::Cuda(90)));
    ASSERT_EQ(first.ToString(), second.ToString()) << "seed " << seed;
  }
}

// Needs NVRTC, but no GPU.
class RandomDagCompileTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, RandomDagCompileTest, testing::Range(0, kHands));

TEST_P(RandomDagCompileTest, CompilesForSm80AndSm90) {
  absl::Status unavailable;
  ForEachSeed(GetParam(), kSlowBuild ? 4 : 16, [&](uint64_t seed) {
    const RandomGraph cooked = Cook(Recipe::FromSeed(seed)).value();
    for (const int capability : {80, 90}) {
      const absl::StatusOr<Plan> plan = MakePlan(cooked.graph, Target::Cuda(capability));
      const absl::Status status =
          plan.ok() ? cuda::CompileWithoutGpu(*plan).status() : plan.status();
      if (absl::IsUnavailable(status)) {
        unavailable = status;
      } else if (!status.ok()) {
        ADD_FAILURE() << "FUSEGRAPH_DAG_SEED=" << seed << " FUSEGRAPH_DAG_COUNT=1 for sm_"
                      << capability << '\n'
                      << DescribeGraph(cooked.graph, cooked.inputs) << status;
      }
      if (!status.ok()) return false;
    }
    return true;
  });
  if (!unavailable.ok()) GTEST_SKIP() << unavailable.message();
}

// Without this, a change to the generator or the oracle could leave the tests above proving little.
TEST(RandomDagCoverageTest, GraphsAreVariedAndTheOracleIsSharp) {
  std::set<size_t> kinds;
  std::set<DType> dtypes;
  std::set<std::string> features;
  Sharpness sharpness;
  int strays = 0;
  for (uint64_t seed = 0; seed < 160; ++seed) {
    FG_ASSERT_OK_AND_ASSIGN(cooked, Cook(Recipe::FromSeed(seed)));
    const std::vector<bool> live = LiveNodes(cooked.graph);
    for (size_t id = 0; id < live.size(); ++id) {
      if (live[id]) kinds.insert(ir::DagOf(cooked.graph).nodes[id].kind.index());
    }
    for (const Argument& argument : cooked.graph.arguments()) {
      if (argument.access == Access::kWrite) dtypes.insert(argument.dtype);
      if (argument.access == Access::kReadWrite) features.insert("in place");
      if (argument.dims.empty()) features.insert("rank 0");
      if (argument.num_elements() == 0) features.insert("empty");
      if (argument.origin_bytes() > 0) features.insert("negative stride");
      const int64_t dense_bytes = argument.num_elements() * SizeOf(argument.dtype);
      if (argument.size_bytes() < dense_bytes) features.insert("overlap");
      if (argument.size_bytes() > dense_bytes) features.insert("gaps");
    }
    StrayIndex stray = StrayIndex::kNone;
    sharpness.Count(AskOracle(cooked.graph, cooked.inputs, 0, 0, &stray));
    strays += stray == StrayIndex::kNone ? 0 : 1;
  }
  // Only graphs with named dims have this one. Their random programs are in tests/shapes.
  EXPECT_TRUE(kinds.insert(ir::Node::Kind(ir::Size{}).index()).second);
  // Only the planner makes this one.
  EXPECT_TRUE(kinds.insert(ir::Node::Kind(ir::Linear{}).index()).second);
  // The oracle lacks these, which tests/ops checks against the standard library and by hand.
  for (const auto& kind : std::vector<ir::Node::Kind>{ir::Sort{}, ir::Scatter{}, ir::If{},
                                                      ir::While{}, ir::Carried{}, ir::Outcome{}}) {
    EXPECT_TRUE(kinds.insert(kind.index()).second);
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<ir::Node::Kind>);
  EXPECT_THAT(dtypes, testing::UnorderedElementsAreArray(OracleDTypes()));
  EXPECT_THAT(features, testing::UnorderedElementsAre("in place", "rank 0", "empty",
                                                      "negative stride", "overlap", "gaps"));
  EXPECT_THAT(strays, testing::AllOf(testing::Gt(0), testing::Lt(8)));
  EXPECT_GT(sharpness.exact, sharpness.elements * 80 / 100);
  EXPECT_LT(sharpness.unbounded, sharpness.elements * 5 / 100);
}

}  // namespace
}  // namespace fusegraph::test

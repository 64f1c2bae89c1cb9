// Comparing and profiling. Times are scripted wherever they are checked.

#include <chrono>
#include <string>
#include <vector>

#include "fusegraph/bench/measure/interleaved.h"
#include "fusegraph/bench/on_harness.h"
#include "fusegraph/tests/bench/fixture.h"
#include "nlohmann/json.hpp"

namespace fusegraph::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::DoubleEq;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr std::chrono::seconds kNoTime(0);

// In 4, 2 and 1 kernels.
void Block(GraphBuilder& b) {
  const Tensor x = b.Input("x", DType::kF32, {16, 64});
  b.Output("y", Softmax(Dropout(Exp(-x), {.ratio = 0.5})));
}

void Layers(GraphBuilder& b) {
  Tensor x = b.Input("x", DType::kF32, {32, 32});
  for (int layer = 0; layer < 3; ++layer) {
    x = b.Name("layer\x1b" + std::to_string(layer), Softmax(Tanh(x)));
  }
  b.Output("y", Sum(x, {0}));
}

class CompareTest : public DeviceTest {
 protected:
  Plan PlanOf(const Graph& graph, Fusion fusion = Fusion::kFull) const {
    return MakePlan(graph, device().target(), {.fusion = fusion}).value();
  }

  std::vector<NamedPlan> LevelsOf(const Graph& graph) const {
    std::vector<NamedPlan> plans;
    for (const Fusion fusion : {Fusion::kNone, Fusion::kPointwise, Fusion::kFull}) {
      plans.push_back({std::string(NameOf(fusion)), PlanOf(graph, fusion)});
    }
    return plans;
  }

  bench::Trial Mounted(bench::Harness& harness, const Plan& plan) const {
    return harness.Mount(device().Compile(plan).value()).value();
  }
};
FG_TEST_ON_EVERY_DEVICE(CompareTest);

TEST_P(CompareTest, GivesEveryColumnAndTheSameMasksUnderEachPlan) {
  FG_ASSERT_OK_AND_ASSIGN(comparison, ComparePlans(device(), LevelsOf(GraphOf(Block)),
                                                   {.inputs = {.seed = 7}, .time = kNoTime}));
  EXPECT_THAT(comparison.warnings, IsEmpty());
  const Json json = Json::parse(ToJson(comparison).value());
  EXPECT_EQ(json["version"], 1);
  EXPECT_GT(json["copy_bytes_per_second"], 0);
  std::vector<int> kernels;
  for (const Json& plan : json["plans"]) {
    kernels.push_back(plan["kernels"]);
    EXPECT_GE(plan["latency"]["launches"], 12);
    EXPECT_LE(plan["latency"]["low_seconds"], plan["latency"]["median_seconds"]);
    EXPECT_EQ(plan["latency_without_cuda_graph"].is_object(), on_gpu());
    EXPECT_LT(plan["largest_difference"], 1e-6);
    EXPECT_EQ(plan["outputs_agree"], true);
  }
  EXPECT_THAT(kernels, ElementsAre(4, 2, 1));
  EXPECT_GT(json["plans"][0]["bytes_moved"], json["plans"][2]["bytes_moved"]);
  EXPECT_GT(json["plans"][0]["workspace_bytes"], json["plans"][2]["workspace_bytes"]);
  EXPECT_EQ(ToText(comparison).value().find("no CUDA Graph") != std::string::npos, on_gpu());
}

TEST_P(CompareTest, CallsATieATieOnAMachineThatSlowsDown) {
  const Graph graph = GraphOf(Block);
  ScriptedHarness harness(device(), graph);
  harness.seconds_of = [&](const Plan& plan) {
    return (plan.num_kernels() == 4 ? 400e-6 : 100e-6) * (1 + harness.now);
  };
  std::vector<NamedPlan> plans = LevelsOf(graph);
  plans[2].name = "<b>\x1b\xff";
  FG_ASSERT_OK_AND_ASSIGN(comparison, bench::CompareOn(harness, plans, 0.5));
  EXPECT_THAT(comparison.rows[0].within_noise_of, IsEmpty());
  EXPECT_THAT(comparison.rows[1].within_noise_of, ElementsAre(2));
  EXPECT_NEAR(comparison.rows[2].speedup, 4, 0.15);
  EXPECT_EQ(comparison.rows[2].cuda_graph_within_noise, on_gpu());
  EXPECT_THAT(ToText(comparison).value(),
              HasSubstr(R"('<b>\x1b\xff' is within the noise of 'pointwise')"));
  EXPECT_EQ(Json::parse(ToJson(comparison).value())["plans"][2]["name"], "<b>\x1b\uFFFD");
  FG_ASSERT_OK_AND_ASSIGN(page, ToHtml(comparison, {.title = "title"}));
  EXPECT_THAT(page, AllOf(HasSubstr("pointwise"), HasSubstr("speed-up"), Not(HasSubstr("<b>\\"))));
}

TEST_P(CompareTest, TurnsRotateAndTheWarmUpDoesNotCount) {
  const Graph graph = GraphOf(Block);
  ScriptedHarness harness(device(), graph);
  std::vector<int> order;
  harness.seconds_of = [&](const Plan& plan) {
    order.push_back(plan.num_kernels());
    return order.size() <= 2 ? 9.0 : 1.0;
  };
  bench::Trial unfused = Mounted(harness, PlanOf(graph, Fusion::kNone));
  bench::Trial fused = Mounted(harness, PlanOf(graph));
  FG_ASSERT_OK_AND_ASSIGN(series, bench::TimeInterleaved(harness, {&unfused, &fused}, 3, 0));
  EXPECT_THAT(order, ElementsAre(4, 1, 4, 1, 1, 4, 4, 1));
  EXPECT_THAT(series[0].launches, ElementsAre(1, 1, 1));
}

TEST_P(CompareTest, APlanThatWritesNothingCannotPassOffAnothersResults) {
  const Graph graph = GraphOf(Block);
  ScriptedHarness harness(device(), graph);
  harness.is_broken = [](const Plan& plan) { return plan.num_kernels() == 2; };
  FG_ASSERT_OK_AND_ASSIGN(comparison, bench::CompareOn(harness, LevelsOf(graph), 0));
  EXPECT_FALSE(comparison.rows[1].outputs_agree);
  EXPECT_EQ(comparison.rows[1].largest_difference, kInf);
  EXPECT_TRUE(comparison.rows[2].outputs_agree);
  EXPECT_THAT(ToText(comparison).value(), HasSubstr("Warning: under 'pointwise', 'y' differs"));
}

TEST_P(CompareTest, InPlaceStateIsPrivateAndStartsAfreshEachTime) {
  const Graph graph = GraphOf([](GraphBuilder& b) {
    const Tensor state = b.Input("state", DType::kF32, {3});
    b.Assign(state, state * 100 + 1);
  });
  FG_ASSERT_OK_AND_ASSIGN(mine, device().Upload(MakeVector(DType::kF32, {1, 2, 3})));
  const BenchInputs inputs = {.buffers = {{"state", mine}}};
  FG_ASSERT_OK_AND_ASSIGN(harness, bench::Harness::Create(device(), graph.arguments(), inputs));
  bench::Trial trial = Mounted(harness, PlanOf(graph));
  ABSL_ASSERT_OK(harness.Time(trial));
  ABSL_ASSERT_OK(harness.TimeSteps(trial));
  FG_ASSERT_OK_AND_ASSIGN(outputs, harness.Run(trial));
  EXPECT_THAT(outputs[0], ValuesAre({101, 201, 301}));

  FG_ASSERT_OK_AND_ASSIGN(comparison, ComparePlans(device(), LevelsOf(graph),
                                                   {inputs, /*cold_cache=*/on_gpu(), kNoTime}));
  EXPECT_EQ(comparison.rows[2].largest_difference, 0);
  ABSL_ASSERT_OK(ProfilePlan(device(), PlanOf(graph), {inputs, kNoTime}));
  FG_ASSERT_OK_AND_ASSIGN(after, device().Download(mine, graph.arguments()[0]));
  EXPECT_THAT(after, ValuesAre({1, 2, 3}));
}

TEST_P(CompareTest, LaysGivenArraysOutAsTheGraphAsks) {
  const Graph graph = GraphOf([](GraphBuilder& b) {
    b.Output("y", b.Input("x", DType::kI32, {2, 3}, {.strides = {-1, 4}}) + 10);
    b.Output("none", -b.Input("empty", DType::kF32, {0}));
  });
  const BenchInputs inputs = {{{"x", MakeArray(DType::kI32, {2, 3}, {1, 2, 3, 4, 5, 6})}}};
  FG_ASSERT_OK_AND_ASSIGN(harness, bench::Harness::Create(device(), graph.arguments(), inputs,
                                                          /*cold_cache=*/true));
  bench::Trial trial = Mounted(harness, PlanOf(graph));
  FG_ASSERT_OK_AND_ASSIGN(whole, harness.Run(trial));
  EXPECT_THAT(whole[1], ValuesAre({11, 12, 13, 14, 15, 16}));
  FG_ASSERT_OK_AND_ASSIGN(sampled, harness.Run(trial, 3));
  EXPECT_THAT(sampled[1], ValuesAre({11, 13, 16}));
}

TEST_P(CompareTest, RefusesWhatCannotBeCompared) {
  const std::vector<NamedPlan> plans = LevelsOf(GraphOf(Block));
  const auto with = [&](const BenchInputs& inputs) {
    return ComparePlans(device(), plans, {inputs}).status();
  };
  const Array small = MakeVector(DType::kF32, {1});
  EXPECT_THAT(with({{{"y", small}}}), IsRefusal("no input 'y'"));
  EXPECT_THAT(with({{{"x", small}}}), IsRefusal("'x' must be f32[16, 64], not f32[1]"));
  EXPECT_THAT(with({.buffers = {{"x", {}}}}), IsRefusal("'x' needs 4096 bytes"));
  EXPECT_THAT(with({{{"x", small}}, {{"x", {}}}}), IsRefusal("both"));
  EXPECT_THAT(ComparePlans(device(), {}).status(), IsRefusal("no plans"));
  EXPECT_THAT(ComparePlans(device(), {plans[0], {"other", PlanOf(GraphOf(Layers))}}).status(),
              IsRefusal("'none' and 'other' have different arguments"));
  EXPECT_THAT(ComparePlans(device(), plans, {.time = std::chrono::duration<double>(kNan)}).status(),
              IsRefusal("seconds"));
}

TEST_P(CompareTest, AProfileSumsRepeatedLayersAndPutsTheSlowestFirst) {
  const Graph graph = GraphOf(Layers);
  ScriptedHarness harness(device(), graph);
  harness.step_seconds_of = [](const planner::Step& step) {
    if (step.cost.bytes_written < step.cost.bytes_read) return 5e-6;  // The sum.
    return std::get<planner::Kernel>(step.work).parts[0].nest.reduces() ? 3e-6 : 1e-6;
  };
  FG_ASSERT_OK_AND_ASSIGN(
      profile,
      bench::ProfileOn(harness, harness.device().Compile(PlanOf(graph, Fusion::kNone)).value(), 0));
  ASSERT_EQ(profile.groups.size(), 3);
  EXPECT_THAT(profile.groups[0].steps, ElementsAre(1, 3, 5));
  EXPECT_THAT(profile.groups[0].seconds, DoubleEq(9e-6));
  EXPECT_EQ(profile.groups[0].bytes, 3 * 2 * 4096);
  EXPECT_THAT(profile.groups[1].steps, ElementsAre(6));
  EXPECT_THAT(profile.groups[2].steps, ElementsAre(0, 2, 4));
  EXPECT_THAT(ToText(profile).value(),
              AllOf(HasSubstr("7 steps sum to 17.0 us"), HasSubstr("53%  9.0 us      3  3.0 us"),
                    HasSubstr(R"(2.7 GB/s     1  layer\x1b0 = Softmax)")));
  EXPECT_EQ(Json::parse(ToJson(profile).value())["steps"][1]["ops"][0]["name"],
            "layer\x1b"
            "0");
  ABSL_EXPECT_OK(ToHtml(profile, {.title = "title"}));

  const Json trace = Json::parse(ToTrace(profile).value());
  std::vector<double> starts;
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] == "X") starts.push_back(event["ts"]);
  }
  EXPECT_THAT(starts, ElementsAre(0, 1, 4, 5, 8, 9, 12));

  std::vector<Profile> edited(4, profile);
  edited[0].step_seconds.pop_back();
  edited[1].groups[0].steps.push_back(7);
  edited[2].plan.ops.clear();
  edited[3].rooflines.pop_back();
  for (const Profile& bad : edited) {
    for (const auto& report : {ToText(bad), ToJson(bad), ToTrace(bad), ToHtml(bad)}) {
      EXPECT_EQ(report.status().code(), absl::StatusCode::kInvalidArgument);
    }
  }
}

TEST_P(CompareTest, AStepIsBoundByTheSlowerOfItsBytesAndItsArithmetic) {
  using Bound = Profile::Roofline::Bound;
  const Graph graph = GraphOf([](GraphBuilder& b) {
    const Tensor x = b.Input("x", DType::kF32, {200, 100});
    b.Output("y", Softmax(Matmul(x, b.Input("w", DType::kF32, {100, 50}))));
  });
  ScriptedHarness harness(device(), graph);
  harness.step_seconds_of = [](const planner::Step&) { return 1e-4; };
  FG_ASSERT_OK_AND_ASSIGN(executable, device().Compile(PlanOf(graph)));
  FG_ASSERT_OK_AND_ASSIGN(trial, harness.Mount(executable));
  FG_ASSERT_OK_AND_ASSIGN(
      profile, bench::ProfileOn(harness, trial, {.bytes_per_second = 4e9, .f32_flops = 4e10}, 0));
  ASSERT_EQ(profile.rooflines.size(), 2);
  EXPECT_EQ(profile.rooflines[0].flops, 2 * 200 * 100 * 50);
  EXPECT_EQ(profile.rooflines[0].bound, Bound::kArithmetic);
  EXPECT_THAT(profile.rooflines[0].share, DoubleEq(0.5));
  EXPECT_EQ(profile.rooflines[1].bound, Bound::kMemory);
  EXPECT_THAT(profile.rooflines[1].seconds, DoubleEq(2 * 200 * 50 * 4 / 4e9));
  EXPECT_THAT(ToText(profile).value(),
              AllOf(HasSubstr("50% of arithmetic"), HasSubstr("20% of memory")));
  const Json roofline = Json::parse(ToJson(profile).value())["steps"][1]["roofline"];
  EXPECT_EQ(roofline["bound"], "memory");
  EXPECT_THAT(roofline["share"].get<double>(), DoubleEq(0.2));

  profile.rooflines.clear();
  EXPECT_THAT(ToText(profile).value(), Not(HasSubstr("of memory")));
  EXPECT_TRUE(Json::parse(ToJson(profile).value())["steps"][1]["roofline"].is_null());
}

TEST_P(CompareTest, ProfilesLibraryCallsAndDropout) {
  const Graph graph = GraphOf([](GraphBuilder& b) {
    const Tensor x = b.Input("x", DType::kF32, {64, 64});
    b.Output("y", Softmax(Dropout(Matmul(x, x), {.ratio = 0.5})));
  });
  FG_ASSERT_OK_AND_ASSIGN(profile, ProfilePlan(device(), PlanOf(graph), {.time = kNoTime}));
  EXPECT_EQ(profile.step_seconds.size(), profile.plan.steps.size());
  EXPECT_THAT(profile.step_seconds, Each(testing::Ge(0)));
  EXPECT_THAT(profile.plan.steps[0].engine, Not(IsEmpty()));
  EXPECT_THAT(ToText(profile).value(),
              AllOf(HasSubstr("Matmul"), HasSubstr("the random step advances")));
}

}  // namespace
}  // namespace fusegraph::test

// Every launch shape and tile that tuning may try must compile, and give the right results.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/bench/autotune/variants.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/bench/fixture.h"

namespace fusegraph::test {
namespace {

using Body = Tensor (*)(const Tensor&);

struct Case {
  std::string name;
  DType dtype;
  Dims dims;
  Body body;
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

std::vector<Case> Cases() {
  const Body transpose = [](const Tensor& x) { return Transpose(Relu(x), {0, 2, 1}); };
  const Body softmax = [](const Tensor& x) { return Softmax(x); };
  return {
      {"flat", DType::kBF16, {70'001}, [](const Tensor& x) { return Dropout(x, {.ratio = 0.5}); }},
      {"tiled", DType::kF16, {3, 200, 136}, transpose},
      {"low_tiles", DType::kF32, {2, 5000, 3}, transpose},
      {"short_rows", DType::kF32, {300, 24}, softmax},
      {"staged_rows", DType::kF16, {200'000, 7}, softmax},
      {"shifted_rows", DType::kBF16, {37, 1023}, softmax},
      {"cluster", DType::kF32, {40, 30'000}, softmax},
      {"row_scan", DType::kI32, {33, 3000}, [](const Tensor& x) { return CumSum(x, 1); }},
      {"columns", DType::kF32, {3, 90, 520}, [](const Tensor& x) { return Softmax(x, {1}); }},
      {"column_scan", DType::kI32, {50, 700}, [](const Tensor& x) { return CumSum(x, 0); }},
      {"split_sum", DType::kF32, {6000, 260}, [](const Tensor& x) { return Max(x, {0}); }},
      {"product",
       DType::kF16,
       {128, 256},
       [](const Tensor& x) { return Gelu(Matmul(x, Transpose(x, {1, 0}))); }},
      {"attention",
       DType::kF16,
       {1, 4, 100, 64},
       [](const Tensor& x) { return Attention(x, x, x); }},
  };
}

class VariantsTest : public testing::TestWithParam<Case> {
 protected:
  static Plan PlanFor(const Target& target) {
    const auto& [name, dtype, dims, body] = GetParam();
    GraphBuilder b;
    b.Output("y", body(b.Input("x", dtype, dims)));
    return MakePlan(b.Build().value(), target, {.disabled = {PlanFeature::kLibraries}}).value();
  }

  // At most about `most` for each step, spread over its list.
  static std::map<std::string, Plan> VariedPlans(const Plan& plan, int64_t most) {
    std::map<std::string, Plan> plans;
    for (const planner::Step& step : planner::ProgramOf(plan).steps) {
      const std::vector<bench::Variant> variants = bench::VariantsOf(step, plan.target());
      std::set<std::string> names;
      for (const bench::Variant& variant : variants) EXPECT_TRUE(names.insert(variant.name).second);
      const std::string form = bench::FormOf(step, planner::ProgramOf(plan));
      const int64_t stride = (std::ssize(variants) + most - 1) / most;
      for (int64_t i = std::ssize(variants) - 1; i >= 0; i -= stride) {
        plans.emplace(absl::StrCat(variants[i].name, " for ",
                                   bench::Summarize(step, planner::ProgramOf(plan))),
                      bench::Vary(plan, {{form, variants[i].name}}, plan.target()).value());
      }
    }
    EXPECT_FALSE(plans.empty());
    return plans;
  }
};
INSTANTIATE_TEST_SUITE_P(, VariantsTest, testing::ValuesIn(Cases()),
                         testing::PrintToStringParamName());

// Needs NVRTC, but no GPU.
TEST_P(VariantsTest, Compile) {
  const int64_t most = IntegerFromEnvironment("FUSEGRAPH_VARIANTS", 1);
  for (const auto& [name, plan] : VariedPlans(PlanFor(Target::Cuda(90)), most)) {
    const absl::Status status = cuda::CompileWithoutGpu(plan).status();
    if (absl::IsUnavailable(status)) GTEST_SKIP() << status.message();
    ABSL_EXPECT_OK(status) << name;
  }
}

TEST_P(VariantsTest, GiveTheSameResultsOnAGpu) {
  const absl::StatusOr<Device> gpu = Device::Cuda();
  if (absl::IsUnavailable(gpu.status()) &&
      IntegerFromEnvironment("FUSEGRAPH_REQUIRE_GPU", 0) == 0) {
    GTEST_SKIP() << gpu.status().message();
  }
  ABSL_ASSERT_OK(gpu);
  const Plan original = PlanFor(gpu->target());
  FG_ASSERT_OK_AND_ASSIGN(harness, bench::Harness::Create(*gpu, original.arguments(), {}));
  const auto run = [&](const Plan& plan) {
    bench::Trial trial = harness.Mount(gpu->Compile(plan).value()).value();
    return harness.Run(trial).value();
  };
  const bench::Reference reference(planner::ProgramOf(original).graph, run(original));
  ABSL_ASSERT_OK(reference.CheckTelling());
  const int64_t most = IntegerFromEnvironment("FUSEGRAPH_VARIANTS", 6);
  for (const auto& [name, plan] : VariedPlans(original, most)) {
    ABSL_EXPECT_OK(reference.Compare(run(plan)).agreement) << name;
  }
}

}  // namespace
}  // namespace fusegraph::test

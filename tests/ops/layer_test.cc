#include "fusegraph/tests/ops/layer_test.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace fusegraph::test {
namespace {

using enum Storage;

LayoutOptions LayoutOf(const Dims& dims, Storage storage) {
  std::vector<size_t> order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  if (storage == kTransposed && dims.size() > 1) std::swap(order.end()[-1], order.end()[-2]);
  if (storage == kChannelsLast) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (storage == kHeadsInRows) std::swap(order[1], order[2]);
  Dims strides(dims.size());
  int64_t stride = storage == kEveryOther ? 2 : 1;
  int64_t gap = storage == kAlignedGaps ? 8 : storage == kOddGaps ? 1 : 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = storage == kReversed ? -stride : stride;
    stride = stride * std::max<int64_t>(dims[*axis], 1) + std::exchange(gap, 0);
  }
  return {.strides = strides};
}

}  // namespace

Known LayerTest::Hold(const Array& values, Storage storage) {
  if (storage == kConstant) return {builder().Constant(values), values};
  return {Input(values, LayoutOf(values.dims(), storage)), values};
}

Known LayerTest::Whole(DType dtype, const Dims& dims, Storage storage) {
  return Hold(RandomIntegers(dtype, dims, ++seed_, -2, 2), storage);
}

Known LayerTest::Real(DType dtype, const Dims& dims, Storage storage) {
  return Hold(RandomReals(dtype, dims, ++seed_), storage);
}

void LayerTest::Expect(const Tensor& tensor, DType dtype, const Array& expected, const Check& check,
                       Here where) {
  Output(std::to_string(expectations_.size()), tensor, LayoutOf(expected.dims(), check.storage));
  expectations_.push_back({naive::Cast(expected, dtype), check.tolerance, where});
}

Tolerance LayerTest::Roundings(DType dtype, double size) {
  // Wide types also see the errors of summing and of elementary functions.
  if (dtype == kF64) return {.ulps = 2, .absolute = 1e-14 * size};
  if (dtype == kF32) return {.ulps = 2, .absolute = 4e-6 * size};
  return {.ulps = 1, .absolute = (dtype == kF16 ? 0x1p-10 : 0x1p-7) * size};
}

void LayerTest::TearDown() {
  if (expectations_.empty()) return;
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  std::vector<PlanOptions> plans = {
      {.fusion = Fusion::kFull},
      {.fusion = Fusion::kPointwise},
      {.fusion = Fusion::kNone},
      {.disabled = {PlanFeature::kLibraries}},
      {.disabled = {PlanFeature::kTensorCores, PlanFeature::kFewRows, PlanFeature::kStencils}},
  };
  if (each_feature_) {
    for (const PlanFeature feature : AllPlanFeatures()) plans.push_back({.disabled = {feature}});
  }
  std::set<std::string> seen;
  for (const PlanOptions& options : plans) {
    FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(graph, device().target(), options));
    if (!seen.insert(plan.ToString()).second) continue;
    std::string description = absl::StrCat("at fusion level ", NameOf(options.fusion));
    for (const PlanFeature off : options.disabled)
      absl::StrAppend(&description, ", no ", NameOf(off));
    SCOPED_TRACE(description);
    FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), plan, inputs()));
    CheckLaunch(runner);
    if (!HasFailure() && options.fusion == Fusion::kFull) {
      SCOPED_TRACE("with misaligned pointers");
      ABSL_ASSERT_OK(runner.Rebind(inputs(), Misalign::kAll));
      CheckLaunch(runner);
    }
    ASSERT_FALSE(HasFailure()) << runner.plan();
  }
}

void LayerTest::CheckLaunch(Runner& runner) {
  FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
  for (size_t i = 0; i < expectations_.size(); ++i) {
    const auto& [values, tolerance, where] = expectations_[i];
    const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                     absl::StrCat("output ", i));
    EXPECT_THAT(out[std::to_string(i)], ArrayNear(values, tolerance));
  }
}

Array With(const Array& array, const Dims& coordinates, Scalar value) {
  const Dims strides = RowMajorStrides(array.dims());
  const int64_t position =
      std::inner_product(strides.begin(), strides.end(), coordinates.begin(), int64_t{0});
  return Tabulate(array.dtype(), array.dims(),
                  [&](int64_t i) { return i == position ? value : array[i]; });
}

}  // namespace fusegraph::test

// Reductions along rows of 2 to millions of elements, against plain loops in double precision.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/support/device_fixture.h"

namespace fusegraph::test {
namespace {

using enum DType;
using Row = std::vector<double>;

// Rows repeat with this period, which keeps the reference cheap however many there are.
constexpr int64_t kPeriod = 7;

// Small whole numbers, so that sums are exact. Two tied peaks, at the ends or within, carry so much
// of a softmax that losing either shows in any length of row.
Row MakeRow(int64_t length, int64_t which) {
  Row row = RandomIntegers(kI8, {length}, which, -4, 4).ToDoubles();
  row[which % 3 == 2 ? 0 : (which + 1) * (length - 1) / kPeriod] = 12;
  if (which % 2 == 0) row.back() = 12;
  return row;
}

double ScaleAt(int64_t column) { return static_cast<double>(column % 5) - 1.5; }

// Each op's result for one row.
std::map<std::string, Row> Reference(const Row& x) {
  const auto peak = std::ranges::max_element(x);
  const auto length = static_cast<double>(x.size());
  const double sum = std::accumulate(x.begin(), x.end(), 0.0);
  Row softmax(x.size());
  Row norm(x.size());
  Row running(x.size());
  double exponentials = 0;
  double variance = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    exponentials += softmax[i] = std::exp(x[i] - *peak);
    norm[i] = x[i] - sum / length;
    variance += norm[i] * norm[i] / length;
  }
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    softmax[i] /= exponentials;
    norm[i] *= ScaleAt(i) / std::sqrt(variance + 1e-5);
  }
  std::partial_sum(x.begin(), x.end(), running.begin());
  return {{"sum", {sum}},
          {"argmax", {static_cast<double>(peak - x.begin())}},
          {"softmax", std::move(softmax)},
          {"layer_norm", std::move(norm)},
          {"cumsum", std::move(running)}};
}

Tolerance ToleranceOf(const std::string& op, DType dtype) {
  if (op == "softmax") return {.ulps = 1, .relative = dtype == kF32 ? 2e-5 : 2e-4};
  if (op == "layer_norm") return {.ulps = 1, .relative = 2e-5, .absolute = 2e-6};
  return {.ulps = op == "cumsum" ? 0.5 : 0};
}

Array RepeatRows(DType dtype, const std::vector<Row>& distinct, int64_t rows) {
  const int64_t length = std::ssize(distinct[0]);
  const Array period = Tabulate(dtype, {std::ssize(distinct), length},
                                [&](int64_t i) { return distinct[i / length][i % length]; });
  std::vector<std::byte> bytes(rows * length * SizeOf(dtype));
  for (size_t at = 0; at < bytes.size(); at += period.bytes().size()) {
    std::memcpy(&bytes[at], period.bytes().data(),
                std::min(period.bytes().size(), bytes.size() - at));
  }
  return Array::FromBytes(dtype, {rows, length}, std::move(bytes)).value();
}

class RowScheduleTest : public DeviceTest {
 protected:
  // Every op in f32 and in `half`: aligned, misaligned and in place.
  void Check(int64_t rows, int64_t length, DType half) {
    // Only a GPU's schedule depends on there being enough rows to fill it.
    if (!on_gpu()) rows = std::min(rows, (kSlowBuild ? 10'000 : 200'000) / length + 1);
    std::vector<Row> distinct;
    for (int64_t i = 0; i < std::min(rows, kPeriod); ++i) {
      distinct.push_back(MakeRow(length, i));
      for (auto& [op, row] : Reference(distinct.back())) expected_[op].push_back(std::move(row));
    }
    for (const DType dtype : {kF32, half}) {
      const Array x = RepeatRows(dtype, distinct, rows);
      const Array scale = Tabulate(dtype, {length}, ScaleAt);
      verified_.clear();
      for (const bool in_place : {false, true}) {
        Declare(x, scale, in_place);
        FG_ASSERT_OK_AND_ASSIGN(runner, NewRunner());
        CheckLaunch(runner, absl::StrCat(dtype, in_place ? ", in place" : ""));
        if (in_place || HasFailure()) continue;
        ABSL_ASSERT_OK(runner.Rebind(inputs(), Misalign::kAll));
        CheckLaunch(runner, absl::StrCat(dtype, ", misaligned"));
      }
    }
  }

 private:
  // Each op reads an input of its own, so that it gets its own schedule.
  void Declare(const Array& x, const Array& scale, bool in_place) {
    Reset();
    const auto declare = [&](const std::string& op, auto apply) {
      const Tensor input = Input(in_place ? op : op + "_input", x);
      if (in_place) return builder().Assign(input, apply(input));
      Output(op, apply(input));
    };
    declare("softmax", [](const Tensor& t) { return Softmax(t); });
    declare("cumsum", [](const Tensor& t) { return CumSum(t, -1); });
    declare("layer_norm", [&](const Tensor& t) { return LayerNorm(t, {-1}, {Input(scale)}); });
    if (in_place) return;
    declare("sum", [](const Tensor& t) { return Sum(t, {-1}, {.output_dtype = kF32}); });
    declare("argmax", [](const Tensor& t) { return ArgMax(t, {-1}); });
  }

  void CheckLaunch(Runner& runner, const std::string& variant) {
    const absl::StatusOr<Arrays> results = runner.Launch();
    ASSERT_TRUE(results.ok()) << variant << ": " << results.status() << '\n' << runner.plan();
    std::string faults;
    for (const auto& [op, actual] : *results) {
      const std::string fault = Compare(op, actual);
      if (!fault.empty()) absl::StrAppend(&faults, op, ", ", fault, "\n");
    }
    EXPECT_TRUE(faults.empty()) << variant << ": " << faults << runner.plan();
  }

  // Bytes that equal some already found right need no second look.
  std::string Compare(const std::string& op, const Array& actual) {
    if (verified_.contains(op) && DescribeDifference(actual, verified_[op]).empty()) return "";
    const std::vector<Row>& expected = expected_[op];
    const int64_t length = std::ssize(expected[0]);
    const int64_t period = std::ssize(expected) * length;
    const int64_t period_bytes = period * SizeOf(actual.dtype());
    const absl::Span<const std::byte> bytes = actual.bytes();
    const bool periodic =
        std::memcmp(bytes.data(), bytes.data() + period_bytes, bytes.size() - period_bytes) == 0;
    const Tolerance tolerance = ToleranceOf(op, actual.dtype());
    const auto wanted = [&](int64_t i) { return expected[i % period / length][i % length]; };
    std::string fault = DescribeMismatches(
        actual,
        [&](int64_t i) {
          return (periodic && i >= period) ||
                 tolerance.Allows(actual.dtype(), actual[i].ToDouble(), wanted(i));
        },
        [&](int64_t i) { return Scalar(wanted(i)).ToString(); });
    if (fault.empty()) verified_[op] = actual;
    return fault;
  }

  std::map<std::string, std::vector<Row>> expected_;
  Arrays verified_;
};
FG_TEST_ON_EVERY_DEVICE(RowScheduleTest);

TEST_P(RowScheduleTest, RowsOf2) { Check(200'003, 2, kF16); }
TEST_P(RowScheduleTest, RowsOf3) { Check(100'001, 3, kBF16); }
TEST_P(RowScheduleTest, RowsOf7) { Check(70'001, 7, kF16); }
TEST_P(RowScheduleTest, RowsOf8) { Check(70'000, 8, kBF16); }
TEST_P(RowScheduleTest, RowsOf33) { Check(20'001, 33, kF16); }
TEST_P(RowScheduleTest, RowsOf100) { Check(9001, 100, kBF16); }
TEST_P(RowScheduleTest, RowsOf1023) { Check(1201, 1023, kF16); }
TEST_P(RowScheduleTest, RowsOf4096) { Check(601, 4096, kBF16); }
TEST_P(RowScheduleTest, RowsOf4097) { Check(601, 4097, kF16); }
TEST_P(RowScheduleTest, FewRowsOf4097) { Check(3, 4097, kBF16); }
TEST_P(RowScheduleTest, RowsOf50257) { Check(141, 50'257, kBF16); }
TEST_P(RowScheduleTest, FewRowsOf50257) { Check(2, 50'257, kF16); }

TEST_P(RowScheduleTest, RowsOf300000) {
  if (kSlowBuild) GTEST_SKIP() << "too slow in this build";
  Check(5, 300'000, kF16);
}

TEST_P(RowScheduleTest, RowOfMillions) {
  if (kSlowBuild) GTEST_SKIP() << "too slow in this build";
  Check(1, 2'500'001, kBF16);
}

}  // namespace
}  // namespace fusegraph::test

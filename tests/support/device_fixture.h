#ifndef FUSEGRAPH_TESTS_SUPPORT_DEVICE_FIXTURE_H_
#define FUSEGRAPH_TESTS_SUPPORT_DEVICE_FIXTURE_H_

// The fixture of tests that run on both back ends:
//
//   using ReluTest = DeviceTest;
//   FG_TEST_ON_EVERY_DEVICE(ReluTest);
//
//   TEST_P(ReluTest, ClipsAtZero) {
//     Output("y", Relu(Input(MakeVector(DType::kF32, {-1, 2}))));
//     Arrays out = RunAtEveryLevel();
//     EXPECT_THAT(out["y"], ValuesAre({0, 2}));
//   }
//
// Its cases are ReluTest.ClipsAtZero/cpu and /cuda. Without a GPU the latter is skipped, or fails
// if FUSEGRAPH_REQUIRE_GPU is set. Compiling for a GPU is slow, so put many checks in one graph.

#include <optional>
#include <source_location>
#include <string>
#include <string_view>

#include "absl/status/status_matchers.h"  // IWYU pragma: export
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/tests/support/arrays.h"       // IWYU pragma: export
#include "fusegraph/tests/support/environment.h"  // IWYU pragma: export
#include "fusegraph/tests/support/matchers.h"     // IWYU pragma: export
#include "fusegraph/tests/support/runner.h"       // IWYU pragma: export
#include "gmock/gmock.h"                          // IWYU pragma: export
#include "gtest/gtest.h"                          // IWYU pragma: export

namespace fusegraph::test {

// Matches an invalid argument whose message has all of `parts`.
auto IsRefusal(const auto&... parts) {
  return absl_testing::StatusIs(absl::StatusCode::kInvalidArgument,
                                testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

class DeviceTest : public testing::TestWithParam<DeviceKind> {
 public:
  static std::string NameOfCase(const testing::TestParamInfo<DeviceKind>& info);

 protected:
  void SetUp() override;

  // One for the whole program. The CPU has several threads, whatever the machine.
  const Device& device() const { return *device_; }
  bool on_gpu() const { return GetParam() == DeviceKind::kCuda; }

  // The graph under test, and the values of its inputs.
  GraphBuilder& builder() { return builder_; }
  const Arrays& inputs() const { return inputs_; }

  // Declares an input that will hold `values`, under a fresh name if none is given.
  Tensor Input(const Array& values, const LayoutOptions& layout = {});
  Tensor Input(std::string_view name, const Array& values, const LayoutOptions& layout = {});

  Tensor Output(std::string_view name, const Operand& value, const LayoutOptions& layout = {}) {
    return builder_.Output(name, value, layout);
  }

  // Starts a new graph.
  void Reset();

  // Runs the graph as `RunGraph` does. Any error fails the test and gives no arrays, so that
  // `out["y"]` is safe to match without a check.
  Arrays RunOnce(const RunOptions& options = {},
                 std::source_location where = std::source_location::current());

  // The same at each fusion level. The levels must agree bit for bit, or within `between_levels`
  // where float sums may be reordered. Gives the results of full fusion.
  Arrays RunAtEveryLevel(const RunOptions& options = {},
                         const std::optional<Tolerance>& between_levels = std::nullopt,
                         std::source_location where = std::source_location::current());

  // For several launches of the graph.
  absl::StatusOr<Runner> NewRunner(const RunOptions& options = {});

 private:
  std::optional<Device> device_;
  GraphBuilder builder_;
  Arrays inputs_;
};

}  // namespace fusegraph::test

#define FG_TEST_ON_EVERY_DEVICE(Fixture)                                                           \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      , Fixture, ::testing::Values(::fusegraph::DeviceKind::kCpu, ::fusegraph::DeviceKind::kCuda), \
      ::fusegraph::test::DeviceTest::NameOfCase)

// Declares `variable` as the value of a `StatusOr`, or fails the test and returns.
#define FG_ASSERT_OK_AND_ASSIGN(variable, expression) \
  auto variable##_or = (expression);                  \
  ABSL_ASSERT_OK(variable##_or.status());             \
  auto& variable = *variable##_or  // NOLINT(bugprone-macro-parentheses)

#endif  // FUSEGRAPH_TESTS_SUPPORT_DEVICE_FIXTURE_H_

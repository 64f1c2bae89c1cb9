#ifndef FUSEGRAPH_TESTS_OPS_OP_TEST_H_
#define FUSEGRAPH_TESTS_OPS_OP_TEST_H_

#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "fusegraph/ops/ops.h"                       // IWYU pragma: export
#include "fusegraph/tests/support/device_fixture.h"  // IWYU pragma: export

namespace fusegraph::test {

using enum DType;

// Gathers a test's expectations into one graph, which runs at every fusion level when it ends.
class OpTest : public DeviceTest {
 protected:
  using Here = std::source_location;

  Tensor In(DType dtype, const std::vector<Scalar>& values) {
    return Input(MakeVector(dtype, values));
  }
  Tensor In(DType dtype, const Dims& dims, const std::vector<Scalar>& values) {
    return Input(MakeArray(dtype, dims, values));
  }

  void Expect(const Tensor& tensor, testing::Matcher<const Array&> matcher,
              Here where = Here::current()) {
    Output(std::to_string(expectations_.size()), tensor);
    expectations_.push_back({std::move(matcher), where});
  }

  // Bit for bit, of rank 1 unless `dims` are given.
  void Expect(const Tensor& tensor, DType dtype, const std::vector<Scalar>& values,
              Here where = Here::current()) {
    Expect(tensor, ArrayIs(MakeVector(dtype, values)), where);
  }
  void Expect(const Tensor& tensor, DType dtype, const Dims& dims,
              const std::vector<Scalar>& values, Here where = Here::current()) {
    Expect(tensor, ArrayIs(MakeArray(dtype, dims, values)), where);
  }

  // For tests of float sums, which fusion levels may order differently.
  void AllowBetweenLevels(const Tolerance& tolerance) { between_levels_ = tolerance; }

  void TearDown() override {
    if (expectations_.empty()) return;
    Arrays out = RunAtEveryLevel({}, between_levels_);
    if (out.empty()) return;
    for (size_t i = 0; i < expectations_.size(); ++i) {
      const auto& [matcher, where] = expectations_[i];
      const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                       "expected here");
      EXPECT_THAT(out[std::to_string(i)], matcher);
    }
  }

 private:
  struct Expectation {
    testing::Matcher<const Array&> matcher;
    Here where;
  };

  std::vector<Expectation> expectations_;
  std::optional<Tolerance> between_levels_;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_OPS_OP_TEST_H_

#ifndef FUSEGRAPH_TESTS_SUPPORT_MATCHERS_H_
#define FUSEGRAPH_TESTS_SUPPORT_MATCHERS_H_

// Matchers of `Array`s. A failure gives the count of wrong elements, and where the first and last
// ones are. All NaNs count as equal.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/array.h"
#include "gmock/gmock.h"

namespace fusegraph::test {

// The three parts add up. Whatever they are, -0 matches +0, infinities match only themselves, and
// integers must be equal; so `Tolerance{}` asks for numeric equality.
struct Tolerance {
  double ulps = 0;  // Units in the last place of the array's dtype, at the expected value.
  double relative = 0;
  double absolute = 0;

  bool Allows(DType dtype, double actual, double expected) const;
};

// The same dtype, dims and bits.
testing::Matcher<const Array&> ArrayIs(const Array& expected);

// The same dtype and dims.
testing::Matcher<const Array&> ArrayNear(const Array& expected, const Tolerance& tolerance);

// These row-major values under any dims. `ValuesAre` rounds them to the array's dtype and compares
// bits; `ValuesNear` does not round them.
testing::Matcher<const Array&> ValuesAre(std::vector<Scalar> expected);
testing::Matcher<const Array&> ValuesNear(std::vector<double> expected, const Tolerance& tolerance);

testing::Matcher<const Array&> HasShape(DType dtype, const Dims& dims);

// For further comparisons: lists the positions that `is_right` refuses. Empty if there are none.
std::string DescribeMismatches(const Array& actual, absl::FunctionRef<bool(int64_t)> is_right,
                               absl::FunctionRef<std::string(int64_t)> expected_at);

// What `ArrayIs(expected)` has against `actual`. Empty if it matches.
std::string DescribeDifference(const Array& actual, const Array& expected);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_MATCHERS_H_

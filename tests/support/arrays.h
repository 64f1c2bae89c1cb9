#ifndef FUSEGRAPH_TESTS_SUPPORT_ARRAYS_H_
#define FUSEGRAPH_TESTS_SUPPORT_ARRAYS_H_

// Host tensors for tests. Values convert as by `Cast`; a wrong count of them aborts.

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/array.h"

namespace fusegraph {

// Shows the dtype, the dims and the first values in GoogleTest's messages.
void PrintTo(const Array& array, std::ostream* out);

namespace test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// By argument name.
using Arrays = std::map<std::string, Array>;

Array MakeArray(DType dtype, const Dims& dims, const std::vector<Scalar>& values);

// Of rank 1.
Array MakeVector(DType dtype, const std::vector<Scalar>& values);

// Calls `value_at` with each row-major position in turn.
Array Tabulate(DType dtype, const Dims& dims, absl::FunctionRef<Scalar(int64_t)> value_at);

Array Filled(DType dtype, const Dims& dims, Scalar value);

// Uniform in [low, high), and the same on every machine.
Array RandomReals(DType dtype, const Dims& dims, uint64_t seed, double low = -1, double high = 1);

// Whole numbers in [low, high]. Sums of small ones are exact in any order.
Array RandomIntegers(DType dtype, const Dims& dims, uint64_t seed, int low, int high);

// The coordinates of a row-major position.
Dims CoordinatesOf(int64_t position, const Dims& dims);

}  // namespace test
}  // namespace fusegraph

#endif  // FUSEGRAPH_TESTS_SUPPORT_ARRAYS_H_

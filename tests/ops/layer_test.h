#ifndef FUSEGRAPH_TESTS_OPS_LAYER_TEST_H_
#define FUSEGRAPH_TESTS_OPS_LAYER_TEST_H_

#include <cstdint>
#include <source_location>
#include <string>
#include <vector>

#include "fusegraph/ops/ops.h"                       // IWYU pragma: export
#include "fusegraph/tests/support/device_fixture.h"  // IWYU pragma: export
#include "fusegraph/tests/support/naive_layers.h"    // IWYU pragma: export

namespace fusegraph::test {

using enum DType;

// Where an operand or a result lies.
enum class Storage : uint8_t {
  kDense,
  kConstant,
  kTransposed,    // The last two axes are swapped in memory.
  kChannelsLast,  // Axis 1 is innermost.
  kHeadsInRows,   // Axes 1 and 2 are swapped, as attention's operands are after a projection.
  kAlignedGaps,   // Eight elements lie between rows.
  kOddGaps,       // One does.
  kEveryOther,
  kReversed,  // Every stride is negative.
};

// A tensor of the graph, and what it holds.
struct Known {
  Tensor tensor;
  Array values;
};

// Gathers a test's expectations into one graph. When the test ends, each of these plans must meet
// them: every fusion level, misaligned pointers, and each way of doing a product.
class LayerTest : public DeviceTest {
 protected:
  using Here = std::source_location;

  Known Hold(const Array& values, Storage storage = Storage::kDense);

  // Whole numbers from -2 to 2, whose sums of products are exact in any order; reals from -1 to 1.
  Known Whole(DType dtype, const Dims& dims, Storage storage = Storage::kDense);
  Known Real(DType dtype, const Dims& dims, Storage storage = Storage::kDense);

  struct Check {
    Tolerance tolerance;
    Storage storage = Storage::kDense;
  };

  // `tensor` must be of `dtype`, and `expected` once that is rounded to it.
  void Expect(const Tensor& tensor, DType dtype, const Array& expected, const Check& check,
              Here where = Here::current());
  void Expect(const Tensor& tensor, DType dtype, const Array& expected,
              Here where = Here::current()) {
    Expect(tensor, dtype, expected, Check(), where);
  }

  // Adds a plan without each feature.
  void TryWithoutEachFeature() { each_feature_ = true; }

  // What a few roundings to `dtype` do to numbers of about `size`.
  static Tolerance Roundings(DType dtype, double size = 1);

  void TearDown() override;

 private:
  struct Expectation {
    Array values;
    Tolerance tolerance;
    Here where;
  };

  void CheckLaunch(Runner& runner);

  std::vector<Expectation> expectations_;
  uint64_t seed_ = 0;
  bool each_feature_ = false;
};

// `array` with `value` at `coordinates`.
Array With(const Array& array, const Dims& coordinates, Scalar value);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_OPS_LAYER_TEST_H_

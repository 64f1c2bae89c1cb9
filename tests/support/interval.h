#ifndef FUSEGRAPH_TESTS_SUPPORT_INTERVAL_H_
#define FUSEGRAPH_TESTS_SUPPORT_INTERVAL_H_

// The values that the contracts allow one element to have.
//
// Most primitives have one right result, and then so has the element. Only elementary functions and
// float sums and products that round leave room. Rounding is monotonic, so applying later
// primitives to the ends of that room gives bounds that are tight yet never wrong.

#include <cstdint>
#include <limits>
#include <string>

#include "fusegraph/graph/ir/scalar_op.h"
#include "fusegraph/graph/scalar.h"

namespace fusegraph::test {

// The "few" units in the last place that graph/ir/scalar_op.h allows an elementary function.
inline constexpr int kFunctionUlps = 8;

struct Format {
  int digits;
  long double epsilon;
  long double least_normal;
  long double greatest;
  long double underflow;  // The most that a tiny result may be off by.
};

Format FormatOf(DType dtype);

// The exponent of the lowest set bit of a finite number other than 0.
int LowestBit(double value);
inline constexpr int kNoLowestBit = std::numeric_limits<int16_t>::max();

// How an element descends from a matmul, convolution or attention, which may absorb later ops.
struct Lineage {
  enum class Stage : uint8_t {
    kLinear,  // It is still a sum of products, so a scale or bias may go into their factors.
    kLater,   // Only roundings may be left out.
    kNone,
  };
  Stage stage = Stage::kNone;

  // The rest is for kLinear.
  DType dtype = DType::kF32;  // Of the factors.
  int lowest_bit = 0;         // Of any term.
  float terms = 0;
  double magnitude = 0;  // The sum of the terms' magnitudes.
  double factors = 0;    // The sum of the factors' magnitudes, before any scaling.
};

struct Interval {
  static Interval Exactly(Scalar value) { return {value, value}; }
  static Interval Anything() { return {.bounded = false}; }

  bool exact() const { return bounded && low == high; }
  bool Contains(Scalar value) const;
  std::string ToString() const;

  // With -0 below +0. Either both are NaN or neither is.
  Scalar low;
  Scalar high;
  bool bounded = true;

  // Whether plans may differ within the interval, since they reorder sums.
  bool varies_by_plan = false;

  Lineage lineage;
};

// What an index or a factor that is itself in doubt leads to.
inline constexpr Interval kInDoubt = {.bounded = false, .varies_by_plan = true};

// Any primitive but kSelect, with a result of `dtype`. Give a unary one its operand twice.
Interval Apply(ir::ScalarOp op, DType dtype, const Interval& a, const Interval& b);

Interval Select(const Interval& condition, const Interval& if_true, const Interval& if_false);

// What folding terms can give, in any order and grouping.
class Fold {
 public:
  Fold(ir::ScalarOp combiner, DType dtype);

  void Add(const Interval& term);
  Interval Result() const;

 private:
  Interval FloatSum() const;
  Interval FloatProduct() const;

  ir::ScalarOp combiner_;
  DType dtype_;
  bool rounds_;  // Otherwise the order has no effect, and `in_order_` is the result.
  Interval in_order_;

  int64_t count_ = 0;
  bool bounded_ = true;
  bool exact_ = true;
  double non_finite_ = 0;  // NaN if such terms make the result so, else infinite if there are any.
  long double low_;
  long double high_;

  // Sums: no partial sum is above `magnitude_`, and each is a multiple of 2^`lowest_bit_`.
  long double magnitude_ = 0;
  int lowest_bit_ = kNoLowestBit;
  bool may_all_be_negative_zero_ = true;

  // Products: the extremes of non-zero partial products, and the digits that they may need.
  long double greatest_ = 1;
  long double least_ = 1;
  int64_t digits_ = 0;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_INTERVAL_H_

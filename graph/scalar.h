#ifndef FUSEGRAPH_GRAPH_SCALAR_H_
#define FUSEGRAPH_GRAPH_SCALAR_H_

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>

#include "fusegraph/graph/dtype.h"

namespace fusegraph {

// A number written in the program. Integers keep all 64 bits.
class Scalar {
 public:
  // The integer 0.
  constexpr Scalar() = default;
  constexpr Scalar(std::integral auto value) : value_(static_cast<int64_t>(value)) {
    if (value > 0 && static_cast<int64_t>(value) < 0) value_ = Value(static_cast<uint64_t>(value));
  }
  constexpr Scalar(std::floating_point auto value) : value_(static_cast<double>(value)) {}

  constexpr bool is_integer() const { return !std::holds_alternative<double>(value_); }

  // The value as `Cast` would give it in `dtype`: floats round once to nearest even; a float
  // becomes an integer by truncating and saturating, with NaN as 0; integers wrap.
  Scalar As(DType dtype) const;

  // As `As(DType::kF64)` and `As(DType::kI64)` convert.
  double ToDouble() const;
  int64_t ToInt64() const;

  // The shortest text that reads back as the same value.
  std::string ToString() const;

  // Identity, not numeric equality: NaN equals itself, and 0, 0.0 and -0.0 all differ.
  friend bool operator==(Scalar a, Scalar b) {
    return a.value_.index() == b.value_.index() && a.bits() == b.bits();
  }

  template <typename H>
  friend H AbslHashValue(H state, Scalar scalar) {
    return H::combine(std::move(state), scalar.bits());
  }

 private:
  using Value = std::variant<int64_t, double, uint64_t>;  // The last from 2^63 on.

  int64_t bits() const;

  Value value_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_SCALAR_H_

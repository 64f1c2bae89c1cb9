#include "fusegraph/graph/scalar.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "fusegraph/graph/ir/element.h"

namespace fusegraph {
namespace {

template <typename Int>
Int ToInteger(const std::variant<int64_t, double, uint64_t>& value) {
  if (const auto* large = std::get_if<uint64_t>(&value)) return static_cast<Int>(*large);
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<Int>(*integer);
  using Limits = std::numeric_limits<Int>;
  const double real = std::get<double>(value);
  if (std::isnan(real)) return 0;
  if (real >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Int>(std::max(real, static_cast<double>(Limits::min())));
}

// Drops the low bits of a wide integer but remembers whether any was set, so that rounding the
// result to a narrow float gives what rounding the integer itself would.
template <typename Int>
double ToDoubleKeepingTies(Int value) {
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr Int kLowBits = (1 << 11) - 1;
  if (std::cmp_greater(value, -kExact) && std::cmp_less(value, kExact))
    return static_cast<double>(value);
  return static_cast<double>((value & ~kLowBits) | ((value & kLowBits) != 0 ? kLowBits + 1 : 0));
}

}  // namespace

Scalar Scalar::As(DType dtype) const {
  switch (dtype) {
    case DType::kBool:
      return ToDouble() != 0;
    case DType::kI8:
      return ToInteger<int8_t>(value_);
    case DType::kU8:
      return ToInteger<uint8_t>(value_);
    case DType::kI16:
      return ToInteger<int16_t>(value_);
    case DType::kU16:
      return ToInteger<uint16_t>(value_);
    case DType::kI32:
      return ToInteger<int32_t>(value_);
    case DType::kU32:
      return ToInteger<uint32_t>(value_);
    case DType::kI64:
      return ToInt64();
    case DType::kU64:
      return ToInteger<uint64_t>(value_);
    case DType::kF8E4M3:
    case DType::kF8E5M2:
    case DType::kF16:
    case DType::kBF16: {
      const double real = !is_integer()    ? ToDouble()
                          : ToDouble() < 0 ? ToDoubleKeepingTies(bits())
                                           : ToDoubleKeepingTies<uint64_t>(bits());
      return ir::DecodeFloat(dtype, ir::EncodeFloat(dtype, real));
    }
    case DType::kF32:
      return std::visit([](auto value) { return static_cast<float>(value); }, value_);
    case DType::kF64:
      break;
  }
  return ToDouble();
}

double Scalar::ToDouble() const {
  return std::visit([](auto value) { return static_cast<double>(value); }, value_);
}

int64_t Scalar::ToInt64() const { return ToInteger<int64_t>(value_); }

std::string Scalar::ToString() const {
  char text[32];
  const auto print = [&](auto value) { return std::to_chars(text, std::end(text), value).ptr; };
  return {text, std::visit(print, value_)};
}

int64_t Scalar::bits() const {
  return std::visit([](auto value) { return std::bit_cast<int64_t>(value); }, value_);
}

}  // namespace fusegraph

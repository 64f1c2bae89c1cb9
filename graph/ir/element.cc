#include "fusegraph/graph/ir/element.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace fusegraph::ir {
namespace {

struct FloatFormat {
  int fraction_bits;
  int min_exponent;  // Of a normal number.
  // The bits of these values.
  int largest;
  int overflow;  // Infinity, if there is one.
  int nan;
  int sign;
};

constexpr FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kF8E4M3) return {3, -6, 0x7e, 0x7e, 0x7f, 0x80};
  if (dtype == DType::kF8E5M2) return {2, -14, 0x7b, 0x7c, 0x7f, 0x80};
  return dtype == DType::kF16 ? FloatFormat{10, -14, 0x7bff, 0x7c00, 0x7e00, 0x8000}
                              : FloatFormat{7, -126, 0x7f7f, 0x7f80, 0x7fc0, 0x8000};
}

template <typename T>
T Read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <typename T>
void Write(auto value, std::byte* at) {
  const auto element = static_cast<T>(value);
  std::memcpy(at, &element, sizeof(T));
}

}  // namespace

uint16_t EncodeFloat(DType dtype, double value) {
  const auto [fraction_bits, min_exponent, largest, overflow, nan, sign_bit] = FormatOf(dtype);
  if (std::isnan(value)) return nan;
  const int sign = std::signbit(value) ? sign_bit : 0;
  if (std::isinf(value)) return sign | overflow;
  const int exponent = value == 0 ? min_exponent : std::max(std::ilogb(value), min_exponent);
  // The significand's leading one, and a carry out of its rounding, add into the exponent field.
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent - min_exponent) << fraction_bits) + significand, overflow);
}

double DecodeFloat(DType dtype, uint16_t bits) {
  const auto [fraction_bits, min_exponent, largest, overflow, nan, sign_bit] = FormatOf(dtype);
  const int magnitude = bits & ~sign_bit;
  if (magnitude > overflow) return std::numeric_limits<double>::quiet_NaN();
  const int scale = std::max((magnitude >> fraction_bits) - 1, 0);
  const double value = magnitude > largest ? std::numeric_limits<double>::infinity()
                                           : std::ldexp(magnitude - (scale << fraction_bits),
                                                        min_exponent + scale - fraction_bits);
  return (bits & sign_bit) != 0 ? -value : value;
}

double LargestFinite(DType dtype) {
  if (dtype == DType::kF64) return std::numeric_limits<double>::max();
  if (dtype == DType::kF32) return std::numeric_limits<float>::max();
  return DecodeFloat(dtype, FormatOf(dtype).largest);
}

Scalar ReadElement(DType dtype, const std::byte* at) {
  switch (dtype) {
    case DType::kBool:
      return Read<uint8_t>(at) != 0;
    case DType::kI8:
      return Read<int8_t>(at);
    case DType::kU8:
      return Read<uint8_t>(at);
    case DType::kI16:
      return Read<int16_t>(at);
    case DType::kU16:
      return Read<uint16_t>(at);
    case DType::kI32:
      return Read<int32_t>(at);
    case DType::kU32:
      return Read<uint32_t>(at);
    case DType::kI64:
      return Read<int64_t>(at);
    case DType::kU64:
      return Read<uint64_t>(at);
    case DType::kF8E4M3:
    case DType::kF8E5M2:
      return DecodeFloat(dtype, Read<uint8_t>(at));
    case DType::kF16:
    case DType::kBF16:
      return DecodeFloat(dtype, Read<uint16_t>(at));
    case DType::kF32:
      return Read<float>(at);
    case DType::kF64:
      break;
  }
  return Read<double>(at);
}

void WriteElement(DType dtype, Scalar value, std::byte* at) {
  value = value.As(dtype);
  switch (dtype) {
    case DType::kBool:
    case DType::kI8:
    case DType::kU8:
      return Write<uint8_t>(value.ToInt64(), at);
    case DType::kI16:
    case DType::kU16:
      return Write<uint16_t>(value.ToInt64(), at);
    case DType::kI32:
    case DType::kU32:
      return Write<uint32_t>(value.ToInt64(), at);
    case DType::kI64:
    case DType::kU64:
      return Write<int64_t>(value.ToInt64(), at);
    case DType::kF8E4M3:
    case DType::kF8E5M2:
      return Write<uint8_t>(EncodeFloat(dtype, value.ToDouble()), at);
    case DType::kF16:
    case DType::kBF16:
      return Write<uint16_t>(EncodeFloat(dtype, value.ToDouble()), at);
    case DType::kF32:
      return Write<float>(value.ToDouble(), at);
    case DType::kF64:
      return Write<double>(value.ToDouble(), at);
  }
}

}  // namespace fusegraph::ir

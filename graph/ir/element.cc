#include "fusegraph/graph/ir/element.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace fusegraph::ir {
namespace {

struct HalfFormat {
  int fraction_bits;
  int min_exponent;  // Of a normal number.
  int infinity;
};

constexpr HalfFormat FormatOf(DType dtype) {
  return dtype == DType::kF16 ? HalfFormat{10, -14, 0x7c00} : HalfFormat{7, -126, 0x7f80};
}

constexpr int kSignBit = 0x8000;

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

uint16_t EncodeHalf(DType dtype, double value) {
  const auto [fraction_bits, min_exponent, infinity] = FormatOf(dtype);
  if (std::isnan(value)) return infinity | 1 << (fraction_bits - 1);
  const int sign = std::signbit(value) ? kSignBit : 0;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = value == 0 ? min_exponent : std::max(std::ilogb(value), min_exponent);
  // The significand's leading one, and a carry out of its rounding, add into the exponent field.
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent - min_exponent) << fraction_bits) + significand, infinity);
}

double DecodeHalf(DType dtype, uint16_t bits) {
  const auto [fraction_bits, min_exponent, infinity] = FormatOf(dtype);
  const int magnitude = bits & ~kSignBit;
  if (magnitude > infinity) return std::numeric_limits<double>::quiet_NaN();
  const int scale = std::max((magnitude >> fraction_bits) - 1, 0);
  const double value = magnitude == infinity ? std::numeric_limits<double>::infinity()
                                             : std::ldexp(magnitude - (scale << fraction_bits),
                                                          min_exponent + scale - fraction_bits);
  return (bits & kSignBit) != 0 ? -value : value;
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
    case DType::kF16:
    case DType::kBF16:
      return DecodeHalf(dtype, Read<uint16_t>(at));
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
    case DType::kF16:
    case DType::kBF16:
      return Write<uint16_t>(EncodeHalf(dtype, value.ToDouble()), at);
    case DType::kF32:
      return Write<float>(value.ToDouble(), at);
    case DType::kF64:
      return Write<double>(value.ToDouble(), at);
  }
}

}  // namespace fusegraph::ir

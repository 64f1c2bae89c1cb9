#ifndef FUSEGRAPH_GRAPH_DTYPE_H_
#define FUSEGRAPH_GRAPH_DTYPE_H_

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

#include "absl/types/span.h"

namespace fusegraph {

// Element types. A bool takes one byte: any non-zero byte reads as true, and true is written as 1.
// The 8-bit floats are those of the OCP's specification: e4m3 has no infinity, and saturates at
// 448. Later releases may add dtypes.
enum class DType : uint8_t {
  kBool,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
  kF8E4M3,
  kF8E5M2,
  kF16,
  kBF16,
  kF32,
  kF64
};

absl::Span<const DType> AllDTypes();

// A bool is neither.
constexpr bool IsFloat(DType dtype) { return dtype >= DType::kF8E4M3 && dtype <= DType::kF64; }
constexpr bool IsInteger(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kU64; }
constexpr bool IsUnsigned(DType dtype) {
  return dtype == DType::kU8 || dtype == DType::kU16 || dtype == DType::kU32 ||
         dtype == DType::kU64;
}

// Bytes per element.
constexpr int SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kI16:
    case DType::kU16:
    case DType::kF16:
    case DType::kBF16:
      return 2;
    case DType::kI32:
    case DType::kU32:
    case DType::kF32:
      return 4;
    case DType::kI64:
    case DType::kU64:
    case DType::kF64:
      return 8;
    default:
      return 1;
  }
}

// "bool", "i8", "u16", "f8e4m3", "bf16", "f32" and so on, and back.
std::string_view NameOf(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// Both write `NameOf(dtype)`.
std::ostream& operator<<(std::ostream& out, DType dtype);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(NameOf(dtype));
}

// The dtype whose elements are `T`s, if there is one. C++20 has no 16-bit floats.
template <typename T>
constexpr std::optional<DType> DTypeOf() {
  using Plain = std::remove_cv_t<T>;
  if (std::same_as<Plain, bool>) return DType::kBool;
  if (std::same_as<Plain, int8_t>) return DType::kI8;
  if (std::same_as<Plain, uint8_t>) return DType::kU8;
  if (std::same_as<Plain, int16_t>) return DType::kI16;
  if (std::same_as<Plain, uint16_t>) return DType::kU16;
  if (std::same_as<Plain, int32_t>) return DType::kI32;
  if (std::same_as<Plain, uint32_t>) return DType::kU32;
  if (std::same_as<Plain, int64_t>) return DType::kI64;
  if (std::same_as<Plain, uint64_t>) return DType::kU64;
  if (std::same_as<Plain, float>) return DType::kF32;
  if (std::same_as<Plain, double>) return DType::kF64;
  return std::nullopt;
}

// A type that `DTypeOf` knows.
template <typename T>
concept Element = DTypeOf<T>().has_value();

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_DTYPE_H_

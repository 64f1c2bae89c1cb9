#include "fusegraph/graph/dtype.h"

#include <iterator>
#include <ostream>

namespace fusegraph {

absl::Span<const DType> AllDTypes() {
  using enum DType;
  static constexpr DType kAll[] = {kBool, kI8,     kU8,     kI16, kU16,  kI32, kU32, kI64,
                                   kU64,  kF8E4M3, kF8E5M2, kF16, kBF16, kF32, kF64};
  return kAll;
}

std::string_view NameOf(DType dtype) {
  static constexpr std::string_view kNames[] = {"bool",   "i8",  "u8",   "i16", "u16",
                                                "i32",    "u32", "i64",  "u64", "f8e4m3",
                                                "f8e5m2", "f16", "bf16", "f32", "f64"};
  const auto index = static_cast<size_t>(dtype);
  return index < std::size(kNames) ? kNames[index] : "invalid";
}

std::optional<DType> ParseDType(std::string_view name) {
  for (const DType dtype : AllDTypes()) {
    if (NameOf(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << NameOf(dtype); }

}  // namespace fusegraph

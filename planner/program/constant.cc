#include "fusegraph/planner/program/constant.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "xxhash.h"

namespace fusegraph::planner {

// An array never changes, and its address is not used again while a program holds it.
Constant::Key Constant::KeyOf(const Array& array) {
  return KeyOf(absl::StrCat("array at ", absl::Hex(array.bytes().data())));
}

Constant::Key Constant::KeyOf(std::string_view form) {
  const XXH128_hash_t hash = XXH3_128bits(form.data(), form.size());
  return absl::MakeUint128(hash.high64, hash.low64);
}

Constant::Key Constant::KeyOf(Key form, absl::Span<const Key> sources) {
  std::string text = absl::StrCat(form, " of");
  for (const Key source : sources) absl::StrAppend(&text, " ", source);
  return KeyOf(text);
}

Constant::Key Constant::form() const {
  const auto* packed = std::get_if<Packed>(&origin);
  return packed != nullptr ? packed->form : std::get<Derived>(origin).form;
}

absl::Span<const int> Constant::sources() const {
  if (const auto* packed = std::get_if<Packed>(&origin)) return {&packed->source, 1};
  const auto* derived = std::get_if<Derived>(&origin);
  return derived != nullptr ? derived->sources : absl::Span<const int>();
}

}  // namespace fusegraph::planner

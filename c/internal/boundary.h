#ifndef FUSEGRAPH_C_INTERNAL_BOUNDARY_H_
#define FUSEGRAPH_C_INTERNAL_BOUNDARY_H_

// Where C's arguments are checked, and errors become statuses. Inside, they are thrown, which keeps
// each call to its few lines.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/c/types.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/dtype.h"

namespace fusegraph::c {

// Runs the body of the C function `name`, and lets no exception out.
fgStatus_t Guard(const char* name, absl::FunctionRef<void()> body) noexcept;

// Throws `absl::BadStatusOrAccess`, as `StatusOr::value` does.
void Check(const absl::Status& status);

[[noreturn]] void Refuse(const auto&... why) {
  throw absl::BadStatusOrAccess(absl::InvalidArgumentError(absl::StrCat(why...)));
}

template <typename T>
T* NotNull(T* pointer, std::string_view name) {
  if (pointer == nullptr) Refuse(name, " is null");
  return pointer;
}

template <typename T>
absl::Span<const T> SpanOf(const T* data, size_t count, std::string_view name) {
  if (count > PTRDIFF_MAX / sizeof(T)) Refuse(name, " cannot have ", count, " elements");
  return {count == 0 ? data : NotNull(data, name), count};
}

// The base of what a handle points to. C lets one kind of pointer pass for another with no more
// than a warning, so each carries the address of its type's name.
template <typename Self>
struct Handle {  // NOLINT(bugprone-crtp-constructor-accessibility): handles are aggregates.
  const char* type = Self::kType;
};

template <typename T>
T& Open(T* handle, std::string_view name) {
  const char* type = nullptr;
  std::memcpy(static_cast<void*>(&type), static_cast<void*>(NotNull(handle, name)), sizeof(type));
  if (type != T::kType) Refuse(name, " is not an ", T::kType);
  return *handle;
}

// Gives `*handle` what `make` returns, or a `T` as it is by default.
template <typename T>
fgStatus_t Create(const char* name, T** handle, const auto& make) {
  return Guard(name, [&] {
    T*& result = *NotNull(handle, "the pointer to the result");
    result = new T(make());
  });
}

template <typename T>
fgStatus_t Create(const char* name, T** handle) {
  return Create(name, handle, [] { return T(); });
}

template <typename T>
fgStatus_t Destroy(const char* name, T* handle) {
  return Guard(name, [&] {
    if (handle != nullptr) delete &Open(handle, "the handle");
  });
}

// How much of a struct that can grow its caller knows, where we know `ours` bytes.
size_t KnownBytes(size_t theirs, size_t ours);

// `defaults`, with the fields that the caller's release has taken from `given`.
template <typename Options>
Options Complete(const Options* given, Options defaults) {
  if (given != nullptr) std::memcpy(&defaults, given, KnownBytes(given->size, defaults.size));
  return defaults;
}

// The one of `values` that a C enum stands for, counting from `first`.
template <typename Values>
auto Choose(const Values& values, int32_t given, std::string_view name, int32_t first = 1) {
  if (given < first || given - first >= std::ssize(values)) Refuse(name, " cannot be ", given);
  return std::data(values)[given - first];
}

DType DTypeFrom(fgDataType_t dtype, std::string_view name = "dtype");
std::optional<DType> OptionalDTypeFrom(fgDataType_t dtype, std::string_view name);
fgDataType_t DataTypeOf(DType dtype);

Dims DimsFrom(fgInts_t ints, std::string_view name);
inline std::vector<double> DoublesFrom(fgDoubles_t doubles, std::string_view name) {
  const absl::Span<const double> all = SpanOf(doubles.data, doubles.count, name);
  return {all.begin(), all.end()};
}
Sizes SizesFrom(fgSizes_t sizes);

}  // namespace fusegraph::c

#endif  // FUSEGRAPH_C_INTERNAL_BOUNDARY_H_

#ifndef FUSEGRAPH_PYTHON_NATIVE_CASTERS_H_
#define FUSEGRAPH_PYTHON_NATIVE_CASTERS_H_

// How the types in ops' signatures are written in Python.

#include <exception>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegraph/core.h"
#include "fusegraph/python/native/errors.h"
#include "nanobind/nanobind.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/vector.h"

namespace fusegraph::python {

// A dim that is not an integer, which Python knows as `Dim`.
struct SymbolicDim {
  Dim dim;
};

// Specialisations have a `kName` for type stubs, `From`, which may throw to refuse, and `To`.
template <typename T>
struct Spelling;

#define FUSEGRAPH_SPELLING(type, accepted, returned)                       \
  template <>                                                              \
  struct Spelling<type> {                                                  \
    static constexpr auto kName = nb::detail::io_name(accepted, returned); \
    static type From(nb::handle object);                                   \
    static nb::object To(const type& value);                               \
  }

FUSEGRAPH_SPELLING(DType, "fusegraph.typing.DTypeLike", "fusegraph.typing.DType");
FUSEGRAPH_SPELLING(Scalar, "float", "float");
FUSEGRAPH_SPELLING(Operand, "fusegraph.typing.Operand", "fusegraph.typing.Operand");
FUSEGRAPH_SPELLING(Dim, "fusegraph.typing.Size", "fusegraph.typing.Size");
FUSEGRAPH_SPELLING(Shape, "fusegraph.typing.Shape", "tuple[fusegraph.typing.Size, ...]");
FUSEGRAPH_SPELLING(Dims, "fusegraph.typing.Ints", "tuple[int, ...]");
FUSEGRAPH_SPELLING(Axes, "fusegraph.typing.Ints | None", "tuple[int, ...] | None");
FUSEGRAPH_SPELLING(std::vector<Padding>, "fusegraph.typing.Padding", "fusegraph.typing.Padding");
FUSEGRAPH_SPELLING(SliceRange, "fusegraph.typing.Slice", "fusegraph.typing.Slice");

#undef FUSEGRAPH_SPELLING

// For an enum that is one of `Self::kValues`, which are pairs of a name and a value.
template <typename Enum, typename Self>
struct SpelledByName {
  static Enum From(nb::handle object) {
    for (const auto& [name, value] : Self::kValues) {
      if (nb::cast<std::string_view>(object) == name) return value;
    }
    throw nb::cast_error();
  }

  static nb::object To(Enum given) {
    for (const auto& [name, value] : Self::kValues) {
      if (value == given) return nb::str(name);
    }
    return nb::none();
  }

 private:
  SpelledByName() = default;
  friend Self;
};

template <>
struct Spelling<Fusion> : SpelledByName<Fusion, Spelling<Fusion>> {
  static constexpr auto kName = nb::detail::const_name("fusegraph.typing.Fusion");
  static constexpr std::pair<const char*, Fusion> kValues[] = {
      {"none", Fusion::kNone}, {"pointwise", Fusion::kPointwise}, {"full", Fusion::kFull}};
};

// NOLINTBEGIN(readability-identifier-naming): the names are nanobind's.
template <typename T>
struct SpellingCaster {
  using Value = T;
  static constexpr auto Name = Spelling<T>::kName;

  template <typename>
  using Cast = T&&;

  template <typename>
  static constexpr bool can_cast() {
    return true;
  }

  explicit operator T&&() { return *std::move(value); }

  bool from_python(nb::handle object, uint32_t, nb::detail::cleanup_list*) noexcept {
    try {
      value.emplace(Spelling<T>::From(object));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static nb::handle from_cpp(const T& value, nb::rv_policy, nb::detail::cleanup_list*) noexcept {
    return Spelling<T>::To(value).release();
  }

  std::optional<T> value;
};
// NOLINTEND(readability-identifier-naming)

// The builder of `tensor`, or of the op that it is the result of.
GraphBuilder BuilderOf(const Tensor& tensor);

// `result`, unless the op that gave it failed. The builder can then go on.
Tensor Checked(Tensor result);

// For an op on `x` with any result.
template <typename Result>
Result Checked(Result result, const Operand& x) {
  Checked(x.tensor() != nullptr ? *x.tensor() : Tensor());
  return result;
}

}  // namespace fusegraph::python

#define FUSEGRAPH_CAST_BY_SPELLING(type) \
  template <>                            \
  struct nanobind::detail::type_caster<type> : fusegraph::python::SpellingCaster<type> {}

FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Axes);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Dim);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Dims);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::DType);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Fusion);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Operand);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Scalar);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::Shape);
FUSEGRAPH_CAST_BY_SPELLING(fusegraph::SliceRange);
FUSEGRAPH_CAST_BY_SPELLING(std::vector<fusegraph::Padding>);

#endif  // FUSEGRAPH_PYTHON_NATIVE_CASTERS_H_

#include "fusegraph/graph/dim.h"

#include <ostream>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph {

using ir::DimAlgebra;

int64_t Dim::min() const { return polynomial_ == nullptr ? size_ : polynomial_->range.min; }
int64_t Dim::max() const { return polynomial_ == nullptr ? size_ : polynomial_->range.max; }

absl::StatusOr<int64_t> Dim::Evaluate(const Sizes& sizes) const {
  const std::string* missing = nullptr;
  const Dim value = DimAlgebra::Substitute(*this, [&](const NamedDim& dim) -> Dim {
    const auto found = sizes.find(dim.name);
    if (found != sizes.end()) return found->second;
    missing = &dim.name;
    return 1;
  });
  if (missing != nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("the dim ", DimAlgebra::Spelled(*missing), " has no size"));
  }
  if (value.known()) return value.size_;
  return absl::InvalidArgumentError(absl::StrCat(*this, " overflows or divides by 0"));
}

std::string Dim::ToString() const {
  return polynomial_ == nullptr ? absl::StrCat(size_) : polynomial_->text;
}

Dim operator+(const Dim& a, const Dim& b) { return DimAlgebra::Sum(a, b); }
Dim operator*(const Dim& a, const Dim& b) { return DimAlgebra::Product(a, b); }
Dim operator/(const Dim& a, const Dim& b) { return DimAlgebra::Quotient(a, b); }
Dim operator%(const Dim& a, const Dim& b) { return DimAlgebra::Remainder(a, b); }

Dim Dim::Min(const Dim& a, const Dim& b) {
  return DimAlgebra::Extreme(ir::DimAtom::Kind::kMin, a, b);
}

Dim Dim::Max(const Dim& a, const Dim& b) {
  return DimAlgebra::Extreme(ir::DimAtom::Kind::kMax, a, b);
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.known() || b.known()) return a.known() == b.known();
  return a.polynomial_->text == b.polynomial_->text;
}

std::optional<Dims> Shape::known() const {
  Dims dims;
  dims.reserve(size());
  for (const Dim& dim : *this) {
    if (!dim.known()) return std::nullopt;
    dims.push_back(*dim.known());
  }
  return dims;
}

Dim Shape::num_elements() const {
  Dim product = 1;
  for (const Dim& dim : *this) product = product * dim;
  return product;
}

absl::StatusOr<Dims> Shape::Evaluate(const Sizes& sizes) const {
  Dims dims;
  dims.reserve(size());
  for (const Dim& dim : *this) {
    ABSL_ASSIGN_OR_RETURN(dims.emplace_back(), dim.Evaluate(sizes));
  }
  return dims;
}

std::string Shape::ToString() const { return absl::StrCat("[", absl::StrJoin(*this, ", "), "]"); }

std::ostream& operator<<(std::ostream& out, const Dim& dim) { return out << dim.ToString(); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.ToString(); }

}  // namespace fusegraph

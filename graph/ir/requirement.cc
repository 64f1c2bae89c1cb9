#include "fusegraph/graph/ir/requirement.h"

#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph::ir {

std::optional<bool> Requirement::Verdict() const {
  if (!DimAlgebra::IsDefined(left) || !DimAlgebra::IsDefined(right)) return false;
  if (left == right) return relation != Relation::kNotEqual;
  const bool is_greater = DimAlgebra::IsAtMost(right + 1, left);
  if (relation == Relation::kAtMost) {
    if (DimAlgebra::IsAtMost(left, right)) return true;
    return is_greater ? std::optional(false) : std::nullopt;
  }
  const bool differ =
      (left.known() && right.known()) || is_greater || DimAlgebra::IsAtMost(left + 1, right);
  return differ ? std::optional(relation == Relation::kNotEqual) : std::nullopt;
}

absl::Status Requirement::Check(const Sizes& sizes) const {
  ABSL_ASSIGN_OR_RETURN(const int64_t a, left.Evaluate(sizes), _.SetPrepend() << complaint << ": ");
  ABSL_ASSIGN_OR_RETURN(const int64_t b, right.Evaluate(sizes),
                        _.SetPrepend() << complaint << ": ");
  if (*Requirement{a, relation, b}.Verdict()) return absl::OkStatus();
  constexpr std::string_view kMust[] = {"must equal", "may not equal", "must be at most"};
  const auto with_value = [](const Dim& dim, int64_t value) {
    return dim.known() ? dim.ToString() : absl::StrCat(dim, " = ", value);
  };
  return absl::InvalidArgumentError(absl::StrCat(complaint, ": ", with_value(left, a), " ",
                                                 kMust[static_cast<int>(relation)], " ",
                                                 with_value(right, b)));
}

Dim Requirement::Miss() const {
  if (relation == Relation::kNotEqual) return 1 - IsLess(left, right) - IsLess(right, left);
  return relation == Relation::kEqual ? left - right : Dim::Max(left - right, 0);
}

std::string Requirement::Demand() const {
  const char* verb = relation == Relation::kEqual    ? " must be "
                     : relation == Relation::kAtMost ? " must be at most "
                                                     : " must not be ";
  return absl::StrCat(left, verb, right);
}

}  // namespace fusegraph::ir

#include "fusegraph/ops/internal/arguments.h"

#include <limits>
#include <numeric>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fusegraph::compose {

Tensor RequireTensor(ir::OpScope& op, const Operand& operand, std::string_view role) {
  if (operand.tensor() != nullptr) return *operand.tensor();
  return op.Fail(absl::StrCat(role, " must be a tensor, not a literal"));
}

int ResolveAxis(ir::OpScope& op, int axis, int rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  op.Fail(absl::StrCat("axis ", axis, " is out of range for rank ", rank));
  return 0;
}

std::vector<int> ResolveAxisList(ir::OpScope& op, absl::Span<const int> axes, int rank) {
  std::vector<int> resolved;
  std::vector<bool> seen(rank);
  for (const int given : axes) {
    const int axis = ResolveAxis(op, given, rank);
    if (op.ok() && seen[axis]) op.Fail(absl::StrCat("axis ", axis, " is given twice"));
    if (!op.ok()) return {};
    seen[axis] = true;
    resolved.push_back(axis);
  }
  return resolved;
}

std::vector<int> ResolveAxes(ir::OpScope& op, const Axes& axes, int rank) {
  std::vector<int> resolved(rank);
  std::iota(resolved.begin(), resolved.end(), 0);
  if (const auto& list = axes.list()) resolved = ResolveAxisList(op, *list, rank);
  absl::c_sort(resolved);
  return resolved;
}

std::string Bracketed(const Dims& dims) {
  return absl::StrCat("[", absl::StrJoin(dims, ", "), "]");
}

DType IndexDType(const Dim& largest) {
  return largest.max() <= std::numeric_limits<int32_t>::max() ? DType::kI32 : DType::kI64;
}

}  // namespace fusegraph::compose

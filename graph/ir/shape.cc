#include "fusegraph/graph/ir/shape.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fusegraph::ir {
namespace {

// Counts a dim of 0 as 1, since strides do.
bool HoldsAtMost(const Dims& dims, int64_t elements) {
  for (const int64_t dim : dims) elements /= std::max<int64_t>(dim, 1);
  return elements > 0;
}

}  // namespace

int64_t NumElements(absl::Span<const int64_t> dims) {
  int64_t product = 1;
  for (const int64_t dim : dims) product *= dim;
  return product;
}

std::string Describe(DType dtype, const Dims& dims) {
  return absl::StrCat(dtype, "[", absl::StrJoin(dims, ", "), "]");
}

absl::Status CheckShape(DType dtype, const Dims& dims) {
  if (!absl::c_linear_search(AllDTypes(), dtype)) {
    return absl::InvalidArgumentError(absl::StrCat(static_cast<int>(dtype), " is not a dtype"));
  }
  if (dims.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", dims.size(), " is above the limit of ", kMaxRank));
  }
  if (absl::c_any_of(dims, [](int64_t dim) { return dim < 0; })) {
    return absl::InvalidArgumentError(absl::StrCat(Describe(dtype, dims), " has a negative dim"));
  }
  if (!HoldsAtMost(dims, kMaxElements)) {
    return absl::InvalidArgumentError(absl::StrCat("the size of ", Describe(dtype, dims),
                                                   " overflows the limit of 2^44 elements"));
  }
  return absl::OkStatus();
}

absl::Status CheckInnerShape(DType dtype, const Dims& dims) {
  if (dims.size() > kMaxInnerRank || absl::c_any_of(dims, [](int64_t dim) { return dim < 0; })) {
    return CheckShape(dtype, dims);
  }
  if (!HoldsAtMost(dims, kMaxInnerElements)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the size of ", Describe(dtype, dims),
                     " overflows the limit of 2^44 elements, and that of 2^48 within an op"));
  }
  return CheckShape(dtype, {});
}

absl::Status CheckStrides(const Dims& dims, const Dims& strides) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        absl::StrCat("strides [", absl::StrJoin(strides, ", "), "] ", why));
  };
  if (strides.size() != dims.size()) return refuse(absl::StrCat("are not of rank ", dims.size()));
  int64_t room = kMaxElements - 1;  // The steps from the first element to the last.
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t steps = std::max<int64_t>(dims[axis] - 1, 0);
    const int64_t limit = steps == 0 ? kMaxElements : room / steps;
    if (strides[axis] > limit || strides[axis] < -limit) {
      return refuse("overflow the limit of 2^44 elements");
    }
    room -= steps * std::abs(strides[axis]);
  }
  return absl::OkStatus();
}

bool HasDistinctElements(const Dims& dims, const Dims& strides) {
  if (NumElements(dims) == 0) return true;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1) axes.emplace_back(std::abs(strides[axis]), dims[axis]);
  }
  absl::c_sort(axes);
  int64_t reach = 0;  // Each axis must step past everything that the finer ones cover.
  for (const auto& [stride, dim] : axes) {
    if (stride <= reach) return false;
    reach += stride * (dim - 1);
  }
  return true;
}

absl::Status CheckWritable(const TensorSpec& spec) {
  if (HasDistinctElements(spec.dims, spec.strides)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("'", spec.name, "' is written, but with strides [",
                                                 absl::StrJoin(spec.strides, ", "),
                                                 "] its elements may overlap"));
}

std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*dim == 1) *dim = other;
    if (other != 1 && other != *dim) return std::nullopt;
    ++dim;
  }
  return result;
}

}  // namespace fusegraph::ir

#include "fusegraph/graph/ir/specialize.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::ir {
namespace {

absl::Status Refuse(const auto&... why) { return absl::InvalidArgumentError(absl::StrCat(why...)); }

absl::Status RefuseName(const Dag& dag, std::string_view name) {
  const auto append = [](std::string* out, const NamedDim& dim) {
    absl::StrAppend(out, DimAlgebra::Spelled(dim.name));
  };
  return Refuse("the graph has no dim named ", DimAlgebra::Spelled(name), "; it has ",
                dag.named_dims.empty() ? "none" : absl::StrJoin(dag.named_dims, ", ", append));
}

// The size of the one name in `dim` that `sizes` lack, at which `dim` is `seen`. Nothing unless the
// rest of it is linear in that name.
std::optional<std::pair<std::string, int64_t>> Solve(const Dim& dim, int64_t seen,
                                                     const Sizes& sizes) {
  const NamedDim* unknown = nullptr;
  const Dim rest = DimAlgebra::Substitute(dim, [&](const NamedDim& named) {
    const auto found = sizes.find(named.name);
    if (found == sizes.end()) unknown = &named;
    return found == sizes.end() ? DimAlgebra::Named(named) : Dim(found->second);
  });
  const std::vector<Monomial> terms = DimAlgebra::TermsOf(rest);
  if (unknown == nullptr || terms.empty()) return std::nullopt;
  const Dim offset = rest - DimAlgebra::Named(*unknown) * terms[0].coefficient;
  const std::optional<int64_t> size = ((seen - offset) / terms[0].coefficient).known();
  if (!offset.known() || !size) return std::nullopt;
  return std::pair(unknown->name, *size);
}

}  // namespace

absl::StatusOr<int> FindArgument(const Dag& dag, std::string_view name) {
  const auto found = std::ranges::find(dag.arguments, name, &Argument::name);
  if (found != dag.arguments.end()) return static_cast<int>(found - dag.arguments.begin());
  return Refuse("the graph has no input or output named '", name, "'");
}

absl::Status CheckSizes(const Dag& dag, const Sizes& sizes) {
  for (const auto& [name, size] : sizes) {
    if (std::ranges::find(dag.named_dims, name, &NamedDim::name) == dag.named_dims.end()) {
      return RefuseName(dag, name);
    }
  }
  for (const auto& [name, bounds] : dag.named_dims) {
    const auto found = sizes.find(name);
    if (found == sizes.end()) {
      if (bounds.min == bounds.max) continue;
      return Refuse("the dim ", DimAlgebra::Spelled(name), " has no size");
    }
    if (found->second < bounds.min || found->second > bounds.max) {
      return absl::OutOfRangeError(absl::StrCat("the dim ", DimAlgebra::Spelled(name), " is ",
                                                found->second, ", but must be from ", bounds.min,
                                                " to ", bounds.max));
    }
  }
  for (const Requirement& requirement : dag.requirements) {
    ABSL_RETURN_IF_ERROR(requirement.Check(sizes));
  }
  return absl::OkStatus();
}

absl::StatusOr<Argument> ArgumentAt(const Dag& dag, int index, const Sizes& sizes) {
  Argument argument = dag.arguments[index];
  if (std::ranges::count(argument.dims, Argument::kNamed) == 0) return argument;
  ABSL_ASSIGN_OR_RETURN(argument.dims, dag.shapes[index].Evaluate(sizes));
  ABSL_RETURN_IF_ERROR(CheckShape(argument.dtype, argument.dims))
      << "that is '" << argument.name << "'";
  if (argument.strides.empty()) {
    argument.strides = RowMajorStrides(argument.dims);
    return argument;
  }
  ABSL_RETURN_IF_ERROR(CheckStrides(argument.dims, argument.strides));
  if (argument.access != Access::kRead) {
    ABSL_RETURN_IF_ERROR(CheckWritable(argument));
  }
  return argument;
}

absl::StatusOr<Dag> Specialize(const Dag& dag, const Sizes& sizes) {
  Dag exact{dag.nodes, dag.ops, dag.constants, {}, dag.results, dag.names};
  exact.verify_constants = dag.verify_constants;
  for (int index = 0; index < std::ssize(dag.arguments); ++index) {
    ABSL_ASSIGN_OR_RETURN(exact.arguments.emplace_back(), ArgumentAt(dag, index, sizes));
  }
  for (Node& node : exact.nodes) {
    if (const auto* size = node.As<Size>()) {
      ABSL_ASSIGN_OR_RETURN(const int64_t value, dag.sizes[size->index].Evaluate(sizes));
      node.kind = Literal{value};
    }
    const std::shared_ptr<const Symbolic> symbolic = std::exchange(node.symbolic, nullptr);
    if (symbolic == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(node.dims, symbolic->shape.Evaluate(sizes));
    ABSL_RETURN_IF_ERROR(CheckInnerShape(node.dtype, node.dims))
        << "that is in a " << dag.ops[node.op].type << " at " << Describe(sizes);
    ABSL_ASSIGN_OR_RETURN(const Dims numbers, symbolic->numbers.Evaluate(sizes));
    node.SetNumbers(numbers);
  }
  return exact;
}

absl::StatusOr<Sizes> InferSizes(const Dag& dag, absl::Span<const SeenDims> seen, Sizes sizes) {
  if (dag.named_dims.empty()) return sizes;
  for (const auto& [argument, dims] : seen) {
    if (dims.size() == dag.shapes[argument].size()) continue;
    return Refuse("'", dag.arguments[argument].name, "' must be ", dag.shapes[argument], ", not [",
                  absl::StrJoin(dims, ", "), "]");
  }
  // A dim such as past + length may have to wait for one of its names.
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const auto& [argument, dims] : seen) {
      for (size_t axis = 0; axis < dims.size() && sizes.size() < dag.named_dims.size(); ++axis) {
        if (auto solved = Solve(dag.shapes[argument][axis], dims[axis], sizes)) {
          has_grown = sizes.insert(*std::move(solved)).second;
        }
      }
    }
  }
  for (const auto& [argument, dims] : seen) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Dim& dim = dag.shapes[argument][axis];
      ABSL_ASSIGN_OR_RETURN(const int64_t size, dim.Evaluate(sizes));
      if (size == dims[axis]) continue;
      return Refuse("axis ", axis, " of '", dag.arguments[argument].name, "' has ", dims[axis],
                    " elements, but must have ", dim.known() ? "" : absl::StrCat(dim, " = "), size);
    }
  }
  return sizes;
}

std::string Describe(const Sizes& sizes) {
  return absl::StrJoin(sizes, ", ", [](std::string* out, const auto& size) {
    absl::StrAppend(out, DimAlgebra::Spelled(size.first), " = ", size.second);
  });
}

}  // namespace fusegraph::ir

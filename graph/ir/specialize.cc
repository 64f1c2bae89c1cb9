#include "fusegraph/graph/ir/specialize.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/data_dims.h"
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

absl::Status CheckBounds(const NamedDim& dim, const Sizes& sizes) {
  const auto [min, max] = dim.bounds;
  const auto found = sizes.find(dim.name);
  if (found == sizes.end() || (min <= found->second && found->second <= max))
    return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the dim ", DimAlgebra::Spelled(dim.name), " is ",
                                            found->second, ", but must be from ", min, " to ",
                                            max));
}

bool HasSizes(const Dim& dim, const Sizes& sizes) {
  bool has_all = true;
  DimAlgebra::ForEachName(dim,
                          [&](const NamedDim& named) { has_all &= sizes.contains(named.name); });
  return has_all;
}

// Leaves the names that have no size.
struct Sizer {
  Dim operator()(const NamedDim& named) const {
    const auto found = sizes.find(named.name);
    return found != sizes.end() ? Dim(found->second) : DimAlgebra::Named(named);
  }

  const Sizes& sizes;
};

absl::StatusOr<Shape> Sized(const Substitution& at, const Shape& shape) {
  Shape sized = at(shape);
  if (std::ranges::all_of(sized, DimAlgebra::IsDefined)) return sized;
  return Refuse("one of the dims ", shape, " overflows or divides by 0");
}

// The greatest dims that an output can have.
absl::StatusOr<Dims> CapacityAt(const Dag& dag, int index, const Sizes& sizes) {
  const Sizer sizer{sizes};
  ABSL_ASSIGN_OR_RETURN(const Shape shape, Sized(Substitution(dag, sizer), dag.shapes[index]));
  const Dependencies dependencies(dag);
  Dims dims;
  absl::Status status;
  for (const Dim& dim : shape) {
    dims.push_back(dim.max());
    DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
      const DataDim* data = dependencies.Find(named.name);
      if (data != nullptr && data->bound) return;
      status = Refuse("the size of '", dag.arguments[index].name, "' depends on ", dim,
                      ", which only a launch can tell");
    });
  }
  ABSL_RETURN_IF_ERROR(status);
  return dims;
}

// Has launches fail unless `dim`, which would have been read back, is `size`.
void AddCheck(const DataDim& dim, int64_t size, Dag& dag) {
  const OpId op = dag.nodes[dim.value].op;
  const auto first = static_cast<NodeId>(dag.nodes.size());
  const BoundsCheck check{
      .subject = absl::StrCat(DimAlgebra::Spelled(dim.named.name), " must be ", size),
      .is_requirement = true};
  dag.nodes.push_back({Literal{size}, DType::kI64, {}, {}, op});
  dag.nodes.push_back({Map{ScalarOp::kSub}, DType::kI64, {}, {dim.value, first}, op});
  dag.nodes.push_back({check, DType::kI64, {}, {first + 1}, op});
  dag.checks.push_back(first + 2);
}

}  // namespace

absl::StatusOr<int> FindArgument(const Dag& dag, std::string_view name) {
  const auto found = std::ranges::find(dag.arguments, name, &Argument::name);
  if (found != dag.arguments.end()) return static_cast<int>(found - dag.arguments.begin());
  return Refuse("the graph has no input or output named '", name, "'");
}

absl::Status CheckSizes(const Dag& dag, const Sizes& sizes) {
  for (const auto& [name, size] : sizes) {
    const auto is_read_back = [&](const DataDim& dim) {
      return !dim.bound && dim.named.name == name;
    };
    if (std::ranges::count(dag.named_dims, name, &NamedDim::name) == 0 &&
        std::ranges::none_of(dag.data_dims, is_read_back)) {
      return RefuseName(dag, name);
    }
  }
  for (const NamedDim& dim : dag.named_dims) {
    if (dim.bounds.min < dim.bounds.max && !sizes.contains(dim.name)) {
      return Refuse("the dim ", DimAlgebra::Spelled(dim.name), " has no size");
    }
    ABSL_RETURN_IF_ERROR(CheckBounds(dim, sizes));
  }
  for (const DataDim& dim : dag.data_dims) ABSL_RETURN_IF_ERROR(CheckBounds(dim.named, sizes));
  const bool is_split = IsSplit(dag);
  for (const Requirement& requirement : dag.requirements) {
    if (is_split && !(HasSizes(requirement.left, sizes) && HasSizes(requirement.right, sizes)))
      continue;
    ABSL_RETURN_IF_ERROR(requirement.Check(sizes));
  }
  return absl::OkStatus();
}

absl::StatusOr<Argument> ArgumentAt(const Dag& dag, int index, const Sizes& sizes) {
  Argument argument = dag.arguments[index];
  if (std::ranges::count(argument.dims, Argument::kNamed) == 0) return argument;
  ABSL_ASSIGN_OR_RETURN(argument.dims, dag.data_dims.empty() || argument.access != Access::kWrite
                                           ? dag.shapes[index].Evaluate(sizes)
                                           : CapacityAt(dag, index, sizes));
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
  const Sizer sizer{sizes};
  const Substitution at(dag, sizer);
  Dag exact{dag.nodes, dag.ops, dag.constants, dag.arguments, dag.results, dag.names};
  exact.checks = dag.checks;
  exact.verify_constants = dag.verify_constants;
  for (Node& node : exact.nodes) {
    if (const auto* size = node.As<Size>()) {
      ABSL_ASSIGN_OR_RETURN(const Shape value, Sized(at, {dag.sizes[size->index]}));
      node.kind = value[0].known() ? Node::Kind(Literal{value[0].max()})
                                   : Size{static_cast<int>(exact.sizes.size())};
      if (!value[0].known()) exact.sizes.push_back(value[0]);
    }
    if (node.symbolic == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(const Shape shape, Sized(at, node.symbolic->shape));
    ABSL_ASSIGN_OR_RETURN(const Shape numbers, Sized(at, node.symbolic->numbers));
    node.SetShape(shape, numbers);
    if (!shape.known()) continue;
    ABSL_RETURN_IF_ERROR(CheckInnerShape(node.dtype, *shape.known()))
        << "that is in a " << dag.ops[node.op].type << " at " << Describe(sizes);
  }
  for (const DataDim& dim : dag.data_dims) {
    const Dim left = at(DimAlgebra::Named(dim.named));
    if (const NamedDim* named = DimAlgebra::AsName(left)) {
      exact.data_dims.push_back(
          {*named, dim.value, dim.bound ? std::optional(at(*dim.bound)) : std::nullopt});
    } else if (!dim.bound) {
      AddCheck(dim, left.max(), exact);
    }
  }
  for (const auto& [left, relation, right, complaint] : dag.requirements) {
    if (HasSizes(left, sizes) && HasSizes(right, sizes)) continue;
    exact.requirements.push_back({at(left), relation, at(right), complaint});
  }
  for (int index = 0; index < std::ssize(dag.arguments); ++index) {
    exact.shapes.push_back(at(dag.shapes[index]));
    absl::StatusOr<Argument> argument = ArgumentAt(dag, index, sizes);
    if (!argument.ok() && IsSplit(exact) && !exact.shapes.back().known()) continue;
    ABSL_ASSIGN_OR_RETURN(exact.arguments[index], std::move(argument));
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

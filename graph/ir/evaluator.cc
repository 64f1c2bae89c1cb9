#include "fusegraph/graph/ir/evaluator.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/scalar_math.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::ir {
namespace {

using Elements = std::vector<Scalar>;

constexpr int64_t kFreeElements = 64;

bool CanCompute(const Node& node) {
  return node.symbolic == nullptr && node.Is<Constant, Literal, Iota, Map, Reshape, View, Concat,
                                             Gather, Scatter, BoundsCheck, Reduce, Scan>();
}

absl::Status DependsOn(const auto&... what) {
  return absl::InvalidArgumentError(absl::StrCat("it depends on ", what...));
}

// Visits the coordinates within `dims` in row-major order.
void ForEach(const Dims& dims, absl::FunctionRef<void(const Dims&, int64_t)> visit) {
  Dims at(dims.size());
  for (int64_t position = 0, count = NumElements(dims); position < count; ++position) {
    visit(at, position);
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++at[axis] < dims[axis]) break;
      at[axis] = 0;
    }
  }
}

int64_t PositionOf(const Dims& at, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) position = position * dims[axis] + at[axis];
  return position;
}

// Fills `out`, which has an element for each of `node`'s, for each kind of node.
struct Computation {
  void operator()(const Literal& literal) { std::ranges::fill(out, literal.value); }

  void operator()(const Iota& iota) {
    ForEach(node.dims, [&](const Dims& at, int64_t i) { out[i] = at[iota.axis]; });
  }

  void operator()(const Map& map) {
    Elements operands(in.size());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (size_t k = 0; k < in.size(); ++k) operands[k] = in[k][i];
      out[i] = Applied(map.op, in.back().dtype(), operands);
    }
  }

  void operator()(const Reshape&) {
    for (int64_t i = 0; i < std::ssize(out); ++i) out[i] = in[0][i];
  }

  void operator()(const View& view) {
    Dims from;
    ForEach(node.dims, [&](const Dims& at, int64_t i) {
      from = view.starts;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        const auto [source, step] = view.axes[axis];
        if (source != View::kNoSource) from[source] += step * at[axis];
      }
      out[i] = in[0][PositionOf(from, in[0].dims())];
    });
  }

  void operator()(const Concat& concat) {
    int64_t start = 0;
    Dims to;
    for (const Array& part : in) {
      ForEach(part.dims(), [&](const Dims& at, int64_t i) {
        to = at;
        to[concat.axis] += start;
        out[PositionOf(to, node.dims)] = part[i];
      });
      start += part.dims()[concat.axis];
    }
  }

  void operator()(const Gather& gather) {
    const Dims& dims = in[0].dims();
    Dims from(dims.size());
    ForEach(node.dims, [&](const Dims& at, int64_t i) {
      auto index = in.begin();
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        from[axis] = gather.from[axis] == Gather::kIndexed
                         ? std::clamp<int64_t>((*++index)[i].ToInt64(), 0, dims[axis] - 1)
                         : at[gather.from[axis]];
      }
      out[i] = in[0][PositionOf(from, dims)];
    });
  }

  void operator()(const Scatter& scatter) {
    for (int64_t i = 0; i < std::ssize(out); ++i) out[i] = in.size() > 2 ? in[2][i] : 0;
    ForEach(in[1].dims(), [&](const Dims& at, int64_t i) {
      const int64_t place = in[0][i / node.dims[2]].ToInt64();
      if (place < 0 || place >= node.dims[1]) return;
      Scalar& element = out[PositionOf({at[0], place, at[2]}, node.dims)];
      element =
          scatter.combiner ? Applied(*scatter.combiner, node.dtype, {element, in[1][i]}) : in[1][i];
    });
  }

  void operator()(const Reduce& reduce) {
    std::ranges::fill(out, IdentityOf(reduce.combiner, node.dtype));
    Dims to;
    ForEach(in[0].dims(), [&](const Dims& at, int64_t i) {
      to = at;
      for (const int axis : reduce.axes) to[axis] = 0;
      Scalar& total = out[PositionOf(to, node.dims)];
      total = Applied(reduce.combiner, node.dtype, {total, in[0][i]});
    });
  }

  void operator()(const Scan& scan) {
    const int64_t stride = RowMajorStrides(node.dims)[scan.axis];
    ForEach(node.dims, [&](const Dims& at, int64_t i) {
      out[i] = at[scan.axis] == 0
                   ? in[0][i]
                   : Applied(ScalarOp::kAdd, node.dtype, {out[i - stride], in[0][i]});
    });
  }

  void operator()(const auto&) {}  // `Admit` lets no other kind through.

  Scalar Applied(ScalarOp op, DType dtype, absl::Span<const Scalar> operands) {
    const std::optional<Scalar> result = Apply(op, dtype, operands);
    if (!result) status.Update(DependsOn(InfoOf(op).name, ", which is not computed at import"));
    return result.value_or(0);
  }

  const Node& node;
  const std::vector<Array>& in;
  Elements& out;
  absl::Status status;
};

}  // namespace

absl::Status CheckBounds(const BoundsCheck& check, const Array& indices) {
  for (int64_t i = 0; i < indices.num_elements(); ++i) {
    const int64_t index =
        indices[i].ToDouble() < 0x1p63 ? indices[i].ToInt64() : std::numeric_limits<int64_t>::max();
    if (!check.Admits(index)) return absl::InvalidArgumentError(check.Complaint(index));
  }
  return absl::OkStatus();
}

bool Evaluator::IsKnown(const Dag& dag, NodeId id) {
  while (std::ssize(known_) <= id) {
    const Node& node = dag.nodes[known_.size()];
    known_.push_back(CanCompute(node) &&
                     std::ranges::all_of(node.operands, [&](NodeId used) { return known_[used]; }));
  }
  return known_[id];
}

absl::StatusOr<Array> Evaluator::Evaluate(const Dag& dag, NodeId id) {
  // Nodes on their way, each with the count of its operands that are done.
  std::vector<std::pair<NodeId, size_t>> path;
  const auto begin = [&](NodeId next) {
    if (results_.contains(next)) return;
    if (absl::Status status = Admit(dag, dag.nodes[next]); !status.ok()) {
      results_.emplace(next, std::move(status));
    } else {
      path.emplace_back(next, 0);
    }
  };
  begin(id);
  while (!path.empty()) {
    auto& [current, done] = path.back();
    const Node& node = dag.nodes[current];
    const bool failed = done > 0 && !results_.at(node.operands[done - 1]).ok();
    if (!failed && done < node.operands.size()) {
      begin(node.operands[done++]);
    } else {
      results_.emplace(current, Compute(dag, node));
      path.pop_back();
    }
  }
  return results_.at(id);
}

absl::Status Evaluator::Admit(const Dag& dag, const Node& node) {
  if (const auto* input = node.As<Input>()) {
    return DependsOn("the elements of the input '", dag.arguments[input->argument].name,
                     "'; fix that input to a value");
  }
  if (node.symbolic != nullptr || node.Is<Size>()) {
    return DependsOn("a named dim in a ", dag.ops[node.op].type, "; give that dim a size");
  }
  if (node.Is<Constant, BoundsCheck>()) return absl::OkStatus();
  if (!CanCompute(node)) {
    return DependsOn("a ", dag.ops[node.op].type, ", which is not computed at import");
  }
  if (node.Is<Reshape>() && dag.nodes[node.operands[0]].dims == node.dims) {
    return absl::OkStatus();
  }
  if (node.Is<Reduce>() && dag.nodes[node.operands[0]].symbolic != nullptr) {
    return absl::OkStatus();  // Its operand is refused.
  }
  const Dims& visited = node.Is<Reduce>() ? dag.nodes[node.operands[0]].dims : node.dims;
  const int64_t count = std::max(NumElements(visited), NumElements(node.dims));
  if (count <= kFreeElements) return absl::OkStatus();
  if (count > elements_left_) {
    return DependsOn(
        Describe(node.dtype, visited),
        ", which is too much to compute at import: all steps of a model's arithmetic on "
        "shapes, also those within an operator, may sum to ",
        budget_, " elements, and ", budget_ - elements_left_, " are taken");
  }
  elements_left_ -= count;
  return absl::OkStatus();
}

absl::StatusOr<Array> Evaluator::Compute(const Dag& dag, const Node& node) const {
  if (const auto* constant = node.As<Constant>()) return dag.constants[constant->array];
  std::vector<Array> operands;
  for (const NodeId operand : node.operands) {
    ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), results_.at(operand));
  }
  return ComputeNode(node, operands);
}

absl::StatusOr<Array> ComputeNode(const Node& node, const std::vector<Array>& operands) {
  if (node.Is<Reshape>() && operands[0].dims() == node.dims) return operands[0];
  if (const auto* check = node.As<BoundsCheck>()) {
    ABSL_RETURN_IF_ERROR(CheckBounds(*check, operands[0]));
    return operands[0];
  }
  Elements elements(NumElements(node.dims));
  Computation computation{node, operands, elements};
  std::visit(computation, node.kind);
  ABSL_RETURN_IF_ERROR(computation.status);
  return Array::FromScalars(node.dtype, node.dims, elements);
}

}  // namespace fusegraph::ir

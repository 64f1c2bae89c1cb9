#include "fusegraph/planner/rewrite/operands/lookup.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"

namespace fusegraph::planner {
namespace {

// The view of a gather's source that has the indexed axis first, and then the inner variables. `at`
// is in the gather.
std::optional<ir::View> TableView(const ir::Gather& gather, const Coordinates& at, int outer_rank,
                                  int rank) {
  ir::View view{std::vector<ir::View::Axis>(1 + rank - outer_rank), Dims(gather.from.size())};
  for (int source = 0; source < std::ssize(gather.from); ++source) {
    if (gather.from[source] == ir::Gather::kIndexed) {
      view.axes[0] = {source};
      continue;
    }
    const IndexExpr& coordinate = at[gather.from[source]];
    view.starts[source] = coordinate.constant();
    for (const auto& [step, atom] : coordinate.terms()) {
      if (atom->kind != IndexAtom::Kind::kVariable || atom->parameter < outer_rank)
        return std::nullopt;
      ir::View::Axis& axis = view.axes[1 + atom->parameter - outer_rank];
      if (axis.source != ir::View::kNoSource) return std::nullopt;
      axis = {source, step};
    }
  }
  return view;
}

}  // namespace

bool Lookup::IsAlike(const Lookup& other) const {
  return rows == other.rows && origin.node == other.origin.node && origin.at == other.origin.at;
}

std::optional<Lookup> AsLookup(Editor& editor, NodeId id, size_t outer_rank) {
  const Viewed value(editor, id);
  const auto* gather = value.node().As<ir::Gather>();
  if (gather == nullptr || value.node().operands.size() != 2) return std::nullopt;
  const Dims& dims = editor[id].dims;
  const auto outer = static_cast<int>(outer_rank);
  const Coordinates variables = VariablesOf(dims);
  const Viewed indices = value.Operand(1);
  const std::optional<Coordinates> at = value.Locate(variables);
  const std::optional<Coordinates> in_indices = indices.Locate(variables);
  if (!at || !in_indices || indices.DependenceAt(variables) >= Only(outer)) return std::nullopt;
  const std::optional<ir::View> view =
      TableView(*gather, *at, outer, static_cast<int>(dims.size()));
  if (!view) return std::nullopt;

  const NodeId source = value.node().operands[0];
  const int64_t rows = editor[source].dims[view->axes[0].source];
  if (rows > std::numeric_limits<int32_t>::max()) return std::nullopt;
  Dims table_dims(dims.begin() + outer, dims.end());
  table_dims.insert(table_dims.begin(), rows);

  NodeId index = editor.Narrow(indices.Declare(editor), Only(outer) - 1);
  index = editor.Cast(editor.Reshape(index, Dims(dims.begin(), dims.begin() + outer)), DType::kI64);
  index = editor.Map(ir::ScalarOp::kMax, {index, editor.Fill(index, 0)});
  index = editor.Map(ir::ScalarOp::kMin, {index, editor.Fill(index, rows - 1)});
  return Lookup{editor.Add(*view, value.dtype(), table_dims, {source}),
                editor.Cast(index, DType::kI32),
                rows,
                {indices.id(), *in_indices}};
}

}  // namespace fusegraph::planner

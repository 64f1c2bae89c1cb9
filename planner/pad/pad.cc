#include "fusegraph/planner/pad/pad.h"

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/pad/exact_dims.h"
#include "fusegraph/planner/pad/pad_node.h"
#include "fusegraph/planner/pad/padded_writer.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::NodeId;

class Padder {
 public:
  Padder(const ir::Dag& dag, ir::Substitution::Replace narrow, std::optional<Dim> outer)
      : source_(dag), narrow_(dag, narrow), outer_(std::move(outer)) {}

  absl::StatusOr<ir::Dag> Run() && {
    if (outer_) {
      ir::Crop& crop = dag_.crop.emplace(ir::Crop{.bound = outer_->max()});
      crop.size =
          out_.IndexOf(Dim::Min(ir::CeilDiv(*outer_, crop.step()) * crop.step(), crop.bound));
    }
    for (size_t index = 0; index < dag_.arguments.size(); ++index) {
      ABSL_RETURN_IF_ERROR(Declare(dag_.arguments[index], Narrowed(source_.shapes[index])));
    }
    ABSL_RETURN_IF_ERROR(CheckExactDims());
    auto data_dim = source_.data_dims.begin();
    for (const ir::Node& node : source_.nodes) {
      for (; data_dim != source_.data_dims.end() && CanDefine(*data_dim); ++data_dim)
        Define(*data_dim);
      ABSL_RETURN_IF_ERROR(Translate(node));
    }
    for (const ir::Result& result : source_.results) AddResult(result);
    if (!source_.data_dims.empty() || !source_.checks.empty()) AddReport();
    for (const auto& [name, value] : source_.names)
      dag_.names.push_back({name, nodes_.values[value].node});
    return std::move(dag_);
  }

 private:
  Dim Narrowed(const Dim& dim) {
    if (dim.known()) return dim;
    const auto [found, is_new] = narrowed_.try_emplace(dim.ToString());
    if (is_new) found->second = narrow_(dim);
    return found->second;
  }
  Shape Narrowed(Shape shape) {
    for (Dim& dim : shape) dim = Narrowed(dim);
    return shape;
  }

  absl::Status CheckExactDims() {
    absl::Status status;
    ForEachExactDim(source_, [&](const Dim& dim) {
      if (Narrowed(dim).known()) return;
      status = absl::UnimplementedError(
          absl::StrCat("the dim ", dim,
                       " depends on data, which XORWOW dropout and custom kernels cannot take"));
    });
    return status;
  }

  bool CanDefine(const ir::DataDim& dim) const { return dim.value < std::ssize(nodes_.values); }

  void Define(const ir::DataDim& dim) {
    out_.WorkFor(source_.nodes[dim.value].op);
    const NodeId size =
        out_.Map(kMin, {nodes_.values[dim.value].node,
                        out_.SizeOf(Dim::Min(Narrowed(*dim.bound), dim.named.bounds.max))});
    out_.Define(dim.named.name, out_.Map(kMax, {size, out_.SizeOf(0)}));
  }

  void AddReport() {
    const ir::Dependencies dependencies(source_);
    std::vector<NodeId> elements;
    dag_.reported.emplace();
    for (int argument = 0; argument < std::ssize(source_.shapes); ++argument) {
      if (!dependencies.HasDataDim(source_.shapes[argument])) continue;
      dag_.reported->push_back(argument);
      for (const Dim& dim : source_.shapes[argument])
        elements.push_back(out_.SizeOf(Narrowed(dim)));
    }
    NodeId misses = out_.SizeOf(0);
    for (const NodeId check : source_.checks)
      misses = out_.Map(kOr, {misses, nodes_.values[check].node});
    elements.push_back(misses);
    for (NodeId& element : elements) element = out_.Reshape(element, {1});
    const Dims dims = {std::ssize(elements)};
    dag_.results.push_back({static_cast<int>(dag_.arguments.size()),
                            out_.Add(ir::Concat{0}, DType::kI64, dims, elements)});
    dag_.arguments.push_back({{"", DType::kI64, dims, {1}}, Access::kWrite});
  }

  static absl::Status Declare(Argument& argument, const Shape& shape) {
    argument.dims = WithLayouts(PlainLayouts(shape)).dims();
    ABSL_RETURN_IF_ERROR(ir::CheckShape(argument.dtype, argument.dims));
    if (argument.strides.empty()) argument.strides = RowMajorStrides(argument.dims);
    return ir::CheckStrides(argument.dims, argument.strides);
  }

  absl::Status Translate(const ir::Node& node) {
    const auto narrowed = [this](const Shape& shape) { return Narrowed(shape); };
    ABSL_RETURN_IF_ERROR(PadNode(source_, node, narrowed, nodes_, out_));
    const auto* input = node.As<ir::Input>();
    if (input == nullptr) return absl::OkStatus();
    const Shape shape = Narrowed(node.shape());
    if (!shape.known() && ir::NumElements(nodes_.values.back().dims()) > 0) {
      MakeRagged(input->argument, Rows(PlainLayouts(shape)));
    }
    return absl::OkStatus();
  }

  void MakeRagged(int argument, const Rows& rows) {
    dag_.arguments[argument].dims = rows.dims();
    dag_.arguments[argument].strides = RowMajorStrides(rows.dims());
  }

  void AddResult(const ir::Result& result) {
    const Padded& value = nodes_.values[result.value];
    const Shape shape = Narrowed(source_.shapes[result.argument]);
    if (shape.known() || ir::NumElements(value.dims()) == 0) {
      dag_.results.push_back({result.argument, value.node});
      return;
    }
    out_.WorkFor(source_.nodes[result.value].op);
    const DType dtype = out_[value.node].dtype;
    const Rows rows(value.layouts());
    MakeRagged(result.argument, rows);
    dag_.arguments[result.argument].access = Access::kReadWrite;

    const NodeId row = out_.Coordinates(rows.layout.padded());
    const NodeId shift = rows.layout.is_plain()
                             ? out_.Fill(row, 0)
                             : out_.Map(kSub, {out_.TruePositions(rows.layout), row});
    const NodeId start =
        out_.Map(kSelect, {out_.IsTrue(rows.layout), shift, out_.Fill(row, rows.layout.padded())});
    const NodeId update = out_.Add(
        ir::Update{}, dtype, rows.dims(),
        {out_.Add(ir::Input{result.argument}, dtype, rows.dims()),
         out_.Reshape(value.node, rows.dims()), start, out_.Add(ir::Literal{0}, DType::kI32, {})});
    dag_.results.push_back({result.argument, update});

    if (!outer_ || rows.layout.digits().empty()) return;
    const Digit& first = rows.layout.digits()[0];
    if (first.extent * outer_->max() == *outer_ * first.padded)
      dag_.crop->results.push_back(result.argument);
  }

  const ir::Dag& source_;
  const ir::Substitution narrow_;
  absl::flat_hash_map<std::string, Dim> narrowed_;
  const std::optional<Dim> outer_;
  ir::Dag dag_{.ops = source_.ops,
               .constants = source_.constants,
               .arguments = source_.arguments,
               .verify_constants = source_.verify_constants};
  PaddedWriter out_{dag_};
  PaddedNodes nodes_;
};

}  // namespace

absl::StatusOr<ir::Dag> PadGraph(const ir::Dag& dag, ir::Substitution::Replace narrow,
                                 const std::optional<Dim>& outer) {
  return Padder(dag, narrow, outer).Run();
}

}  // namespace fusegraph::planner

#include "fusegraph/planner/dataflow/operands.h"

#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using Form = Contraction::Operand::Form;

constexpr int kGpuVectorBytes = 16;

// From here on, copying the weights costs less than a library's kernel for odd widths loses.
constexpr int64_t kManyRows = 128;

Form FormOfImages(const Policy& policy) {
  return policy.Allows(PlanFeature::kChannelsLast) ? Form::kChannelsLast : Form::kDense;
}

Form FormOfRows(const Policy& policy) { return policy.on_gpu() ? Form::kAlignedRows : Form::kRows; }

Form FormOf(const Node& contraction, absl::Span<const Engine> engines, size_t index,
            const Policy& policy) {
  if (contraction.Is<ir::Attention>()) return index < 3 ? FormOfRows(policy) : Form::kAny;
  if (const auto* linear = contraction.As<ir::Linear>()) {
    if (index < ir::Linear::kScales) return FormOfRows(policy);
    const bool is_by_column = policy.on_gpu() && std::cmp_less(index, linear->experts_operand());
    return is_by_column ? Form::kAlignedColumns : Form::kDense;
  }
  if (index == 2) return Form::kDense;
  if (const auto* conv = contraction.As<ir::Conv>()) {
    // Halo tiles read any layout. But one group's input is mostly an image that is copied anyway.
    const bool takes_any = index == 0 && conv->groups > 1 && PrefersHaloTiles(engines);
    return takes_any ? Form::kAny : FormOfImages(policy);
  }
  if (!PrefersGemmKernel(engines)) return Form::kMatrices;
  return index == 0 ? Form::kAlignedRows : Form::kAlignedColumns;
}

bool Fit(Form form, Strided& tensor) {
  const auto transpose = [&] {
    std::swap(tensor.dims.back(), tensor.dims.end()[-2]);
    std::swap(tensor.strides.back(), tensor.strides.end()[-2]);
  };
  switch (form) {
    case Form::kAny:
      return true;
    case Form::kDense:
      return FitDense(tensor, kRowMajor);
    case Form::kChannelsLast:
      return tensor.offset % GemmKernel::kVector == 0 && FitDense(tensor, 1);
    case Form::kMatrices:
      return FitMatrices(tensor);
    case Form::kRows:
      return FitRows(tensor, 1);
    case Form::kAlignedRows:
      return FitRows(tensor, kGpuVectorBytes / SizeOf(tensor.dtype));
    case Form::kAlignedColumns: {
      transpose();
      const bool fits = Fit(Form::kAlignedRows, tensor);
      transpose();
      return fits;
    }
  }
  return false;
}

// The layout in which a staged operand has `form`.
int InnerAxisFor(Form form, const Dims& dims) {
  if (form == Form::kChannelsLast) return 1;
  return form == Form::kAlignedColumns ? static_cast<int>(dims.size()) - 2 : kRowMajor;
}

std::optional<Strided> Located(const Contraction::Operand& operand, DType dtype,
                               const Dims& strides) {
  std::optional<Strided> tensor = AsStrided(Dot(operand.at, strides), operand.dims);
  if (tensor) tensor->dtype = dtype;
  return tensor && Fit(operand.form, *tensor) ? tensor : std::nullopt;
}

class OperandPlacer {
 public:
  OperandPlacer(Dataflow& flow, absl::Span<const Argument> arguments, const Policy& policy)
      : flow_(flow), arguments_(arguments), policy_(policy) {
    const std::vector<std::vector<NodeId>> versions = flow.VersionsOfResults();
    for (size_t i = 0; i < versions.size(); ++i) {
      for (const NodeId id : versions[i]) results_[id] = &arguments[flow.results[i].argument];
    }
  }

  void Place(NodeId id) {
    Node& node = flow_.nodes[id];
    Contraction& contraction = flow_.contractions.at(id);
    std::vector<Engine>& engines = contraction.engines;
    engines =
        RankEngines(node, flow_.nodes[node.operands[0]], flow_.nodes[node.operands[1]], policy_);
    const bool is_odd = node.Is<ir::Matmul>() && node.dims.back() % GemmKernel::kVector != 0 &&
                        node.dims.end()[-2] >= kManyRows;
    if (engines.size() > 1 && PrefersGemmKernel(engines) && !is_odd &&
        !InPlace(node.operands[1], FormOf(node, engines, 1, policy_))) {
      VLOG(2) << "op " << node.op << " prefers a library, since each launch would have to "
              << "transpose the weights for a generated GEMM";
      std::swap(engines[0], engines[1]);
    }
    const bool to_library = std::holds_alternative<Library>(engines.front());
    VLOG(2) << "op " << node.op << " (" << ir::Describe(node.dtype, node.dims) << ") goes to "
            << (to_library ? "a library" : "a generated tensor-core kernel");
    std::vector<std::optional<Origin>> origins;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Form form = FormOf(node, engines, i, policy_);
      contraction.operands.push_back({form, flow_.nodes[node.operands[i]].dims});
      origins.push_back(InPlace(node.operands[i], form));
    }
    if (node.Is<ir::Matmul>() && !BatchesFit(node, contraction, origins)) {
      origins[0].reset();
      origins[1].reset();
    }
    if (const auto* attention = node.As<ir::Attention>(); attention && attention->causal) {
      const int index = attention->offset_operand();
      const auto offset = Trace(flow_.nodes, node.operands[index], VariablesOf({node.dims[0]}));
      if (offset && flow_.nodes[offset->node].Is<ir::Literal>()) origins[index] = offset;
    }

    for (size_t i = 0; i < origins.size(); ++i) {
      Contraction::Operand& operand = contraction.operands[i];
      if (!origins[i]) {
        VLOG(2) << "operand " << i << " of op " << node.op
                << " is stored first, since its engine cannot read it where it lies";
        const bool is_image = i == 0 && PrefersHaloTiles(engines);
        flow_.facts[node.operands[i]].inner_axis =
            InnerAxisFor(is_image ? Form::kChannelsLast : operand.form, operand.dims);
        origins[i] = {node.operands[i], VariablesOf(operand.dims)};
      }
      operand.at = std::move(origins[i]->at);
      const NodeId source = node.operands[i] = origins[i]->node;
      flow_.facts[source].is_anchor = !flow_.nodes[source].operands.empty();
    }
  }

 private:
  // The strides that a node will have in memory. An assigned value may get either of two.
  std::vector<Dims> PossibleStrides(NodeId id) const {
    const Node& node = flow_.nodes[id];
    if (const auto* input = node.As<ir::Input>()) return {arguments_[input->argument].strides};
    const Dims dense = DenseStrides(node.dims, flow_.facts[id].inner_axis);
    const auto result = results_.find(id);
    if (result == results_.end()) return {dense};
    if (result->second->access == Access::kWrite) return {result->second->strides};
    return {result->second->strides, dense};
  }

  std::optional<Origin> InPlace(NodeId slot, Form form) const {
    const Node& node = flow_.nodes[slot];
    std::optional<Origin> origin = Trace(flow_.nodes, slot, VariablesOf(node.dims));
    if (!origin) return std::nullopt;
    // A size has no address on a GPU.
    if (const Node& source = flow_.nodes[origin->node];
        Dataflow::IsFree(source) || source.Is<ir::Size>()) {
      return std::nullopt;
    }
    for (const Dims& strides : PossibleStrides(origin->node)) {
      if (!Located({form, node.dims, origin->at}, node.dtype, strides)) return std::nullopt;
    }
    return origin;
  }

  bool BatchesFit(const Node& node, const Contraction& contraction,
                  absl::Span<const std::optional<Origin>> origins) const {
    const auto layouts_of = [&](size_t i) {
      const auto& [form, dims, unset] = contraction.operands[i];
      std::vector<Strided> layouts;
      if (!origins[i]) return layouts = {{.dims = dims, .strides = RowMajorStrides(dims)}};
      for (const Dims& strides : PossibleStrides(origins[i]->node)) {
        layouts.push_back(*Located({form, dims, origins[i]->at}, node.dtype, strides));
      }
      return layouts;
    };
    for (const Strided& left : layouts_of(0)) {
      for (Strided b : layouts_of(1)) {
        Strided a = left;
        if (!FitBatches({&a, &b})) return false;
      }
    }
    return true;
  }

  Dataflow& flow_;
  const absl::Span<const Argument> arguments_;
  const Policy& policy_;
  absl::flat_hash_map<NodeId, const Argument*> results_;
};

}  // namespace

void PlaceOperands(Dataflow& flow, absl::Span<const Argument> arguments, const Policy& policy) {
  OperandPlacer placer(flow, arguments, policy);
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (flow.contractions.contains(id)) placer.Place(id);
  }
}

Strided OperandOf(const Dataflow& flow, NodeId contraction, int index) {
  const NodeId source = flow.nodes[contraction].operands[index];
  const BufferView& storage = flow.facts[source].storage;
  Strided tensor = *Located(flow.contractions.at(contraction).operands[index],
                            flow.nodes[source].dtype, storage.strides);
  tensor.buffer = storage.buffer;
  return tensor;
}

bool FitResult(const Node& contraction, Strided& tensor, const Policy& policy) {
  if (contraction.Is<ir::Matmul, ir::Linear>()) return FitRowMajorMatrices(tensor);
  return Fit(contraction.Is<ir::Conv>() ? FormOfImages(policy) : FormOfRows(policy), tensor);
}

}  // namespace fusegraph::planner

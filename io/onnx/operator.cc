#include "fusegraph/io/onnx/operator.h"
#include "absl/container/flat_hash_map.h"

namespace fusegraph::onnx_import {

const Operator* FindOperator(std::string_view type) {
  static const auto* const by_type = [] {
    auto* all = new absl::flat_hash_map<std::string_view, const Operator*>();
    for (const auto table :
         {PointwiseOperators(), ShapeOperators(), MovementOperators(), ReductionOperators(),
          NormOperators(), ContractionOperators(), AttentionOperators(), VisionOperators(),
          SelectionOperators(), SignalOperators(), RandomOperators(), QuantizedOperators(),
          ControlOperators(), SequenceOperators(), RuntimeLayerOperators(),
          RuntimeAttentionOperators()}) {
      for (const Operator& op : table) all->emplace(op.type, &op);
    }
    return all;
  }();
  const auto found = by_type->find(type);
  return found != by_type->end() ? found->second : nullptr;
}

}  // namespace fusegraph::onnx_import

#ifndef FUSEGRAPH_IO_ONNX_PRECISION_H_
#define FUSEGRAPH_IO_ONNX_PRECISION_H_

// Runs an f32 model in 16 bits, by casts around its nodes.
//
// An activation is a value that descends from a product or an embedding lookup. Products take
// 16-bit operands, and activations are rounded after each node, as in a model exported in 16 bits.
// All else stays in f32: inputs, masks and positions up to where they meet an activation; whatever
// descends from a huge constant, up to the next norm or softmax; and the inside of a norm or
// softmax that the exporter spelled out.

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/node.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph::onnx_import {

// Whether a finite float is of a mask's size: so large that f16 could not hold the sum of a few.
bool HasHugeElement(const Array& array);

// A value of the model within a builder.
struct Imported {
  Tensor tensor;
  bool is_narrowed = false;  // To the model it is an f32, and `tensor` holds it in 16 bits.
  bool is_activation = false;
  bool is_huge = false;      // It may hold huge elements.
  bool is_constant = false;  // No launch changes it.

  DType model_dtype() const { return is_narrowed ? DType::kF32 : tensor.dtype(); }
};

class Precision {
 public:
  // How one node runs.
  struct Setting {
    std::vector<std::optional<Tensor>> inputs;
    MathOptions math;
    bool runs_narrow = false;  // Its 16-bit results stand for f32s.
    bool rounds = false;       // Its first result, if an f32, is to be rounded.
    Imported traits;           // Of its f32 results.
  };

  // With no `narrow` dtype, every value stays as the model has it.
  Precision(const Model& model, std::optional<DType> narrow);

  // For the node at `position` in the model. Absent inputs are null.
  Setting Prepare(int position, absl::Span<const Imported* const> inputs);
  Imported Finish(const Setting& setting, int output, const Tensor& result);

  // The value in the model's dtype, or with an f32 in 16 bits and what is finite staying so.
  Tensor Wide(const Imported& value);
  Tensor Narrow(const Imported& value);

 private:
  bool TakesNarrowOperands(int position, absl::Span<const Imported* const> inputs,
                           const Imported& traits) const;

  const Model& model_;
  std::optional<DType> narrow_;
  std::vector<bool> keeps_f32_;     // By node.
  std::vector<bool> makes_angles_;  // By node: its result goes on to a sine or cosine.
  absl::flat_hash_map<ir::NodeId, Tensor> before_widening_;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_PRECISION_H_

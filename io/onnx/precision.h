#ifndef FUSEGRAPH_IO_ONNX_PRECISION_H_
#define FUSEGRAPH_IO_ONNX_PRECISION_H_

// Decides which values of a model are held in 16 bits, by casts around its nodes. That goes for an
// f32 model that is to run in 16 bits, and for one that is stored in them.
//
// An activation is a value that descends from a contraction or an embedding lookup, or any 16-bit
// value that is not constant. Contractions take 16-bit operands. Any other node computes in f32,
// and its result is rounded only if it is an activation whose users can bear that (see `Demand`)
// and
//
//   - its range fits 16 bits, which for a sum it may do once it is scaled, or
//   - a contraction rounds it anyway, or
//   - PyTorch's autocast would round it too.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/node.h"
#include "fusegraph/graph/ir/value_ranges.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/io/onnx/demands.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph::onnx_import {

// Whether a finite float is of a mask's size: so large that f16 could not hold the sum of a few.
bool HasHugeElement(const Array& array);

// A value of the model within a builder.
struct Imported {
  Tensor tensor;
  DType model_dtype = DType::kF32;  // `tensor` may hold an f32 in 16 bits, or 16 bits in an f32.
  bool is_activation = false;
  bool is_half_in_autocast = false;
  bool is_huge = false;      // It descends from a huge constant.
  bool is_constant = false;  // No launch changes it.
};

class Precision {
 public:
  enum class Rounding : uint8_t { kNever, kIfItFits, kAlways };

  // How one node runs.
  struct Setting {
    int position = 0;
    std::vector<std::optional<Tensor>> inputs;
    MathOptions math;
    std::optional<DType> half;  // What it may round to. Without one it runs as written.
    Rounding rounding = Rounding::kNever;
    Imported traits;  // Of its float results.
  };

  // With no `narrow` dtype, f32 values stay so. `dag` is the builder's.
  Precision(const Model& model, const ir::Dag& dag, std::optional<DType> narrow);
  // For a graph within that of `outer`.
  Precision(const Model& model, const Precision& outer)
      : model_(model), dag_(outer.dag_), narrow_(outer.narrow_), ranges_(outer.ranges_) {}

  Imported Input(const Tensor& tensor, DType model_dtype);
  Imported Constant(const Tensor& tensor, bool is_huge);

  // For the node at `position` in the model. Absent inputs are null.
  Setting Prepare(int position, absl::Span<const Imported* const> inputs);
  Imported Finish(const Setting& setting, int output, const Tensor& result);

  // The value in the model's dtype, or with an f32 in 16 bits and masks staying finite.
  Tensor AsInModel(const Imported& value);
  Tensor Narrow(const Imported& value);

 private:
  // The float inputs whose elements a node reads.
  using Floats = std::vector<const Imported*>;

  const Demand& DemandAt(int position);
  Rounding RoundingOf(const Setting& setting, const Floats& floats);
  bool TakesNarrowOperands(const Setting& setting, const Floats& floats);
  Tensor Held(const Setting& setting, const Tensor& result);
  bool IsSureToRound(const Setting& setting, const Floats& floats);
  bool Fits(const Tensor& x, DType half);
  void AssumeInRange(const Tensor& x);

  std::optional<double> LiteralOf(const Tensor& x) const;
  Tensor Widened(const Tensor& x);
  Tensor Rounded(const Imported& value, DType half);
  Tensor Unrounded(const Tensor& x) const;

  const Model& model_;
  const ir::Dag& dag_;
  std::optional<DType> narrow_;
  std::vector<Demand> demands_;  // Empty until a node has 16 bits to do with.
  std::shared_ptr<planner::Ranges> ranges_;
  absl::flat_hash_map<ir::NodeId, Tensor> before_widening_;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_PRECISION_H_

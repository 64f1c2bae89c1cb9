#ifndef FUSEGRAPH_IO_ONNX_SIZE_EVALUATOR_H_
#define FUSEGRAPH_IO_ONNX_SIZE_EVALUATOR_H_

// A model's arithmetic on shapes, where those have named dims.

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/evaluator.h"

namespace fusegraph::onnx_import {

// A number that depends on named dims: top / bottom, which is 1 unless the number is a float.
struct Fraction {
  Dim top;
  int64_t bottom = 1;

  // Floats are followed only as far as they are exact, which needs this to be at most 2^24.
  Dim peak = 0;
};

// Works out small tensors element by element. Every call gives it the same graph, which may have
// grown.
class SizeEvaluator {
 public:
  using Element = std::variant<Scalar, Fraction>;
  using Elements = std::vector<Element>;

  explicit SizeEvaluator(ir::Evaluator& constants) : constants_(constants) {}

  // Null unless the node is made from a named dim and constants, in a way that can be followed.
  const Elements* Evaluate(const ir::Dag& dag, ir::NodeId id);

  // An element that only a launch knows: that at `index` of `node`, plus `offset`.
  struct Unknown {
    ir::NodeId node;
    int64_t index;
    int64_t offset = 0;

    auto operator<=>(const Unknown&) const = default;
  };
  using Partial = std::variant<Element, Unknown>;

  // As much as can be told of one element of a small node.
  Partial ElementOf(const ir::Dag& dag, ir::NodeId id, int64_t index) {
    return Trace(dag, id, index, 0);
  }

  // Has `ElementOf` give `dim` in its place.
  void Name(const Unknown& unknown, const Dim& dim) { named_[unknown] = dim; }

 private:
  Partial Trace(const ir::Dag& dag, ir::NodeId id, int64_t index, int depth);
  Partial TraceMap(const ir::Dag& dag, ir::NodeId id, int64_t index, int depth);
  std::optional<Elements> Compute(const ir::Dag& dag, const ir::Node& node);

  ir::Evaluator& constants_;
  ir::NodeId next_ = 0;
  absl::flat_hash_map<ir::NodeId, Elements> values_;
  std::map<Unknown, Dim> named_;
  std::map<Unknown, Partial> traced_;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_SIZE_EVALUATOR_H_

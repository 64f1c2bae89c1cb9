#ifndef FUSEGRAPH_GRAPH_IR_VALUE_RANGES_H_
#define FUSEGRAPH_GRAPH_IR_VALUE_RANGES_H_

// What values a node's elements can reach, by interval arithmetic from dtypes and constants.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/ir/node.h"

namespace fusegraph::planner {

// Holds every element but NaN. It ends where the dtype's finite values do, so the largest of those
// stands for an infinity too.
struct ValueRange {
  static ValueRange Within(double magnitude) { return {-magnitude, magnitude}; }
  static ValueRange Whole(DType dtype);

  double magnitude() const { return std::max(-low, high); }

  // Whether the values of a node of `dtype`'s widened form are finite, and stay so in `dtype`.
  bool StaysFiniteIn(DType dtype) const;

  double low = 0;
  double high = 0;
};

// Works on demand, and reads a constant's elements only if an answer depends on them.
class Ranges {
 public:
  using NodeAt = std::function<const ir::Node&(ir::NodeId)>;
  using ArrayAt = std::function<const Array&(const ir::Constant&)>;

  // The graph may grow between calls.
  Ranges(NodeAt node_at, ArrayAt array_at)
      : node_at_(std::move(node_at)), array_at_(std::move(array_at)) {}

  ValueRange Of(ir::NodeId id);

  // The same, but closer and slower: it follows each element through pointwise nodes and views.
  ValueRange OfEachElement(ir::NodeId id);

  // For a comparison of integers, the answer at every element, if their ranges leave just one.
  std::optional<bool> Decide(ir::NodeId id);

  // Takes the caller's word for a node that nothing has been asked of yet.
  void Assume(ir::NodeId id, ValueRange range) { known_[id] = range; }

 private:
  // A value that is at least factor * |source|^power, element by element. For a negative power, it
  // is between 0 and that.
  struct Envelope {
    ir::NodeId source;
    double power = 1;
    double factor = 1;
  };

  ValueRange OfElement(ir::NodeId id, int64_t position, int& steps_left);
  ValueRange OfIntegers(ir::NodeId id, int steps_left);
  ValueRange BeforeWrapping(const ir::Node& node, int steps_left);
  std::optional<ValueRange> WithoutOperands(const ir::Node& node) const;
  std::optional<ValueRange> OfQuotientOfItself(const ir::Node& node) const;
  std::optional<Envelope> EnvelopeOf(ir::NodeId id, int steps_left) const;
  ValueRange FromOperands(const ir::Node& node) const;

  // Past widening casts, names and broadcasts.
  ir::NodeId Behind(ir::NodeId id) const;
  std::optional<double> LiteralAt(ir::NodeId id) const;

  NodeAt node_at_;
  ArrayAt array_at_;
  absl::flat_hash_map<ir::NodeId, ValueRange> known_;

  // Closer than `known_`, and kept from it: a float that is made of positions may fit the range of
  // f16, and yet need more digits.
  absl::flat_hash_map<ir::NodeId, ValueRange> integers_;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_GRAPH_IR_VALUE_RANGES_H_

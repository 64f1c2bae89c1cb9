#ifndef FUSEGRAPH_PLANNER_REFUSALS_H_
#define FUSEGRAPH_PLANNER_REFUSALS_H_

#include <compare>
#include <cstddef>
#include <map>
#include <string>

#include "fusegraph/graph/node.h"

namespace fusegraph::planner {

// Names a declared op's products of one kind, in a way that survives planning again.
struct ProductId {
  static ProductId Of(const ir::Node& node) { return {node.op, node.kind.index()}; }
  auto operator<=>(const ProductId&) const = default;

  ir::OpId op = 0;
  size_t kind = 0;
};

// What a device's libraries turned down, and why. A product is first tried again without its
// epilogue, and then done by generated kernels.
struct Refusals {
  std::map<ProductId, std::string> epilogues;
  std::map<ProductId, std::string> products;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REFUSALS_H_

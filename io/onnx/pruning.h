#ifndef FUSEGRAPH_IO_ONNX_PRUNING_H_
#define FUSEGRAPH_IO_ONNX_PRUNING_H_

// Dead code elimination on a file as it was read, so that what no output needs may be of any kind.

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fusegraph/io/onnx/file.h"

namespace fusegraph::onnx_import {

struct Pruned {
  // The outputs, and the values that they depend on.
  absl::flat_hash_set<std::string> live;

  std::vector<Pruned> within;  // For the graphs of the nodes that are left, in order.
  // The initializers that were removed, and the values of the nodes that were.
  std::vector<StoredTensor> initializers;
  std::vector<StoredTensor> node_values;
};

// Removes the nodes and initializers that define no live value, here and in the graphs within.
Pruned Prune(StoredGraph& graph);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_PRUNING_H_

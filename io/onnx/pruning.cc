#include "fusegraph/io/onnx/pruning.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace fusegraph::onnx_import {
namespace {

// Nothing is checked yet: nodes may be unsorted, form cycles or define a name twice.
class Pruner {
 public:
  explicit Pruner(StoredGraph& graph) : graph_(graph) {}

  Pruned Run() && {
    FindLiveValues();
    const auto is_live = [&](const std::string& name) { return pruned_.live.contains(name); };
    for (StoredTensor& tensor : std::exchange(graph_.initializers, {})) {
      (is_live(tensor.name) ? graph_.initializers : pruned_.initializers)
          .push_back(std::move(tensor));
    }
    for (size_t i = 0; StoredNode& node : std::exchange(graph_.nodes, {})) {
      if (const auto found = visited_.find(i++); found != visited_.end()) {
        graph_.nodes.push_back(std::move(node));
        std::ranges::move(found->second, std::back_inserter(pruned_.within));
      } else if (node.value) {
        pruned_.node_values.push_back(*std::move(node.value));
      }
    }
    return std::move(pruned_);
  }

 private:
  void FindLiveValues() {
    absl::flat_hash_map<std::string_view, std::vector<size_t>> producers;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      for (const std::string& name : graph_.nodes[i].outputs) producers[name].push_back(i);
    }
    std::vector<std::string_view> pending;
    const auto reach = [&](const std::string& name) {
      if (!name.empty() && pruned_.live.insert(name).second) pending.push_back(name);
    };
    for (const StoredArgument& output : graph_.outputs) reach(output.name);
    while (!pending.empty()) {
      const std::string_view name = pending.back();
      pending.pop_back();
      for (const size_t i : producers[name]) {
        if (visited_.contains(i)) continue;
        StoredNode& node = graph_.nodes[i];
        visited_[i] = PruneWithin(node);
        std::ranges::for_each(node.inputs, reach);
        std::ranges::for_each(node.captures, reach);
      }
    }
  }

  static std::vector<Pruned> PruneWithin(StoredNode& node) {
    std::vector<Pruned> all;
    std::set<std::string> captures;
    for (StoredGraph& graph : node.graphs) {
      absl::flat_hash_set<std::string> free = all.emplace_back(Prune(graph)).live;
      for (const StoredArgument& input : graph.inputs) free.erase(input.name);
      for (const StoredTensor& tensor : graph.initializers) free.erase(tensor.name);
      for (const StoredNode& inner : graph.nodes) {
        for (const std::string& name : inner.outputs) free.erase(name);
      }
      captures.insert(free.begin(), free.end());
    }
    node.captures.assign(captures.begin(), captures.end());
    return all;
  }

  StoredGraph& graph_;
  Pruned pruned_;
  absl::flat_hash_map<size_t, std::vector<Pruned>> visited_;
};

}  // namespace

Pruned Prune(StoredGraph& graph) { return Pruner(graph).Run(); }

}  // namespace fusegraph::onnx_import

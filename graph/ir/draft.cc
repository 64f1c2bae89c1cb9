#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/polynomial.h"

#include <iterator>

namespace fusegraph::ir {

bool Draft::IsOnDevice(const Dim& dim) const {
  bool found = false;
  DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
    const auto position = data_dims.find(named.name);
    found |= position != data_dims.end() && dag->data_dims[position->second].bound;
  });
  return found;
}

void Draft::Retract() {
  Dag& edited = dag.Edit();
  for (auto node = static_cast<NodeId>(settled.nodes); node < std::ssize(edited.nodes); ++node) {
    if (const auto label = labels.extract(node)) names.erase(label.mapped().name);
  }
  for (; edited.requirements.size() > settled.requirements; edited.requirements.pop_back()) {
    requirements.erase(edited.requirements.back().ToString());
  }
  edited.names.resize(settled.names);
  edited.checks.resize(std::min(settled.checks, edited.checks.size()));
  checks.clear();
  next_random_stream = settled.next_random_stream;
}

}  // namespace fusegraph::ir

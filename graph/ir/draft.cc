#include "fusegraph/graph/ir/draft.h"

#include <iterator>

namespace fusegraph::ir {

void Draft::Retract() {
  Dag& edited = dag.Edit();
  for (auto node = static_cast<NodeId>(settled.nodes); node < std::ssize(edited.nodes); ++node) {
    if (const auto label = labels.extract(node)) names.erase(label.mapped().name);
  }
  for (; edited.requirements.size() > settled.requirements; edited.requirements.pop_back()) {
    requirements.erase(edited.requirements.back().ToString());
  }
  edited.names.resize(settled.names);
  next_random_stream = settled.next_random_stream;
}

}  // namespace fusegraph::ir

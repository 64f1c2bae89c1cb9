#ifndef FUSEGRAPH_GRAPH_IR_DRAFT_H_
#define FUSEGRAPH_GRAPH_IR_DRAFT_H_

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/evaluator.h"

namespace fusegraph::ir {

class OpScope;

// A graph under construction, shared by its builder and its tensors.
struct Draft {
  // A graph shares the nodes with its draft, which copies them only if it goes on.
  class Shared {
   public:
    const Dag* operator->() const { return dag_.get(); }

    Dag& Edit() {
      if (is_shared_) dag_ = std::make_shared<Dag>(*dag_);
      is_shared_ = false;
      return *dag_;
    }

    std::shared_ptr<const Dag> Share() {
      is_shared_ = true;
      return dag_;
    }

   private:
    std::shared_ptr<Dag> dag_ = std::make_shared<Dag>();
    bool is_shared_ = false;
  };

  struct Label {
    std::string name;
    Dims strides;  // None means row-major.
  };

  // How far the ops that succeeded have got.
  struct Mark {
    size_t nodes = 0;
    size_t names = 0;
    size_t requirements = 0;
    size_t checks = 0;
    int next_random_stream = 0;
  };

  Mark Now() const {
    return {dag->nodes.size(), dag->names.size(), dag->requirements.size(), dag->checks.size(),
            next_random_stream};
  }
  void Settle() { settled = Now(); }

  // Whether a data dim in `dim` stays on the device.
  bool IsOnDevice(const Dim& dim) const;

  // Takes back what a failed op has declared. Its nodes stay, since nothing uses them.
  void Retract();

  Shared dag;
  Mark settled;
  absl::Status first_error;
  absl::flat_hash_set<std::string> names;
  absl::flat_hash_map<NodeId, Label> labels;
  absl::flat_hash_map<std::string, DimBounds> named_dims;
  absl::flat_hash_set<std::string> requirements;    // As text, to keep each once.
  absl::flat_hash_set<std::string> checks;          // The same for those that the device checks.
  absl::flat_hash_map<std::string, int> data_dims;  // Their positions.
  std::optional<NodeId> random_state;               // Within a loop: the iteration's.
  std::optional<NodeId> first_of_loop;  // Within a loop: the first node of the outermost.
  int nesting = 0;                      // Of the branches and bodies that are being declared.
  int next_random_stream = 0;
  std::array<int, 3> tallies = {};  // By `Tally`.

  // Checks the indices that are known already. Past its budget, `Device::Compile` does.
  Evaluator indices{/*budget=*/1 << 20};

  // The outermost op being declared. Ops that it is composed of speak under its name.
  const OpScope* declaring = nullptr;

  // The outermost op that has called `UseHeadroom`.
  const OpScope* with_headroom = nullptr;
};

struct BuilderInternals {
  static const std::shared_ptr<Draft>& DraftOf(const GraphBuilder& builder) {
    return builder.draft_;
  }
};

// Null if the builder was moved from.
inline const std::shared_ptr<Draft>& DraftOf(const GraphBuilder& builder) {
  return BuilderInternals::DraftOf(builder);
}

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_DRAFT_H_

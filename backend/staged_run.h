#ifndef FUSEGRAPH_BACKEND_STAGED_RUN_H_
#define FUSEGRAPH_BACKEND_STAGED_RUN_H_

// Launches a graph that has dims to read back, stage by stage.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/backend/family_state.h"

namespace fusegraph::backend {

// Those of `sizes` that a stage has dims for. Nothing if it needs more.
std::optional<Sizes> SizesFor(const Family& stage, const Sizes& sizes);

class StagedRun {
 public:
  // An instance for each of `whole`'s stages. `whole` outlives it.
  StagedRun(const FamilyState& whole, std::vector<FamilyInstance> stages)
      : whole_(whole), stages_(std::move(stages)) {}

  absl::Status Prepare(const Sizes& sizes);

  // Adds to `sizes` those that it reads back.
  absl::Status Launch(Sizes& sizes, absl::Span<const Binding> bindings,
                      const FamilyInstance::Allocate* allocate, Stream stream);

  // It has the whole graph's arguments.
  FamilyInstance& last() { return stages_.back(); }

 private:
  // Memory for what one stage passes to the next. It only grows.
  absl::StatusOr<Memory> Passed(const TensorSpec& spec);

  const FamilyState& whole_;
  std::map<std::string, Buffer> passed_;
  std::vector<FamilyInstance> stages_;
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_STAGED_RUN_H_

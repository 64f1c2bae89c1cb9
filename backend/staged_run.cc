#include "fusegraph/backend/staged_run.h"

#include <algorithm>
#include <string_view>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/graph/ir/specialize.h"

namespace fusegraph::backend {

std::optional<Sizes> SizesFor(const Family& stage, const Sizes& sizes) {
  Sizes own;
  for (const NamedDim& dim : stage.graph().named_dims()) {
    const auto found = sizes.find(dim.name);
    if (found == sizes.end()) return std::nullopt;
    own.insert(*found);
  }
  return own;
}

absl::Status StagedRun::Prepare(const Sizes& sizes) {
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(ir::DagOf(whole_.graph), sizes));
  for (FamilyInstance& stage : stages_) {
    if (const std::optional<Sizes> own = SizesFor(stage.family(), sizes)) {
      ABSL_RETURN_IF_ERROR(stage.Prepare(*own));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Memory> StagedRun::Passed(const TensorSpec& spec) {
  Buffer& buffer = passed_[spec.name];
  if (buffer.size_bytes() < spec.size_bytes()) {
    ABSL_ASSIGN_OR_RETURN(buffer,
                          whole_.device.Allocate(spec.size_bytes() + spec.size_bytes() / 4));
  }
  return Memory(buffer);
}

absl::Status StagedRun::Launch(Sizes& sizes, absl::Span<const Binding> bindings,
                               const FamilyInstance::Allocate* allocate, Stream stream) {
  const ir::Dag& dag = ir::DagOf(whole_.graph);
  Backend& backend = Internals::BackendOf(whole_.device);
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(dag, sizes));
  ABSL_ASSIGN_OR_RETURN(const bool is_capturing, backend.IsCapturing(stream));
  if (is_capturing)
    return absl::FailedPreconditionError("a graph that reads sizes back cannot be captured");
  std::map<std::string_view, const Memory*> given;
  for (const auto& [argument, memory] : bindings) {
    const auto* name = std::get_if<std::string_view>(&argument);
    ABSL_ASSIGN_OR_RETURN(const Slot slot,
                          name ? FindSlot(whole_.slots, *name) : std::get<Slot>(argument));
    if (static_cast<size_t>(slot) >= dag.arguments.size())
      return absl::InvalidArgumentError("a slot is of another graph");
    given[dag.arguments[static_cast<size_t>(slot)].name] = &memory;
  }
  // The last launch may still read what the stages pass.
  ABSL_RETURN_IF_ERROR(last().Precede(stream));

  Sizes known = sizes;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const auto& [family, found_dims] = whole_.stages[i];
    const bool is_last = i + 1 == stages_.size();
    const Sizes own = *SizesFor(family, known);
    std::vector<Binding> bound;
    if (is_last) bound.assign(bindings.begin(), bindings.end());
    for (const Argument& argument : family.graph().arguments()) {
      if (const auto found = given.find(argument.name); found != given.end()) {
        if (!is_last) bound.push_back({argument.name, *found->second});
      } else if (!whole_.slots.contains(argument.name)) {
        ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, family.SpecOf(argument.name, own));
        ABSL_ASSIGN_OR_RETURN(const Memory memory, Passed(spec));
        bound.push_back({argument.name, memory});
      }
    }
    if (is_last && allocate != nullptr) return last().Launch(own, bound, *allocate, stream);
    ABSL_RETURN_IF_ERROR(stages_[i].Launch(own, bound, stream));
    if (is_last) break;

    Dims found(found_dims.size());
    const Buffer& report = passed_.at(family.graph().arguments().back().name);
    ABSL_RETURN_IF_ERROR(
        backend.Copy(report.data(), found.data(), std::ssize(found) * sizeof(int64_t), stream));
    ABSL_RETURN_IF_ERROR(stages_[i].Wait(stream));
    for (size_t k = 0; k < found.size(); ++k) known[found_dims[k]] = found[k];
    for (const NamedDim& dim : whole_.graph.read_back_dims()) {
      if (std::ranges::count(found_dims, dim.name) > 0) sizes[dim.name] = known[dim.name];
    }
    ABSL_RETURN_IF_ERROR(ir::CheckSizes(dag, sizes));
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::backend

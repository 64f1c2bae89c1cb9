#include "fusegraph/backend/host_run.h"

#include <new>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/runtime/binding_table.h"
#include "fusegraph/base/host_memory.h"

namespace fusegraph::backend {

absl::Status HostRun::Upload(const NamedArrays& inputs) try {
  SlotsByName slots;
  for (const Argument& argument : arguments_)
    slots.emplace(argument.name, Slot{static_cast<int>(slots.size())});
  for (const auto& [name, array] : inputs) {
    ABSL_ASSIGN_OR_RETURN(const Slot slot, FindSlot(slots, name));
    if (arguments_[static_cast<int>(slot)].access == Access::kWrite) {
      return absl::InvalidArgumentError(absl::StrCat("'", name, "' is an output, not an input"));
    }
  }
  for (const Argument& argument : arguments_) {
    if (argument.access == Access::kWrite) continue;
    const auto given = inputs.find(argument.name);
    if (given == inputs.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the input '", argument.name, "' is not given"));
    }
    ABSL_ASSIGN_OR_RETURN(const Buffer buffer, device_.Upload(given->second, argument));
    bindings_.push_back({argument.name, Hold(argument, buffer)});
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("the arrays of a run");
}

absl::Status HostRun::AllocateOutputs() try {
  for (const Argument& argument : arguments_) {
    if (argument.access != Access::kWrite) continue;
    ABSL_ASSIGN_OR_RETURN(const Memory memory, Allocate(argument));
    bindings_.push_back({argument.name, memory});
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("the arrays of a run");
}

absl::StatusOr<Memory> HostRun::Allocate(const TensorSpec& output) {
  ABSL_ASSIGN_OR_RETURN(const Buffer buffer, device_.Allocate(output.size_bytes()));
  return Hold(output, buffer);
}

Memory HostRun::Hold(const TensorSpec& spec, const Buffer& buffer) {
  const Held& held = held_[spec.name] = {spec, buffer};
  return Memory(held.buffer).At(spec.origin_bytes());
}

absl::StatusOr<NamedArrays> HostRun::Download(
    absl::FunctionRef<absl::StatusOr<Dims>(std::string_view)> dims_of) const try {
  NamedArrays results;
  for (const Argument& argument : arguments_) {
    if (argument.access == Access::kRead) continue;
    auto [spec, buffer] = held_.at(argument.name);
    ABSL_ASSIGN_OR_RETURN(const Dims dims, dims_of(argument.name));
    if (dims != spec.dims) spec = {spec.name, spec.dtype, dims, RowMajorStrides(dims)};
    ABSL_ASSIGN_OR_RETURN(results[argument.name],
                          device_.Download(Memory(buffer).At(spec.origin_bytes()), spec));
  }
  return results;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("the arrays of a run");
}

}  // namespace fusegraph::backend

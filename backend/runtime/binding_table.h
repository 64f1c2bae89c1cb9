#ifndef FUSEGRAPH_BACKEND_RUNTIME_BINDING_TABLE_H_
#define FUSEGRAPH_BACKEND_RUNTIME_BINDING_TABLE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/runtime/backend.h"

namespace fusegraph::backend {

using SlotsByName = absl::flat_hash_map<std::string_view, Slot>;

absl::StatusOr<Slot> FindSlot(const SlotsByName& slots, std::string_view name);

// Of the dtype, dims and strides. It spares each launch from comparing those of every upload.
size_t LayoutHash(const TensorSpec& spec);

// Turns a launch's bindings into addresses, refusing any that could make a kernel misbehave. The
// costlier checks are repeated only for addresses that changed since the last launch.
class BindingTable {
 public:
  // No binding may overlap `workspace`.
  BindingTable(absl::Span<const Argument> arguments, const SlotsByName& slots,
               const Backend& device, const Buffer& workspace);

  // Takes note that the arguments' dims have changed.
  void Resize();

  // Fills in the first of `addresses`, one for each argument, or leaves them all alone.
  absl::Status Resolve(absl::Span<const Binding> bindings, absl::Span<void*> addresses);

  // The address of element 0 of `spec` in `memory`, with every check that concerns it alone.
  static absl::StatusOr<void*> Locate(const Memory& memory, const TensorSpec& spec, bool written,
                                      const Backend& device);

  // The dims of a DLPack tensor or an upload.
  static std::optional<absl::Span<const int64_t>> DimsOf(const Memory& memory);

 private:
  // Where a tensor's bytes lie about its element 0.
  struct Footprint {
    explicit Footprint(const TensorSpec& spec)
        : origin(spec.origin_bytes()), size(spec.size_bytes()), layout_hash(LayoutHash(spec)) {}

    int64_t origin;
    int64_t size;
    size_t layout_hash;
  };

  static absl::StatusOr<void*> Measure(const Memory& memory, const TensorSpec& spec,
                                       const Footprint& footprint, bool written,
                                       const Backend& device);
  static absl::Status CheckElements(const Memory::ElementType& element, const TensorSpec& spec);
  absl::Status CheckOverlaps();

  const absl::Span<const Argument> arguments_;
  const SlotsByName& slots_;
  const Backend& device_;
  const Buffer workspace_;
  std::vector<Footprint> footprints_;
  bool is_resized_ = false;  // Since the last check for overlaps.

  // Scratch for one call.
  std::vector<void*> pending_;
  std::vector<bool> bound_;
  std::vector<int> by_address_;
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_RUNTIME_BINDING_TABLE_H_

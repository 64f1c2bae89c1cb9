#include "fusegraph/backend/runtime/binding_table.h"

#include <algorithm>
#include <functional>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/runtime/dlpack.h"
#include "fusegraph/backend/runtime/overlap.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::backend {
namespace {

absl::Status Refuse(const TensorSpec& spec, const auto&... why) {
  return absl::InvalidArgumentError(absl::StrCat("the memory for '", spec.name, "' ", why...));
}

std::string NameOfDevice(DeviceKind kind, int ordinal) {
  return kind == DeviceKind::kCpu ? "the CPU" : absl::StrCat("CUDA device ", ordinal);
}

absl::Status CheckDevice(const TensorSpec& spec, DeviceKind kind, int ordinal,
                         const Backend& device) {
  if (kind == device.target().kind && ordinal == device.ordinal()) return absl::OkStatus();
  return Refuse(spec, "is on ", NameOfDevice(kind, ordinal), ", not on ",
                NameOfDevice(device.target().kind, device.ordinal()));
}

absl::Status CheckDlpack(const DLTensor& tensor, const TensorSpec& spec, const Backend& device) {
  const DLDeviceType type = tensor.device.device_type;
  if (type == kDLCPU) {
    ABSL_RETURN_IF_ERROR(CheckDevice(spec, DeviceKind::kCpu, 0, device));
  }
  if (type == kDLCUDA) {
    ABSL_RETURN_IF_ERROR(CheckDevice(spec, DeviceKind::kCuda, tensor.device.device_id, device));
  }
  if (type != kDLCPU && type != kDLCUDA && type != kDLCUDAHost && type != kDLCUDAManaged) {
    return Refuse(spec, "is on a DLPack device of type ", static_cast<int>(type));
  }
  if (!HasDType(tensor, spec.dtype)) {
    return Refuse(spec, "is a DLPack tensor of another dtype than ", spec.dtype);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) return Refuse(spec, "has a null shape");
  const absl::Span<const int64_t> dims(tensor.shape, std::max(tensor.ndim, 0));
  if (dims != absl::MakeSpan(spec.dims)) {
    return Refuse(spec, "has dims [", absl::StrJoin(dims, ", "), "], not [",
                  absl::StrJoin(spec.dims, ", "), "]");
  }
  if (const auto wrong = FindStrideMismatch(tensor, spec)) {
    return Refuse(spec, "has stride ", wrong->stride, " on axis ", wrong->axis, ", not ",
                  spec.strides[wrong->axis]);
  }
  return absl::OkStatus();
}

// The strides along which a tensor has more than one element, in the order of its axes.
absl::InlinedVector<int64_t, ir::kMaxRank> StepsOf(const TensorSpec& spec) {
  absl::InlinedVector<int64_t, ir::kMaxRank> steps;
  for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
    if (spec.dims[axis] > 1) steps.push_back(spec.strides[axis]);
  }
  return steps;
}

// An upload may be storage for a strided view, a tensor whose axes are split or merged, or longer
// than needed. But equal dims with other strides, or rows of another length, are an error.
absl::Status CheckUpload(const TensorSpec& held, int64_t offset_bytes, const TensorSpec& spec) {
  if (held.dtype != spec.dtype) return Refuse(spec, "holds ", held.dtype, ", not ", spec.dtype);
  if (offset_bytes != 0 || spec.num_elements() == 0) return absl::OkStatus();
  const auto given = StepsOf(held);
  const auto wanted = StepsOf(spec);
  if (given == wanted) return absl::OkStatus();
  if (held.dims == spec.dims) {
    return Refuse(spec, "was uploaded with strides [", absl::StrJoin(held.strides, ", "),
                  "], not [", absl::StrJoin(spec.strides, ", "),
                  "]; Upload(array, argument) lays it out as declared");
  }
  const bool is_row_major = spec.size_bytes() == spec.num_elements() * SizeOf(spec.dtype) &&
                            absl::c_is_sorted(wanted, std::greater()) && spec.origin_bytes() == 0;
  if (!is_row_major || absl::c_includes(given, wanted, std::greater()) ||
      absl::c_includes(wanted, given, std::greater())) {
    return absl::OkStatus();
  }
  return Refuse(spec, "was uploaded as ", ir::Describe(held.dtype, held.dims), ", not ",
                ir::Describe(spec.dtype, spec.dims));
}

absl::Status CheckReachable(const void* origin, const TensorSpec& spec, const Backend& device) {
  if (spec.size_bytes() == 0) return absl::OkStatus();
  const absl::Status status = device.CheckReachable(
      static_cast<const std::byte*>(origin) - spec.origin_bytes(), spec.size_bytes());
  return status.ok() ? status : Refuse(spec, "cannot be used: ", status.message());
}

}  // namespace

absl::StatusOr<Slot> FindSlot(const SlotsByName& slots, std::string_view name) {
  const auto found = slots.find(name);
  if (found != slots.end()) return found->second;
  return absl::InvalidArgumentError(
      absl::StrCat("the graph has no input or output named '", name, "'"));
}

size_t LayoutHash(const TensorSpec& spec) {
  return absl::HashOf(spec.dtype, spec.dims, spec.strides);
}

BindingTable::BindingTable(absl::Span<const Argument> arguments, const SlotsByName& slots,
                           const Backend& device, const Buffer& workspace)
    : arguments_(arguments),
      slots_(slots),
      device_(device),
      workspace_(workspace),
      pending_(arguments.size()),
      bound_(arguments.size()) {
  Resize();
}

void BindingTable::Resize() {
  is_resized_ = true;
  by_address_.clear();
  footprints_.clear();
  for (const Argument& argument : arguments_) {
    if (argument.size_bytes() > 0) by_address_.push_back(static_cast<int>(footprints_.size()));
    footprints_.emplace_back(argument);
  }
}

absl::Status BindingTable::Resolve(absl::Span<const Binding> bindings,
                                   absl::Span<void*> addresses) {
  absl::c_fill(bound_, false);
  bool changed = is_resized_;
  for (const auto& [which, memory] : bindings) {
    const auto* name = std::get_if<std::string_view>(&which);
    ABSL_ASSIGN_OR_RETURN(const Slot found, name ? FindSlot(slots_, *name) : std::get<Slot>(which));
    const auto slot = static_cast<size_t>(found);
    if (slot >= arguments_.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the graph has no slot ", static_cast<int>(found)));
    }
    const Argument& argument = arguments_[slot];
    if (bound_[slot])
      return absl::InvalidArgumentError(absl::StrCat("'", argument.name, "' is bound twice"));
    bound_[slot] = true;
    ABSL_ASSIGN_OR_RETURN(pending_[slot], Measure(memory, argument, footprints_[slot],
                                                  argument.access != Access::kRead, device_));
    if (pending_[slot] == addresses[slot]) continue;
    changed = true;
    if (memory.owner_ == nullptr) {
      ABSL_RETURN_IF_ERROR(CheckReachable(pending_[slot], argument, device_));
    }
  }
  if (bindings.size() < arguments_.size()) {
    const Argument& missing = arguments_[absl::c_find(bound_, false) - bound_.begin()];
    return absl::InvalidArgumentError(absl::StrCat("'", missing.name, "' is not bound"));
  }
  if (changed) {
    ABSL_RETURN_IF_ERROR(CheckOverlaps());
    absl::c_copy(pending_, addresses.begin());
    is_resized_ = false;
  }
  return absl::OkStatus();
}

absl::StatusOr<void*> BindingTable::Locate(const Memory& memory, const TensorSpec& spec,
                                           bool written, const Backend& device) {
  ABSL_ASSIGN_OR_RETURN(void* origin, Measure(memory, spec, Footprint(spec), written, device));
  if (memory.owner_ == nullptr) {
    ABSL_RETURN_IF_ERROR(CheckReachable(origin, spec, device));
  }
  return origin;
}

std::optional<absl::Span<const int64_t>> BindingTable::DimsOf(const Memory& memory) {
  if (memory.contents_ != nullptr && memory.offset_bytes_ == memory.contents_->origin_bytes()) {
    return memory.contents_->dims;
  }
  const auto* tensor = static_cast<const DLTensor*>(memory.dlpack_);
  if (tensor == nullptr || tensor->ndim < 0 || (tensor->ndim > 0 && tensor->shape == nullptr)) {
    return std::nullopt;
  }
  return absl::MakeSpan(tensor->shape, tensor->ndim);
}

absl::Status BindingTable::CheckElements(const Memory::ElementType& element,
                                         const TensorSpec& spec) {
  using enum Memory::ElementType::Kind;
  const int size = SizeOf(spec.dtype);
  const bool is_bits = element.kind == kInteger && element.size == size &&
                       (ir::IsHalf(spec.dtype) || (IsInteger(spec.dtype) && size > 1));
  const bool is_bytes = element.kind == kOpaque && (element.size == 1 || element.size % size == 0);
  if (element.dtype == spec.dtype || is_bits || is_bytes) return absl::OkStatus();
  if (element.dtype) return Refuse(spec, "holds ", *element.dtype, ", not ", spec.dtype);
  return Refuse(spec, "holds ", element.kind == kInteger ? "integers" : "elements", " of ",
                element.size, " bytes, not ", spec.dtype);
}

absl::StatusOr<void*> BindingTable::Measure(const Memory& memory, const TensorSpec& spec,
                                            const Footprint& footprint, bool written,
                                            const Backend& device) {
  const void* data = memory.data_;
  int64_t offset = memory.offset_bytes_;
  if (const auto* tensor = static_cast<const DLTensor*>(memory.dlpack_)) {
    ABSL_RETURN_IF_ERROR(CheckDlpack(*tensor, spec, device));
    if (offset != 0) return Refuse(spec, "is a DLPack tensor, which has an offset of its own");
    data = tensor->data;
    offset = static_cast<int64_t>(tensor->byte_offset);
  }
  if (memory.contents_ != nullptr && memory.layout_hash_ != footprint.layout_hash) {
    ABSL_RETURN_IF_ERROR(CheckUpload(*memory.contents_, offset, spec));
  }
  if (memory.on_host_) {
    ABSL_RETURN_IF_ERROR(CheckElements(memory.element_, spec));
  }
  if (footprint.size == 0) return nullptr;
  if (const Backend* owner = memory.owner_) {
    ABSL_RETURN_IF_ERROR(CheckDevice(spec, owner->target().kind, owner->ordinal(), device));
  }
  if (memory.on_host_) {
    ABSL_RETURN_IF_ERROR(CheckDevice(spec, DeviceKind::kCpu, 0, device));
  }
  if (written && !memory.writable_) return Refuse(spec, "is const, but would be written");
  if (memory.dlpack_ == nullptr) {
    if (offset < footprint.origin) {
      return Refuse(spec, "has ", offset, " bytes before element 0, but its strides need ",
                    footprint.origin, "; see Memory::At");
    }
    const int64_t room = std::max(memory.size_bytes_, offset) - offset + footprint.origin;
    if (room < footprint.size) {
      return Refuse(spec, "is too short: it has ", room, " bytes, but ",
                    ir::Describe(spec.dtype, spec.dims), " needs ", footprint.size);
    }
  }
  if (data == nullptr) return Refuse(spec, "is null");
  void* origin = const_cast<std::byte*>(static_cast<const std::byte*>(data)) + offset;
  if (reinterpret_cast<uintptr_t>(origin) % SizeOf(spec.dtype) != 0) {
    return Refuse(spec, "is not aligned to its ", SizeOf(spec.dtype), "-byte elements");
  }
  return origin;
}

absl::Status BindingTable::CheckOverlaps() {
  const auto begin = [&](int slot) {
    return reinterpret_cast<intptr_t>(pending_[slot]) - footprints_[slot].origin;
  };
  const auto workspace = reinterpret_cast<intptr_t>(workspace_.data());
  absl::c_sort(by_address_, [&](int a, int b) { return begin(a) < begin(b); });
  const auto is_written = [&](int slot) { return arguments_[slot].access != Access::kRead; };
  // Any number of inputs may share their memory, so those are not compared with each other.
  auto next_written = by_address_.begin();
  for (auto first = by_address_.begin(); first != by_address_.end(); ++first) {
    if (next_written <= first)
      next_written = std::find_if(first + 1, by_address_.end(), is_written);
    const Argument& a = arguments_[*first];
    const intptr_t end = begin(*first) + footprints_[*first].size;
    if (begin(*first) < workspace + workspace_.size_bytes() && workspace < end) {
      return Refuse(a, "overlaps the workspace");
    }
    for (auto second = is_written(*first) ? first + 1 : next_written;
         second != by_address_.end() && begin(*second) < end; ++second) {
      const Argument& b = arguments_[*second];
      if (a.access == Access::kRead && b.access == Access::kRead) continue;
      if (MayOverlap(a, pending_[*first], b, pending_[*second])) {
        return Refuse(a, "overlaps that for '", b.name,
                      "', and one of them is written; use Assign to update in place");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::backend

#include "fusegraph/serving/triton/staging.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"

namespace fusegraph::triton {
namespace {

constexpr int64_t kSlotAlignment = 256;

// What kernels' widest loads need of memory that they read where it is.
constexpr uintptr_t kVectorBytes = 16;

// About what the bus moves in the time of one more wait for the GPU.
constexpr int64_t kMostPrefetchedBytes = 1 << 19;

using Span = absl::Span<const int64_t>;

// Visits, in order, the contiguous runs of a block that lies in the corner of a larger tensor. It
// gives their offsets in that, and their lengths, in bytes.
void ForEachRun(Span block, Span whole, int64_t element_bytes, int64_t offset,
                absl::FunctionRef<void(int64_t offset, int64_t bytes)> visit) {
  if (NumElements(block) == 0) return;
  const int64_t pitch = NumElements(whole.subspan(1)) * element_bytes;
  if (block.subspan(1) == whole.subspan(1)) return visit(offset, block[0] * pitch);
  for (int64_t i = 0; i < block[0]; ++i) {
    ForEachRun(block.subspan(1), whole.subspan(1), element_bytes, offset + i * pitch, visit);
  }
}

int64_t RowBytes(const Argument& argument, Span dims) {
  return NumElements(dims.subspan(1)) * argument.element_bytes;
}

// Null unless a launch at `place` can read the input where it is.
const void* InPlace(const Request::Input& input, Place place) {
  if (input.pieces.size() != 1 || input.pieces[0].place != place) return nullptr;
  return reinterpret_cast<uintptr_t>(input.pieces[0].data) % kVectorBytes == 0
             ? input.pieces[0].data
             : nullptr;
}

}  // namespace

absl::StatusOr<Staging> Staging::Make(const Signature& signature, SharedDevice device,
                                      Place place) {
  Staging staging(signature, std::move(device), place);
  fgStream_t owner = nullptr;
  ABSL_RETURN_IF_ERROR(Check(fgCreateStream(staging.device_.get(), &owner, &staging.stream_)));
  staging.stream_owner_.reset(owner);
  return staging;
}

absl::Status Staging::LayOut(absl::Span<const Dims> dims) {
  slots_.resize(arguments_.size());
  int64_t end = 0;
  for (const bool outputs : {false, true}) {
    for (size_t slot = 0; slot < arguments_.size(); ++slot) {
      if (arguments_[slot].is_output != outputs) continue;
      slots_[slot] = {end, NumElements(dims[slot]) * arguments_[slot].element_bytes};
      end += (slots_[slot].bytes / kSlotAlignment + 1) * kSlotAlignment;
    }
  }
  if (end <= capacity_) return absl::OkStatus();

  // With room to spare, since allocating stalls the whole GPU.
  const int64_t capacity = end + end / 4;
  const auto allocate = [&](auto create, Arena& arena) -> absl::Status {
    arena = {};
    fgBuffer_t buffer = nullptr;
    void* data = nullptr;
    ABSL_RETURN_IF_ERROR(Check(create(device_.get(), capacity, &buffer, &data)));
    arena = {OwnedBuffer(buffer), static_cast<std::byte*>(data)};
    return absl::OkStatus();
  };
  capacity_ = 0;
  ABSL_RETURN_IF_ERROR(allocate(fgCreateBuffer, memory_));
  if (place_) {
    ABSL_RETURN_IF_ERROR(allocate(fgCreateHostBuffer, mirror_));
  }
  capacity_ = capacity;
  return absl::OkStatus();
}

absl::StatusOr<absl::Span<const fgBinding_t>> Staging::Gather(absl::Span<const Dims> dims,
                                                              absl::Span<Request* const> requests) {
  ABSL_RETURN_IF_ERROR(LayOut(dims));
  bindings_.clear();
  after_upload_.clear();
  for (int slot = 0; slot < std::ssize(arguments_); ++slot) {
    const void* data = requests.size() == 1 ? InPlace(requests[0]->input(slot), place_) : nullptr;
    if (data == nullptr) {
      data = memory_.data + slots_[slot].offset;
      if (!arguments_[slot].is_output) Stack(slot, dims[slot], requests);
    }
    bindings_.push_back(
        {.slot = slot, .data = data, .size_bytes = static_cast<size_t>(slots_[slot].bytes)});
  }
  ABSL_RETURN_IF_ERROR(Upload());
  for (const Copy& copy : after_upload_) ABSL_RETURN_IF_ERROR(Enqueue(copy));
  if (!place_) {
    ABSL_RETURN_IF_ERROR(Synchronize());
  }
  return bindings_;
}

void Staging::Stack(int slot, const Dims& whole, absl::Span<Request* const> requests) {
  const Argument& argument = arguments_[slot];
  Slot& staged = slots_[slot];
  int64_t start = staged.offset;
  for (const Request* request : requests) {
    const Request::Input& input = request->input(slot);
    const int64_t padded_bytes = input.dims[0] * RowBytes(argument, whole);
    if (input.dims.subspan(1) != Span(whole).subspan(1)) {
      std::memset(on_host() + start, 0, padded_bytes);
      staged.is_mirrored = true;
    }
    const auto* piece = input.pieces.data();
    int64_t taken = 0;
    ForEachRun(
        input.dims, whole, argument.element_bytes, start, [&](int64_t offset, int64_t bytes) {
          for (const int64_t end = offset + bytes; offset < end;) {
            while (taken == piece->bytes) std::tie(piece, taken) = std::pair(piece + 1, 0);
            const int64_t part = std::min(end - offset, piece->bytes - taken);
            if (const Place gpu = piece->place) {
              after_upload_.push_back({memory_.data + offset, piece->data + taken, part, *gpu});
            } else {
              std::memcpy(on_host() + offset, piece->data + taken, part);
              staged.is_mirrored = true;
            }
            offset += part;
            taken += part;
          }
        });
    start += padded_bytes;
  }
}

// The inputs lie together, so one copy takes them.
absl::Status Staging::Upload() {
  int64_t begin = capacity_;
  int64_t end = 0;
  for (const Slot& slot : slots_) {
    if (!slot.is_mirrored) continue;
    begin = std::min(begin, slot.offset);
    end = std::max(end, slot.offset + slot.bytes);
  }
  if (!place_ || begin >= end) return absl::OkStatus();
  return Enqueue({memory_.data + begin, mirror_.data + begin, end - begin, *place_});
}

absl::Status Staging::Download(int slot) {
  Slot& output = slots_[slot];
  if (!place_ || output.is_mirrored) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(
      Enqueue({mirror_.data + output.offset, memory_.data + output.offset, output.bytes, *place_}));
  output.is_mirrored = true;
  return absl::OkStatus();
}

absl::Status Staging::Prefetch() {
  for (int slot = 0; slot < std::ssize(arguments_); ++slot) {
    if (arguments_[slot].is_output && slots_[slot].bytes <= kMostPrefetchedBytes) {
      ABSL_RETURN_IF_ERROR(Download(slot));
    }
  }
  return absl::OkStatus();
}

absl::Status Staging::Scatter(int slot, const Dims& whole, int64_t row, const Dims& dims,
                              const Region<std::byte>& to) {
  if (!to.place && place_ && !slots_[slot].is_mirrored) {
    ABSL_RETURN_IF_ERROR(Download(slot));
    ABSL_RETURN_IF_ERROR(Synchronize());
  }
  const Argument& argument = arguments_[slot];
  absl::Status status;
  std::byte* next = to.data;
  const int64_t start = slots_[slot].offset + row * RowBytes(argument, whole);
  ForEachRun(dims, whole, argument.element_bytes, start, [&](int64_t offset, int64_t bytes) {
    if (to.place) {
      status.Update(Enqueue({next, memory_.data + offset, bytes, *to.place}));
    } else {
      std::memcpy(next, on_host() + offset, bytes);
    }
    next += bytes;
  });
  return status;
}

absl::Status Staging::Enqueue(const Copy& copy) {
  if (!place_ && !gpus_.contains(copy.gpu)) {
    ABSL_ASSIGN_OR_RETURN(SharedDevice gpu, OpenDevice(copy.gpu));
    gpus_.emplace(copy.gpu, std::move(gpu));
  }
  is_busy_ = true;
  return Check(
      fgCopy((place_ ? device_ : gpus_[copy.gpu]).get(), copy.to, copy.from, copy.bytes, stream_));
}

absl::Status Staging::Synchronize() {
  if (!std::exchange(is_busy_, false)) return absl::OkStatus();
  absl::Status status = Check(fgSynchronize(device_.get(), stream_));
  for (const auto& [ordinal, gpu] : gpus_) status.Update(Check(fgSynchronize(gpu.get(), stream_)));
  return status;
}

absl::Status Staging::Wait(fgInstance_t launched) {
  is_busy_ = false;
  return Check(fgWait(launched, stream_));
}

}  // namespace fusegraph::triton

#ifndef FUSEGRAPH_BACKEND_BINDING_H_
#define FUSEGRAPH_BACKEND_BINDING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <variant>

#include "absl/types/span.h"
#include "fusegraph/backend/buffer.h"
#include "fusegraph/graph/dtype.h"

namespace fusegraph {
namespace backend {
class Backend;
class BindingTable;
struct Internals;
}  // namespace backend

// A view of the caller's memory, for one argument of one launch. It owns nothing. It needs no
// more alignment than its elements do, and may be longer than the argument.
class Memory {
 public:
  Memory(const Buffer& buffer)
      : data_(buffer.data()),
        size_bytes_(buffer.size_bytes()),
        owner_(buffer.owner_),
        contents_(buffer.contents_.get()),
        layout_hash_(buffer.layout_hash_) {}

  // Host elements, for the CPU. A number type must be the argument's; but integers of 16 bits or
  // more may differ in sign, and `uint16_t` holds 16-bit floats. `std::byte` suits any argument.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  Memory(absl::Span<T> elements)
      : data_(elements.data()),
        size_bytes_(static_cast<int64_t>(elements.size() * sizeof(T))),
        element_(ElementOf<std::remove_cv_t<T>>()),
        on_host_(true),
        writable_(!std::is_const_v<T>) {}

  // Bytes that the launching device can address.
  Memory(void* data, int64_t size_bytes) : data_(data), size_bytes_(size_bytes) {}
  Memory(const void* data, int64_t size_bytes)
      : data_(data), size_bytes_(size_bytes), writable_(false) {}

  // A `DLTensor` with the argument's dtype, dims and strides. It is known by its fields, so that
  // the caller's own copy of dlpack.h will do.
  template <typename DlpackTensor>
    requires requires(DlpackTensor t) { t.device.device_type + t.dtype.lanes + t.byte_offset; }
  Memory(const DlpackTensor& tensor) : dlpack_(&tensor) {}

  // The same memory, with element 0 this many bytes further in. Negative strides need that, to
  // make room below element 0: see `TensorSpec::origin_bytes`.
  Memory At(int64_t offset_bytes) const {
    Memory moved = *this;
    moved.offset_bytes_ = static_cast<int64_t>(static_cast<uint64_t>(offset_bytes_) + offset_bytes);
    return moved;
  }

 private:
  friend class Device;
  friend struct backend::Internals;
  friend class backend::BindingTable;

  Memory AsBytes() const {
    Memory bytes = *this;
    bytes.contents_ = nullptr;
    bytes.element_ = {};
    return bytes;
  }

  // What is known of the elements of a span.
  struct ElementType {
    enum class Kind : uint8_t { kOpaque, kInteger, kReal };

    Kind kind = Kind::kOpaque;
    int64_t size = 1;
    std::optional<DType> dtype;
  };

  template <typename T>
  static constexpr ElementType ElementOf() {
    using enum ElementType::Kind;
    const bool is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, char>;
    return {!is_number              ? kOpaque
            : std::is_integral_v<T> ? kInteger
                                    : kReal,
            sizeof(T), DTypeOf<T>()};
  }

  const void* data_ = nullptr;
  int64_t size_bytes_ = 0;
  int64_t offset_bytes_ = 0;
  const backend::Backend* owner_ = nullptr;
  const void* dlpack_ = nullptr;
  const TensorSpec* contents_ = nullptr;
  size_t layout_hash_ = 0;
  ElementType element_;
  bool on_host_ = false;
  bool writable_ = true;
};

// An argument's position in `Graph::arguments()`, from `Executable::FindSlot`. Binding by slot
// saves a launch from looking names up.
enum class Slot : int {};

// One argument of a launch and its memory, written {"x", buffer} or {slot, buffer}.
struct Binding {
  std::variant<std::string_view, Slot> argument;
  Memory memory;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_BINDING_H_

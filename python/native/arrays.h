#ifndef FUSEGRAPH_PYTHON_NATIVE_ARRAYS_H_
#define FUSEGRAPH_PYTHON_NATIVE_ARRAYS_H_

// Other libraries' arrays, seen through DLPack.

#include <optional>
#include <string>

#include "dlpack/dlpack.h"
#include "fusegraph/python/native/casters.h"

namespace fusegraph::python {

// Where memory is: on the GPU of this ordinal, or else on the host.
using Place = std::optional<int>;

// "cpu" or "cuda:1", and back.
std::string NameOfPlace(Place place);
Place ParsePlace(std::string_view name);

// An array's memory, for as long as this lives.
struct ArrayView {
  Place place() const;
  std::optional<DType> dtype() const;
  absl::Span<const int64_t> dims() const {
    return {tensor.shape, static_cast<size_t>(tensor.ndim)};
  }
  std::byte* data() const { return static_cast<std::byte*>(tensor.data) + tensor.byte_offset; }

  nb::object array;
  nb::object capsule;
  DLTensor tensor = {.device = {kDLCPU}};
  bool is_read_only = false;
};

// NumPy, PyTorch, JAX or CuPy. What DLPack does not cover is in fusegraph/_frameworks.py. Needs the
// GIL.
class Framework {
 public:
  // `name` is for the error if `array` is none.
  static const Framework& Of(nb::handle array, std::string_view name);

  // For calls that are given no array.
  static const Framework& Default();

  Framework(nb::object adapter, const DLPackExchangeAPI* exchange);

  bool operator==(const Framework& other) const { return adapter_.is(other.adapter_); }

  Place PlaceOf(nb::handle array) const;

  // The stream on which it now queues its work there.
  void* StreamOn(Place place) const;

  // The elements are ready in the order of `stream`, which `is_own` if it came from `StreamOn`.
  ArrayView View(nb::handle array, Place place, void* stream, bool is_own = true) const;

  // A function that makes arrays for `spec`, with any elements.
  nb::object AllocatorFor(const TensorSpec& spec, Place place) const;

  // A copy of `array` in one from `allocator`.
  nb::object Conform(nb::handle array, nb::handle allocator) const;

  // Tells of a write to one of the caller's arrays.
  void NoteWrite(nb::handle array) const;

  // Its arrays may not be written once they are known, and it knows of no stream of ours.
  bool is_immutable() const { return is_immutable_; }

 private:
  nb::object adapter_;
  nb::object host_exporter_;
  nb::object own_exporter_;
  const DLPackExchangeAPI* exchange_;  // DLPack's C functions, which save calls of Python.
  bool is_immutable_;
};

Array CopyOf(nb::handle array);

}  // namespace fusegraph::python

#endif  // FUSEGRAPH_PYTHON_NATIVE_ARRAYS_H_

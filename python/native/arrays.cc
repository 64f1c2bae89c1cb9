#include "fusegraph/python/native/arrays.h"

#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "fusegraph/backend/runtime/dlpack.h"

namespace fusegraph::python {
namespace {

nb::module_ Frameworks() { return nb::module_::import_("fusegraph._frameworks"); }

Place PlaceOfDevice(int type, int ordinal) {
  if (type == kDLCPU || type == kDLCUDAHost) return std::nullopt;
  if (type == kDLCUDA || type == kDLCUDAManaged) return ordinal;
  Raise(PyExc_ValueError, "an array is on a DLPack device of type ", type,
        ", which is neither the CPU nor a CUDA GPU");
}

const DLPackExchangeAPI* ExchangeOf(nb::handle type) {
  constexpr char kCapsule[] = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), kCapsule)) return nullptr;
  const auto* api = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kCapsule));
  const bool suits = api->header.version.major == DLPACK_MAJOR_VERSION &&
                     api->dltensor_from_py_object_no_sync != nullptr;
  return suits ? api : nullptr;
}

}  // namespace

std::string NameOfPlace(Place place) { return place ? absl::StrCat("cuda:", *place) : "cpu"; }

Place ParsePlace(std::string_view name) {
  if (name == "cpu") return std::nullopt;
  if (name == "cuda") return Device::CurrentCudaOrdinal();
  int ordinal = 0;
  std::string_view rest = name;
  if (absl::ConsumePrefix(&rest, "cuda:") && absl::SimpleAtoi(rest, &ordinal)) return ordinal;
  Raise(PyExc_ValueError, "a device is 'cpu', 'cuda' or 'cuda:N', not '", name, "'");
}

Place ArrayView::place() const {
  return PlaceOfDevice(tensor.device.device_type, tensor.device.device_id);
}

std::optional<DType> ArrayView::dtype() const {
  for (const DType dtype : AllDTypes()) {
    if (backend::HasDType(tensor, dtype)) return dtype;
  }
  return std::nullopt;
}

Framework::Framework(nb::object adapter, const DLPackExchangeAPI* exchange)
    : adapter_(std::move(adapter)),
      host_exporter_(adapter_.attr("exporter")(nb::none())),
      own_exporter_(adapter_.attr("exporter")(adapter_.attr("own_stream"))),
      exchange_(exchange),
      is_immutable_(nb::cast<bool>(adapter_.attr("is_immutable"))) {}

const Framework& Framework::Of(nb::handle array, std::string_view name) {
  // The types are kept alive, so that no other gets their address.
  static absl::NoDestructor<absl::node_hash_map<PyObject*, Framework>> by_type;
  const nb::handle type = array.type();
  if (const auto known = by_type->find(type.ptr()); known != by_type->end()) return known->second;
  const nb::object adapter = Frameworks().attr("framework_of")(type);
  if (adapter.is_none()) {
    Raise(PyExc_TypeError, "'", name, "' must be an array of NumPy, PyTorch, JAX or CuPy, not ",
          nb::type_name(type).c_str());
  }
  Framework framework(adapter, ExchangeOf(type));
  return by_type->emplace(type.inc_ref().ptr(), std::move(framework)).first->second;
}

const Framework& Framework::Default() {
  return Of(nb::module_::import_("numpy").attr("empty")(0), "");
}

Place Framework::PlaceOf(nb::handle array) const {
  if (exchange_ != nullptr) return View(array, {}, nullptr).place();
  const nb::object device = array.attr("__dlpack_device__")();
  return PlaceOfDevice(nb::cast<int>(device[0]), nb::cast<int>(device[1]));
}

void* Framework::StreamOn(Place place) const {
  if (!place) return nullptr;
  if (exchange_ == nullptr) {
    return reinterpret_cast<void*>(nb::cast<uintptr_t>(adapter_.attr("stream")(*place)));
  }
  void* stream = nullptr;
  if (exchange_->current_work_stream(kDLCUDA, *place, &stream) != 0) nb::raise_python_error();
  return stream;
}

ArrayView Framework::View(nb::handle array, Place place, void* stream, bool is_own) const {
  ArrayView view{.array = nb::borrow(array)};
  if (exchange_ != nullptr && (is_own || !place)) {
    if (exchange_->dltensor_from_py_object_no_sync(array.ptr(), &view.tensor) != 0) {
      nb::raise_python_error();
    }
    return view;
  }
  // DLPack calls CUDA's default stream 1.
  const uintptr_t number = stream == nullptr ? 1 : reinterpret_cast<uintptr_t>(stream);
  view.capsule = !place   ? host_exporter_(array)
                 : is_own ? own_exporter_(array)
                          : adapter_.attr("exporter")(number)(array);
  PyObject* capsule = view.capsule.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    const auto* managed =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    view.tensor = managed->dl_tensor;
    view.is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  } else {
    const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    if (managed == nullptr) nb::raise_python_error();
    view.tensor = managed->dl_tensor;
  }
  view.is_read_only |= is_immutable_;
  return view;
}

nb::object Framework::AllocatorFor(const TensorSpec& spec, Place place) const {
  const bool is_row_major = spec.strides == RowMajorStrides(spec.dims);
  return adapter_.attr("allocator")(spec.dtype, spec.dims,
                                    is_row_major ? nb::none() : nb::cast(spec.strides), place);
}

nb::object Framework::Conform(nb::handle array, nb::handle allocator) const {
  return adapter_.attr("conform")(array, allocator);
}

void Framework::NoteWrite(nb::handle array) const { adapter_.attr("note_write")(array); }

Array CopyOf(nb::handle array) {
  const nb::object on_host = Frameworks().attr("dense_on_host")(array);
  const ArrayView view = Framework::Of(on_host, "array").View(on_host, std::nullopt, nullptr);
  if (!view.dtype()) {
    Raise(PyExc_TypeError, "fusegraph has no dtype like ",
          nb::str(nb::getattr(on_host, "dtype")).c_str());
  }
  const TensorSpec spec{.dtype = *view.dtype(), .dims = {view.dims().begin(), view.dims().end()}};
  return Array::FromBytes(spec.dtype, spec.dims, {view.data(), view.data() + spec.size_bytes()})
      .value();
}

}  // namespace fusegraph::python

#include "fusegraph/python/native/errors.h"

#include <exception>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_set.h"
#include "absl/status/statusor.h"

namespace fusegraph::python {
namespace {

PyObject* ExceptionFor(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kDataLoss:
      return PyExc_ValueError;
    case kOutOfRange:
      return PyExc_IndexError;
    case kNotFound:
      return PyExc_FileNotFoundError;
    case kPermissionDenied:
      return PyExc_PermissionError;
    case kResourceExhausted:
      return PyExc_MemoryError;
    case kUnimplemented:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

void TranslateStatuses() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const absl::BadStatusOrAccess& failure) {
      PyErr_SetObject(ExceptionFor(failure.status().code()),
                      TextOf(failure.status().message()).ptr());
    }
  });
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw absl::BadStatusOrAccess(status);
}

nb::str TextOf(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "backslashreplace");
  if (text == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(text);
}

SourceLocation Caller() {
  // Graphs point at these, and may live until the process ends. The GIL guards them.
  static absl::NoDestructor<absl::node_hash_set<std::string>> files;
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return {};
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  PyObject* file = PyUnicode_EncodeFSDefault(nb::getattr(code, "co_filename").ptr());
  if (file == nullptr) nb::raise_python_error();
  return {files->emplace(nb::steal<nb::bytes>(file).c_str()).first->c_str(),
          PyFrame_GetLineNumber(frame)};
}

}  // namespace fusegraph::python

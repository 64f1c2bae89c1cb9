#ifndef FUSEGRAPH_PYTHON_NATIVE_ERRORS_H_
#define FUSEGRAPH_PYTHON_NATIVE_ERRORS_H_

// Statuses as Python's exceptions, and the user's line for them to name.

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/source_location.h"
#include "nanobind/nanobind.h"

namespace fusegraph::python {

namespace nb = nanobind;

// Has `absl::BadStatusOrAccess`, which `StatusOr::value` throws, raised as the built-in exception
// that suits its code.
void TranslateStatuses();

// Throws that. It needs no GIL.
void Check(const absl::Status& status);

// Any bytes as text.
nb::str TextOf(std::string_view bytes);

[[noreturn]] void Raise(PyObject* type, const auto&... why) {
  PyErr_SetObject(type, TextOf(absl::StrCat(why...)).ptr());
  nb::raise_python_error();
}

// The line of Python that is running.
SourceLocation Caller();

}  // namespace fusegraph::python

#endif  // FUSEGRAPH_PYTHON_NATIVE_ERRORS_H_

#ifndef FUSEGRAPH_IO_NPY_HEADER_H_
#define FUSEGRAPH_IO_NPY_HEADER_H_

// What precedes the elements in a .npy file: a magic string, a version, a length, and a Python
// dictionary of that length. numpy.lib.format specifies it.

#include <bit>
#include <istream>
#include <string>

#include "absl/status/statusor.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::io {

struct NpyHeader {
  DType dtype = DType::kF32;
  Dims dims;
  bool fortran_order = false;
  std::endian byte_order = std::endian::little;
};

// Leaves `in` at the first element. The dims have passed `ir::CheckShape`.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& in);

// Refuses bf16, and versions other than 1, 2 and 3.
absl::StatusOr<std::string> FormatNpyHeader(const NpyHeader& header, int version);

}  // namespace fusegraph::io

#endif  // FUSEGRAPH_IO_NPY_HEADER_H_

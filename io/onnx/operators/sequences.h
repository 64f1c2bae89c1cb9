#ifndef FUSEGRAPH_IO_ONNX_OPERATORS_SEQUENCES_H_
#define FUSEGRAPH_IO_ONNX_OPERATORS_SEQUENCES_H_

// The two forms of a sequence. Each records an error in `call`.

#include <vector>

#include "fusegraph/io/onnx/call.h"

namespace fusegraph::onnx_import {

// Its tensors must have one shape, and there must be some to tell it.
Tensor AsStack(Call& call, const Datum& sequence);

// Its length must be known.
std::vector<Tensor> AsList(Call& call, const Datum& sequence);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_OPERATORS_SEQUENCES_H_

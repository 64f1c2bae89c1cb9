#ifndef FUSEGRAPH_GRAPH_IR_ELEMENT_H_
#define FUSEGRAPH_GRAPH_IR_ELEMENT_H_

// One element in host memory. Exact and slow: for constants, files and tests, not for kernels.

#include <cstddef>
#include <cstdint>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/scalar.h"

namespace fusegraph::ir {

constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

constexpr bool IsFloat8(DType dtype) { return dtype == DType::kF8E4M3 || dtype == DType::kF8E5M2; }

// The bits of a float of 8 or 16 bits, rounded once to nearest even, and back.
uint16_t EncodeFloat(DType dtype, double value);
double DecodeFloat(DType dtype, uint16_t bits);

double LargestFinite(DType dtype);  // Of a float.

Scalar ReadElement(DType dtype, const std::byte* at);

// Converts as `Scalar::As` does.
void WriteElement(DType dtype, Scalar value, std::byte* at);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_ELEMENT_H_

#ifndef FUSEGRAPH_IO_ONNX_DATUM_H_
#define FUSEGRAPH_IO_ONNX_DATUM_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "fusegraph/graph/tensor.h"

namespace fusegraph::onnx_import {

// A value of any of the types that a model may use within itself. An optional that has a value is
// that value.
struct Datum {
  enum class Kind : uint8_t {
    kTensor,
    kNothing,
    kList,   // A sequence whose length is known.
    kStack,  // A sequence of tensors of one shape, along the first axis of `tensor`.
  };

  Datum(Tensor tensor = {}, Kind kind = Kind::kTensor) : kind(kind), tensor(std::move(tensor)) {}
  explicit Datum(std::vector<Tensor> list) : kind(Kind::kList), list(std::move(list)) {}

  bool is_tensor() const { return kind == Kind::kTensor; }
  bool is_sequence() const { return kind == Kind::kList || kind == Kind::kStack; }

  Kind kind;
  Tensor tensor;
  std::vector<Tensor> list;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_DATUM_H_

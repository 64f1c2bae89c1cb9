#ifndef FUSEGRAPH_IO_ONNX_INPUT_ROLES_H_
#define FUSEGRAPH_IO_ONNX_INPUT_ROLES_H_

// What a model does with its inputs, where that bears on how they should be given.

#include <vector>

#include "fusegraph/io/onnx/linked_model.h"

namespace fusegraph::onnx_import {

// Those whose elements would give a shape, an axis or the like at import, if they were fixed; and
// the bools that choose between branches, which often differ in their shapes.
void MarkInputsThatDecideShapes(Model& model);

std::vector<Cache> FindCaches(const Model& model);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_INPUT_ROLES_H_

#ifndef FUSEGRAPH_IO_ONNX_LINKED_MODEL_H_
#define FUSEGRAPH_IO_ONNX_LINKED_MODEL_H_

// A model with its names resolved and all checked that does not depend on dims.

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/io/onnx/tensor_reader.h"

namespace fusegraph::onnx_import {

struct Operator;

// A position in `Model::values`.
using ValueId = int;
inline constexpr ValueId kAbsent = -1;

struct Value {
  std::string name;
  std::optional<Array> constant;      // Of an initializer or a Constant node.
  std::optional<DType> output_dtype;  // As declared, if it is an output.
  bool is_huge = false;               // See `HasHugeElement`.
  bool is_captured = false;           // It is that of this name in the graph around.
  int uses = 0;                       // By nodes and as an output.
};

struct Model;

struct Node {
  std::string label;  // For messages: "node 'fc1'".
  std::string type;
  const Operator* op = nullptr;
  std::vector<ValueId> inputs;   // With the attributes that count as inputs.
  std::vector<ValueId> outputs;  // Those that nothing uses are absent.
  std::vector<Attribute> attributes;
  std::vector<Model> graphs;
  std::vector<ValueId> captures;  // What those read.
  std::optional<StandardCall> standard_call;
  OnnxOperator custom;
};

// An input that a node extends along an axis, or updates, to give an output.
struct Cache {
  ValueId input;
  ValueId past;  // The same, as that node reads it.
  ValueId output;
  std::optional<int> axis;
};

// Also of a graph within another, which has `parameters` and `results` for its inputs and outputs.
struct Model {
  std::string role;  // The attribute that it is.
  int opset = 0;
  std::vector<Value> values;
  absl::flat_hash_map<std::string, ValueId> ids;
  std::vector<Node> nodes;  // Those that the outputs need, each after its inputs' producers.
  std::vector<OnnxArgument> inputs;
  std::vector<OnnxArgument> optional_inputs;
  std::vector<OnnxArgument> outputs;
  std::vector<Cache> caches;
  std::vector<std::filesystem::path> data_files;

  std::vector<ValueId> parameters;
  std::vector<ValueId> results;
};

absl::StatusOr<Model> Link(File file, const OnnxOperators& operators, TensorReader& tensors);

// For what `Expand` gives.
absl::StatusOr<Model> LinkExpansion(File file);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_LINKED_MODEL_H_

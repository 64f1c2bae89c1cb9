#ifndef FUSEGRAPH_IO_ONNX_FILE_H_
#define FUSEGRAPH_IO_ONNX_FILE_H_

// What an ONNX file says, unchecked, as plain structs. Only this target knows protobuf.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/tensor_spec.h"
#include "fusegraph/io/onnx/model.h"

namespace fusegraph::onnx_import {

inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 27;

struct Attribute {
  using Content = OnnxNode::Attribute;

  std::string name;
  Content content;
};

struct StandardCall {
  std::string node;  // Its protobuf.
  int opset;         // Of its domain.
};

struct StoredTensor {
  std::string name;
  int element_type = 0;
  Dims dims;
  std::string bytes;  // Little-endian, whichever field held them.
  std::optional<std::map<std::string, std::string>> external;
  bool is_sparse = false;  // Then the fields above are those of its values alone.
};

struct StoredGraph;

struct StoredNode {
  // "Conv", or "com.microsoft.Attention".
  std::string qualified_type() const { return domain.empty() ? type : domain + "." + type; }

  std::string name;
  std::string domain;  // Empty for ONNX's own, however the file spells it.
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::optional<StoredTensor> value;  // The attribute of that name, if it is a tensor.
  std::vector<StoredGraph> graphs;    // Its other attributes that are graphs.
  // If the standard defines it by a function and it is not known: all that expanding it needs.
  std::optional<StandardCall> standard_call;
  std::vector<std::string> captures;  // What its graphs read from outside. `Prune` finds them.
};

struct StoredArgument {
  std::string name;
  bool is_tensor = true;
  int element_type = 0;  // 0 if none is given.
  std::optional<std::vector<OnnxDim>> dims;
};

struct StoredGraph {
  std::string role;  // The attribute that it is, if any.
  std::vector<StoredNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<StoredArgument> inputs;
  std::vector<StoredArgument> outputs;
};

struct File : StoredGraph {
  std::optional<int64_t> opset;  // Of ONNX's own domain.
};

// Whether an operator has an implementation. Calls of the model's other functions are inlined.
using IsKnown = absl::FunctionRef<bool(std::string_view qualified_type)>;

// If the bytes are no model, the error says what they seem to be.
absl::StatusOr<File> ReadFile(const std::filesystem::path& path, IsKnown is_known);
absl::StatusOr<File> ParseFile(std::string_view bytes, IsKnown is_known);

// The standard's function for a call, as a graph that reads the node's inputs from outside and
// gives its outputs. Absent inputs have no type, and a sequence has that of its elements.
struct InputType {
  DType dtype;
  std::optional<Shape> shape;
  bool is_sequence = false;
};
absl::StatusOr<File> Expand(const StandardCall& call,
                            absl::Span<const std::optional<InputType>> inputs, IsKnown is_known);

// Refuses a file that starts with `head` if it is a Git LFS pointer.
absl::Status CheckNotLfsPointer(std::string_view head);

// The dtype for one of ONNX's element types. The error names the type.
absl::StatusOr<DType> DTypeOfElementType(int64_t element_type);

// For int4 and uint4, the dtype that a stored tensor is unpacked to.
std::optional<DType> DTypeOfNibbles(int64_t element_type);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_FILE_H_

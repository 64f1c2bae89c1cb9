// The numbers are those of the fields in onnx.proto. Filling ONNX's own messages would have code
// under ASan grow containers that the prebuilt protobuf owns, which ASan takes for overflows.

#include "fusegraph/tests/fuzz/onnx_writer.h"

#include <bit>
#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "fusegraph/tests/fuzz/mutations.h"

namespace fusegraph::fuzz {
namespace {

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string Field(int number, int64_t value) { return Varint(number << 3) + Varint(value); }

std::string Field(int number, double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return Varint(number << 3 | 5) + ToLittleEndian(bits, sizeof(bits));
}

std::string Field(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}

template <typename T>
std::string Field(int number, const std::vector<T>& values) {
  std::string bytes;
  for (const T& value : values) bytes += Field(number, value);
  return bytes;
}

std::string Enum(int number, int value) { return Field(number, int64_t{value}); }

std::string Message(const onnx_import::StoredTensor& tensor) {
  std::string bytes = Field(1, tensor.dims) + Enum(2, tensor.element_type) + Field(8, tensor.name) +
                      Field(9, tensor.bytes);
  if (!tensor.external) return bytes;
  for (const auto& [key, value] : *tensor.external) {
    bytes += Field(13, Field(1, key) + Field(2, value));
  }
  return bytes + Enum(14, 1);
}

// An attribute's value and type.
struct ContentFields {
  std::string operator()(std::monostate) const { return ""; }
  std::string operator()(double value) const { return Field(2, value) + Enum(20, 1); }
  std::string operator()(int64_t value) const { return Field(3, value) + Enum(20, 2); }
  std::string operator()(const std::string& text) const { return Field(4, text) + Enum(20, 3); }
  std::string operator()(const std::vector<double>& x) const { return Field(7, x) + Enum(20, 6); }
  std::string operator()(const Dims& values) const { return Field(8, values) + Enum(20, 7); }
  std::string operator()(const std::vector<std::string>& x) const {
    return Field(9, x) + Enum(20, 8);
  }
};

std::string Message(const onnx_import::StoredGraph& stored);

std::string Message(const onnx_import::StoredNode& node) {
  std::string bytes = Field(1, node.inputs) + Field(2, node.outputs) + Field(4, node.type);
  if (!node.name.empty()) bytes += Field(3, node.name);
  if (!node.domain.empty()) bytes += Field(7, node.domain);
  for (const auto& [name, content] : node.attributes) {
    bytes += Field(5, Field(1, name) + std::visit(ContentFields(), content));
  }
  for (const onnx_import::StoredGraph& graph : node.graphs) {
    bytes += Field(5, Field(1, graph.role) + Field(6, Message(graph)) + Enum(20, 5));
  }
  if (!node.value) return bytes;
  return bytes + Field(5, Field(1, "value") + Field(5, Message(*node.value)) + Enum(20, 4));
}

std::string Message(const onnx_import::StoredArgument& argument) {
  std::string type = Enum(1, argument.element_type);
  if (argument.dims) {
    std::string shape;
    for (const auto& [size, symbol] : *argument.dims) {
      shape += Field(1, size ? Field(1, *size) : Field(2, symbol));
    }
    type += Field(2, shape);
  }
  return Field(1, argument.name) + Field(2, Field(1, type));
}

std::string Message(const onnx_import::StoredGraph& stored) {
  std::string graph;
  for (const auto& node : stored.nodes) graph += Field(1, Message(node));
  for (const auto& tensor : stored.initializers) graph += Field(5, Message(tensor));
  for (const auto& input : stored.inputs) graph += Field(11, Message(input));
  for (const auto& output : stored.outputs) graph += Field(12, Message(output));
  return graph;
}

}  // namespace

std::string Serialize(const onnx_import::File& file) {
  return Enum(1, 10) + Field(7, Message(file)) + Field(8, Field(2, file.opset.value_or(0)));
}

}  // namespace fusegraph::fuzz

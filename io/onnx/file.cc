#include "fusegraph/io/onnx/file.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/functions.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "onnx/onnx-ml.pb.h"

namespace fusegraph::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

static_assert(std::endian::native == std::endian::little);

constexpr std::pair<int, DType> kElementTypes[] = {
    {TensorProto::BOOL, DType::kBool},        {TensorProto::INT8, DType::kI8},
    {TensorProto::UINT8, DType::kU8},         {TensorProto::INT32, DType::kI32},
    {TensorProto::INT64, DType::kI64},        {TensorProto::FLOAT16, DType::kF16},
    {TensorProto::BFLOAT16, DType::kBF16},    {TensorProto::FLOAT, DType::kF32},
    {TensorProto::DOUBLE, DType::kF64},       {TensorProto::INT16, DType::kI16},
    {TensorProto::UINT16, DType::kU16},       {TensorProto::UINT32, DType::kU32},
    {TensorProto::UINT64, DType::kU64},       {TensorProto::FLOAT8E4M3FN, DType::kF8E4M3},
    {TensorProto::FLOAT8E5M2, DType::kF8E5M2}};

// Enough for the fields that come before the graph.
constexpr int64_t kHeadBytes = 1 << 16;

// The low `size` bytes of each element. ONNX keeps every narrow type in int32s.
template <typename Elements>
std::string Packed(const Elements& elements, size_t size) {
  size = std::min(size, sizeof(typename Elements::value_type));
  std::string bytes(elements.size() * size, '\0');
  for (int i = 0; i < elements.size(); ++i) std::memcpy(&bytes[i * size], &elements[i], size);
  return bytes;
}

std::string TakeElements(TensorProto& proto) {
  if (!proto.raw_data().empty()) return std::move(*proto.mutable_raw_data());
  if (DTypeOfNibbles(proto.data_type())) return Packed(proto.int32_data(), 1);
  const absl::StatusOr<DType> dtype = DTypeOfElementType(proto.data_type());
  if (!dtype.ok()) return {};
  if (*dtype == DType::kF32) return Packed(proto.float_data(), SizeOf(*dtype));
  if (*dtype == DType::kF64) return Packed(proto.double_data(), SizeOf(*dtype));
  if (*dtype == DType::kI64) return Packed(proto.int64_data(), SizeOf(*dtype));
  if (*dtype == DType::kU32 || *dtype == DType::kU64)
    return Packed(proto.uint64_data(), SizeOf(*dtype));
  return Packed(proto.int32_data(), SizeOf(*dtype));
}

// Empties `source`, so that no more than one tensor is ever held twice.
StoredTensor TakeTensor(TensorProto& source) {
  TensorProto proto = std::move(source);
  StoredTensor tensor{.name = proto.name(),
                      .element_type = proto.data_type(),
                      .dims = {proto.dims().begin(), proto.dims().end()},
                      .bytes = TakeElements(proto)};
  if (proto.data_location() == TensorProto::EXTERNAL) {
    tensor.external.emplace();
    for (const auto& entry : proto.external_data()) (*tensor.external)[entry.key()] = entry.value();
  }
  return tensor;
}

Attribute::Content ContentOf(const AttributeProto& proto) {
  switch (proto.type()) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return double{proto.f()};
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return Dims(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default:
      return {};
  }
}

StoredArgument ArgumentOf(const onnx::ValueInfoProto& proto) {
  const onnx::TypeProto& type = proto.type();
  StoredArgument argument{
      .name = proto.name(),
      .is_tensor = type.has_tensor_type() || type.value_case() == onnx::TypeProto::VALUE_NOT_SET,
      .element_type = type.tensor_type().elem_type()};
  if (!type.tensor_type().has_shape()) return argument;
  argument.dims.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    // Some converters write an unknown size as -1 or "?".
    OnnxDim& axis = argument.dims->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) axis.size = dim.dim_value();
    if (dim.dim_param() != "?") axis.symbol = dim.dim_param();
  }
  return argument;
}

class Converter {
 public:
  Converter(const onnx::ModelProto& model, IsKnown is_known) : is_known_(is_known) {
    for (const auto& opset : model.opset_import())
      opsets_[DomainOf(opset.domain())] = opset.version();
  }

  File TakeFile(onnx::GraphProto& graph) const {
    const auto own = opsets_.find("");
    if (own == opsets_.end()) return {TakeGraph(graph), std::nullopt};
    const bool is_upgraded = own->second >= 1 && own->second < kOldestOpset &&
                             MeansTheSame(graph, own->second, kOldestOpset);
    return {TakeGraph(graph), is_upgraded ? kOldestOpset : own->second};
  }

 private:
  StoredGraph TakeGraph(onnx::GraphProto& proto) const {
    StoredGraph graph;
    for (auto& node : *proto.mutable_node()) graph.nodes.push_back(TakeNode(node));
    for (auto& tensor : *proto.mutable_initializer())
      graph.initializers.push_back(TakeTensor(tensor));
    for (auto& sparse : *proto.mutable_sparse_initializer()) {
      graph.initializers.emplace_back(TakeTensor(*sparse.mutable_values())).is_sparse = true;
    }
    for (const auto& input : proto.input()) graph.inputs.push_back(ArgumentOf(input));
    for (const auto& output : proto.output()) graph.outputs.push_back(ArgumentOf(output));
    return graph;
  }

  StoredNode TakeNode(onnx::NodeProto& proto) const {
    StoredNode node{.name = proto.name(),
                    .domain = DomainOf(proto.domain()),
                    .type = proto.op_type(),
                    .inputs = {proto.input().begin(), proto.input().end()},
                    .outputs = {proto.output().begin(), proto.output().end()}};
    const auto opset = opsets_.find(node.domain);
    if (opset != opsets_.end() && node.type != "Constant" && !is_known_(node.qualified_type()) &&
        IsStandardFunction(proto, opset->second)) {
      node.standard_call = {proto.SerializeAsString(), static_cast<int>(opset->second)};
    }
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (attribute.name() == "value" && attribute.has_t()) {
        node.value = TakeTensor(*attribute.mutable_t());
      } else if (attribute.has_g()) {
        node.graphs.emplace_back(TakeGraph(*attribute.mutable_g())).role = attribute.name();
      } else if (!attribute.name().starts_with("__")) {  // Those are tools' own notes.
        node.attributes.push_back({attribute.name(), ContentOf(attribute)});
      }
    }
    return node;
  }

  IsKnown is_known_;
  std::map<std::string, int64_t> opsets_;
};

absl::StatusOr<File> TakeFile(onnx::ModelProto& model, IsKnown is_known) {
  if (!model.has_graph()) {
    return absl::InvalidArgumentError("the file holds no graph: it is truncated, or not ONNX");
  }
  if (model.opset_import().empty()) {
    return absl::InvalidArgumentError("the model names no opset: the file may be truncated");
  }
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, is_known));
  return Converter(model, is_known).TakeFile(*model.mutable_graph());
}

// What can be told from the first bytes and the size, before anything large is read.
absl::Status CheckOutline(std::string_view head, uint64_t size) {
  if (size == 0) return absl::InvalidArgumentError("the file is empty");
  ABSL_RETURN_IF_ERROR(CheckNotLfsPointer(head));
  if (size > std::numeric_limits<int32_t>::max()) {
    return absl::InvalidArgumentError(
        "an ONNX file holds at most 2 GiB; larger models keep their weights as external data");
  }
  // Writers go by field number, so a model starts with its IR version, a varint.
  constexpr uint32_t kVarint = 0, kDelimited = 2;
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(head.data()),
                                            static_cast<int>(head.size()));
  if (in.ReadTag() != (onnx::ModelProto::kIrVersionFieldNumber << 3 | kVarint)) {
    return absl::OkStatus();
  }
  uint64_t number = 0;
  for (uint32_t wire_type = kVarint;
       (wire_type == kVarint || wire_type == kDelimited) && in.ReadVarint64(&number);
       wire_type = in.ReadTag() & 7) {
    if (wire_type == kVarint) continue;
    const uint64_t left = size - in.CurrentPosition();
    if (number > left) {
      return absl::DataLossError(absl::StrCat("the file is truncated: it has ", size,
                                              " bytes, and at least ", number - left,
                                              " more should follow"));
    }
    if (!in.Skip(static_cast<int>(number))) break;
  }
  return absl::OkStatus();
}

// Skips by seeking, which protobuf's own adaptor for streams does not.
class SeekingStream final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit SeekingStream(std::istream& in) : in_(in) {}

  int Read(void* buffer, int size) override {
    return static_cast<int>(in_.read(static_cast<char*>(buffer), size).gcount());
  }

  int Skip(int count) override { return in_.seekg(count, std::ios::cur) ? count : 0; }

 private:
  std::istream& in_;
};

// Counts before parsing, since two bytes of a file can become hundreds in memory. It stops at
// damage, which the parser will find too.
absl::Status CheckCounts(google::protobuf::io::CodedInputStream in) {
  using Wire = google::protobuf::internal::WireFormatLite;
  using Graph = onnx::GraphProto;
  constexpr std::pair<int, std::string_view> kCounted[] = {
      {Graph::kNodeFieldNumber, "nodes"},
      {Graph::kInitializerFieldNumber, "initializers"},
      {Graph::kSparseInitializerFieldNumber, "sparse initializers"},
      {Graph::kInputFieldNumber, "inputs"},
      {Graph::kOutputFieldNumber, "outputs"}};
  const uint32_t graph_tag =
      Wire::MakeTag(onnx::ModelProto::kGraphFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  int counts[std::size(kCounted)] = {};
  for (uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
    if (tag != graph_tag) {
      if (!Wire::SkipField(&in, tag)) break;
      continue;
    }
    const auto outer_limit = in.ReadLengthAndPushLimit();
    while ((tag = in.ReadTag()) != 0 && Wire::SkipField(&in, tag)) {
      const auto* kind = std::ranges::find(kCounted, Wire::GetTagFieldNumber(tag),
                                           &std::pair<int, std::string_view>::first);
      if (kind != std::end(kCounted) && ++counts[kind - kCounted] > ir::kMaxOps) {
        return absl::InvalidArgumentError(
            absl::StrCat("the model is above the limit of a million ", kind->second));
      }
    }
    in.PopLimit(outer_limit);
  }
  return absl::OkStatus();
}

absl::Status Unparsable() {
  return absl::InvalidArgumentError("the file is not an ONNX model, or is truncated or damaged");
}

}  // namespace

absl::StatusOr<File> ReadFile(const std::filesystem::path& path, IsKnown is_known) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) return absl::InvalidArgumentError("not a regular file");
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read the model");
  std::ifstream in(path, std::ios::binary);
  std::string head(std::min<uint64_t>(size, kHeadBytes), '\0');
  if (!in.read(head.data(), std::ssize(head)).seekg(0)) {
    return absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot read the model");
  }
  ABSL_RETURN_IF_ERROR(CheckOutline(head, size));
  SeekingStream seeking(in);
  google::protobuf::io::CopyingInputStreamAdaptor buffered(&seeking);
  ABSL_RETURN_IF_ERROR(CheckCounts(google::protobuf::io::CodedInputStream(&buffered)));
  in.clear();
  in.seekg(0);
  onnx::ModelProto model;
  if (!model.ParseFromIstream(&in)) return Unparsable();
  return TakeFile(model, is_known);
}

absl::StatusOr<File> ParseFile(std::string_view bytes, IsKnown is_known) {
  ABSL_RETURN_IF_ERROR(CheckOutline(bytes.substr(0, kHeadBytes), bytes.size()));
  ABSL_RETURN_IF_ERROR(CheckCounts(google::protobuf::io::CodedInputStream(
      reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()))));
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) return Unparsable();
  return TakeFile(model, is_known);
}

absl::StatusOr<File> Expand(const StandardCall& call,
                            absl::Span<const std::optional<InputType>> inputs, IsKnown is_known) {
  std::vector<onnx::TypeProto> types(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const auto& [dtype, shape, is_sequence] = *inputs[i];
    auto& tensor =
        *(is_sequence ? *types[i].mutable_sequence_type()->mutable_elem_type() : types[i])
             .mutable_tensor_type();
    tensor.set_elem_type(
        std::ranges::find(kElementTypes, dtype, &std::pair<int, DType>::second)->first);
    if (!shape) continue;
    onnx::TensorShapeProto& dims = *tensor.mutable_shape();
    for (const Dim& dim : *shape)
      dim.known() ? dims.add_dim()->set_dim_value(*dim.known())
                  : dims.add_dim()->set_dim_param(dim.ToString());
  }
  onnx::NodeProto node;
  if (!node.ParseFromString(call.node)) return Unparsable();
  ABSL_ASSIGN_OR_RETURN(onnx::ModelProto model, ModelOfStandardCall(node, call.opset, types));
  return TakeFile(model, is_known);
}

absl::Status CheckNotLfsPointer(std::string_view head) {
  if (!head.starts_with("version https://git-lfs")) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the file is a Git LFS pointer, not the data; fetch that with `git lfs pull`");
}

absl::StatusOr<DType> DTypeOfElementType(int64_t element_type) {
  for (const auto& [type, dtype] : kElementTypes) {
    if (type == element_type) return dtype;
  }
  if (element_type == TensorProto::UNDEFINED) {
    return absl::InvalidArgumentError("no element type is given");
  }
  const int type = static_cast<int>(element_type);
  const std::string name =
      type == element_type && TensorProto::DataType_IsValid(type)
          ? absl::AsciiStrToLower(TensorProto::DataType_Name(TensorProto::DataType{type}))
          : absl::StrCat(element_type);
  return absl::UnimplementedError(absl::StrCat("the element type ", name, " is not supported"));
}

std::optional<DType> DTypeOfNibbles(int64_t element_type) {
  if (element_type == TensorProto::INT4) return DType::kI8;
  return element_type == TensorProto::UINT4 ? std::optional(DType::kU8) : std::nullopt;
}

}  // namespace fusegraph::onnx_import

#include "fusegraph/io/onnx/model.h"

#include <new>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/io/onnx/importer.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"

namespace fusegraph {
namespace {

using onnx_import::File;
using onnx_import::Model;
using onnx_import::Printable;

absl::StatusOr<std::shared_ptr<const Model>> ModelOf(
    absl::FunctionRef<absl::StatusOr<File>(onnx_import::IsKnown)> read,
    const OnnxOperators& operators, const std::optional<std::filesystem::path>& path) {
  try {
    const auto is_known = [&](std::string_view type) {
      return operators.contains(type) || onnx_import::FindOperator(type) != nullptr;
    };
    ABSL_ASSIGN_OR_RETURN(File file, read(is_known));
    onnx_import::TensorReader tensors(path);
    ABSL_ASSIGN_OR_RETURN(Model model, Link(std::move(file), operators, tensors));
    model.data_files = tensors.data_files();
    return std::make_shared<const Model>(std::move(model));
  } catch (const std::bad_alloc&) {
    return base::OutOfHostMemory("the model");
  }
}

}  // namespace

std::string OnnxArgument::ToString() const {
  const auto append = [](std::string* out, const OnnxDim& dim) {
    absl::StrAppend(out, dim.size             ? absl::StrCat(*dim.size)
                         : dim.symbol.empty() ? "?"
                                              : Printable(dim.symbol));
  };
  return absl::StrCat(Printable(name), ": ", dtype, "[",
                      dims ? absl::StrJoin(*dims, ", ", append) : "...", "]");
}

absl::StatusOr<OnnxModel> OnnxModel::Load(const std::filesystem::path& path,
                                          const OnnxOperators& operators) {
  auto model = ModelOf([&](auto is_known) { return onnx_import::ReadFile(path, is_known); },
                       operators, path);
  if (!model.ok()) return onnx_import::About(path.native(), model.status());
  return OnnxModel(*std::move(model));
}

absl::StatusOr<OnnxModel> OnnxModel::Parse(std::string_view bytes, const OnnxOperators& operators) {
  ABSL_ASSIGN_OR_RETURN(
      auto model, ModelOf([&](auto is_known) { return onnx_import::ParseFile(bytes, is_known); },
                          operators, {}));
  return OnnxModel(std::move(model));
}

absl::Span<const OnnxArgument> OnnxModel::inputs() const { return model_->inputs; }
absl::Span<const OnnxArgument> OnnxModel::outputs() const { return model_->outputs; }

absl::Span<const std::filesystem::path> OnnxModel::data_files() const { return model_->data_files; }

absl::Span<const OnnxArgument> OnnxModel::optional_inputs() const {
  return model_->optional_inputs;
}

absl::StatusOr<std::map<std::string, Tensor>> OnnxModel::Import(
    GraphBuilder& builder, const std::map<std::string, Tensor>& inputs,
    const OnnxOptions& options) const try {
  ABSL_RETURN_IF_ERROR(builder.status());
  auto outputs = onnx_import::Import(*model_, builder, inputs, options);
  ir::DraftOf(builder)->first_error = outputs.status();
  return outputs;
} catch (const std::bad_alloc&) {
  return ir::DraftOf(builder)->first_error = base::OutOfHostMemory("importing the model");
}

absl::StatusOr<Graph> OnnxModel::ToGraph(const OnnxOptions& options) const {
  GraphBuilder builder;
  ABSL_ASSIGN_OR_RETURN(const auto results, Import(builder, {}, options));
  for (const OnnxArgument& output : outputs()) {
    if (!results.contains(output.name)) continue;  // It is a cache.
    builder.Output(options.prefix + output.graph_name, {results.at(output.name), SourceLocation()});
  }
  return builder.Build();
}

}  // namespace fusegraph

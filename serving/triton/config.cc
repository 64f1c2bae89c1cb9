#include "fusegraph/serving/triton/config.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"

namespace fusegraph::triton {
namespace {

using Json = nlohmann::json;

absl::StatusOr<Json> ToJson(TRITONSERVER_Message* message) {
  const char* text = nullptr;
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONSERVER_MessageSerializeToJson(message, &text, &size)));
  return Json::parse(text, text + size);
}

const char* ListOf(bool outputs) { return outputs ? "output" : "input"; }

// The dims that the back end sees, less any batch.
std::vector<int64_t> ListedDims(const Json& tensor) {
  return tensor.contains("reshape") ? tensor["reshape"].at("shape") : tensor.at("dims");
}

bool IsShaped(const Json& tensor) { return !tensor.at("dims").empty(); }

absl::Status CompleteTensor(const Argument& argument, bool has_batch, Json& tensor) {
  const std::vector<int64_t> dims(argument.dims.begin() + has_batch, argument.dims.end());
  const std::string type = absl::StrCat("TYPE_", argument.type_name);
  if (tensor.at("data_type") == "TYPE_INVALID") tensor["data_type"] = type;
  if (!IsShaped(tensor)) {
    tensor["dims"] = dims.empty() ? std::vector<int64_t>{1} : dims;
    if (dims.empty()) tensor["reshape"]["shape"] = Json::array();
  }
  // Requests of any lengths may then come in one batch, where they are sorted into launches.
  if (has_batch && !argument.is_output && std::ranges::count(dims, kVariable) > 0)
    tensor["allow_ragged_batch"] = true;

  if (tensor["data_type"] != type) {
    return Refusal("'", argument.name, "' is ", type, " in the model, but ",
                   tensor["data_type"].get<std::string>(), " in its configuration");
  }
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kVariable || b == kVariable;
  };
  if (const std::vector<int64_t> listed = ListedDims(tensor);
      !std::ranges::equal(dims, listed, agree)) {
    return Refusal("'", argument.name, "' has the dims ", Describe(dims),
                   has_batch ? " after its batch" : "", " in the model, but ", Describe(listed),
                   " in its configuration");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Config> Config::Of(TRITONBACKEND_Model* model) {
  ABSL_ASSIGN_OR_RETURN(const auto message, Create<OwnedMessage>(TRITONBACKEND_ModelConfig, model,
                                                                 kTritonConfigVersion));
  ABSL_ASSIGN_OR_RETURN(Json json, ToJson(message.get()));
  if (json.contains("sequence_batching"))
    return Refusal("fusegraph does not support sequence_batching");
  for (const char* list : {"batch_input", "batch_output"}) {
    if (!json[list].empty()) return Refusal("fusegraph does not support ", list);
  }
  bool may_complete = false;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelAutoCompleteConfig(model, &may_complete)));
  return Config(model, std::move(json), may_complete);
}

std::map<std::string, std::string> Config::parameters() const {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : json_.at("parameters").items())
    texts[name] = value.at("string_value");
  return texts;
}

absl::StatusOr<std::filesystem::path> Config::FindModelFile() const {
  TritonArtifactType type{};
  const char* repository = nullptr;
  uint64_t version = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelRepository(model_, &type, &repository)));
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelVersion(model_, &version)));
  const std::filesystem::path folder = std::filesystem::path(repository) / absl::StrCat(version);
  if (const std::string given = json_.at("default_model_filename"); !given.empty())
    return folder / given;

  const bool has_onnx = std::filesystem::exists(folder / "model.onnx");
  if (has_onnx == std::filesystem::exists(folder / "model.fgx")) {
    return Refusal(folder.string(), " has ",
                   has_onnx ? "both model.onnx and" : "neither model.onnx nor",
                   " model.fgx, so default_model_filename must name the file");
  }
  return folder / (has_onnx ? "model.onnx" : "model.fgx");
}

absl::StatusOr<int64_t> Config::DefaultMaxBatchSize() const {
  TRITONBACKEND_Backend* backend = nullptr;
  TRITONSERVER_Message* message = nullptr;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelBackend(model_, &backend)));
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_BackendConfig(backend, &message)));
  ABSL_ASSIGN_OR_RETURN(const Json settings, ToJson(message));
  const std::string text = settings.value("/cmdline/default-max-batch-size"_json_pointer, "0");
  int32_t size = 0;
  if (!absl::SimpleAtoi(text, &size) || size < 0)
    return Refusal("default-max-batch-size cannot be '", text, "'");
  return size;
}

bool Config::LeavesBatchingOpen(const Signature& signature) const {
  const auto is_listed_whole = [&](const Argument& argument) {
    return std::ranges::any_of(json_.at(ListOf(argument.is_output)), [&](const Json& tensor) {
      return tensor.at("name") == argument.name && IsShaped(tensor) &&
             ListedDims(tensor).size() == argument.dims.size();
    });
  };
  return may_complete_ && max_batch_size() == 0 &&
         std::ranges::none_of(signature.arguments(), is_listed_whole);
}

absl::Status Config::CompleteTensors(const Signature& signature, bool outputs) {
  Json& tensors = json_.at(ListOf(outputs));
  for (const Argument& argument : signature.arguments()) {
    const auto is_it = [&](const Json& tensor) { return tensor.at("name") == argument.name; };
    if (argument.is_output != outputs || std::ranges::any_of(tensors, is_it)) continue;
    if (!may_complete_ && !outputs)
      return Refusal("the configuration lacks the input '", argument.name, "'");
    tensors.push_back(
        {{"name", argument.name}, {"data_type", "TYPE_INVALID"}, {"dims", Json::array()}});
  }
  for (Json& tensor : tensors) {
    const std::string name = tensor.at("name");
    const auto* argument = std::ranges::find(signature.arguments(), name, &Argument::name);
    if (argument == signature.arguments().end() || argument->is_output != outputs)
      return Refusal("the model has no ", ListOf(outputs), " '", name, "'");
    ABSL_RETURN_IF_ERROR(CompleteTensor(*argument, max_batch_size() > 0, tensor));
  }
  return absl::OkStatus();
}

absl::Status Config::Complete(const Signature& signature, int64_t max_batch_size,
                              bool is_batchable) {
  json_["max_batch_size"] = max_batch_size;
  ABSL_RETURN_IF_ERROR(CompleteTensors(signature, /*outputs=*/false));
  ABSL_RETURN_IF_ERROR(CompleteTensors(signature, /*outputs=*/true));
  if (!may_complete_) return absl::OkStatus();
  if (is_batchable && max_batch_size > 1) json_.emplace("dynamic_batching", Json::object());

  const std::string text = json_.dump();
  TRITONSERVER_Message* message = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size())));
  return Check(
      TRITONBACKEND_ModelSetConfig(model_, kTritonConfigVersion, OwnedMessage(message).get()));
}

}  // namespace fusegraph::triton

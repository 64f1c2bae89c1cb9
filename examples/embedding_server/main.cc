// Serves sentence embeddings from a BERT-like ONNX model, as lines of JSON on stdin and stdout.
//
//   hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir minilm
//   echo '{"id": 1, "tokens": [101, 7592, 2088, 102]}' |
//     ./dev run //examples/embedding_server -- --model=minilm/onnx/model.onnx
//
// model.cc declares and compiles the graph, worker.cc launches it, server.cc forms the batches,
// and json_lines.cc speaks to the client, which does the tokenizing.

#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "fusegraph/fusegraph.h"
#include "json_lines.h"
#include "model.h"
#include "server.h"

ABSL_FLAG(std::string, model, "", "an ONNX encoder that takes input_ids and attention_mask");
ABSL_FLAG(std::string, device, "", "cpu or cuda; by default the GPU if there is one");
ABSL_FLAG(std::string, precision, "", "f16 or bf16; by default as the model was saved");
ABSL_FLAG(int, threads, 4, "how many batches may run at once");
ABSL_FLAG(int, max_batch, embedding::ModelOptions().max_batch, "the most texts in one launch");
ABSL_FLAG(int, max_length, embedding::ModelOptions().max_length,
          "longer texts are refused; no more than the model has positions for");
ABSL_FLAG(int, vocabulary, embedding::ModelOptions().vocabulary,
          "the size of the model's vocabulary; tokens beyond it are refused");

namespace embedding {
namespace {

absl::StatusOr<fg::Device> ChooseDevice(const std::string& name) {
  if (name.empty()) return fg::Device::Default();
  if (name == "cpu") return fg::Device::Cpu();
  if (name == "cuda") return fg::Device::Cuda();
  return absl::InvalidArgumentError("--device takes cpu or cuda");
}

absl::StatusOr<std::optional<fg::DType>> ChoosePrecision(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "f16") return fg::DType::kF16;
  if (name == "bf16") return fg::DType::kBF16;
  return absl::InvalidArgumentError("--precision takes f16 or bf16");
}

absl::StatusOr<Model> LoadModel(const std::string& path) {
  ModelOptions options = {.max_batch = absl::GetFlag(FLAGS_max_batch),
                          .max_length = absl::GetFlag(FLAGS_max_length),
                          .vocabulary = absl::GetFlag(FLAGS_vocabulary)};
  ABSL_ASSIGN_OR_RETURN(options.precision, ChoosePrecision(absl::GetFlag(FLAGS_precision)));
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, ChooseDevice(absl::GetFlag(FLAGS_device)));
  ABSL_ASSIGN_OR_RETURN(const fg::OnnxModel encoder, fg::OnnxModel::Load(path));
  return Model::Compile(device, encoder, options);
}

absl::Status Run(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Server> server,
                        Server::Start(model, absl::GetFlag(FLAGS_threads)));
  std::cerr << "Ready, with " << model.family().statistics().plans_held << " plans on "
            << model.device().description() << "\n";
  ServeJsonLines(std::move(server), std::cin, std::cout);
  return std::cout ? absl::OkStatus() : absl::DataLossError("some answers could not be written");
}

}  // namespace
}  // namespace embedding

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("serves sentence embeddings: embedding_server --model=FILE.onnx");
  const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
  const std::string path = absl::GetFlag(FLAGS_model);
  const absl::Status status = rest.size() > 1 || path.empty()
                                  ? absl::InvalidArgumentError("give --model=FILE.onnx")
                                  : embedding::Run(path);
  if (!status.ok()) std::cerr << "embedding_server: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

#ifndef FUSEGRAPH_SERVING_TRITON_CONFIG_H_
#define FUSEGRAPH_SERVING_TRITON_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "fusegraph/serving/triton/signature.h"
#include "nlohmann/json.hpp"

namespace fusegraph::triton {

// A model's configuration, which the server gives and takes back as JSON.
class Config {
 public:
  static absl::StatusOr<Config> Of(TRITONBACKEND_Model* model);

  std::string name() const { return json_.at("name"); }
  std::map<std::string, std::string> parameters() const;
  absl::StatusOr<std::filesystem::path> FindModelFile() const;

  // 0 if requests have no batch axis.
  int64_t max_batch_size() const { return json_.at("max_batch_size"); }

  // What the server's command line gives a model that does not say.
  absl::StatusOr<int64_t> DefaultMaxBatchSize() const;

  // Whether the back end may choose `max_batch_size`. A 0 does not say, since it is also the
  // default.
  bool LeavesBatchingOpen(const Signature& signature) const;

  bool batches_dynamically() const { return json_.contains("dynamic_batching"); }

  // Checks what is given against the graph. Unless the server forbids that, it also adds what is
  // missing, and hands the result to the server.
  absl::Status Complete(const Signature& signature, int64_t max_batch_size, bool is_batchable);

 private:
  Config(TRITONBACKEND_Model* model, nlohmann::json json, bool may_complete)
      : model_(model), json_(std::move(json)), may_complete_(may_complete) {}

  absl::Status CompleteTensors(const Signature& signature, bool outputs);

  TRITONBACKEND_Model* model_;
  nlohmann::json json_;
  bool may_complete_;
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_CONFIG_H_

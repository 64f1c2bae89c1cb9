#ifndef FUSEGRAPH_SERVING_TRITON_MODEL_H_
#define FUSEGRAPH_SERVING_TRITON_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/serving/triton/devices.h"
#include "fusegraph/serving/triton/grouping.h"
#include "fusegraph/serving/triton/signature.h"

namespace fusegraph::triton {

// A model on one device, with the one copy of its weights that the instances there share.
struct Resident {
  SharedDevice device;
  OwnedExecutable executable;
};

// One version of a model in the repository. Thread-safe.
class Model {
 public:
  // Also completes its configuration.
  static absl::StatusOr<std::unique_ptr<Model>> Load(TRITONBACKEND_Model* handle);

  struct Definition {
    std::string name;
    std::filesystem::path saved;  // Empty for an ONNX model.
    Signature signature;
    bool has_batch;
    std::vector<DimRole> roles;  // For each named dim.
    int32_t threads;
  };

  explicit Model(Definition definition) : definition_(std::move(definition)) {}

  const Signature& signature() const { return definition_.signature; }
  bool has_batch() const { return definition_.has_batch; }
  absl::Span<const DimRole> roles() const { return definition_.roles; }

  // Compiles or loads it, unless an instance there already has.
  absl::StatusOr<std::shared_ptr<const Resident>> ResidentAt(Place place);

 private:
  absl::StatusOr<OwnedExecutable> Compile(fgDevice_t device, Place place) const;
  absl::Status PrepareAll(fgExecutable_t executable) const;

  const Definition definition_;

  std::mutex mutex_;
  std::map<Place, std::weak_ptr<const Resident>> residents_;
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_MODEL_H_

#ifndef FUSEGRAPH_SERVING_TRITON_INSTANCE_H_
#define FUSEGRAPH_SERVING_TRITON_INSTANCE_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/serving/triton/grouping.h"
#include "fusegraph/serving/triton/model.h"
#include "fusegraph/serving/triton/request.h"
#include "fusegraph/serving/triton/staging.h"

namespace fusegraph::triton {

// One member of an instance group. The server gives it one batch at a time.
class Instance {
 public:
  static absl::StatusOr<std::unique_ptr<Instance>> Make(TRITONBACKEND_ModelInstance* handle,
                                                        Model& model);

  // Answers every request, each with its outputs or its own error.
  void Execute(absl::Span<Request* const> requests);

 private:
  // What follows from the sizes of the named dims.
  struct Shapes {
    std::vector<Dims> dims;  // By slot.
    Sizes bucket;
    double work_per_row;
  };

  struct Answer {
    Request* request;
    absl::Status status;
    Timestamps times;
  };

  Instance(TRITONBACKEND_ModelInstance* handle, const Model& model, Place place,
           std::shared_ptr<const Resident> resident, Staging staging, OwnedInstance instance)
      : handle_(handle),
        model_(model),
        place_(place),
        resident_(std::move(resident)),
        staging_(std::move(staging)),
        instance_(std::move(instance)) {}

  absl::Span<const Argument> arguments() const { return model_.signature().arguments(); }

  absl::StatusOr<const Shapes*> ShapesAt(const Sizes& sizes);
  absl::StatusOr<Job> Admit(const Request& request);
  absl::Span<const Dims> OwnDims(const Request& request) const {
    return shapes_.at(request.sizes()).dims;
  }
  int64_t RowsOf(const Request& request) const;
  void Serve(absl::Span<Request* const> group);
  absl::Status CheckPadding(absl::Span<Request* const> group, const Shapes& joint) const;
  absl::StatusOr<std::vector<Dims>> Launch(absl::Span<Request* const> group);
  absl::Status Respond(Request& request, int64_t row, absl::Span<const Dims> results,
                       bool is_alone);
  void SendAnswers();

  TRITONBACKEND_ModelInstance* const handle_;
  const Model& model_;
  const Place place_;
  const std::shared_ptr<const Resident> resident_;
  Staging staging_;
  const OwnedInstance instance_;  // Destroyed first, which waits for the work that uses the others.

  absl::node_hash_map<Sizes, Shapes> shapes_;
  absl::flat_hash_set<Sizes> launched_;  // Buckets.
  CostModel costs_;
  Timestamps times_;             // Of the current launch.
  std::vector<Answer> answers_;  // Ready, but not sent yet.
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_INSTANCE_H_

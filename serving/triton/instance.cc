#include "fusegraph/serving/triton/instance.h"

#include <algorithm>
#include <functional>
#include <random>

#include "absl/status/status_macros.h"

namespace fusegraph::triton {
namespace {

constexpr size_t kMostRememberedShapes = 1 << 14;

absl::StatusOr<Place> PlaceOf(TRITONBACKEND_ModelInstance* handle) {
  TritonInstanceKind kind{};
  int32_t ordinal = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelInstanceKind(handle, &kind)));
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelInstanceDeviceId(handle, &ordinal)));
  if (kind == TritonInstanceKind::kModel)
    return Refusal("a model runs on one device, so not as KIND_MODEL");
  return kind == TritonInstanceKind::kGpu ? Place(ordinal) : std::nullopt;
}

// The elements in a row of the largest input, as the plan of that bucket pads it.
double WorkPerRow(absl::Span<const Argument> arguments, absl::Span<const Dims> dims,
                  const Sizes& bucket) {
  double most = 1;
  for (size_t slot = 0; slot < arguments.size(); ++slot) {
    if (arguments[slot].is_output) continue;
    double elements = 1;
    for (size_t axis = 1; axis < dims[slot].size(); ++axis) {
      const int dim = arguments[slot].named[axis];
      elements *= static_cast<double>(dim == kUnnamed ? dims[slot][axis] : bucket[dim]);
    }
    // Only those that vary tell requests apart.
    if (std::ranges::count(arguments[slot].dims, kVariable) > 1) most = std::max(most, elements);
  }
  return most;
}

absl::Status CheckInput(const Argument& argument, const Dims& dims, const Request::Input& input) {
  if (input.dims != absl::MakeConstSpan(dims))
    return Refusal("'", argument.name, "' must be ", Describe(dims), ", not ",
                   Describe(input.dims));
  int64_t bytes = 0;
  for (const auto& piece : input.pieces) bytes += piece.bytes;
  const int64_t needed = NumElements(dims) * argument.element_bytes;
  if (bytes != needed)
    return Refusal("'", argument.name, "' must have ", needed, " bytes, not ", bytes);
  return absl::OkStatus();
}

Sizes JointSizes(absl::Span<Request* const> group, absl::Span<const DimRole> roles) {
  Sizes joint(roles.size(), 0);
  for (const Request* request : group) {
    for (size_t dim = 0; dim < roles.size(); ++dim) {
      const int64_t size = request->sizes()[dim];
      joint[dim] = roles[dim] == DimRole::kBatch ? joint[dim] + size : std::max(joint[dim], size);
    }
  }
  return joint;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Instance>> Instance::Make(TRITONBACKEND_ModelInstance* handle,
                                                         Model& model) {
  ABSL_ASSIGN_OR_RETURN(const Place place, PlaceOf(handle));
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Resident> resident, model.ResidentAt(place));
  ABSL_ASSIGN_OR_RETURN(Staging staging, Staging::Make(model.signature(), resident->device, place));
  fgInstanceOptions_t options = FG_INSTANCE_OPTIONS_INIT;
  options.seed = std::random_device()();  // Or all instances would draw alike.
  ABSL_ASSIGN_OR_RETURN(
      auto instance, Create<OwnedInstance>(fgCreateInstance, resident->executable.get(), &options));
  return std::unique_ptr<Instance>(new Instance(handle, model, place, std::move(resident),
                                                std::move(staging), std::move(instance)));
}

void Instance::Execute(absl::Span<Request* const> requests) {
  times_.start = Timestamps::Now();
  answers_.clear();  // An exception may have left some.
  if (shapes_.size() > kMostRememberedShapes) {
    shapes_.clear();
    launched_.clear();
  }
  Request::Read(requests, model_.signature(), place_);
  std::vector<Request*> admitted;
  std::vector<Job> jobs;
  admitted.reserve(requests.size());
  jobs.reserve(requests.size());
  for (Request* request : requests) {
    if (const absl::StatusOr<Job> job = Admit(*request); job.ok()) {
      admitted.push_back(request);
      jobs.push_back(*job);
    } else {
      request->Finish(job.status());
    }
  }
  if (model_.has_batch()) {
    for (const Group& group : GroupJobs(jobs, model_.roles(), costs_.overhead())) {
      std::vector<Request*> members;
      for (const int job : group) members.push_back(admitted[job]);
      Serve(members);
    }
  } else {
    for (Request* request : admitted) Serve({request});
  }
  SendAnswers();
}

void Instance::SendAnswers() {
  for (const auto& [request, status, times] : answers_) request->Finish(status, times);
  answers_.clear();
}

absl::StatusOr<const Instance::Shapes*> Instance::ShapesAt(const Sizes& sizes) {
  if (const auto known = shapes_.find(sizes); known != shapes_.end()) return &known->second;
  ABSL_ASSIGN_OR_RETURN(std::vector<Dims> dims, model_.signature().DimsAt(sizes));
  const auto named = model_.signature().Named(sizes);
  Sizes bucket(sizes.size());
  ABSL_RETURN_IF_ERROR(
      Check(fgGetBucket(resident_->executable.get(), {named.data(), named.size()}, bucket.data())));
  const double work = WorkPerRow(arguments(), dims, bucket);
  return &(shapes_[sizes] = {std::move(dims), std::move(bucket), work});
}

absl::StatusOr<Job> Instance::Admit(const Request& request) {
  ABSL_RETURN_IF_ERROR(request.status());
  ABSL_ASSIGN_OR_RETURN(const Shapes* shapes, ShapesAt(request.sizes()));
  for (int slot = 0; slot < std::ssize(arguments()); ++slot) {
    if (arguments()[slot].is_output) continue;
    ABSL_RETURN_IF_ERROR(CheckInput(arguments()[slot], shapes->dims[slot], request.input(slot)));
  }
  return Job{RowsOf(request), request.sizes(), shapes->work_per_row};
}

int64_t Instance::RowsOf(const Request& request) const {
  return model_.has_batch() ? OwnDims(request)[0][0] : 1;
}

void Instance::Serve(absl::Span<Request* const> group) {
  const absl::StatusOr<std::vector<Dims>> results = Launch(group);
  if (!results.ok()) {
    LogIfError(staging_.Synchronize());  // Copies may still be reading the requests.
    // A launch does not say whose data it refused, so bisection finds out.
    if (group.size() > 1) {
      Serve(group.first(group.size() / 2));
      Serve(group.subspan(group.size() / 2));
    } else {
      group[0]->Finish(results.status());
      times_.start = Timestamps::Now();
    }
    return;
  }

  std::vector<absl::Status> statuses;
  statuses.reserve(group.size());
  int64_t rows = 0;
  for (Request* request : group) {
    statuses.push_back(Respond(*request, rows, *results, group.size() == 1));
    rows += RowsOf(*request);
  }
  const absl::Status copied = staging_.Synchronize();
  times_.end = Timestamps::Now();
  LogIfError(Check(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, rows, times_.start, times_.compute_start, times_.compute_end, times_.end)));
  for (size_t i = 0; i < group.size(); ++i)
    answers_.push_back({group[i], copied.ok() ? statuses[i] : copied, times_});
  // On the CPU, answering a batch together keeps clients in their order, and so the tail short.
  if (place_) SendAnswers();
  times_.start = Timestamps::Now();
}

// Refuses a group that is better split.
absl::Status Instance::CheckPadding(absl::Span<Request* const> group, const Shapes& joint) const {
  const auto fits = [](const Dims& own, const Dims& padded) {
    return std::ranges::equal(own, padded, std::less_equal());
  };
  double most_work = 0;
  for (const Request* request : group) {
    const Shapes& own = shapes_.at(request->sizes());
    if (!std::ranges::equal(own.dims, joint.dims, fits))
      return Refusal("padding would shrink a tensor");
    most_work = std::max(most_work, own.work_per_row);
  }
  // As when one is wide and another is tall.
  if (joint.work_per_row > 2 * most_work) return Refusal("padding would outweigh the requests");
  return absl::OkStatus();
}

// Gives the true dims of the arguments.
absl::StatusOr<std::vector<Dims>> Instance::Launch(absl::Span<Request* const> group) {
  const Sizes sizes = JointSizes(group, model_.roles());
  ABSL_ASSIGN_OR_RETURN(const Shapes* shapes, ShapesAt(sizes));
  ABSL_RETURN_IF_ERROR(CheckPadding(group, *shapes));

  ABSL_ASSIGN_OR_RETURN(const absl::Span<const fgBinding_t> bindings,
                        staging_.Gather(shapes->dims, group));
  const auto named = model_.signature().Named(sizes);
  times_.compute_start = Timestamps::Now();
  ABSL_RETURN_IF_ERROR(Check(fgLaunch(instance_.get(), bindings.data(), bindings.size(),
                                      {named.data(), named.size()}, staging_.stream())));
  const absl::Status prefetched = staging_.Prefetch();
  // While a GPU works this costs nothing. `Respond` meets any error again.
  for (Request* request : group) {
    request->AllocateOutputs(model_.signature(), OwnDims(*request), false, place_).IgnoreError();
  }
  ABSL_RETURN_IF_ERROR(staging_.Wait(instance_.get()));
  ABSL_RETURN_IF_ERROR(prefetched);
  times_.compute_end = Timestamps::Now();
  // The first launch in a bucket also prepares it.
  if (model_.has_batch() && !launched_.insert(shapes->bucket).second) {
    costs_.Record(static_cast<double>(shapes->dims[0][0]) * shapes->work_per_row,
                  1e-9 * static_cast<double>(times_.compute_end - times_.compute_start));
  }

  std::vector<Dims> results = shapes->dims;
  for (size_t slot = 0; slot < results.size(); ++slot) {
    if (!arguments()[slot].may_depend_on_data) continue;
    int32_t rank = 0;
    ABSL_RETURN_IF_ERROR(Check(fgGetOutputDims(instance_.get(), arguments()[slot].name,
                                               results[slot].data(), &rank, staging_.stream())));
  }
  if (group.size() > 1 && results != shapes->dims)
    return Refusal("a shape depends on the other requests' data");
  return results;
}

absl::Status Instance::Respond(Request& request, int64_t row, absl::Span<const Dims> results,
                               bool is_alone) {
  const absl::Span<const Dims> own = is_alone ? results : OwnDims(request);
  ABSL_RETURN_IF_ERROR(request.AllocateOutputs(model_.signature(), own, true, place_));
  for (const auto& [slot, to] : request.outputs()) {
    ABSL_RETURN_IF_ERROR(staging_.Scatter(slot, results[slot], row, own[slot], to));
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::triton

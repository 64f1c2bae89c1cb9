#include "fusegraph/serving/triton/model.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "fusegraph/serving/triton/config.h"
#include "fusegraph/serving/triton/parameters.h"

namespace fusegraph::triton {
namespace {

absl::StatusOr<Signature> ReadSaved(const std::filesystem::path& file,
                                    const Parameters& parameters) {
  if (!parameters.one_for_onnx.empty())
    return Refusal(file.string(), " is compiled already, so it takes no parameter ",
                   parameters.one_for_onnx);
  ABSL_ASSIGN_OR_RETURN(auto graph, Create<OwnedGraph>(fgLoadGraph, file.c_str()));
  return Signature::Of(std::move(graph));
}

absl::StatusOr<Signature> ReadOnnx(const std::filesystem::path& file,
                                   const Parameters& parameters) {
  std::vector<fgNamedDim_t> dims;
  dims.reserve(parameters.dims.size());
  for (const auto& [name, bounds] : parameters.dims)
    dims.push_back({name.c_str(), bounds.first, bounds.second});
  fgOnnxOptions_t options = parameters.onnx;
  options.dims = dims.data();
  options.dim_count = dims.size();
  ABSL_ASSIGN_OR_RETURN(auto graph, Create<OwnedGraph>(fgImportOnnx, file.c_str(), &options));
  return Signature::Of(std::move(graph));
}

// The most rows that the arguments' first axes take. Refuses one that is no batch.
absl::StatusOr<int64_t> BatchBound(const Signature& signature) {
  int64_t bound = kUnbounded;
  for (const Argument& argument : signature.arguments()) {
    const int dim = argument.named[0];
    if (!signature.LeadsAnInput(dim) && argument.dims[0] != 1) {
      return Refusal("max_batch_size must be 0, since the first axis of '", argument.name, "' ",
                     Describe(argument.dims), " is no batch");
    }
    bound = std::min(bound, dim == kUnnamed ? 1 : signature.named_dims()[dim].max);
  }
  return bound;
}

absl::StatusOr<int64_t> ChooseMaxBatchSize(const Config& config, const Signature& signature,
                                           bool is_batchable) {
  const int64_t given = config.max_batch_size();
  if (given == 0 && !(is_batchable && config.LeavesBatchingOpen(signature))) return 0;
  ABSL_ASSIGN_OR_RETURN(const int64_t bound, BatchBound(signature));
  if (given > bound)
    return Refusal("max_batch_size is ", given, ", but the model takes at most ", bound);
  if (given > 0) return given;
  return bound < kUnbounded ? bound : config.DefaultMaxBatchSize();
}

// Returns whether any needed it.
bool BoundBatchDims(const Signature& signature, int64_t max_batch_size, Parameters& parameters) {
  bool changed = false;
  for (int dim = 0; dim < std::ssize(signature.named_dims()); ++dim) {
    if (!signature.LeadsAnInput(dim)) continue;
    changed |=
        parameters.dims.try_emplace(signature.named_dims()[dim].name, 1, max_batch_size).second;
  }
  return changed;
}

absl::StatusOr<std::vector<DimRole>> RolesOf(const Signature& signature, bool has_batch,
                                             const Parameters& parameters) {
  std::vector<DimRole> roles(signature.named_dims().size(), DimRole::kExact);
  for (const std::string& name : parameters.padded_dims) {
    ABSL_ASSIGN_OR_RETURN(const int dim, signature.FindDim(name));
    roles[dim] = DimRole::kPadded;
  }
  for (int dim = 0; dim < std::ssize(roles); ++dim) {
    if (has_batch && signature.LeadsAnInput(dim)) roles[dim] = DimRole::kBatch;
  }
  return roles;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> Model::Load(TRITONBACKEND_Model* handle) {
  ABSL_ASSIGN_OR_RETURN(Config config, Config::Of(handle));
  ABSL_ASSIGN_OR_RETURN(Parameters parameters, Parameters::Parse(config.parameters()));
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path file, config.FindModelFile());
  bool is_saved = false;
  ABSL_RETURN_IF_ERROR(Check(fgIsSavedExecutable(file.c_str(), &is_saved)));
  ABSL_ASSIGN_OR_RETURN(Signature signature, (is_saved ? ReadSaved : ReadOnnx)(file, parameters));

  const absl::Status batchable = Check(fgCheckBatchable(signature.graph()));
  ABSL_ASSIGN_OR_RETURN(const int64_t max_batch_size,
                        ChooseMaxBatchSize(config, signature, batchable.ok()));
  const bool has_batch = max_batch_size > 0;
  // Only the graph tells which dims are the batch, so their bound takes a second import.
  if (has_batch && !is_saved && BoundBatchDims(signature, max_batch_size, parameters)) {
    ABSL_ASSIGN_OR_RETURN(signature, ReadOnnx(file, parameters));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<DimRole> roles, RolesOf(signature, has_batch, parameters));
  ABSL_RETURN_IF_ERROR(config.Complete(signature, max_batch_size, batchable.ok()));
  if (!batchable.ok()) {
    const bool insists = max_batch_size > 1 && config.batches_dynamically();
    Log(insists ? TritonLogLevel::kWarning : TritonLogLevel::kInfo,
        absl::StrCat(config.name(),
                     insists ? " batches requests as it is told to, though "
                             : " runs each request alone, since ",
                     batchable.message()));
  }
  return std::make_unique<Model>(Definition{config.name(), is_saved ? file : "",
                                            std::move(signature), has_batch, std::move(roles),
                                            parameters.threads});
}

absl::StatusOr<std::shared_ptr<const Resident>> Model::ResidentAt(Place place) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<const Resident> known = residents_[place].lock()) return known;
  ABSL_ASSIGN_OR_RETURN(SharedDevice device, OpenDevice(place, definition_.threads));
  ABSL_ASSIGN_OR_RETURN(
      auto executable,
      definition_.saved.empty()
          ? Compile(device.get(), place)
          : Create<OwnedExecutable>(fgLoadExecutable, device.get(), definition_.saved.c_str()));
  ABSL_RETURN_IF_ERROR(PrepareAll(executable.get()));
  auto resident = std::make_shared<const Resident>(std::move(device), std::move(executable));
  residents_[place] = resident;
  return resident;
}

// A CPU pays for all the padding, and its plans are quick to make. So there a lone padded dim has
// finer buckets than usual, unless it follows from other dims and takes none.
absl::StatusOr<OwnedExecutable> Model::Compile(fgDevice_t device, Place place) const {
  if (!place && std::ranges::count(roles(), DimRole::kPadded) == 1) {
    const fgNamedDim_t& dim =
        signature().named_dims()[std::ranges::find(roles(), DimRole::kPadded) - roles().begin()];
    std::vector<int64_t> ends;
    for (uint64_t end = 4; std::cmp_less(end, dim.max);
         end += std::max<uint64_t>(4, std::bit_floor(end) / 4)) {
      ends.push_back(static_cast<int64_t>(end));
    }
    const fgBuckets_t buckets{dim.name, {ends.data(), ends.size()}};
    fgPlanOptions_t options = FG_PLAN_OPTIONS_INIT;
    options.buckets = &buckets;
    options.bucket_count = 1;
    if (auto fine = Create<OwnedExecutable>(fgCompile, device, signature().graph(), &options);
        fine.ok())
      return fine;
  }
  return Create<OwnedExecutable>(fgCompile, device, signature().graph(), nullptr);
}

// So that no request waits for the compiler, if the buckets are few enough.
absl::Status Model::PrepareAll(fgExecutable_t executable) const {
  const auto* unbounded =
      std::ranges::find(signature().named_dims(), kUnbounded, &fgNamedDim_t::max);
  std::string cause;
  if (unbounded != signature().named_dims().end()) {
    cause = absl::StrCat("the dim '", unbounded->name, "' has no bound");
  } else if (const fgStatus_t status = fgPrepareAll(executable); status == FG_STATUS_BAD_PARAM) {
    cause = Check(status).message();
  } else {
    return Check(status);
  }
  Log(TritonLogLevel::kWarning,
      absl::StrCat(definition_.name, " compiles when it first meets a size, since ", cause));
  return absl::OkStatus();
}

}  // namespace fusegraph::triton

#include "fusegraph/serving/triton/signature.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"

namespace fusegraph::triton {
namespace {

constexpr auto kTypeNames =
    std::to_array<std::pair<fgDataType_t, const char*>>({{FG_DATA_BOOLEAN, "BOOL"},
                                                         {FG_DATA_INT8, "INT8"},
                                                         {FG_DATA_INT16, "INT16"},
                                                         {FG_DATA_INT32, "INT32"},
                                                         {FG_DATA_INT64, "INT64"},
                                                         {FG_DATA_UINT8, "UINT8"},
                                                         {FG_DATA_UINT16, "UINT16"},
                                                         {FG_DATA_UINT32, "UINT32"},
                                                         {FG_DATA_UINT64, "UINT64"},
                                                         {FG_DATA_HALF, "FP16"},
                                                         {FG_DATA_BFLOAT16, "BF16"},
                                                         {FG_DATA_FLOAT, "FP32"},
                                                         {FG_DATA_DOUBLE, "FP64"}});

Dims DimsOf(const fgArgument_t& argument) {
  return argument.rank == 0 ? Dims{1} : Dims(argument.dims, argument.dims + argument.rank);
}

// One whose dims are not known yet passes.
absl::Status CheckDense(const fgArgument_t& argument) {
  int64_t stride = 1;
  for (int axis = argument.rank - 1; axis >= 0 && argument.size_bytes > 0; --axis) {
    if (argument.dims[axis] != 1 && argument.strides[axis] != stride)
      return Refusal("'", argument.name, "' has strides, but Triton's tensors are row-major");
    stride *= argument.dims[axis];
  }
  return absl::OkStatus();
}

}  // namespace

int64_t NumElements(absl::Span<const int64_t> dims) {
  return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

std::string Describe(absl::Span<const int64_t> dims) {
  return absl::StrCat("[", absl::StrJoin(dims, ", "), "]");
}

absl::StatusOr<Signature> Signature::Of(OwnedGraph graph) {
  Signature signature(std::move(graph));
  const fgNamedDim_t* dims = nullptr;
  size_t dim_count = 0;
  ABSL_RETURN_IF_ERROR(Check(fgGetNamedDims(signature.graph(), &dims, &dim_count)));
  signature.named_dims_ = {dims, dim_count};
  int32_t slots = 0;
  ABSL_RETURN_IF_ERROR(Check(fgGetArgumentCount(signature.graph(), &slots)));
  for (int32_t slot = 0; slot < slots; ++slot) ABSL_RETURN_IF_ERROR(signature.AddArgument(slot));

  for (size_t dim = 0; dim < dim_count; ++dim) {
    const auto shows = [&](const Argument& argument) {
      return !argument.is_output && std::ranges::count(argument.named, dim) > 0;
    };
    if (std::ranges::none_of(signature.arguments_, shows))
      return Refusal("no input has the dim '", dims[dim].name,
                     "', so a request cannot give its size");
  }
  return signature;
}

absl::Status Signature::AddArgument(int32_t slot) {
  fgArgument_t from = FG_ARGUMENT_INIT;
  ABSL_RETURN_IF_ERROR(Check(fgGetArgument(graph(), slot, FG_NO_SIZES, &from)));
  if (from.access == FG_ACCESS_READ_WRITE)
    return Refusal("the graph assigns to '", from.name, "', but a request's inputs are read-only");
  ABSL_RETURN_IF_ERROR(CheckDense(from));
  const auto* known =
      std::ranges::find(kTypeNames, from.dtype, &decltype(kTypeNames)::value_type::first);
  if (known == kTypeNames.end()) return Refusal("'", from.name, "' has a dtype that Triton lacks");

  const TritonDataType type = TRITONSERVER_StringToDataType(known->second);
  Argument argument{from.name, from.access == FG_ACCESS_WRITE,      known->second,
                    type,      TRITONSERVER_DataTypeByteSize(type), DimsOf(from)};
  argument.named.resize(argument.dims.size(), kUnnamed);
  for (int axis = 0; axis < from.rank; ++axis) {
    if (from.dim_names[axis] == nullptr) continue;
    argument.dims[axis] = kVariable;
    argument.named[axis] = FindDim(from.dim_names[axis]).value_or(kUnnamed);
    argument.may_depend_on_data |= argument.is_output && argument.named[axis] == kUnnamed;
  }
  arguments_.push_back(std::move(argument));
  return absl::OkStatus();
}

absl::StatusOr<int> Signature::FindOutput(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &Argument::name);
  if (found == arguments_.end() || !found->is_output)
    return Refusal("the model has no output '", name, "'");
  return static_cast<int>(found - arguments_.begin());
}

absl::StatusOr<int> Signature::FindDim(std::string_view name) const {
  const auto* found = std::ranges::find(named_dims_, name, &fgNamedDim_t::name);
  if (found != named_dims_.end()) return static_cast<int>(found - named_dims_.begin());
  const auto quote = [](std::string* out, const fgNamedDim_t& dim) {
    absl::StrAppend(out, "'", dim.name, "'");
  };
  return Refusal("the model has no dim '", name, "', but only [",
                 absl::StrJoin(named_dims_, ", ", quote), "]");
}

bool Signature::LeadsAnInput(int dim) const {
  return dim != kUnnamed && std::ranges::any_of(arguments_, [&](const Argument& argument) {
           return !argument.is_output && argument.named[0] == dim;
         });
}

absl::InlinedVector<fgSize_t, 4> Signature::Named(const Sizes& sizes) const {
  absl::InlinedVector<fgSize_t, 4> named;
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    named.push_back({named_dims_[dim].name, sizes[dim]});
  return named;
}

absl::StatusOr<std::vector<Dims>> Signature::DimsAt(const Sizes& sizes) const {
  const auto named = Named(sizes);
  std::vector<Dims> dims;
  for (int32_t slot = 0; slot < std::ssize(arguments_); ++slot) {
    fgArgument_t argument = FG_ARGUMENT_INIT;
    ABSL_RETURN_IF_ERROR(
        Check(fgGetArgument(graph(), slot, {named.data(), named.size()}, &argument)));
    ABSL_RETURN_IF_ERROR(CheckDense(argument));
    dims.push_back(DimsOf(argument));
  }
  return dims;
}

}  // namespace fusegraph::triton

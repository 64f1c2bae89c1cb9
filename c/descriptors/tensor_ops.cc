#include <array>
#include <initializer_list>
#include <optional>

#include "fusegraph/c/descriptors/call.h"

struct fgOpTensorDescriptor : fusegraph::c::Handle<fgOpTensorDescriptor> {
  static constexpr char kType[] = "fgOpTensorDescriptor_t";

  std::optional<fusegraph::OpTensorMode> mode;
  std::optional<fusegraph::DType> compute_dtype;
  bool propagate_nan = true;
};

struct fgReduceTensorDescriptor : fusegraph::c::Handle<fgReduceTensorDescriptor> {
  static constexpr char kType[] = "fgReduceTensorDescriptor_t";

  std::optional<fusegraph::ReduceTensorMode> mode;
  std::optional<fusegraph::DType> compute_dtype;
  bool propagate_nan = true;
  std::optional<fusegraph::DType> index_dtype;  // If there are indices.
};

namespace fusegraph::c {
namespace {

// The narrowest float that holds all their values.
DType FloatFor(std::initializer_list<const TensorSpec*> specs) {
  DType compute = DType::kF32;
  for (const TensorSpec* spec : specs) {
    if (spec->dtype == DType::kI64) {
      Check(absl::UnimplementedError("no float holds every i64; declare the op in a graph"));
    }
    if (spec->dtype != DType::kF32 && SizeOf(spec->dtype) >= 4) compute = DType::kF64;
  }
  return compute;
}

OpTensorMode OpTensorModeFrom(fgOpTensorMode_t mode) {
  using enum OpTensorMode;
  return Choose(std::array{kAdd, kMul, kMin, kMax, kSqrt, kNot}, mode, "mode");
}

const auto& AsSet(const auto& desc) {
  if (!desc.mode) Refuse("desc has not been set");
  return desc;
}

using Blend = Tensor (*)(const Operand&, const Operand&, const BlendOptions&);

fgStatus_t CallBlend(const char* name, Blend op, fgHandle_t handle, const void* alpha,
                     fgTensorDescriptor_t x_desc, const void* x, const void* beta,
                     fgTensorDescriptor_t y_desc, void* y) {
  return Guard(name, [&] {
    const TensorSpec& from = SpecOf(x_desc, "x_desc");
    const TensorSpec& to = SpecOf(y_desc, "y_desc");
    Call call(handle, name);
    const Call::Ref refs[] = {call.Tensor("x", from, x), call.Tensor("y", to, y),
                              call.Factor("alpha", alpha, from.dtype),
                              call.Factor("beta", beta, from.dtype)};
    call.Run([&](GraphBuilder& b) {
      const auto [x, y, alpha, beta] = refs;
      b.Assign(call[y], op(call[x], call[y], {call[alpha], call[beta], FloatFor({&from, &to})}));
    });
  });
}

using Fill = Tensor (*)(const Operand&, const Operand&, const FillOptions&);

fgStatus_t CallFill(const char* name, Fill op, fgHandle_t handle, fgTensorDescriptor_t y_desc,
                    void* y, std::string_view factor_name, const void* factor) {
  return Guard(name, [&] {
    const TensorSpec& spec = SpecOf(y_desc, "y_desc");
    Call call(handle, name);
    const Call::Ref to = call.Tensor("y", spec, y);
    const Call::Ref by = call.Factor(factor_name, factor, spec.dtype);
    call.Run(
        [&](GraphBuilder& b) { b.Assign(call[to], op(call[to], call[by], {FloatFor({&spec})})); });
  });
}

void CallOpTensor(fgHandle_t handle, const fgOpTensorDescriptor& op, const void* alpha1,
                  fgTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                  fgTensorDescriptor_t b_desc, const void* b, const void* beta,
                  fgTensorDescriptor_t c_desc, void* c) {
  const TensorSpec& first = SpecOf(a_desc, "a_desc");
  const TensorSpec& second = SpecOf(b_desc, "b_desc");
  const TensorSpec& to = SpecOf(c_desc, "c_desc");
  const DType compute = op.compute_dtype ? *op.compute_dtype : FloatFor({&first, &second, &to});
  Call call(handle, "OpTensor");
  call.DependOn(*op.mode, compute, op.propagate_nan);
  const Call::Ref refs[] = {call.Tensor("a", first, a),
                            call.Tensor("b", second, b),
                            call.Tensor("c", to, c),
                            call.Factor("alpha1", alpha1, first.dtype),
                            call.Factor("alpha2", alpha2, first.dtype),
                            call.Factor("beta", beta, first.dtype)};
  call.Run([&](GraphBuilder& builder) {
    const auto [a, b, c, alpha1, alpha2, beta] = refs;
    builder.Assign(call[c],
                   OpTensor(*op.mode, call[a], call[b], call[c],
                            {call[alpha1], call[alpha2], call[beta], op.propagate_nan, compute}));
  });
}

// Dense, with the dims of `c`. Nothing if the reduction gives none.
std::optional<TensorSpec> IndicesOf(const fgReduceTensorDescriptor& op, const TensorSpec& c) {
  using enum ReduceTensorMode;
  if (!op.index_dtype || (op.mode != kMin && op.mode != kMax && op.mode != kAmax)) {
    return std::nullopt;
  }
  return TensorSpec{"", *op.index_dtype, c.dims, RowMajorStrides(c.dims)};
}

// Checks the arguments of a call that asks for a size.
std::optional<TensorSpec> IndicesOf(fgHandle_t handle, fgReduceTensorDescriptor_t desc,
                                    fgTensorDescriptor_t a_desc, fgTensorDescriptor_t c_desc) {
  Open(handle, "handle");
  SpecOf(a_desc, "a_desc");
  return IndicesOf(AsSet(Open(desc, "desc")), SpecOf(c_desc, "c_desc"));
}

}  // namespace

extern "C" {

fgStatus_t fgTransformTensor(fgHandle_t handle, const void* alpha, fgTensorDescriptor_t x_desc,
                             const void* x, const void* beta, fgTensorDescriptor_t y_desc,
                             void* y) {
  return CallBlend(__func__, TransformTensor, handle, alpha, x_desc, x, beta, y_desc, y);
}

fgStatus_t fgAddTensor(fgHandle_t handle, const void* alpha, fgTensorDescriptor_t x_desc,
                       const void* x, const void* beta, fgTensorDescriptor_t y_desc, void* y) {
  return CallBlend(__func__, AddTensor, handle, alpha, x_desc, x, beta, y_desc, y);
}

fgStatus_t fgSetTensor(fgHandle_t handle, fgTensorDescriptor_t y_desc, void* y, const void* value) {
  return CallFill(__func__, SetTensor, handle, y_desc, y, "value", value);
}

fgStatus_t fgScaleTensor(fgHandle_t handle, fgTensorDescriptor_t y_desc, void* y,
                         const void* alpha) {
  return CallFill(__func__, ScaleTensor, handle, y_desc, y, "alpha", alpha);
}

fgStatus_t fgCreateOpTensorDescriptor(fgOpTensorDescriptor_t* desc) {
  return Create(__func__, desc);
}

fgStatus_t fgDestroyOpTensorDescriptor(fgOpTensorDescriptor_t desc) {
  return Destroy(__func__, desc);
}

fgStatus_t fgSetOpTensorDescriptor(fgOpTensorDescriptor_t desc, fgOpTensorMode_t mode,
                                   fgDataType_t compute_dtype, fgNanPropagation_t nans) {
  return Guard(__func__, [&] {
    Open(desc, "desc") = {{},
                          OpTensorModeFrom(mode),
                          OptionalDTypeFrom(compute_dtype, "compute_dtype"),
                          PropagatesNan(nans)};
  });
}

fgStatus_t fgOpTensor(fgHandle_t handle, fgOpTensorDescriptor_t desc, const void* alpha1,
                      fgTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                      fgTensorDescriptor_t b_desc, const void* b, const void* beta,
                      fgTensorDescriptor_t c_desc, void* c) {
  return Guard(__func__, [&] {
    CallOpTensor(handle, AsSet(Open(desc, "desc")), alpha1, a_desc, a, alpha2, b_desc, b, beta,
                 c_desc, c);
  });
}

fgStatus_t fgMiopenOpTensor(fgHandle_t handle, fgOpTensorMode_t mode, const void* alpha1,
                            fgTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                            fgTensorDescriptor_t b_desc, const void* b, const void* beta,
                            fgTensorDescriptor_t c_desc, void* c) {
  return Guard(__func__, [&] {
    CallOpTensor(handle, {{}, OpTensorModeFrom(mode)}, alpha1, a_desc, a, alpha2, b_desc, b, beta,
                 c_desc, c);
  });
}

fgStatus_t fgCreateReduceTensorDescriptor(fgReduceTensorDescriptor_t* desc) {
  return Create(__func__, desc);
}

fgStatus_t fgDestroyReduceTensorDescriptor(fgReduceTensorDescriptor_t desc) {
  return Destroy(__func__, desc);
}

fgStatus_t fgSetReduceTensorDescriptor(fgReduceTensorDescriptor_t desc, fgReduceTensorMode_t mode,
                                       fgDataType_t compute_dtype, fgNanPropagation_t nans,
                                       fgReduceTensorIndices_t indices,
                                       fgIndicesType_t index_type) {
  using enum ReduceTensorMode;
  constexpr std::array kModes = {kAdd, kMul, kMin, kMax, kAmax, kAvg, kNorm1, kNorm2, kMulNoZeros};
  constexpr std::array kIndexTypes = {DType::kI32, DType::kI64, DType::kU16, DType::kU8};
  return Guard(__func__, [&] {
    const std::array<std::optional<DType>, 2> index_dtypes = {
        std::nullopt, Choose(kIndexTypes, index_type, "index_type", FG_32BIT_INDICES)};
    Open(desc, "desc") = {{},
                          Choose(kModes, mode, "mode"),
                          OptionalDTypeFrom(compute_dtype, "compute_dtype"),
                          PropagatesNan(nans),
                          Choose(index_dtypes, indices, "indices", FG_REDUCE_TENSOR_NO_INDICES)};
  });
}

fgStatus_t fgGetReductionIndicesSize(fgHandle_t handle, fgReduceTensorDescriptor_t desc,
                                     fgTensorDescriptor_t a_desc, fgTensorDescriptor_t c_desc,
                                     size_t* size_bytes) {
  return Guard(__func__, [&] {
    const std::optional<TensorSpec> indices = IndicesOf(handle, desc, a_desc, c_desc);
    *NotNull(size_bytes, "size_bytes") = indices ? indices->size_bytes() : 0;
  });
}

fgStatus_t fgGetReductionWorkspaceSize(fgHandle_t handle, fgReduceTensorDescriptor_t desc,
                                       fgTensorDescriptor_t a_desc, fgTensorDescriptor_t c_desc,
                                       size_t* size_bytes) {
  return Guard(__func__, [&] {
    IndicesOf(handle, desc, a_desc, c_desc);
    *NotNull(size_bytes, "size_bytes") = 0;
  });
}

fgStatus_t fgReduceTensor(fgHandle_t handle, fgReduceTensorDescriptor_t desc, void* indices,
                          size_t indices_bytes, void* /*workspace*/, size_t /*workspace_bytes*/,
                          const void* alpha, fgTensorDescriptor_t a_desc, const void* a,
                          const void* beta, fgTensorDescriptor_t c_desc, void* c) {
  return Guard(__func__, [&] {
    const fgReduceTensorDescriptor& op = AsSet(Open(desc, "desc"));
    const TensorSpec& from = SpecOf(a_desc, "a_desc");
    const TensorSpec& to = SpecOf(c_desc, "c_desc");
    const std::optional<TensorSpec> places = IndicesOf(op, to);
    if (places) CheckRoom("indices", indices_bytes, places->size_bytes());
    const DType compute = op.compute_dtype ? *op.compute_dtype : FloatFor({&from, &to});
    Call call(handle, "ReduceTensor");
    call.DependOn(*op.mode, compute, op.propagate_nan);
    const Call::Ref refs[] = {call.Tensor("a", from, a), call.Tensor("c", to, c),
                              call.Factor("alpha", alpha, from.dtype),
                              call.Factor("beta", beta, from.dtype),
                              places ? call.Tensor("indices", *places, indices) : 0};
    call.Run([&](GraphBuilder& b) {
      const auto [a, c, alpha, beta, indices] = refs;
      const ReduceTensorOptions options{call[alpha], call[beta], op.propagate_nan, compute,
                                        op.index_dtype.value_or(DType::kI32)};
      b.Assign(call[c], ReduceTensor(*op.mode, call[a], call[c], options));
      if (places) b.Assign(call[indices], ReduceTensorIndices(*op.mode, call[a], call[c], options));
    });
  });
}
}
}  // namespace fusegraph::c

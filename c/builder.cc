#include "fusegraph/c/builder.h"

#include <array>
#include <functional>
#include <tuple>

#include "fusegraph/c/internal/builder_state.h"
#include "fusegraph/c/internal/handles.h"

namespace fusegraph::c {
extern "C" {

fgStatus_t fgCreateBuilder(fgBuilder_t* builder) { return Create(__func__, builder); }

fgStatus_t fgDestroyBuilder(fgBuilder_t builder) { return Destroy(__func__, builder); }

fgStatus_t fgBuildDim(fgBuilder_t builder, const char* name, int64_t min, int64_t max,
                      int64_t* dim) {
  return Build(__func__, builder, dim,
               [&](fgBuilder& b) { return b.graph().Dim(NotNull(name, "name"), {min, max}, {}); });
}

fgStatus_t fgBuildDimOp(fgBuilder_t builder, fgDimOp_t op, int64_t a, int64_t b, int64_t* dim) {
  using Operator = std::function<Dim(const Dim&, const Dim&)>;
  return Build(__func__, builder, dim, [&](fgBuilder& on) {
    const std::array<Operator, 7> operators = {std::plus(),    std::minus(),   std::multiplies(),
                                               std::divides(), std::modulus(), Dim::Min,
                                               Dim::Max};
    return Choose(operators, op, "op")(on.Dim(a, "a"), on.Dim(b, "b"));
  });
}

fgStatus_t fgBuildValueOf(fgBuilder_t builder, int64_t dim, fgDataType_t dtype,
                          fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) {
    return b.graph().ValueOf(b.Dim(dim, "dim"), DTypeFrom(dtype), {});
  });
}

fgStatus_t fgBuildInput(fgBuilder_t builder, const char* name, fgDataType_t dtype, fgInts_t shape,
                        fgInts_t strides, fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) {
    return b.graph().Input(NotNull(name, "name"), DTypeFrom(dtype), b.Shape(shape, "shape"),
                           {DimsFrom(strides, "strides")}, {});
  });
}

fgStatus_t fgBuildConstant(fgBuilder_t builder, fgDataType_t dtype, fgInts_t dims, const void* data,
                           size_t size_bytes, fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) {
    const auto bytes = SpanOf(static_cast<const std::byte*>(data), size_bytes, "data");
    const auto array =
        Array::FromBytes(DTypeFrom(dtype), DimsFrom(dims, "dims"), {bytes.begin(), bytes.end()});
    return b.graph().Constant(array.value(), {});
  });
}

fgStatus_t fgBuildInteger(fgBuilder_t builder, int64_t value, fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder&) { return Scalar(value); });
}

fgStatus_t fgBuildReal(fgBuilder_t builder, double value, fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder&) { return Scalar(value); });
}

fgStatus_t fgBuildFull(fgBuilder_t builder, fgDataType_t dtype, fgInts_t shape, fgTensor_t value,
                       fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) {
    const Scalar* literal = b.Operand(value, "value").literal();
    if (literal == nullptr) Refuse("value must be a literal, not a tensor");
    return b.graph().Full(DTypeFrom(dtype), b.Shape(shape, "shape"), *literal, {});
  });
}

fgStatus_t fgBuildRandomState(fgBuilder_t builder, fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) { return b.graph().RandomState({}); });
}

fgStatus_t fgBuildOutput(fgBuilder_t builder, const char* name, fgTensor_t value,
                         fgInts_t strides) {
  return Guard(__func__, [&] {
    fgBuilder& b = Open(builder, "builder");
    b.graph().Output(NotNull(name, "name"), b.Operand(value, "value"),
                     {DimsFrom(strides, "strides")});
    b.CheckOp();
  });
}

fgStatus_t fgBuildAssign(fgBuilder_t builder, fgTensor_t input, fgTensor_t value) {
  return Guard(__func__, [&] {
    fgBuilder& b = Open(builder, "builder");
    b.graph().Assign(b.Operand(input, "input"), b.Operand(value, "value"));
    b.CheckOp();
  });
}

fgStatus_t fgBuildName(fgBuilder_t builder, const char* name, fgTensor_t value,
                       fgTensor_t* result) {
  return Build(__func__, builder, result, [&](fgBuilder& b) {
    return b.graph().Name(NotNull(name, "name"), b.Operand(value, "value"));
  });
}

fgStatus_t fgGetTensorType(fgBuilder_t builder, fgTensor_t tensor, fgDataType_t* dtype,
                           fgInts_t* shape) {
  return Guard(__func__, [&] {
    fgBuilder& b = Open(builder, "builder");
    const Tensor& of = b.Tensor(tensor, "tensor");
    std::tie(*NotNull(dtype, "dtype"), *NotNull(shape, "shape")) =
        std::pair(DataTypeOf(of.dtype()), b.Keep(of.shape()));
  });
}

fgStatus_t fgBuildGraph(fgBuilder_t builder, fgGraph_t* graph) {
  return Create(__func__, graph, [&] { return Open(builder, "builder").graph().Build().value(); });
}
}
}  // namespace fusegraph::c

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "fusegraph/c/descriptors/call.h"

struct fgPointwiseDescriptor : fusegraph::c::Handle<fgPointwiseDescriptor> {
  static constexpr char kType[] = "fgPointwiseDescriptor_t";

  fusegraph::PointwiseOp op;
};

namespace fusegraph::c {
namespace {

// In the order of their attributes.
constexpr std::array kPointwiseNumbers = {&PointwiseOp::lower_clip,       &PointwiseOp::upper_clip,
                                          &PointwiseOp::lower_clip_slope, &PointwiseOp::elu_alpha,
                                          &PointwiseOp::softplus_beta,    &PointwiseOp::swish_beta};

template <typename T>
T AttributeAs(const void* value, size_t size_bytes) {
  if (size_bytes != sizeof(T)) Refuse("this attribute has ", sizeof(T), " bytes, not ", size_bytes);
  T copy;
  std::memcpy(&copy, NotNull(value, "value"), sizeof(T));
  return copy;
}

}  // namespace

extern "C" {

fgStatus_t fgCreatePointwiseDescriptor(fgPointwiseDescriptor_t* desc) {
  return Create(__func__, desc);
}

fgStatus_t fgDestroyPointwiseDescriptor(fgPointwiseDescriptor_t desc) {
  return Destroy(__func__, desc);
}

fgStatus_t fgSetPointwiseAttribute(fgPointwiseDescriptor_t desc, fgPointwiseAttribute_t attribute,
                                   const void* value, size_t size_bytes) {
  return Guard(__func__, [&] {
    PointwiseOp& op = Open(desc, "desc").op;
    if (attribute == FG_ATTR_POINTWISE_MODE) {
      op.mode = Choose(AllPointwiseModes(), AttributeAs<int32_t>(value, size_bytes), "the mode");
    } else if (attribute == FG_ATTR_POINTWISE_MATH_PREC) {
      op.compute_dtype = OptionalDTypeFrom(AttributeAs<int32_t>(value, size_bytes), "the dtype");
    } else if (attribute == FG_ATTR_POINTWISE_NAN_PROPAGATION) {
      op.propagate_nan = PropagatesNan(AttributeAs<int32_t>(value, size_bytes));
    } else if (attribute == FG_ATTR_POINTWISE_AXIS) {
      const auto axis = AttributeAs<int64_t>(value, size_bytes);
      if (!std::in_range<int>(axis)) Refuse("the axis cannot be ", axis);
      op.axis = static_cast<int>(axis);
    } else {
      const auto number =
          Choose(kPointwiseNumbers, attribute, "attribute", FG_ATTR_POINTWISE_RELU_LOWER_CLIP);
      op.*number = AttributeAs<double>(value, size_bytes);
    }
  });
}

fgStatus_t fgPointwise(fgHandle_t handle, fgPointwiseDescriptor_t desc, fgTensorDescriptor_t x_desc,
                       const void* x, fgTensorDescriptor_t b_desc, const void* b,
                       fgTensorDescriptor_t t_desc, const void* t, fgTensorDescriptor_t y_desc,
                       void* y) {
  return Guard(__func__, [&] {
    PointwiseOp op = Open(desc, "desc").op;
    if (!op.mode) Refuse("desc has no mode");
    const TensorSpec& to = SpecOf(y_desc, "y_desc");
    op.output_dtype = to.dtype;
    Call call(handle, "Pointwise");
    call.DependOn(*op.mode, op.propagate_nan, op.axis.has_value(), op.axis.value_or(0),
                  op.compute_dtype ? DataTypeOf(*op.compute_dtype) : 0);
    for (const auto number : kPointwiseNumbers) call.DependOn(op.*number);

    absl::InlinedVector<Call::Ref, 3> refs = {call.Tensor("x", SpecOf(x_desc, "x_desc"), x)};
    if (b_desc != nullptr || t_desc != nullptr) {
      refs.push_back(call.Tensor("b", SpecOf(b_desc, "b_desc"), b));
    }
    if (t_desc != nullptr) refs.push_back(call.Tensor("t", SpecOf(t_desc, "t_desc"), t));
    const Call::Ref result = call.Tensor("y", to, y);
    call.Run([&](GraphBuilder& builder) {
      std::vector<Operand> operands;
      for (const Call::Ref ref : refs) operands.push_back(call[ref]);
      builder.Assign(call[result], Pointwise(op, operands));
    });
  });
}
}
}  // namespace fusegraph::c

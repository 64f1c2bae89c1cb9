#include "fusegraph/ops/convolution.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/window.h"

namespace fusegraph {

Tensor Conv(const Operand& x, const Operand& filters, const ConvOptions& options) {
  const std::vector<Operand> operands = compose::WithBias({x, filters}, options.bias);
  ir::OpScope op("Conv", operands);
  const std::vector<Tensor> factors = compose::RequireFactors(op, operands);
  const DType dtype = compose::ContractionDType(op, factors[0].dtype(), options.output_dtype);
  const Shape input = factors[0].shape();
  const Dims filter = factors[1].dims();
  if (input.size() != filter.size() || input.size() < 3) {
    return op.Fail("the operands must be [N, C, spatial...] and [O, C / groups, taps...]");
  }
  const int64_t groups = options.groups;
  if (groups < 1 || input[1].known().value_or(0) % groups != 0 || filter[0] % groups != 0) {
    return op.Fail(absl::StrCat(input[1], " channels and ", filter[0],
                                " filters do not divide into ", groups, " groups"));
  }
  op.RequireEqual(input[1], Dim(filter[1]) * groups, "the filters take ", filter[1],
                  " channels, but a group has ", input[1] / groups);
  compose::CheckBias(op, options.bias, filter[0]);

  const std::vector<compose::Slide> slides = compose::ResolveWindow(
      op, input, Dims(filter.begin() + compose::kFirstSpatialAxis, filter.end()),
      {.strides = options.strides, .dilations = options.dilations, .padding = options.padding});
  // Any count divides no filters and no channels.
  ir::Conv conv{.groups = filter[0] == 0 && filter[1] == 0 ? 1 : groups,
                .allow_tf32 = options.allow_tf32};
  Shape dims = {input[0], filter[0]};
  for (const compose::Slide& slide : slides) {
    conv.strides.push_back(slide.stride);
    conv.dilations.push_back(slide.dilation);
    conv.padding.push_back(slide.padding.before);
    dims.push_back(slide.outputs);
  }
  compose::CheckWork(op, dims, Dims(filter.begin() + 1, filter.end()));
  return op.Add(std::move(conv), dtype, dims, factors);
}

}  // namespace fusegraph

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/attention.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {

Tensor RotaryEmbedding(const Operand& x, const Operand& cos, const Operand& sin,
                       const RotaryOptions& options) {
  std::vector<Operand> operands = {x, cos, sin};
  if (options.positions) operands.emplace_back(*options.positions);
  ir::OpScope op("RotaryEmbedding", operands);
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  Tensor cosines = compose::RequireTensor(op, cos, "cos");
  Tensor sines = compose::RequireTensor(op, sin, "sin");
  constexpr std::string_view kUnlike = "cos and sin must be floats of the same dims";
  if (!IsFloat(cosines.dtype()) || !IsFloat(sines.dtype())) op.Fail(kUnlike);
  op.RequireShape(cosines.shape(), sines.shape(), kUnlike);
  if (source.rank() == 0 || cosines.rank() == 0) op.Fail("an operand has rank 0");
  if (options.positions) {
    if (cosines.rank() != 2) op.Fail("with positions, cos and sin must be [P, R]");
    if (options.positions->rank() == 0 && source.rank() > 1) {
      const Dim tokens = source.shape().end()[-2];
      op.RequireAtMost(tokens, 1, "one position would turn all ", tokens,
                       " tokens alike; give each its own, or if that is meant, give it as [1]");
    }
    cosines = Gather(cosines, *options.positions, 0, {.clamp = options.clamp});
    sines = Gather(sines, *options.positions, 0, {.clamp = true});  // One check serves both.
  }
  compose::Formula formula(op, compose::Domain::kFloats, {x}, compose::MathOptionsOf(options));
  if (!op.ok()) return op.Invalid();

  const int64_t size = op.RequireKnown(source.shape().back(), "the last dim");
  const int64_t pairs = op.RequireKnown(cosines.shape().back(), "the count of angles");
  if (2 * pairs > size)
    return op.Fail(absl::StrCat(size, " elements do not hold ", pairs, " pairs"));
  Shape paired = source.shape();
  paired.back() = pairs;
  if (!RequireBroadcast(op, cosines.shape(), paired, "angles of ", cosines.shape(),
                        " do not broadcast to ", paired)) {
    return op.Invalid();
  }

  // With an axis for the two of a pair, both get one formula: own * cos + other * (-sin or sin).
  op.UseHeadroom();
  const int member_axis = options.interleaved ? -1 : -2;
  paired.insert(paired.end() + member_axis + 1, 2);
  const Tensor turned = 2 * pairs == size ? source : Slice(x, -1, {.stop = 2 * pairs});
  const Tensor own = Reshape(turned, paired);
  const Tensor member =
      op.Add(ir::Iota{0}, DType::kI32, options.interleaved ? Dims{2} : Dims{2, 1});
  const compose::Term sine = formula.Read(Unsqueeze(sines, {member_axis}));
  const compose::Term signed_sine = Where(formula.Adopt(Equal(member, 0)), -sine, sine);
  const compose::Term straight =
      formula.Read(own) * formula.Read(Unsqueeze(cosines, {member_axis}));
  const compose::Term across = formula.Read(Flip(own, {member_axis})) * signed_sine;
  Tensor result = Reshape(formula.Finish(straight + across), turned.shape());
  if (2 * pairs == size) return result;
  return Concat({result, formula.Finish(formula.Read(Slice(x, -1, {.start = 2 * pairs})))}, -1);
}

}  // namespace fusegraph

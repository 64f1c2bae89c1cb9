#include "fusegraph/tests/support/oracle_contractions.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/product_sum.h"

namespace fusegraph::test {
namespace {

using Values = std::vector<Interval>;
using ir::ScalarOp;

// The positions of a term's two factors. The first is `kPadding` where a window leaves the input.
using Terms = std::vector<std::pair<int64_t, int64_t>>;
constexpr int64_t kPadding = -1;

// Relative errors of exp and tanh in attention on 16 bits: those of a GPU's approximations.
constexpr long double kFastExpError = 1e-4;
constexpr long double kFastTanhError = 1e-3;

// Whether `id` is the result of scaling, which a product may absorb. A softmax ends in one too.
bool IsScaled(const ir::Dag& dag, ir::NodeId id) {
  for (;;) {
    const ir::Node& node = dag.nodes[id];
    const auto* map = node.As<ir::Map>();
    if (map != nullptr && (map->op == ScalarOp::kMul || map->op == ScalarOp::kDiv)) return true;
    const bool passes_on = map != nullptr
                               ? map->op == ScalarOp::kCast || map->op == ScalarOp::kSelect
                               : node.is_view();
    if (!passes_on) return false;
    id = node.operands.back();
  }
}

class ContractionEvaluator {
 public:
  ContractionEvaluator(const ir::Dag& dag, const ir::Node& node, const std::vector<Values>& values)
      : dag_(dag), node_(node), values_(values), dtype_(dag.nodes[node.operands[0]].dtype) {}

  Values Matmul(const ir::Matmul& matmul) const {
    const int64_t m = node_.dims.end()[-2];
    const int64_t n = node_.dims.back();
    const int64_t k = dims(0).back();
    return SumEach(matmul.allow_tf32, [&](int64_t position, Terms& terms) {
      const int64_t row = position / n;
      const int64_t column = position % n;
      for (int64_t i = 0; i < k; ++i)
        terms.emplace_back(row * k + i, (row / m * k + i) * n + column);
      return column;
    });
  }

  Values Conv(const ir::Conv& conv) const {
    const Dims& input = dims(0);
    const Dims filter(dims(1).begin() + 1, dims(1).end());
    std::vector<Dims> taps(ir::NumElements(filter));
    for (int64_t i = 0; i < std::ssize(taps); ++i) taps[i] = CoordinatesOf(i, filter);
    return SumEach(conv.allow_tf32, [&](int64_t position, Terms& terms) {
      const Dims at = CoordinatesOf(position, node_.dims);
      const int64_t group = at[1] / (node_.dims[1] / conv.groups);
      for (int64_t i = 0; i < std::ssize(taps); ++i) {
        int64_t from = at[0] * input[1] + group * filter[0] + taps[i][0];
        for (size_t axis = 0; axis < conv.strides.size() && from != kPadding; ++axis) {
          const int64_t x = at[2 + axis] * conv.strides[axis] +
                            taps[i][1 + axis] * conv.dilations[axis] - conv.padding[axis];
          from = x >= 0 && x < input[2 + axis] ? from * input[2 + axis] + x : kPadding;
        }
        terms.emplace_back(from, at[1] * std::ssize(taps) + i);
      }
      return at[1];
    });
  }

  Values Attention(const ir::Attention& attention) const {
    const std::vector<Ball> queries = Factors(0, attention.allow_tf32);
    const std::vector<Ball> keys = Factors(1, attention.allow_tf32);
    const std::vector<Ball> values = Factors(2, attention.allow_tf32);
    const Dims rows(node_.dims.begin(), node_.dims.end() - 1);
    const int64_t slots = dims(1)[2];
    const int64_t depth = dims(1)[3];
    const int64_t width = node_.dims[3];

    Values result;
    for (int64_t row = 0; row < ir::NumElements(rows); ++row) {
      const Dims at = CoordinatesOf(row, rows);
      const int64_t first_slot = (at[0] * dims(1)[1] + at[1] / (rows[1] / dims(1)[1])) * slots;
      const auto given = [&](bool present, int i) {
        return present ? operand(i)[at[0]] : Interval::Exactly(slots);
      };
      const Interval length = given(attention.has_length, attention.length_operand());
      const Interval offset = given(attention.causal, attention.offset_operand());
      if (!length.exact() || !offset.exact()) {
        result.insert(result.end(), width, kInDoubt);
        continue;
      }

      std::vector<Ball> scores;
      for (int64_t slot = 0; slot < std::min(slots, length.low.ToInt64()); ++slot) {
        ProductSum dot(dtype_);
        for (int64_t i = 0; i < depth; ++i) {
          dot.Add(queries[row * depth + i], keys[(first_slot + slot) * depth + i]);
        }
        Ball score = ScaledAndCapped(attention, dot.Unrounded());
        score = Modified(attention, score, {at[0], at[1], at[2], slot}, row * slots + slot);
        if (attention.has_mask)
          score = Masked(score, operand(attention.mask_operand())[row * slots + slot]);
        const int64_t behind = at[2] + offset.low.ToInt64() - slot;
        const bool is_hidden = behind < 0 || (attention.window > 0 && behind >= attention.window);
        scores.push_back(is_hidden ? Ball{.centre = -kInf} : score);
      }
      const std::optional<std::vector<Ball>> weights = Weights(attention, scores);
      for (int64_t i = 0; i < width; ++i) {
        ProductSum sum(dtype_);
        if (!weights) sum.Add({.centre = kNan}, {});
        for (int64_t slot = 0; weights && slot < std::ssize(scores); ++slot) {
          if (attention.window > 0 && offset.low.ToInt64() - slot >= attention.window) continue;
          // A kernel may or may not visit a masked key.
          const Ball& value = values[(first_slot + slot) * width + i];
          const Ball& weight = (*weights)[slot];
          const bool in_doubt =
              !weight.known || (weight.radius == 0 && !std::isfinite(value.centre));
          sum.Add(weight, in_doubt ? Ball::Unknown() : value);
        }
        result.push_back(sum.Result(node_.dtype));
      }
    }
    return result;
  }

 private:
  const Values& operand(size_t i) const { return values_[node_.operands[i]]; }
  const Dims& dims(size_t i) const { return dag_.nodes[node_.operands[i]].dims; }
  long double epsilon() const { return FormatOf(ir::Widened(dtype_)).epsilon; }

  std::vector<Ball> Factors(size_t i, bool allow_tf32) const {
    const bool scaled = IsScaled(dag_, node_.operands[i]);
    std::vector<Ball> balls;
    for (const Interval& element : operand(i)) {
      const Ball ball = scaled ? Ball::Of(element).Rerounded(dtype_) : Ball::Of(element);
      balls.push_back(allow_tf32 && dtype_ == DType::kF32 ? ball.AsTf32() : ball);
    }
    return balls;
  }

  // `list_terms` lists the terms of the element at a position, and returns that of its bias.
  Values SumEach(bool allow_tf32, auto list_terms) const {
    const bool floats = IsFloat(dtype_);
    const std::vector<Ball> a = floats ? Factors(0, allow_tf32) : std::vector<Ball>();
    const std::vector<Ball> b = floats ? Factors(1, allow_tf32) : std::vector<Ball>();
    Values result(ir::NumElements(node_.dims));
    Terms terms;
    for (int64_t position = 0; position < std::ssize(result); ++position) {
      terms.clear();
      const int64_t channel = list_terms(position, terms);
      const Interval bias = node_.operands.size() > 2 ? operand(2)[channel] : Interval::Exactly(0);
      result[position] = floats ? FloatSum(terms, a, b, bias) : IntegerSum(terms, bias);
    }
    return result;
  }

  Interval FloatSum(const Terms& terms, const std::vector<Ball>& a, const std::vector<Ball>& b,
                    const Interval& bias) const {
    ProductSum sum(dtype_);
    for (const auto& [i, j] : terms) {
      // The padding may be skipped, or multiplied.
      if (i == kPadding) {
        sum.Add({}, std::isfinite(b[j].centre) ? b[j] : Ball::Unknown());
      } else {
        sum.Add(a[i], b[j]);
      }
    }
    sum.Add(Ball::Of(bias), {.centre = 1, .lowest_bit = 0});
    return sum.Result(node_.dtype);
  }

  Interval IntegerSum(const Terms& terms, const Interval& bias) const {
    if (!bias.exact()) return kInDoubt;
    uint64_t sum = bias.low.ToInt64();
    for (const auto& [i, j] : terms) {
      if (i == kPadding) continue;
      const Interval& a = operand(0)[i];
      const Interval& b = operand(1)[j];
      if (!a.exact() || !b.exact()) return kInDoubt;
      sum += static_cast<uint64_t>(a.low.ToInt64()) * static_cast<uint64_t>(b.low.ToInt64());
    }
    return Interval::Exactly(Scalar(sum).As(node_.dtype));
  }

  Ball ScaledAndCapped(const ir::Attention& attention, const Ball& dot) const {
    if (!dot.known) return dot;
    Ball score = {dot.centre * attention.scale, dot.radius * std::abs(attention.scale)};
    if (std::isfinite(score.centre)) score.radius += 2 * epsilon() * std::abs(score.centre);
    if (attention.softcap == 0 || std::isnan(score.centre)) return score;
    const long double cap = attention.softcap;
    score = Ball::Between(cap * std::tanh((score.centre - score.radius) / cap),
                          cap * std::tanh((score.centre + score.radius) / cap));
    score.radius += SizeOf(dtype_) == 2 ? kFastTanhError * std::abs(score.centre) : 0;
    score.radius += kFunctionUlps * epsilon() * cap;
    return score;
  }

  // `at` are the score's coordinates, and `position` is its row-major position.
  Ball Modified(const ir::Attention& attention, const Ball& score, const Dims& at,
                int64_t position) const {
    if (attention.score_mod.empty()) return score;
    const auto rounded_outwards = [&](DType dtype) {
      if (!score.known) return kInDoubt;
      if (!std::isfinite(score.centre)) return Interval::Exactly(static_cast<double>(score.centre));
      const Ball wider = score.Rerounded(dtype);
      return Interval{Scalar(wider.centre - wider.radius).As(dtype),
                      Scalar(wider.centre + wider.radius).As(dtype)};
    };
    Values steps;
    for (const ir::ScoreMod::Step& step : attention.score_mod.steps) {
      steps.push_back(std::visit(
          ir::Overloaded{
              [&](const ir::ScoreMod::Score&) { return rounded_outwards(step.dtype); },
              [&](const ir::ScoreMod::Load& load) {
                return operand(attention.mod_operand(load.operand))[position];
              },
              [&](const ir::Iota& iota) { return Interval::Exactly(at[iota.axis]); },
              [&](const ir::Literal& literal) { return Interval::Exactly(literal.value); },
              [&](const ir::Map& map) {
                const Interval& first = steps[step.operands.front()];
                const Interval& last = steps[step.operands.back()];
                return map.op == ScalarOp::kSelect ? Select(first, steps[step.operands[1]], last)
                                                   : Apply(map.op, step.dtype, first, last);
              }},
          step.kind));
    }
    return Ball::Of(steps.back());
  }

  static Ball Masked(const Ball& score, const Interval& mask) {
    if (!mask.bounded) return Ball::Unknown();
    if (mask.low.is_integer()) {
      if (!mask.exact()) return Ball::Unknown();
      return mask.low.ToInt64() != 0 ? score : Ball{.centre = -kInf};
    }
    const Ball added = Ball::Of(mask);
    return {.centre = score.centre + added.centre,
            .radius = score.radius + added.radius,
            .known = score.known && added.known};
  }

  // Nothing if they are NaN. Only a masked key's has no radius.
  std::optional<std::vector<Ball>> Weights(const ir::Attention& attention,
                                           std::vector<Ball> scores) const {
    using ZeroRows = ir::Attention::ZeroRows;
    const long double greatest = FormatOf(ir::Widened(dtype_)).greatest;
    long double top = -kInf;
    bool undefined = false;
    for (Ball& score : scores) {
      const bool finite = std::isfinite(score.centre);
      if (!score.known || (finite && std::abs(score.centre) + score.radius > greatest)) {
        return std::vector(scores.size(), Ball::Unknown());
      }
      // Kernels multiply by log2(e) before they subtract the maximum, or after.
      score.radius = finite ? score.radius + 4 * epsilon() * std::abs(score.centre) : 0;
      undefined |= !finite && score.centre != -kInf;
      top = std::max(top, score.centre + score.radius);
    }
    if (undefined || top == -kInf) {
      const bool zero = attention.zero_rows == ZeroRows::kAll ||
                        (attention.zero_rows == ZeroRows::kFullyMasked && !undefined);
      return zero ? std::optional(std::vector<Ball>(scores.size())) : std::nullopt;
    }

    long double least_sum = 0;
    long double greatest_sum = 0;
    for (const Ball& score : scores) {
      least_sum += std::exp(score.centre - score.radius - top);
      greatest_sum += std::exp(score.centre + score.radius - top);
    }
    const long double error = (4 * kFunctionUlps + 2 * scores.size()) * epsilon() +
                              (SizeOf(dtype_) == 2 ? 2 * kFastExpError : 0);
    std::vector<Ball> weights(scores.size());
    for (size_t i = 0; i < scores.size(); ++i) {
      const Ball& score = scores[i];
      if (score.centre == -kInf) continue;
      const long double slack = score.radius + 2 * epsilon() * (top - score.centre);
      const long double low = std::exp(score.centre - slack - top) / greatest_sum;
      const long double high = std::fmin(std::exp(score.centre + slack - top) / least_sum, 1);
      weights[i] = Ball::Between(low * (1 - error), high * (1 + error)).Rerounded(dtype_);
      if (attention.allow_tf32 && dtype_ == DType::kF32) weights[i] = weights[i].AsTf32();
    }
    return weights;
  }

  const ir::Dag& dag_;
  const ir::Node& node_;
  const std::vector<Values>& values_;
  DType dtype_;
};

}  // namespace

Values EvaluateContraction(const ir::Dag& dag, const ir::Node& node,
                           const std::vector<Values>& values) {
  const ContractionEvaluator evaluator(dag, node, values);
  if (const auto* matmul = node.As<ir::Matmul>()) return evaluator.Matmul(*matmul);
  if (const auto* conv = node.As<ir::Conv>()) return evaluator.Conv(*conv);
  return evaluator.Attention(*node.As<ir::Attention>());
}

}  // namespace fusegraph::test

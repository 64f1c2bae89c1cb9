#ifndef FUSEGRAPH_GRAPH_IR_NODE_H_
#define FUSEGRAPH_GRAPH_IR_NODE_H_

// The few kinds of node that all ops are composed of. A node is a pure function of its operands.

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/ir/opaque.h"
#include "fusegraph/graph/ir/scalar_op.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/graph/scalar.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::ir {

// Positions in a `Dag`'s lists.
using NodeId = int;
using OpId = int;

// The caller's memory as it is before the launch.
struct Input {
  int argument;
  bool operator==(const Input&) const = default;
};

struct Constant {
  int array;
  bool operator==(const Constant&) const = default;
};

// The instance's {seed, step}, as an i64[2].
struct Generator {
  bool operator==(const Generator&) const = default;
};

// One of the graph's `sizes`, as an i64 of rank 0. Each launch gives its value.
struct Size {
  int index;
  bool operator==(const Size&) const = default;
};

// In place of a size's index: the whole axis counts.
inline constexpr int kWholeAxis = -1;

// Every element is `value`, which the node's dtype holds exactly.
struct Literal {
  Scalar value;
  bool operator==(const Literal&) const = default;
};

// Each element is its coordinate along `axis`, as an i32 or i64.
struct Iota {
  int axis;
  bool operator==(const Iota&) const = default;
};

// Operand: {seed, step}, an i64[2]. Each element is an i32 that holds the 16 Philox bits which the
// mask contract (docs/numerics.md) gives its row-major position.
struct Philox {
  int stream;
  bool operator==(const Philox&) const = default;
};

// Element by element; every operand has the node's dims.
struct Map {
  ScalarOp op;
  bool operator==(const Map&) const = default;
};

// The operand's elements in row-major order, under other dims.
struct Reshape {
  bool operator==(const Reshape&) const = default;
};

// Transposes, broadcasts, slices and overlapping windows. The operand's coordinate on axis `a` is
// starts[a] plus step * i for each result axis whose source is `a`, and is always in range.
struct View {
  static constexpr int kNoSource = -1;
  struct Axis {
    int source = kNoSource;  // A broadcast axis has none.
    int64_t step = 1;
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes;  // One per result axis.
  Dims starts;             // One per operand axis.
  bool operator==(const View&) const = default;
};

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};

// Operands: the source, then integer indices of the node's dims. The source's coordinate on axis
// `a` is the result's on axis from[a] or, for kIndexed, the next index, clamped into range.
struct Gather {
  static constexpr int kIndexed = -1;
  std::vector<int> from;
  bool operator==(const Gather&) const = default;
};

// Operands: the base, a patch of the same rank, and a rank-0 integer start for each axis. The base
// with the patch laid over it; whatever of the patch falls outside is dropped. If the patch spans
// axis 0, another axis may have a vector of starts, one for each index along axis 0. So may axis 0,
// in a *scattered* update: row i of the patch then lands at i + start.
// Where two rows land in one place, each element is either's.
struct Update {
  bool operator==(const Update&) const = default;
};

// The operand's integers. A launch fails unless they are from `min` to `max`, between which lies 0.
struct BoundsCheck {
  int64_t min;
  int64_t max;
  std::string
      subject;  // "main.cc:12: Gather(f32[4], i32[2]): index". Equal checks may differ in it.

  // What to say of the range, where the operand is only those indices that missed a named dim's.
  std::string range;
  bool is_requirement = false;  // The operand is no index, but by how much data dims miss one.

  bool Admits(int64_t index) const { return min <= index && index <= max; }

  // What to say of an index that it does not admit.
  std::string Complaint(int64_t index) const {
    if (is_requirement) return absl::StrCat(subject, ", but is off by ", index);
    return absl::StrCat(subject, " ", index, " is out of range: it must be from ",
                        range.empty() ? absl::StrCat(min, " to ", max) : range);
  }

  bool operator==(const BoundsCheck& other) const { return min == other.min && max == other.max; }
};

// Folds the ascending `axes` with kAdd, kMul, kMin or kMax, in any order. They stay, with size 1.
struct Reduce {
  ScalarOp combiner;
  std::vector<int> axes;
  int length = kWholeAxis;  // Of its one axis; the terms past that are padding.
  bool operator==(const Reduce&) const = default;
};

// Inclusive sums along `axis`, in any order.
struct Scan {
  int axis;
  bool operator==(const Scan&) const = default;
};

// Operand: i32 or i64 keys [R, N], with N below 2^31. Gives an i32[R, K]: the positions of each
// row's K least keys, in order. Of equal keys the earlier comes first.
struct Sort {
  bool operator==(const Sort&) const = default;
};

// Operands: i32 or i64 indices [R, U], updates [R, U, C] and a base [R, N, C]. In order of u, each
// updates[r, u] meets base[r, indices[r, u]]; an index outside [0, N) drops its update.
//
// Without a base, no two indices may be equal, and the elements that none reaches hold anything.
struct Scatter {
  std::optional<ScalarOp> combiner;  // kAdd, kMul, kMin or kMax. With none, an update replaces.
  bool operator==(const Scatter&) const = default;
};

// Control flow has no subgraphs. A node belongs to a branch if nothing else uses it, and to a
// loop's body if it depends on what the loop carries. These two have no elements, and are read by
// `Outcome`s.

// Operands: a bool of rank 0, the results if it is true, and those if it is false.
struct If {
  OpId first_op;  // Nodes of earlier ops are in neither branch.
  bool operator==(const If&) const = default;
};

// Operands: the `Carried` nodes of `loop`, and then their next values. It goes on while the first
// of them, a bool of rank 0, is true.
struct While {
  int loop;
  bool operator==(const While&) const = default;
};

// A value as an iteration finds it. Operand: what the first finds.
struct Carried {
  int loop;
  bool operator==(const Carried&) const = default;
};

// Operand: an `If` or a `While`. Gives one of its results, or the last value of what it carries.
struct Outcome {
  int index;
  bool operator==(const Outcome&) const = default;
};

// Pointwise work on attention's scores, as FlexAttention's `score_mod`: a scalar program whose last
// step is the new score. With no steps it changes nothing.
struct ScoreMod {
  // The old score. It and the new one have the widened dtype of the attention's operands.
  struct Score {
    bool operator==(const Score&) const = default;
  };

  // The score's element of one of the program's operands, which are [B, H, Q, K].
  struct Load {
    int operand;
    bool operator==(const Load&) const = default;
  };

  struct Step {
    std::variant<Score, Load, Iota, Literal, Map> kind;
    DType dtype;
    absl::InlinedVector<int, 3> operands;  // Earlier steps.
    bool operator==(const Step&) const = default;
  };

  bool empty() const { return steps.empty(); }

  // These two return the number of a step.
  int Add(Step step) {
    steps.push_back(std::move(step));
    return static_cast<int>(steps.size()) - 1;
  }
  int Cast(int step, DType dtype) {
    return steps[step].dtype == dtype ? step : Add({Map{ScalarOp::kCast}, dtype, {step}});
  }

  bool operator==(const ScoreMod&) const = default;

  std::vector<Step> steps;
  int operands = 0;
};

// The next three are contractions. Their tensor operands share one dtype. They sum in any order, in
// its `Widened` form or wider, and round once to the node's dtype: the same one, or the widened.

// Operands: [batch..., M, K] and [batch..., K, N] with equal batch dims, then maybe a bias [N].
struct Matmul {
  bool allow_tf32 = false;
  bool fast_accumulation = false;  // Sums of 8-bit floats may be narrower than f32.
  int length = kWholeAxis;         // Of K; the terms past that are padding.
  bool operator==(const Matmul&) const = default;
};

// A cross-correlation over 1 to 3 spatial axes. Operands: [N, C, spatial...], filters
// [O, C / groups, taps...], then maybe a bias [O]. Along each axis, tap t of output i reads the
// input at i * stride + t * dilation - padding, or 0 where there is none.
struct Conv {
  Dims strides;
  Dims dilations;
  Dims padding;  // Before each axis, and at least 0. The node's dims imply what lies after.
  int64_t groups = 1;
  bool allow_tf32 = false;
  bool operator==(const Conv&) const = default;
};

// softmax(scores) V on floats, as [B, H, Q, Dv]. The weights may be rounded to the operands' dtype.
//
// Operands: queries [B, H, Q, D], keys [B, G, K, D] and values [B, G, K, Dv], of which head h uses
// group h / (H / G); then, in this order, those that the flags below ask for. The planner may leave
// keys and values in 8-bit floats, which then stand for their casts.
//
// A score is scale * q . k; then softcap * tanh(score / softcap), if softcap is not 0; then what
// `score_mod` makes of it; then masked.
struct Attention {
  // Which rows escape a softmax that is NaN: a fully masked one by giving 0, or all of them by
  // having weights of 0.
  enum class ZeroRows : uint8_t { kNone, kFullyMasked, kAll };

  double scale = 1;
  double softcap = 0;
  ZeroRows zero_rows = ZeroRows::kFullyMasked;

  // Operand: [B, H, Q, K]. A bool's false makes a score `masked_score`; a float of any dtype is
  // added to it.
  bool has_mask = false;
  double masked_score = -std::numeric_limits<double>::infinity();

  // Operand: an i32[B] of any values. Keys and values from this slot on affect nothing, not even
  // if they are NaN.
  bool has_length = false;

  // Operand: an i32[B] of any values, the offset. Query i scores -inf for keys past i + offset.
  bool causal = false;

  bool allow_tf32 = false;

  // Operands: its own.
  ScoreMod score_mod;

  // Operand: an i32[B, H, Q, 3] that only repeats what the mask says, so that an engine may ignore
  // it. For each query it is {first, end, is_plain}, with the first two from 0 to K. Keys outside
  // [first, end) weigh exactly 0, and need not be read. Unless is_plain is 0, the mask changes no
  // score inside.
  bool has_spans = false;
  static constexpr int64_t kSpanFields = 3;

  // A power of two that is part of `scale`, and must be applied to the queries before their sums,
  // which could overflow without it.
  double early_scale = 1;

  // If above 0, causal query i also scores -inf for keys up to i + offset - window. Those that are
  // so for query 0 affect nothing.
  int64_t window = 0;

  // Only the planner sets this. If above 0, the keys and values are pools [P, G, page size, D].
  // Operand: an i32[B, pages] that lists each sequence's pages, all from 0 to P - 1.
  int64_t pages = 0;
  // K, for keys of these dims.
  int64_t slots(const Dims& keys) const { return pages > 0 ? pages * keys[2] : keys[2]; }

  int mask_operand() const { return 3; }
  int length_operand() const { return mask_operand() + has_mask; }
  int offset_operand() const { return length_operand() + has_length; }
  int mod_operand(int index) const { return offset_operand() + causal + index; }
  int spans_operand() const { return mod_operand(score_mod.operands); }
  int table_operand() const { return spans_operand() + has_spans; }
  bool operator==(const Attention&) const = default;
};

// A matmul that chooses and decodes its weights as it reads them. Only the planner makes these.
//
// Operands: rows [M, K], where 32 divides K, and the codes of E matrices, [E, N, K]; then, in this
// order, those that the fields below ask for. It gives [M, N] as `Matmul` would, with weights that
// are (code - zero point) * scale in f32, rounded to the rows' dtype. Rows of 8 bits take codes of
// their own dtype as they are.
struct Linear {
  static constexpr int64_t kDepthMultiple = 32;

  // The codes are a u8[E, N, K / 2], the first in the low bits, and each is XORed with `flip`.
  bool nibbles = false;
  int flip = 0;

  // If above 0: a power of two from 32 on, so many of a row's weights share a scale.
  // Operand: floats [E, N, groups], with N rounded up to a multiple of 8.
  int64_t group = 0;

  // Operand: like the scales. Without it all have `zero_point`. Unless they are f32, zero points
  // are integers so near the codes that bf16 holds the differences.
  bool has_zero_points = false;
  int zero_point = 0;

  // If above 0, each block of so many rows has a matrix of its own; otherwise E is 1.
  // Operand: an i32[blocks + 1] with each block's matrix, and then how many blocks are in use. The
  // later ones' results may be anything.
  int64_t expert_rows = 0;

  bool allow_tf32 = false;
  bool fast_accumulation = false;

  static constexpr int kScales = 2;
  static constexpr int kZeroPoints = 3;
  int experts_operand() const { return kScales + (group > 0) + has_zero_points; }

  bool operator==(const Linear&) const = default;
};

// What depends on named dims in a node.
struct Symbolic {
  Shape shape;

  // A view's starts, a bounds check's limits or an opaque call's scalars; or none, if the node's
  // kind has them.
  Shape numbers;
};

struct Node {
  using Kind = std::variant<Input, Constant, Generator, Size, Literal, Iota, Philox, Opaque, Map,
                            Reshape, View, Concat, Gather, Update, BoundsCheck, Reduce, Scan, Sort,
                            Scatter, If, While, Carried, Outcome, Matmul, Conv, Attention, Linear>;

  bool is_contraction() const { return Is<Matmul, Conv, Attention, Linear>(); }
  bool has_bias() const { return Is<Matmul, Conv>() && operands.size() > 2; }
  bool is_view() const { return Is<View, Reshape>(); }

  // If it were stored densely.
  int64_t size_bytes() const { return NumElements(dims) * SizeOf(dtype); }

  Shape shape() const { return symbolic != nullptr ? symbolic->shape : Shape(dims); }

  // Gives the kind what `Symbolic::numbers` stand for.
  void SetNumbers(const Dims& numbers);
  // Sets `dims` and `symbolic`, and the numbers if they are known.
  void SetShape(const Shape& shape, const Shape& numbers);

  Kind kind;
  DType dtype;
  Dims dims;  // Of a symbolic node, upper bounds whose product may overflow.
  absl::InlinedVector<NodeId, 3> operands;
  OpId op = 0;  // The declared op that this node is a part of.

  // Null in any graph that is planned.
  std::shared_ptr<const Symbolic> symbolic;

  template <typename... Kinds>
  bool Is() const {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }

  template <typename K>
  const K* As() const {
    return std::get_if<K>(&kind);
  }
};

// Builds a visitor for `std::visit` out of lambdas.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_NODE_H_

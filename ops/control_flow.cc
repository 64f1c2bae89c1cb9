#include "fusegraph/ops/control_flow.h"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/data_dims.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::DimAlgebra;
using ir::Draft;
using ir::OpScope;

// CUDA sets no limit. Planning recurses.
constexpr int kDeepestNesting = 64;

// Knuth's multiplier for 64-bit linear congruential generators.
constexpr int64_t kSeedMultiplier = 6364136223846793005;

// A branch or a body while it is declared. The checks that arise in it run only if it does.
class Region {
 public:
  explicit Region(Draft& draft)
      : draft_(draft),
        settled_(draft.settled),
        checks_(std::exchange(draft.dag.Edit().checks, {})),
        known_(std::exchange(draft.checks, {})),
        random_state_(draft.random_state),
        first_of_loop_(draft.first_of_loop) {
    ++draft.nesting;
  }
  Region(const Region&) = delete;

  ~Region() {
    --draft_.nesting;
    draft_.dag.Edit().checks = std::move(checks_);
    draft_.checks = std::move(known_);
    draft_.random_state = random_state_;
    draft_.first_of_loop = first_of_loop_;
    draft_.settled = settled_;
  }

  std::vector<ir::NodeId> checks() const { return draft_.dag->checks; }

 private:
  Draft& draft_;
  const Draft::Mark settled_;
  std::vector<ir::NodeId> checks_;
  absl::flat_hash_set<std::string> known_;
  const std::optional<ir::NodeId> random_state_;
  const std::optional<ir::NodeId> first_of_loop_;
};

// 0 unless one of them fails.
Tensor Joined(OpScope& op, absl::Span<const ir::NodeId> checks) {
  Tensor all = AddSize(op, 0, DType::kI64);
  for (const ir::NodeId check : checks)
    all = AddMap(op, ir::ScalarOp::kOr, {all, op.TensorOf(check)});
  return all;
}

Tensor RequireCondition(OpScope& op, const Operand& condition) {
  const Tensor given = compose::RequireTensor(op, condition, "the condition");
  if (given.dtype() != DType::kBool) op.Fail("the condition must be a bool");
  op.RequireEqual(given.shape().num_elements(), 1, "the condition must have one element");
  return Reshape(given, {});
}

void CheckNesting(OpScope& op) {
  if (op.ok() && op.draft().nesting == kDeepestNesting)
    op.Fail("branches and loops nest 64 deep at most");
}

bool CheckAlike(OpScope& op, const Tensors& a, const Tensors& b, std::string_view what) {
  if (a.size() != b.size())
    op.Fail(absl::StrCat(what, " ", a.size(), " and ", b.size(), " tensors"));
  for (size_t i = 0; i < a.size() && op.ok(); ++i) {
    const OpScope of_this_graph("", {a[i], b[i]}, OpScope::DraftOf(op.Invalid()), {});
    if (a[i].dtype() == b[i].dtype() && a[i].rank() == b[i].rank()) continue;
    op.Fail(absl::StrCat(what, " ", a[i].dtype(), a[i].shape(), " and ", b[i].dtype(), b[i].shape(),
                         " as tensor ", i));
  }
  return op.ok();
}

// Whether `dim` has a data dim from position `first` on that stays on the device.
bool IsInner(const Draft& draft, const Dim& dim, size_t first) {
  bool found = false;
  DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
    const auto position = draft.data_dims.find(named.name);
    found |= position != draft.data_dims.end() && std::cmp_greater_equal(position->second, first) &&
             draft.dag->data_dims[position->second].bound;
  });
  return found;
}

struct Branch {
  Branch(Draft& draft, const std::function<Tensors()>& declare) {
    const Region region(draft);
    results = declare();
    checks = region.checks();
  }

  Tensors results;
  std::vector<ir::NodeId> checks;
};

// After the tensors, the branches give the sizes in which those differ, and then their checks.
Tensors Choose(OpScope& op, const ir::If& choice, const Tensor& condition, Branch a, Branch b,
               size_t first_inner) {
  const size_t count = a.results.size();
  if (!CheckAlike(op, a.results, b.results, "the branches give"))
    return Tensors(count, op.Invalid());
  struct Differing {
    size_t result;
    size_t axis;
    Dim bound;
  };
  std::vector<Differing> differing;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < count; ++i) {
    const Shape shape = shapes.emplace_back(a.results[i].shape());
    const Shape other = b.results[i].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == other[axis] && !IsInner(op.draft(), shape[axis], first_inner)) continue;
      const ir::Dag& dag = op.draft().dag.Edit();
      differing.push_back({i, axis,
                           Dim::Max(UpperBound(dag, shape[axis], first_inner),
                                    UpperBound(dag, other[axis], first_inner))});
      a.results.push_back(AddSize(op, shape[axis], DType::kI64));
      b.results.push_back(AddSize(op, other[axis], DType::kI64));
    }
  }
  a.results.push_back(Joined(op, a.checks));
  b.results.push_back(Joined(op, b.checks));

  Tensors operands = {condition};
  for (const Branch* branch : {&a, &b})
    operands.insert(operands.end(), branch->results.begin(), branch->results.end());
  const Tensor node = op.Add(choice, DType::kBool, {}, operands);
  int next = static_cast<int>(count);
  for (const auto& [result, axis, bound] : differing) {
    shapes[result][axis] =
        AddDataDim(op, op.Add(ir::Outcome{next++}, DType::kI64, {}, {node}), bound);
  }
  const Tensor checks = op.Add(ir::Outcome{next}, DType::kI64, {}, {node});
  if (op.ok() && a.checks.size() + b.checks.size() > 0)
    op.draft().dag.Edit().checks.push_back(OpScope::IdOf(checks));
  Tensors results;
  for (size_t i = 0; i < count; ++i) {
    results.push_back(
        op.Add(ir::Outcome{static_cast<int>(i)}, a.results[i].dtype(), shapes[i], {node}));
  }
  return results;
}

// Declares a loop as a `While` that carries whether to go on, the iteration's number, the user's
// tensors, the sizes of their axes that change, and a buffer for each tensor that is stacked.
class LoopWriter {
 public:
  LoopWriter(std::shared_ptr<Draft> draft, const Tensors& initial, const LoopOptions& options,
             SourceLocation where)
      : draft_(std::move(draft)), initial_(initial), options_(options), where_(where) {}

  LoopResult Run(const LoopBody& body) && {
    const Draft::Mark start = draft_->Now();
    for (;;) {
      {
        const Region region(*draft_);
        const Tensors carried = Open();
        next_ = body(number_, carried);
        if (!FindChangingAxes(carried)) {
          Close(region);
          break;
        }
      }
      const Draft::Mark settled = std::exchange(draft_->settled, start);
      draft_->Retract();
      draft_->settled = settled;
    }
    return Results();
  }

 private:
  struct Changing {
    Dim capacity;
    int index = 0;  // Of its size, among what is carried.
    Dim size;       // Within the body.
  };
  // Positions among what is carried.
  struct Stacked {
    int index = 0;
    std::vector<std::pair<int, int>> sizes;  // By axis.
  };

  enum : uint8_t { kGoOn, kNumber };

  OpScope Scope() const { return {"Loop", {}, draft_, where_}; }

  Tensor Carry(OpScope& op, const Tensor& first, const Shape& shape) {
    return carried_.emplace_back(op.Add(ir::Carried{loop_}, first.dtype(), shape, {first}));
  }

  Tensors Open() {
    OpScope op = Scope();
    carried_.clear();
    loop_ = static_cast<int>(draft_->dag->nodes.size());
    first_inner_ = draft_->dag->data_dims.size();
    draft_->first_of_loop = draft_->first_of_loop.value_or(loop_);
    Tensor starts = options_.condition ? RequireCondition(op, *options_.condition)
                                       : op.Add(ir::Literal{1}, DType::kBool, {});
    if (options_.count)
      starts = LogicalAnd(starts, Greater(AddSize(op, *options_.count, DType::kI64), 0));
    Carry(op, starts, {});
    number_ = Carry(op, AddSize(op, 0, DType::kI64), {});

    const Tensor state = AddRandomState(op);
    const Tensor is_seed = Equal(op.Add(ir::Iota{0}, DType::kI32, {2}), 0);
    const Tensor own_state = Where(is_seed, state * kSeedMultiplier + number_ + 1, state);
    if (op.ok()) draft_->random_state = OpScope::IdOf(own_state);

    for (auto& [place, changing] : changing_) {
      changing.index = static_cast<int>(carried_.size());
      const Tensor size =
          Carry(op, AddSize(op, initial_[place.first].shape()[place.second], DType::kI64), {});
      changing.size = AddDataDim(op, size, changing.capacity);
    }
    Tensors given;
    for (size_t i = 0; i < initial_.size(); ++i)
      given.push_back(Carry(op, initial_[i], ShapeOf(i)));
    return given;
  }

  Shape ShapeOf(size_t i) const {
    Shape shape = initial_[i].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto found = changing_.find({i, axis}); found != changing_.end())
        shape[axis] = found->second.size;
    }
    return shape;
  }

  bool may_end_early() const { return options_.condition || next_.go_on; }

  Dim MostIterations() const {
    if (!options_.count) return options_.max_iterations;
    const Dim count = Dim::Max(*options_.count, 0);
    return may_end_early() ? Dim::Min(count, options_.max_iterations) : count;
  }

  // Whether it found new ones. One that grows gets room to do so in each iteration.
  bool FindChangingAxes(const Tensors& carried) {
    OpScope op = Scope();
    if (!options_.count && !next_.go_on) op.Fail("the loop has neither a count nor a go_on");
    if (!CheckAlike(op, carried, next_.carried, "the body takes and carries")) return false;
    auto found = changing_;
    for (size_t i = 0; i < carried.size(); ++i) {
      for (size_t axis = 0; const Dim& after : next_.carried[i].shape()) {
        const Dim before = carried[i].shape()[axis];
        const std::pair place(i, axis++);
        if (after == before || changing_.contains(place)) continue;
        const Dim most = UpperBound(draft_->dag.Edit(), after, first_inner_);
        const bool follows_another = !changing_.empty() && IsInner(*draft_, after, first_inner_);
        found[place].capacity =
            before + Dim::Max(most - before, 0) * (follows_another ? 1 : MostIterations());
      }
    }
    return std::exchange(changing_, found).size() < found.size();
  }

  void Close(const Region& region) {
    OpScope op = Scope();
    if (!op.ok()) return;
    const std::string too_long =
        absl::StrCat("the loop needs room for more than ", MostIterations(),
                     " iterations; raise max_iterations");
    Tensors next = {Tensor(), number_ + 1};
    for (const auto& [place, changing] : changing_) {
      const Dim size = next_.carried[place.first].shape()[place.second];
      op.RequireAtMost(size, changing.capacity, too_long);
      next.push_back(AddSize(op, size, DType::kI64));
    }
    next.insert(next.end(), next_.carried.begin(), next_.carried.end());
    if (!next_.stacked.empty() && MostIterations() != options_.count) {
      op.RequireAtMost(AddDataDim(op, next[kNumber], MostIterations() + 1), MostIterations(),
                       too_long);
    }
    for (const Tensor& piece : next_.stacked) Stack(op, piece, next);

    Tensor& go_on = next[kGoOn] = Equal(Joined(op, region.checks()), 0);
    if (options_.count)
      go_on = LogicalAnd(go_on, Less(next[kNumber], SizeOperand(op, *options_.count, DType::kI64)));
    if (next_.go_on) go_on = LogicalAnd(go_on, RequireCondition(op, *next_.go_on));
    next.insert(next.begin(), carried_.begin(), carried_.end());
    node_ = op.Add(ir::While{loop_}, DType::kBool, {}, next);
  }

  // Appends the next values of what it carries: any sizes that only the body knows, and the buffer.
  void Stack(OpScope& op, Tensor piece, Tensors& next) {
    Stacked& stacked = stacked_.emplace_back();
    for (int axis = 0; axis < piece.rank(); ++axis) {
      const Dim dim = piece.shape()[axis];
      if (!IsInner(*draft_, dim, first_inner_)) continue;
      const Dim bound = UpperBound(draft_->dag.Edit(), dim, first_inner_);
      stacked.sizes.emplace_back(axis + 1, carried_.size());
      const Tensor last = Carry(op, AddSize(op, 0, DType::kI64), {});
      next.push_back(AddSize(op, dim, DType::kI64));
      op.RequireEqual(dim, AddDataDim(op, Where(Equal(number_, 0), next.back(), last), bound),
                      "a stacked tensor's dims differ between iterations");
      const Tensor places = compose::Coordinates(op, bound, DType::kI64);
      Shape after(Dims(piece.rank(), 0));
      after[axis] = 1;  // So that there is something to gather.
      piece = Gather(PadBy(piece, Dims(piece.rank(), 0), after), places, axis, {.clamp = true});
    }
    const Shape shape = compose::Joined({{Dim::Max(MostIterations(), 1)}, piece.shape()});
    stacked.index = static_cast<int>(carried_.size());
    const Tensor buffer =
        Carry(op, op.Add(ir::Literal{Scalar().As(piece.dtype())}, piece.dtype(), shape), shape);
    std::vector<Operand> starts(shape.size(), 0);
    starts[0] = number_;
    next.push_back(UpdateSlice(buffer, Unsqueeze(piece, {0}), starts, {.drop = true}));
  }

  LoopResult Results() {
    OpScope op = Scope();
    if (!op.ok())
      return {Tensors(initial_.size(), op.Invalid()), Tensors(next_.stacked.size(), op.Invalid())};
    const auto outcome = [&](int index, const Shape& shape) {
      return op.Add(ir::Outcome{index}, carried_[index].dtype(), shape, {node_});
    };
    for (auto& [place, changing] : changing_)
      changing.size = AddDataDim(op, outcome(changing.index, {}), changing.capacity);
    LoopResult result;
    int index = kNumber + 1 + static_cast<int>(changing_.size());
    for (size_t i = 0; i < initial_.size(); ++i)
      result.carried.push_back(outcome(index++, ShapeOf(i)));
    if (next_.stacked.empty()) return result;
    const Dim count =
        may_end_early() ? AddDataDim(op, outcome(kNumber, {}), MostIterations()) : MostIterations();
    for (const Stacked& stacked : stacked_) {
      const Shape room = carried_[stacked.index].shape();
      Tensor& all =
          result.stacked.emplace_back(AddNarrow(op, outcome(stacked.index, room), 0, 0, count));
      for (const auto& [axis, size] : stacked.sizes) {
        all = AddNarrow(op, all, axis, 0, AddDataDim(op, outcome(size, {}), room[axis]));
      }
    }
    return result;
  }

  const std::shared_ptr<Draft> draft_;
  const Tensors& initial_;
  const LoopOptions& options_;
  const SourceLocation where_;
  std::map<std::pair<size_t, size_t>, Changing> changing_;  // By tensor and axis.

  // Of the latest attempt.
  int loop_ = 0;
  size_t first_inner_ = 0;
  Tensors carried_;
  Tensor number_;
  Iteration next_;
  std::vector<Stacked> stacked_;
  Tensor node_;
};

}  // namespace

Tensors If(const Operand& condition, const std::function<Tensors()>& if_true,
           const std::function<Tensors()>& if_false) {
  Tensor holds;
  std::optional<Scalar> known = true;
  {
    OpScope op("If", {condition});
    CheckNesting(op);
    holds = RequireCondition(op, condition);
    if (op.ok()) known = KnownValue(op, holds);
  }
  if (known) return known->ToInt64() != 0 ? if_true() : if_false();
  Draft& draft = *OpScope::DraftOf(holds);
  const ir::If choice{static_cast<ir::OpId>(draft.dag->ops.size()) - 1};
  const size_t first_inner = draft.dag->data_dims.size();
  Branch a(draft, if_true);
  Branch b(draft, if_false);
  OpScope op("If", {condition});
  return Choose(op, choice, holds, std::move(a), std::move(b), first_inner);
}

LoopResult Loop(GraphBuilder& builder, const Tensors& initial, const LoopBody& body,
                const LoopOptions& options, SourceLocation where) {
  std::vector<Operand> operands(initial.begin(), initial.end());
  if (options.condition) operands.emplace_back(*options.condition);
  {
    OpScope op("Loop", operands, ir::DraftOf(builder), where);
    CheckNesting(op);
    if (options.max_iterations < 1) op.Fail("max_iterations must be at least 1");
    if (ir::DraftOf(builder) == nullptr) return {initial};
  }
  return LoopWriter(ir::DraftOf(builder), initial, options, where).Run(body);
}

}  // namespace fusegraph

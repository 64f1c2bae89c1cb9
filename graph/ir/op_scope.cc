#include "fusegraph/graph/ir/op_scope.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::ir {
namespace {

// A concatenation may have a million.
constexpr size_t kMostOperandsDescribed = 8;

void AppendOperand(std::string* out, const Operand& operand) {
  const Tensor* tensor = operand.tensor();
  if (tensor == nullptr) return absl::StrAppend(out, operand.literal()->ToString());
  if (!tensor->valid()) return absl::StrAppend(out, "invalid");
  if (!tensor->name().empty()) absl::StrAppend(out, tensor->name(), ": ");
  absl::StrAppend(out, tensor->dtype(), tensor->shape());
}

}  // namespace

OpScope::OpScope(std::string_view type, absl::Span<const Operand> operands)
    : OpScope(type, operands, nullptr,
              operands.empty() ? SourceLocation() : operands.front().where()) {}

OpScope::OpScope(std::string_view type, absl::Span<const Operand> operands,
                 std::shared_ptr<Draft> draft, SourceLocation where, Tally tally)
    : type_(type),
      operands_(operands.begin(), operands.end()),
      draft_(std::move(draft)),
      where_(where) {
  for (const Operand& operand : operands) {
    if (draft_ == nullptr && operand.tensor() != nullptr) draft_ = operand.tensor()->draft_;
  }
  if (!ok()) return;
  if (draft_->declaring == nullptr) {
    draft_->declaring = this;
    try {
      draft_->dag.Edit().ops.push_back(
          {.type = std::string(type), .file = where.file_name(), .line = where.line()});
    } catch (const std::bad_alloc&) {
      draft_->first_error = base::OutOfHostMemory("the graph");
    }
    Count(tally, 1);
  }
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    if (tensor == nullptr) continue;
    if (tensor->draft_ == nullptr) {
      Fail("an operand belongs to no graph: it was never set, or was made from literals alone");
    } else if (tensor->draft_ != draft_) {
      Fail("an operand is a tensor of another graph");
    }
  }
}

OpScope::~OpScope() {
  if (draft_ == nullptr) return;
  if (draft_->declaring == this) {
    draft_->declaring = nullptr;
    if (ok()) draft_->Settle();
  }
  if (draft_->with_headroom == this) draft_->with_headroom = nullptr;
}

OpScope::Pause::Pause(OpScope& op)
    : draft_(op.draft()),
      declaring_(std::exchange(draft_.declaring, nullptr)),
      declared_(draft_.dag->ops.back()) {}

// Nodes belong to the last op, so it is listed again.
OpScope::Pause::~Pause() {
  draft_.declaring = declaring_;
  try {
    draft_.dag.Edit().ops.push_back(std::move(declared_));
  } catch (const std::bad_alloc&) {
    draft_.first_error = base::OutOfHostMemory("the graph");
  }
}

bool OpScope::ok() const { return draft_ != nullptr && draft_->first_error.ok(); }

Tensor OpScope::Fail(std::string_view why) {
  if (ok()) {
    draft_->first_error = absl::InvalidArgumentError(absl::StrCat(DescribeCall(), ": ", why));
  }
  return Invalid();
}

bool OpScope::Check(const absl::Status& status) {
  if (!status.ok()) Fail(status.message());
  return ok();
}

bool OpScope::Count(Tally tally, int64_t count) {
  constexpr std::string_view kCounted[] = {"ops", "inputs and constants", "outputs and names"};
  if (!ok() || tally == Tally::kNothing) return ok();
  const auto kind = static_cast<size_t>(tally);
  if (count > kMaxOps - draft_->tallies[kind]) {
    Fail(absl::StrCat("the graph is above the limit of a million ", kCounted[kind]));
    return false;
  }
  draft_->tallies[kind] += static_cast<int>(count);
  return true;
}

void OpScope::UseHeadroom() {
  if (ok() && draft_->with_headroom == nullptr) draft_->with_headroom = this;
}

Tensor OpScope::Finish(const Tensor& result) {
  if (ok() && draft_->with_headroom == this) draft_->with_headroom = nullptr;
  return CheckShape(result.dtype(), result.shape()) ? result : Invalid();
}

int64_t OpScope::RequireKnown(const Dim& dim, std::string_view role) {
  if (!dim.known()) Fail(absl::StrCat(role, " must be known when the graph is built, not ", dim));
  return dim.known().value_or(1);
}

void OpScope::Defer(Requirement requirement, std::string_view why) {
  if (!CheckNames(requirement.left) || !CheckNames(requirement.right)) return;
  if (draft_->IsOnDevice(requirement.left) || draft_->IsOnDevice(requirement.right)) {
    if (!draft_->checks.insert(requirement.ToString()).second) return;
    const Tensor miss = AddSize(*this, requirement.Miss(), DType::kI64);
    const BoundsCheck check{
        .subject = absl::StrCat(DescribeCall(), ": ", why, "; ", requirement.Demand()),
        .is_requirement = true};
    const Tensor checked = Add(check, DType::kI64, {}, {miss});
    if (ok()) draft_->dag.Edit().checks.push_back(checked.node_);
    return;
  }
  if (!draft_->requirements.insert(requirement.ToString()).second) return;
  requirement.complaint = absl::StrCat(DescribeCall(), ": ", why);
  draft_->dag.Edit().requirements.push_back(std::move(requirement));
}

bool OpScope::CheckNames(const Dim& dim) {
  if (!DimAlgebra::IsDefined(dim)) Fail("a dim overflows, divides by 0 or is too long a formula");
  if (!ok()) return false;
  DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
    const auto found = draft_->named_dims.find(named.name);
    if (found == draft_->named_dims.end() || found->second != named.bounds) {
      Fail(absl::StrCat("the dim ", DimAlgebra::Spelled(named.name), " is of another graph"));
    }
  });
  return ok();
}

// With named dims, the limits are checked again for the sizes that are run.
bool OpScope::CheckShape(DType dtype, const Shape& shape) {
  Dims least;
  least.reserve(shape.size());
  for (const Dim& dim : shape) {
    if (!dim.known() && CheckNames(dim)) RequireAtMost(0, dim, dtype, shape, " has a negative dim");
    least.push_back(dim.known().value_or(1));
  }
  return ok() && Check(draft_->with_headroom != nullptr ? CheckInnerShape(dtype, least)
                                                        : ir::CheckShape(dtype, least));
}

Tensor OpScope::Add(Node::Kind kind, DType dtype, const Shape& shape,
                    absl::Span<const Tensor> operands, const Shape& numbers) try {
  if (!CheckShape(dtype, shape)) return Invalid();
  if (!absl::c_all_of(numbers, [&](const Dim& dim) { return CheckNames(dim); })) return Invalid();
  Dag& dag = draft_->dag.Edit();
  Node node{.kind = std::move(kind), .dtype = dtype, .op = static_cast<OpId>(dag.ops.size() - 1)};
  node.SetShape(shape, numbers);
  for (const Tensor& operand : operands) node.operands.push_back(operand.node_);
  dag.nodes.push_back(std::move(node));
  return {draft_, static_cast<NodeId>(dag.nodes.size() - 1)};
} catch (const std::bad_alloc&) {
  if (ok()) draft_->first_error = base::OutOfHostMemory("the graph");
  return Invalid();
}

const Node& OpScope::NodeOf(const Tensor& tensor) const { return draft_->dag->nodes[tensor.node_]; }

std::string OpScope::DescribeCall() const {
  if (draft_->declaring != this) return draft_->declaring->DescribeCall();
  // An op that came from a file stands on no line of source.
  const std::string place =
      where_.line() == 0 ? "" : absl::StrCat(where_.file_name(), ":", where_.line(), ": ");
  const auto described = absl::MakeSpan(operands_).subspan(0, kMostOperandsDescribed);
  const size_t more = operands_.size() - described.size();
  return absl::StrCat(place, type_, "(", absl::StrJoin(described, ", ", AppendOperand),
                      more == 0 ? "" : absl::StrCat(" and ", more, " more"), ")");
}

}  // namespace fusegraph::ir

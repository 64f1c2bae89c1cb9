#ifndef FUSEGRAPH_GRAPH_IR_OP_SCOPE_H_
#define FUSEGRAPH_GRAPH_IR_OP_SCOPE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/node.h"
#include "fusegraph/graph/ir/requirement.h"
#include "fusegraph/graph/source_location.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph::ir {

struct Draft;

// What a declaration counts as. A graph may have `kMaxOps` of each kind.
enum class Tally : uint8_t { kOp, kSource, kName, kNothing };

// The declaration of one op. While the outermost scope of a graph lives, every node added belongs
// to its op and every error is reported under its name, so a composite can simply call other ops:
//
//   Tensor Square(const Operand& x) {
//     OpScope op("Square", {x});
//     if (!op.ok()) return op.Invalid();
//     return x * x;
//   }
//
// After a graph's first error no scope is ok, and no node is added.
class OpScope {
 public:
  // Finds the graph through the operands, which must be valid and all of one graph.
  OpScope(std::string_view type, absl::Span<const Operand> operands);

  // For an op of the builder's, which may have no operand.
  OpScope(std::string_view type, absl::Span<const Operand> operands, std::shared_ptr<Draft> draft,
          SourceLocation where, Tally tally = Tally::kOp);

  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope();

  bool ok() const;

  // Records the error as "file:line: Op(operands' shapes): why", and gives `Invalid()`.
  Tensor Fail(std::string_view why);

  // Fails unless `status` is ok. Returns `ok()`.
  bool Check(const absl::Status& status);

  // Each fails with `why` if the dims are known not to be so. If that depends on named dims, sizes
  // for which they are not will be refused. All return `ok()`.
  bool RequireEqual(const Dim& a, const Dim& b, const auto&... why) {
    return Require({a, Requirement::Relation::kEqual, b}, why...);
  }
  bool RequireNotEqual(const Dim& a, const Dim& b, const auto&... why) {
    return Require({a, Requirement::Relation::kNotEqual, b}, why...);
  }
  bool RequireAtMost(const Dim& a, const Dim& b, const auto&... why) {
    return Require({a, Requirement::Relation::kAtMost, b}, why...);
  }
  bool RequireShape(const Shape& a, const Shape& b, const auto&... why) {
    RequireEqual(a.size(), b.size(), why...);
    for (size_t axis = 0; axis < a.size() && ok(); ++axis) RequireEqual(a[axis], b[axis], why...);
    return ok();
  }

  // A dim that may not be a named one. `role` names it in the message.
  int64_t RequireKnown(const Dim& dim, std::string_view role);

  Tensor Invalid() const { return {draft_, -1}; }

  // For an op with many results. Counts `count` more ops. Returns `ok()`.
  bool CountMoreOps(int64_t count) { return Count(Tally::kOp, count); }

  // From here to `Finish` or the end of the scope, nodes need only keep to the limits of
  // `CheckInnerShape`. The op sees to it that its result keeps to the usual ones.
  void UseHeadroom();

  // Gives `result` if it keeps to the limits that held before `UseHeadroom`.
  Tensor Finish(const Tensor& result);

  // Fails unless a node may have this shape. Returns `ok()`.
  bool CheckShape(DType dtype, const Shape& shape);

  // Adds a node, whose size is checked here; all else is the caller's to get right. For
  // `numbers`, see `Symbolic`.
  Tensor Add(Node::Kind kind, DType dtype, const Shape& shape,
             absl::Span<const Tensor> operands = {}, const Shape& numbers = {});

  // Fails unless all the names in `dim` are this graph's. Returns `ok()`.
  bool CheckNames(const Dim& dim);

  // While it lives, the ops that are declared speak under their own names. Requires `ok()`.
  class Pause {
   public:
    explicit Pause(OpScope& op);
    Pause(const Pause&) = delete;
    ~Pause();

   private:
    Draft& draft_;
    const OpScope* declaring_;
    DeclaredOp declared_;
  };

  // These two require `ok()`.
  Draft& draft() const { return *draft_; }
  const Node& NodeOf(const Tensor& tensor) const;

  // "file:line: Op(operands' shapes)", of the outermost op. Requires `ok()`.
  std::string DescribeCall() const;

  static NodeId IdOf(const Tensor& tensor) { return tensor.node_; }
  static const std::shared_ptr<Draft>& DraftOf(const Tensor& tensor) { return tensor.draft_; }
  Tensor TensorOf(NodeId id) const { return {draft_, id}; }

 private:
  bool Count(Tally tally, int64_t count);

  bool Require(Requirement requirement, const auto&... why) {
    const std::optional<bool> verdict = requirement.Verdict();
    if (verdict == false) Fail(absl::StrCat(why...));
    if (!verdict && ok()) Defer(std::move(requirement), absl::StrCat(why...));
    return ok();
  }
  void Defer(Requirement requirement, std::string_view why);

  std::string_view type_;
  std::vector<Operand> operands_;
  std::shared_ptr<Draft> draft_;
  SourceLocation where_;
};

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_OP_SCOPE_H_

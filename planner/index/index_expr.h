#ifndef FUSEGRAPH_PLANNER_INDEX_INDEX_EXPR_H_
#define FUSEGRAPH_PLANNER_INDEX_INDEX_EXPR_H_

// Integer expressions over loop variables, with ranges. Views become these and so never move data.
//
// An expression is a constant plus a sum of atoms times coefficients. Every operation simplifies
// as far as the ranges allow, so that opposite reshapes cancel and questions of contiguity and
// alignment can be read off the coefficients. Division and remainder are floored.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace fusegraph::planner {

// Both ends are included.
struct Range {
  int64_t min = 0;
  int64_t max = 0;
};

// Bit i stands for variable i.
using VariableSet = uint64_t;
constexpr VariableSet Only(int variable) { return VariableSet{1} << variable; }

struct IndexAtom;

class IndexExpr {
 public:
  struct Term {
    int64_t coefficient;
    std::shared_ptr<const IndexAtom> atom;
  };

  IndexExpr(int64_t constant = 0) : constant_(constant) {}

  // A loop variable in [0, extent). With extent 1 it is the constant 0.
  static IndexExpr Variable(int id, int64_t extent);

  // An integer that the kernel computes, such as a gather's index, and keeps within `range`.
  static IndexExpr Value(int id, Range range);

  // From the parts of another, with no simplifying. Of an atom it reads only the first four fields.
  static IndexExpr Verbatim(int64_t constant,
                            absl::Span<const std::pair<int64_t, IndexAtom>> terms);

  friend IndexExpr operator+(const IndexExpr& a, const IndexExpr& b);
  friend IndexExpr operator-(const IndexExpr& a, const IndexExpr& b) { return a + b * -1; }
  friend IndexExpr operator*(IndexExpr a, int64_t factor);

  // The right operands of these three are positive.
  friend IndexExpr operator/(const IndexExpr& a, int64_t divisor);
  friend IndexExpr operator%(const IndexExpr& a, int64_t modulus);
  // 1 if 0 <= a < extent, else 0.
  friend IndexExpr Within(const IndexExpr& a, int64_t extent);

  // Joins digits of one number again: x / 4 * 4 + x % 4 becomes x.
  IndexExpr Recombined() const;

  // Replaces each variable and value by what `leaf` gives for it.
  IndexExpr Rewrite(absl::FunctionRef<IndexExpr(const IndexAtom&)> leaf) const;

  // Replaces variable i by variables[i].
  IndexExpr Substitute(absl::Span<const IndexExpr> variables) const;

  // Replaces value i by value ids[i].
  IndexExpr RenameValues(absl::Span<const int> ids) const;

  // Calls `visit` on every atom, inner ones first.
  void ForEachAtom(absl::FunctionRef<void(const IndexAtom&)> visit) const;

  int64_t Evaluate(absl::FunctionRef<int64_t(const IndexAtom&)> leaf) const;

  int64_t constant() const { return constant_; }
  absl::Span<const Term> terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }

  Range range() const;
  VariableSet variables() const;
  bool has_values() const;

  // The count of atoms, inner ones included.
  int64_t size() const;

  // A bound on the absolute value of every partial result, however the sums are ordered.
  int64_t magnitude() const;

  bool IsMultipleOf(int64_t factor) const;

  // How far the expression moves when `variable` grows by 1, if that is always the same. What
  // values depend on is not known here.
  std::optional<int64_t> StrideOf(int variable) const;

  // "4 * v0 + v1 / 2".
  std::string ToString() const;

  // The sum, with each outermost atom as `spell` writes it.
  std::string Format(absl::FunctionRef<std::string(const IndexAtom&)> spell) const;

  // Structural, and in a fixed order.
  friend int Compare(const IndexExpr& a, const IndexExpr& b);
  friend bool operator==(const IndexExpr& a, const IndexExpr& b) { return Compare(a, b) == 0; }

  size_t Hash() const;

  template <typename H>
  friend H AbslHashValue(H state, const IndexExpr& expr) {
    return H::combine(std::move(state), expr.Hash());
  }

 private:
  friend class IndexRules;

  int64_t constant_;
  absl::InlinedVector<Term, 2> terms_;  // Sorted by atom; no coefficient is 0.
};

struct IndexAtom {
  enum class Kind : uint8_t { kVariable, kValue, kDiv, kMod, kWithin };

  bool is_leaf() const { return kind == Kind::kVariable || kind == Kind::kValue; }

  Kind kind;
  int64_t parameter;  // A leaf's id; otherwise the divisor, modulus or extent.
  Range range;
  IndexExpr operand;  // Never negative under kDiv and kMod, so truncating division will do.

  // Summaries of the whole subtree.
  VariableSet variables = 0;
  bool has_values = false;
  int64_t size = 1;
  int64_t magnitude = 0;
  size_t hash = 0;
};

// A position in a tensor, one expression per axis.
using Coordinates = absl::InlinedVector<IndexExpr, 4>;

IndexExpr Dot(absl::Span<const IndexExpr> coordinates, absl::Span<const int64_t> strides);

// Between coordinates and their row-major position. A position past either end shows as such in
// the outermost coordinate.
IndexExpr Linearize(absl::Span<const IndexExpr> coordinates, absl::Span<const int64_t> dims);
Coordinates Delinearize(const IndexExpr& position, absl::Span<const int64_t> dims);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_INDEX_INDEX_EXPR_H_

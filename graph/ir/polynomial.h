#ifndef FUSEGRAPH_GRAPH_IR_POLYNOMIAL_H_
#define FUSEGRAPH_GRAPH_IR_POLYNOMIAL_H_

// What a `Dim` is made of: a polynomial whose variables are named dims, and the quotients,
// remainders and extremes that do not simplify. Its form is canonical, so its text identifies it.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/dim.h"

namespace fusegraph::ir {

struct DimAtom {
  // What overflows, divides by 0 or grows too long is undefined, as is all that is made from it.
  enum class Kind : uint8_t { kName, kDiv, kMod, kMin, kMax, kUndefined };

  Kind kind;
  NamedDim named;
  Dim left;
  Dim right;
  DimBounds range;
  std::string text;
};

struct Monomial {
  int64_t coefficient;
  std::vector<std::shared_ptr<const DimAtom>> factors;  // Sorted by their text.
};

struct Polynomial {
  std::vector<Monomial> terms;  // In graded lexicographic order, so a constant comes last.
  DimBounds range;
  std::string text;
};

class DimAlgebra {
 public:
  // A dim with one possible size is that integer.
  static Dim Named(const NamedDim& dim);

  static Dim Sum(const Dim& a, const Dim& b);
  static Dim Product(const Dim& a, const Dim& b);
  static Dim Quotient(const Dim& a, const Dim& b);
  static Dim Remainder(const Dim& a, const Dim& b);
  static Dim Extreme(DimAtom::Kind kind, const Dim& a, const Dim& b);
  static Dim Apply(DimAtom::Kind kind, const Dim& left, const Dim& right);

  // a / b, if that leaves no remainder whatever the sizes.
  static std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b);

  // The greatest integer that divides all the coefficients.
  static int64_t Content(const Dim& dim);

  // Whether a <= b can be shown for all sizes.
  static bool IsAtMost(const Dim& a, const Dim& b);

  static bool IsDefined(const Dim& dim);

  // Null unless `dim` is a name and nothing more.
  static const NamedDim* AsName(const Dim& dim);

  static void ForEachName(const Dim& dim, absl::FunctionRef<void(const NamedDim&)> visit);

  // Replaces each name, and simplifies.
  static Dim Substitute(const Dim& dim, absl::FunctionRef<Dim(const NamedDim&)> replace);

  static std::vector<Monomial> TermsOf(const Dim& dim);

  // A name as text shows it: quoted, unless it is an identifier.
  static std::string Spelled(std::string_view name);

 private:
  static Dim FromTerms(std::vector<Monomial> terms);
  static Dim FromAtom(DimAtom atom);
  static Dim Undefined();
  static Dim Unsimplified(DimAtom::Kind kind, const Dim& left, const Dim& right);
  static Dim QuotientByInteger(const Dim& a, int64_t divisor);
  static bool IsNeverPositive(const Dim& dim, int depth);
};

inline Dim CeilDiv(const Dim& n, const Dim& divisor) { return (n + divisor - 1) / divisor; }

inline Dim Clamp(const Dim& n, const Dim& low, const Dim& high) {
  return Dim::Min(Dim::Max(n, low), high);
}

// 1 if a < b, else 0.
inline Dim IsLess(const Dim& a, const Dim& b) { return Clamp(b - a, 0, 1); }

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_POLYNOMIAL_H_

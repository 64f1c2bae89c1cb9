// The rewrite rules of the index algebra: how atoms are made, and when they can be avoided.

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/hash/hash.h"
#include "fusegraph/planner/index/index_expr.h"

namespace fusegraph::planner {
namespace {

using AtomKind = IndexAtom::Kind;
using Term = IndexExpr::Term;

int64_t FloorDiv(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

// A rule that takes an operand out of its atom multiplies numbers that never met before. It applies
// only where the product leaves as much room in 64 bits as a tensor's own positions do.
bool ProductFits(int64_t a, int64_t b) { return std::abs(a) <= (int64_t{1} << 52) / std::abs(b); }

// The one value of a / divisor, if it has only one.
std::optional<int64_t> SoleQuotient(const IndexExpr& a, int64_t divisor) {
  const Range range = a.range();
  const int64_t quotient = FloorDiv(range.min, divisor);
  return quotient == FloorDiv(range.max, divisor) ? std::optional(quotient) : std::nullopt;
}

}  // namespace

class IndexRules {
 public:
  // An expression taken apart as high * radix + low.
  struct Digits {
    int64_t radix;
    IndexExpr high;
    IndexExpr low;
  };

  static IndexExpr Of(const Term& term) {
    IndexExpr expr;
    expr.terms_.push_back(term);
    return expr;
  }

  static IndexExpr MakeAtom(AtomKind kind, int64_t parameter, Range range, IndexExpr operand = {}) {
    if (range.min == range.max) return range.min;
    return Of({1, NewAtom(kind, parameter, range, std::move(operand))});
  }

  static std::shared_ptr<const IndexAtom> NewAtom(AtomKind kind, int64_t parameter, Range range,
                                                  IndexExpr operand) {
    IndexAtom atom{.kind = kind, .parameter = parameter, .range = range};
    atom.variables =
        kind == AtomKind::kVariable ? Only(static_cast<int>(parameter)) : operand.variables();
    atom.has_values = kind == AtomKind::kValue || operand.has_values();
    atom.size = 1 + operand.size();
    atom.magnitude = std::max(operand.magnitude(), parameter);
    atom.hash = absl::HashOf(kind, parameter, operand);
    atom.operand = std::move(operand);
    return std::make_shared<const IndexAtom>(std::move(atom));
  }

  // Moves the terms that `radix` divides into `high`, and as much of the constant as leaves the
  // least value of `low` in [0, radix).
  static Digits Separate(const IndexExpr& a, int64_t radix) {
    Digits digits{.radix = radix, .low = a.constant_};
    for (const auto& [coefficient, atom] : a.terms_) {
      if (coefficient % radix == 0) {
        digits.high.terms_.push_back({coefficient / radix, atom});
      } else {
        digits.low.terms_.push_back({coefficient, atom});
      }
    }
    digits.high.constant_ = FloorDiv(digits.low.range().min, radix);
    digits.low.constant_ -= digits.high.constant_ * radix;
    return digits;
  }

  // Finds the largest radix above 1 that divides `n` and leaves `low` a true digit, below it.
  static std::optional<Digits> SplitOffDigit(const IndexExpr& a, int64_t n) {
    absl::InlinedVector<int64_t, 8> coefficients;
    for (const Term& term : a.terms_) coefficients.push_back(std::abs(term.coefficient));
    absl::c_sort(coefficients, std::greater());
    int64_t radix = n;
    for (const int64_t coefficient : coefficients) {
      radix = std::gcd(radix, coefficient);
      if (radix == 1) break;
      Digits digits = Separate(a, radix);
      if (digits.low.range().max < radix) return digits;
    }
    return std::nullopt;
  }

  static IndexExpr Divide(const IndexExpr& a, int64_t divisor) {
    if (const auto quotient = SoleQuotient(a, divisor)) return *quotient;
    const auto [_, high, low] = Separate(a, divisor);
    if (low.range().max < divisor) return high;
    if (const auto digits = SplitOffDigit(low, divisor)) {
      return high + digits->high / (divisor / digits->radix);
    }
    if (low.terms_.size() == 1 && low.terms_[0].coefficient == 1) {
      const IndexAtom& inner = *low.terms_[0].atom;
      if (inner.kind == AtomKind::kDiv && ProductFits(inner.parameter, divisor)) {
        return high +
               (inner.operand + low.constant_ * inner.parameter) / (inner.parameter * divisor);
      }
      if (inner.kind == AtomKind::kMod && low.constant_ == 0 && inner.parameter % divisor == 0) {
        return high + inner.operand / divisor % (inner.parameter / divisor);
      }
    }
    return high + MakeAtom(AtomKind::kDiv, divisor, {0, low.range().max / divisor}, low);
  }

  static IndexExpr Remainder(const IndexExpr& a, int64_t modulus) {
    if (const auto quotient = SoleQuotient(a, modulus)) return a - *quotient * modulus;
    IndexExpr low = Separate(a, modulus).low;
    if (low.range().max < modulus) return low;
    if (const auto digits = SplitOffDigit(low, modulus)) {
      return digits->high % (modulus / digits->radix) * digits->radix + digits->low;
    }
    // An inner remainder drops only multiples of the outer modulus.
    for (const Term& term : low.terms_) {
      const IndexAtom& inner = *term.atom;
      if (inner.kind == AtomKind::kMod && term.coefficient * inner.parameter % modulus == 0 &&
          ProductFits(inner.operand.magnitude(), term.coefficient)) {
        return (low - Of(term) + inner.operand * term.coefficient) % modulus;
      }
    }
    return MakeAtom(AtomKind::kMod, modulus, {0, modulus - 1}, low);
  }

  // `sum` with its remainder `term` joined to the next higher digit, if `sum` holds that.
  static std::optional<IndexExpr> JoinWithHigherDigit(const IndexExpr& sum, const Term& term) {
    const IndexExpr& number = term.atom->operand;
    const int64_t radix = term.atom->parameter;
    const int64_t weight = term.coefficient * radix;
    std::optional<IndexExpr> higher;
    for (const Term& other : sum.terms_) {
      if (other.coefficient != weight || other.atom->is_leaf()) continue;
      if (!higher) higher = number / radix;
      const int64_t modulus = other.atom->parameter;
      const bool wraps = other.atom->kind == AtomKind::kMod;
      if (!wraps && !ProductFits(number.magnitude(), term.coefficient)) continue;
      const IndexExpr digit = wraps ? *higher % modulus : *higher;
      const IndexExpr whole = wraps ? number % (radix * modulus) : number;
      // An identity whatever `other` is, and a gain when the digit cancels against it.
      IndexExpr joined = sum - Of(term) - digit * weight + whole * term.coefficient;
      if (joined.size() < sum.size()) return joined;
    }
    return std::nullopt;
  }
};

IndexExpr IndexExpr::Variable(int id, int64_t extent) {
  return IndexRules::MakeAtom(AtomKind::kVariable, id, {0, extent - 1});
}

IndexExpr IndexExpr::Value(int id, Range range) {
  return IndexRules::MakeAtom(AtomKind::kValue, id, range);
}

IndexExpr operator/(const IndexExpr& a, int64_t divisor) {
  return divisor == 1 ? a : IndexRules::Divide(a, divisor);
}

IndexExpr operator%(const IndexExpr& a, int64_t modulus) {
  return modulus == 1 ? 0 : IndexRules::Remainder(a, modulus);
}

IndexExpr Within(const IndexExpr& a, int64_t extent) {
  const Range range = a.range();
  if (range.min >= 0 && range.max < extent) return 1;
  if (range.max < 0 || range.min >= extent) return 0;
  if (const auto digits = IndexRules::SplitOffDigit(a, extent)) {
    return Within(digits->high, extent / digits->radix);
  }
  return IndexRules::MakeAtom(AtomKind::kWithin, extent, {0, 1}, a);
}

IndexExpr IndexExpr::Verbatim(int64_t constant,
                              absl::Span<const std::pair<int64_t, IndexAtom>> terms) {
  IndexExpr sum = constant;
  for (const auto& [coefficient, atom] : terms) {
    sum.terms_.push_back(
        {coefficient, IndexRules::NewAtom(atom.kind, atom.parameter, atom.range, atom.operand)});
  }
  return sum;
}

IndexExpr IndexExpr::Recombined() const {
  for (const Term& term : terms_) {
    if (term.atom->kind != AtomKind::kMod) continue;
    if (const auto joined = IndexRules::JoinWithHigherDigit(*this, term)) {
      return joined->Recombined();
    }
  }
  return *this;
}

}  // namespace fusegraph::planner

#include "fusegraph/graph/ir/polynomial.h"

#include <algorithm>
#include <compare>
#include <iterator>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fusegraph::ir {
namespace {

using Kind = DimAtom::Kind;
using Factor = std::shared_ptr<const DimAtom>;
using Factors = std::vector<Factor>;

// These bound the time and the stack that one operation takes.
constexpr size_t kLongestText = 8192;
constexpr size_t kMostTerms = 64;

// Leaves out the one integer that cannot be negated.
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();
constexpr DimBounds kAnything = {-kGreatest, kGreatest};

bool Fits(absl::int128 n) { return -kGreatest <= n && n <= kGreatest; }

// Sound for bounds, since a term beyond these is undefined.
int64_t Saturated(absl::int128 n) {
  return static_cast<int64_t>(std::clamp<absl::int128>(n, -kGreatest, kGreatest));
}

absl::int128 FloorDiv(absl::int128 a, absl::int128 b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// The range of an operation that is monotonic in each operand.
DimBounds AtCorners(DimBounds a, DimBounds b, auto operation) {
  const auto [least, greatest] = std::minmax({operation(a.min, b.min), operation(a.min, b.max),
                                              operation(a.max, b.min), operation(a.max, b.max)});
  return {Saturated(least), Saturated(greatest)};
}

DimBounds RangeOf(const Dim& dim) { return {dim.min(), dim.max()}; }

DimBounds RangeOf(Kind kind, DimBounds a, DimBounds b) {
  if (kind == Kind::kMin) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (kind == Kind::kMax) return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (b.min < 0 || b.max < 1) return kAnything;
  if (kind == Kind::kDiv) return AtCorners(a, {std::max<int64_t>(b.min, 1), b.max}, FloorDiv);
  return {0, a.min >= 0 ? std::min(a.max, b.max - 1) : b.max - 1};
}

DimBounds RangeOf(const Monomial& term) {
  DimBounds range = {term.coefficient, term.coefficient};
  for (const Factor& factor : term.factors) {
    range = AtCorners(range, factor->range, std::multiplies<absl::int128>());
  }
  return range;
}

bool ByText(const Factor& a, const Factor& b) { return a->text < b->text; }

bool Leads(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, ByText);
}

std::optional<Monomial> Divided(const Monomial& a, const Monomial& b) {
  if (a.coefficient % b.coefficient != 0 || !std::ranges::includes(a.factors, b.factors, ByText)) {
    return std::nullopt;
  }
  Monomial quotient{a.coefficient / b.coefficient};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), ByText);
  return quotient;
}

Monomial CommonDivisor(Monomial a, const Monomial& b) {
  Factors shared;
  std::ranges::set_intersection(a.factors, b.factors, std::back_inserter(shared), ByText);
  return {std::gcd(a.coefficient, b.coefficient), std::move(shared)};
}

bool IsInfix(const DimAtom& atom) { return atom.kind == Kind::kDiv || atom.kind == Kind::kMod; }

std::string TextOf(const std::vector<Monomial>& terms) {
  std::string text;
  for (const auto& [coefficient, factors] : terms) {
    std::vector<std::string> parts;
    if (std::abs(coefficient) != 1 || factors.empty()) {
      parts.push_back(absl::StrCat(std::abs(coefficient)));
    }
    for (const Factor& factor : factors) {
      const bool is_alone = factors.size() == 1 && coefficient == 1;
      parts.push_back(IsInfix(*factor) && !is_alone ? absl::StrCat("(", factor->text, ")")
                                                    : factor->text);
    }
    absl::StrAppend(&text,
                    text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + "),
                    absl::StrJoin(parts, " * "));
  }
  return text;
}

std::string Enclosed(const Dim& dim) {
  const bool is_word = dim.known() || DimAlgebra::AsName(dim) != nullptr;
  return is_word ? dim.ToString() : absl::StrCat("(", dim, ")");
}

// The atom that `term` is a multiple of, if it has just one.
const DimAtom* LoneAtom(const Monomial& term) {
  return term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

}  // namespace

std::string DimAlgebra::Spelled(std::string_view name) {
  const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const bool is_identifier =
      !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_letter);
  return is_identifier ? std::string(name) : absl::StrCat("'", absl::Utf8SafeCEscape(name), "'");
}

Dim DimAlgebra::Named(const NamedDim& dim) {
  return FromAtom({Kind::kName, dim, {}, {}, dim.bounds, Spelled(dim.name)});
}

Dim DimAlgebra::Undefined() {
  const auto atom = std::make_shared<const DimAtom>(
      DimAtom{.kind = Kind::kUndefined, .range = kAnything, .text = "<undefined>"});
  Dim dim;
  dim.polynomial_ =
      std::make_shared<const Polynomial>(Polynomial{{{1, {atom}}}, kAnything, atom->text});
  return dim;
}

bool DimAlgebra::IsDefined(const Dim& dim) {
  return dim.known() || dim.polynomial_->terms[0].factors[0]->kind != Kind::kUndefined;
}

Dim DimAlgebra::FromAtom(DimAtom atom) {
  if (atom.range.min == atom.range.max) return atom.range.min;
  return FromTerms({{1, {std::make_shared<const DimAtom>(std::move(atom))}}});
}

Dim DimAlgebra::FromTerms(std::vector<Monomial> terms) {
  std::ranges::sort(terms, Leads);
  Polynomial sum{.range = {0, 0}};
  for (auto first = terms.begin(); first != terms.end();) {
    absl::int128 coefficient = 0;
    auto next = first;
    for (; next != terms.end() && !Leads(*first, *next); ++next) coefficient += next->coefficient;
    if (!Fits(coefficient)) return Undefined();
    if (coefficient != 0) {
      sum.terms.push_back({static_cast<int64_t>(coefficient), std::move(first->factors)});
      sum.range = AtCorners(sum.range, RangeOf(sum.terms.back()), std::plus<absl::int128>());
    }
    first = next;
  }
  if (sum.terms.empty() || sum.terms[0].factors.empty()) return sum.range.min;
  sum.text = TextOf(sum.terms);
  if (sum.terms.size() > kMostTerms || sum.text.size() > kLongestText) return Undefined();
  Dim dim;
  dim.polynomial_ = std::make_shared<const Polynomial>(std::move(sum));
  return dim;
}

std::vector<Monomial> DimAlgebra::TermsOf(const Dim& dim) {
  if (dim.polynomial_ != nullptr) return dim.polynomial_->terms;
  return dim.size_ == 0 ? std::vector<Monomial>{} : std::vector<Monomial>{{dim.size_}};
}

Dim DimAlgebra::Sum(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) {
    const absl::int128 sum = absl::int128(a.size_) + b.size_;
    return Fits(sum) ? Dim(static_cast<int64_t>(sum)) : Undefined();
  }
  if (!IsDefined(a) || b == 0) return a;
  if (!IsDefined(b) || a == 0) return b;
  std::vector<Monomial> terms = TermsOf(a);
  std::ranges::move(TermsOf(b), std::back_inserter(terms));
  return FromTerms(std::move(terms));
}

Dim DimAlgebra::Product(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) {
    const absl::int128 product = absl::int128(a.size_) * b.size_;
    return Fits(product) ? Dim(static_cast<int64_t>(product)) : Undefined();
  }
  if (!IsDefined(a) || b == 1) return a;
  if (!IsDefined(b) || a == 1) return b;
  std::vector<Monomial> terms;
  for (const Monomial& x : TermsOf(a)) {
    for (const Monomial& y : TermsOf(b)) {
      const absl::int128 coefficient = absl::int128(x.coefficient) * y.coefficient;
      if (!Fits(coefficient)) return Undefined();
      Monomial& term = terms.emplace_back(Monomial{static_cast<int64_t>(coefficient)});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), ByText);
    }
  }
  return FromTerms(std::move(terms));
}

Dim DimAlgebra::Unsimplified(Kind kind, const Dim& left, const Dim& right) {
  DimAtom atom{kind, {}, left, right, RangeOf(kind, RangeOf(left), RangeOf(right))};
  atom.text =
      IsInfix(atom)
          ? absl::StrCat(Enclosed(left), kind == Kind::kDiv ? " / " : " % ", Enclosed(right))
          : absl::StrCat(kind == Kind::kMin ? "min(" : "max(", left, ", ", right, ")");
  return FromAtom(std::move(atom));
}

// Long division.
std::optional<Dim> DimAlgebra::ExactQuotient(const Dim& a, const Dim& b) {
  if (b == 0 || !IsDefined(a + b)) return std::nullopt;
  const Monomial leader = TermsOf(b)[0];
  Dim quotient = 0;
  for (Dim rest = a; rest != 0;) {
    const std::optional<Monomial> next = Divided(TermsOf(rest)[0], leader);
    if (!next || !IsDefined(rest + quotient)) return std::nullopt;
    const Dim part = FromTerms({*next});
    quotient = quotient + part;
    rest = rest - part * b;
  }
  return quotient;
}

int64_t DimAlgebra::Content(const Dim& dim) {
  int64_t content = 0;
  for (const Monomial& term : TermsOf(dim)) content = std::gcd(content, term.coefficient);
  return content;
}

Dim DimAlgebra::Quotient(const Dim& a, const Dim& b) {
  if (b == 0 || !IsDefined(a) || !IsDefined(b) || !Fits(a.size_) || !Fits(b.size_)) {
    return Undefined();
  }
  if (a.known() && b.known()) return static_cast<int64_t>(FloorDiv(a.size_, b.size_));
  if (b.max() < 0) return Quotient(-a, -b);
  if (b.known()) return QuotientByInteger(a, b.size_);
  if (const std::optional<Dim> exact = ExactQuotient(a, b)) return *exact;

  Monomial common = TermsOf(b)[0];
  for (const Dim* side : {&a, &b}) {
    for (const Monomial& term : TermsOf(*side)) common = CommonDivisor(std::move(common), term);
  }
  const Dim factor = FromTerms({common});
  if (factor == 1) return Unsimplified(Kind::kDiv, a, b);
  return *ExactQuotient(a, factor) / *ExactQuotient(b, factor);
}

Dim DimAlgebra::QuotientByInteger(const Dim& a, int64_t divisor) {
  std::vector<Monomial> wholes;
  std::vector<Monomial> parts;
  int64_t constant = 0;
  for (Monomial& term : TermsOf(a)) {
    if (term.factors.empty()) {
      constant = term.coefficient;
    } else if (term.coefficient % divisor == 0) {
      wholes.push_back({term.coefficient / divisor, std::move(term.factors)});
    } else {
      parts.push_back(std::move(term));
    }
  }
  Dim whole = FromTerms(std::move(wholes)) + Dim(constant) / divisor;
  const Dim left_over = Dim(constant) % divisor;
  if (parts.empty()) return whole;

  // (x / m + c) / n is (x + c m) / (m n), which keeps a chain of strided windows short.
  const DimAtom* inner =
      parts.size() == 1 && parts[0].coefficient == 1 ? LoneAtom(parts[0]) : nullptr;
  if (inner != nullptr && inner->kind == Kind::kDiv && inner->right.known() > 0) {
    return whole + (inner->left + left_over * inner->right) / (inner->right * divisor);
  }
  const Dim part = FromTerms(std::move(parts));
  const int64_t common = std::gcd(Content(part), divisor);
  return whole + Unsimplified(Kind::kDiv, *ExactQuotient(part, common) + left_over / common,
                              divisor / common);
}

Dim DimAlgebra::Remainder(const Dim& a, const Dim& b) {
  Dim quotient = a / b;
  if (!IsDefined(quotient)) return quotient;
  if (a.known() && b.known()) {
    return static_cast<int64_t>(a.size_ - absl::int128(quotient.size_) * b.size_);
  }
  if (quotient.known() || ExactQuotient(a, b)) return a - quotient * b;
  std::vector<Monomial> terms = TermsOf(a);
  if (b.known() > 0) {
    for (Monomial& term : terms) term.coefficient = (Dim(term.coefficient) % b).size_;
  }
  const Dim reduced = FromTerms(std::move(terms));
  return reduced.known() && b.known() ? reduced : Unsimplified(Kind::kMod, reduced, b);
}

bool DimAlgebra::IsNeverPositive(const Dim& dim, int depth) {
  if (dim.max() <= 0) return true;
  if (depth == 0 || dim.known()) return false;
  // A minimum is at most either operand, and a maximum at least.
  for (const Monomial& term : dim.polynomial_->terms) {
    const DimAtom* atom = LoneAtom(term);
    if (atom == nullptr || atom->kind != (term.coefficient > 0 ? Kind::kMin : Kind::kMax)) continue;
    const Dim others = dim - FromTerms({term});
    return IsNeverPositive(others + atom->left * term.coefficient, depth - 1) ||
           IsNeverPositive(others + atom->right * term.coefficient, depth - 1);
  }
  return false;
}

bool DimAlgebra::IsAtMost(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return a.size_ <= b.size_;
  if (!IsDefined(a) || !IsDefined(b)) return false;
  return a.max() <= b.min() || IsNeverPositive(a - b, /*depth=*/3);
}

Dim DimAlgebra::Extreme(Kind kind, const Dim& a, const Dim& b) {
  if (!IsDefined(a) || !IsDefined(b)) return Undefined();
  if (IsAtMost(a, b)) return kind == Kind::kMin ? a : b;
  if (IsAtMost(b, a)) return kind == Kind::kMin ? b : a;
  return a.ToString() > b.ToString() ? Unsimplified(kind, a, b) : Unsimplified(kind, b, a);
}

Dim DimAlgebra::Apply(Kind kind, const Dim& left, const Dim& right) {
  if (kind == Kind::kDiv) return left / right;
  if (kind == Kind::kMod) return left % right;
  return kind == Kind::kMin || kind == Kind::kMax ? Extreme(kind, left, right) : Undefined();
}

const NamedDim* DimAlgebra::AsName(const Dim& dim) {
  if (dim.known() || dim.polynomial_->terms.size() > 1) return nullptr;
  const Monomial& term = dim.polynomial_->terms[0];
  const DimAtom* atom = term.coefficient == 1 ? LoneAtom(term) : nullptr;
  return atom != nullptr && atom->kind == Kind::kName ? &atom->named : nullptr;
}

void DimAlgebra::ForEachName(const Dim& dim, absl::FunctionRef<void(const NamedDim&)> visit) {
  if (dim.known()) return;
  for (const Monomial& term : dim.polynomial_->terms) {
    for (const Factor& factor : term.factors) {
      if (factor->kind == Kind::kName) visit(factor->named);
      ForEachName(factor->left, visit);
      ForEachName(factor->right, visit);
    }
  }
}

Dim DimAlgebra::Substitute(const Dim& dim, absl::FunctionRef<Dim(const NamedDim&)> replace) {
  if (dim.known()) return dim;
  Dim sum = 0;
  for (const Monomial& term : dim.polynomial_->terms) {
    Dim product = term.coefficient;
    for (const Factor& factor : term.factors) {
      product = product * (factor->kind == Kind::kName
                               ? replace(factor->named)
                               : Apply(factor->kind, Substitute(factor->left, replace),
                                       Substitute(factor->right, replace)));
    }
    sum = sum + product;
  }
  return sum;
}

}  // namespace fusegraph::ir

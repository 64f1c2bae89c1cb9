#include "fusegraph/planner/pad/axis_layout.h"

#include <algorithm>
#include <numeric>

#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph::planner {
namespace {

using ir::DimAlgebra;

// Deals a source's digits out to axes, from the innermost on.
class Dealer {
 public:
  explicit Dealer(const AxisLayout& source)
      : digits_(source.digits().begin(), source.digits().end()),
        runs_(digits_.size(), 1),
        left_(digits_.size()) {}

  std::optional<AxisLayout> Take(Dim wanted) {
    std::vector<Digit> taken;
    while (wanted != 1) {
      if (left_ == 0) return std::nullopt;
      Digit& digit = digits_[left_ - 1];
      if (const std::optional<Dim> rest = DimAlgebra::ExactQuotient(wanted, digit.extent)) {
        taken.push_back(digits_[--left_]);
        wanted = *rest;
        continue;
      }
      int64_t run = std::gcd(DimAlgebra::Content(wanted), DimAlgebra::Content(digit.extent));
      if (run == 1) {
        // Splitting h into h / w and w can only lose elements, and a reshape may lose none. So if
        // all else matches, w divides h.
        if (!wanted.known() || digit.extent.known()) return std::nullopt;
        run = *wanted.known();
        has_rounded_ = true;
      }
      if (digit.padded < run) return std::nullopt;
      digit = {digit.extent / run, digit.padded / run};
      runs_[left_ - 1] *= run;
      taken.push_back({run, run});
      wanted = *DimAlgebra::ExactQuotient(wanted, run);
      if (digit.extent == 1 && digit.padded == 1) --left_;
    }
    AxisLayout axis;
    for (auto digit = taken.rbegin(); digit != taken.rend(); ++digit) axis.Append(*digit);
    return axis;
  }

  // What is left has as many elements as the last axis, however that is spelled.
  std::optional<AxisLayout> TakeLast(const Dim& wanted) {
    if (has_rounded_) {
      std::optional<AxisLayout> axis = Take(wanted);
      return left_ == 0 ? axis : std::nullopt;
    }
    AxisLayout axis;
    for (size_t i = 0; i < left_; ++i) axis.Append(digits_[i]);
    return axis;
  }

  Dims Kept() const {
    Dims kept(digits_.size());
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = digits_[i].padded * runs_[i];
    return kept;
  }

 private:
  std::vector<Digit> digits_;
  Dims runs_;  // That have been split off each.
  size_t left_;
  bool has_rounded_ = false;
};

}  // namespace

AxisLayout AxisLayout::Plain(const Dim& extent) {
  return Plain(extent, std::max<int64_t>(extent.max(), 0));
}

AxisLayout AxisLayout::Plain(const Dim& extent, int64_t padded) {
  AxisLayout layout;
  layout.Append({extent, padded});
  return layout;
}

AxisLayout AxisLayout::Joined(absl::Span<const AxisLayout> axes) {
  AxisLayout joined;
  for (const AxisLayout& axis : axes) {
    for (const Digit& digit : axis.digits_) joined.Append(digit);
  }
  return joined;
}

void AxisLayout::Append(const Digit& digit) {
  if (digit.is_whole() && !digits_.empty()) {
    digits_.back() = {digits_.back().extent * digit.extent, digits_.back().padded * digit.padded};
  } else if (!digit.is_whole() || digit.padded != 1) {
    digits_.push_back(digit);
  }
}

Dim AxisLayout::extent() const {
  Dim product = 1;
  for (const Digit& digit : digits_) product = product * digit.extent;
  return product;
}

int64_t AxisLayout::padded() const {
  int64_t product = 1;
  for (const Digit& digit : digits_) product *= digit.padded;
  return product;
}

int64_t AxisLayout::run() const {
  if (digits_.empty()) return 1;
  return std::max<int64_t>(
      std::gcd(DimAlgebra::Content(digits_.back().extent), digits_.back().padded), 1);
}

AxisLayout AxisLayout::OfRuns(int64_t length) const {
  AxisLayout runs;
  for (const Digit& digit : digits_) {
    const int64_t divisor = &digit == &digits_.back() ? length : 1;
    runs.Append({digit.extent / divisor, digit.padded / divisor});
  }
  return runs;
}

bool AxisLayout::Matches(const AxisLayout& other) const {
  const auto inner = [](const AxisLayout& axis) {
    return axis.digits().subspan(axis.digits_.empty() ? 0 : 1);
  };
  const auto same = [](const Digit& a, const Digit& b) {
    return a.extent == b.extent && a.padded == b.padded;
  };
  return padded() == other.padded() && std::ranges::equal(inner(*this), inner(other), same);
}

std::optional<Regrouping> Regroup(const AxisLayout& source, const Shape& shape) {
  if (shape.empty()) return source.is_whole() ? std::optional(Regrouping{}) : std::nullopt;
  const size_t last = std::min<size_t>(
      std::ranges::find_if(shape, [](const Dim& dim) { return dim != 1; }) - shape.begin(),
      shape.size() - 1);
  Dealer dealer(source);
  std::vector<AxisLayout> axes(shape.size());
  for (size_t axis = shape.size(); axis-- > last;) {
    const auto layout = axis == last ? dealer.TakeLast(shape[axis]) : dealer.Take(shape[axis]);
    if (!layout) return std::nullopt;
    axes[axis] = *layout;
  }
  return Regrouping{std::move(axes), dealer.Kept()};
}

}  // namespace fusegraph::planner

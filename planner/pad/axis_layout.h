#ifndef FUSEGRAPH_PLANNER_PAD_AXIS_LAYOUT_H_
#define FUSEGRAPH_PLANNER_PAD_AXIS_LAYOUT_H_

// Where an axis's true elements lie among its padded ones.
//
// An axis that a reshape made of several keeps their padding inside it, so that the reshape stays a
// view. Its coordinate is then a number of several digits, each with a true extent and a padded
// one.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "fusegraph/graph/dim.h"

namespace fusegraph::planner {

struct Digit {
  bool is_whole() const { return extent == padded; }

  Dim extent;
  int64_t padded;
};

class AxisLayout {
 public:
  // The true elements come first.
  static AxisLayout Plain(const Dim& extent);
  static AxisLayout Plain(const Dim& extent, int64_t padded);

  // Of the axis that `axes` flatten to.
  static AxisLayout Joined(absl::Span<const AxisLayout> axes);

  // Adds an innermost digit.
  void Append(const Digit& digit);

  // Outermost first. Only the first can be whole, since any other joins the one before it.
  absl::Span<const Digit> digits() const { return digits_; }

  Dim extent() const;
  int64_t padded() const;
  bool is_plain() const { return digits_.size() <= 1; }
  bool is_whole() const { return is_plain() && extent() == padded(); }

  // Elements come in runs of this many that are all true or all padding.
  int64_t run() const;

  // The layout of runs of `length`, which divides `run()`.
  AxisLayout OfRuns(int64_t length) const;

  // Whether both put each element in the same place, given that their extents are equal.
  bool Matches(const AxisLayout& other) const;

 private:
  absl::InlinedVector<Digit, 2> digits_;
};

// A reshape that moves no element.
struct Regrouping {
  std::vector<AxisLayout> axes;
  Dims kept;  // Of each digit of the source. Padding that does not divide is cut off first.
};

// Nothing if `shape` cuts across the padding of `source`, which has as many true elements.
std::optional<Regrouping> Regroup(const AxisLayout& source, const Shape& shape);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_AXIS_LAYOUT_H_

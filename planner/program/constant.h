#ifndef FUSEGRAPH_PLANNER_PROGRAM_CONSTANT_H_
#define FUSEGRAPH_PLANNER_PROGRAM_CONSTANT_H_

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"

namespace fusegraph::planner {

// A dense tensor that is on the device before the first launch.
struct Constant {
  // Constants with equal keys hold the same bytes for as long as both their programs live, which
  // is what lets executables share them.
  using Key = absl::uint128;

  // Computed once, by a graph whose arguments are `sources` and then the result.
  struct Derived {
    Graph recipe;
    Key form;  // Equal for recipes that differ in their sources alone.
    std::vector<int> sources;
  };

  // The weights of the library call in `step`, in the library's own layout.
  struct Packed {
    int step;
    int source;
    int64_t offset_bytes;
    Key form;  // Equal for layouts that differ in their sources alone.
  };

  static Key KeyOf(const Array& array);
  static Key KeyOf(std::string_view form);
  static Key KeyOf(Key form, absl::Span<const Key> sources);

  Key form() const;  // Not of an array.
  absl::Span<const int> sources() const;

  std::variant<Array, Derived, Packed> origin;
  Key key;
  int64_t size_bytes;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_CONSTANT_H_

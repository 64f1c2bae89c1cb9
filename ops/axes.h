#ifndef FUSEGRAPH_OPS_AXES_H_
#define FUSEGRAPH_OPS_AXES_H_

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace fusegraph {

// A set of axes, such as {0, 2} or {-1}. Here and in every op, a negative axis counts from the end.
// An empty list is no axes, never all of them.
class Axes {
 public:
  Axes(std::initializer_list<int> axes) : list_(axes) {}
  Axes(std::vector<int> axes) : list_(std::move(axes)) {}

  static Axes All() { return Axes(std::nullopt); }

  // As given; nothing for `All()`.
  const std::optional<std::vector<int>>& list() const { return list_; }

 private:
  explicit Axes(std::nullopt_t) {}

  std::optional<std::vector<int>> list_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_AXES_H_

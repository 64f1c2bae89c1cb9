#include "fusegraph/graph/ir/node.h"

#include <algorithm>
#include <memory>
#include <variant>

namespace fusegraph::ir {

void Node::SetNumbers(const Dims& numbers) {
  if (numbers.empty()) return;
  std::visit(Overloaded{[&](View& view) { view.starts = numbers; },
                        [&](BoundsCheck& check) {
                          check.min = numbers.front();
                          check.max = numbers.back();
                        },
                        [&](Opaque& opaque) {
                          if (opaque.call->scalars == numbers) return;
                          OpaqueCall call = *opaque.call;
                          call.scalars = numbers;
                          opaque.call = std::make_shared<const OpaqueCall>(std::move(call));
                        },
                        [](auto&) {}},
             kind);
}

void Node::SetShape(const Shape& shape, const Shape& numbers) {
  dims.clear();
  dims.reserve(shape.size());
  for (const Dim& dim : shape) dims.push_back(std::min(dim.max(), kMaxInnerElements));
  const std::optional<Dims> known = numbers.known();
  if (known) SetNumbers(*known);
  const bool is_static =
      known && std::ranges::all_of(shape, [](const Dim& dim) { return dim.known().has_value(); });
  symbolic = is_static
                 ? nullptr
                 : std::make_shared<const Symbolic>(Symbolic{shape, known ? Shape() : numbers});
}

}  // namespace fusegraph::ir

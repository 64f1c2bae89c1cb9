#include "fusegraph/graph/ir/node.h"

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

}  // namespace fusegraph::ir

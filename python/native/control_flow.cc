// The ops that take functions, which the table of ops leaves out.

#include "fusegraph/ops/control_flow.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include "fusegraph/python/native/casters.h"
#include "fusegraph/python/native/errors.h"
#include "fusegraph/python/native/module.h"
#include "nanobind/stl/function.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/vector.h"

namespace fusegraph::python {

void DefineControlFlow(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  using Branch = std::function<Tensors()>;
  using Body = std::function<std::tuple<Tensors, Tensors, std::optional<Tensor>>(const Tensor&,
                                                                                 const Tensors&)>;

  module.def(
      "cond",
      [](const Operand& condition, const Branch& if_true, const Branch& if_false) {
        return Checked(If(condition, if_true, if_false), condition);
      },
      "condition"_a, "if_true"_a, "if_false"_a,
      R"(The list of tensors that `if_true` gives where `condition`, one bool, holds, and else that of
`if_false`. Both are called now, to declare ops, but only one branch runs.)");

  module.def(
      "loop",
      [](GraphBuilder& builder, const Tensors& initial, const Body& body, std::optional<Dim> count,
         std::optional<Tensor> condition, int64_t max_iterations) {
        const auto iterate = [&](const Tensor& iteration, const Tensors& carried) {
          return std::make_from_tuple<Iteration>(body(iteration, carried));
        };
        LoopResult result =
            Loop(builder, initial, iterate,
                 {std::move(count), std::move(condition), max_iterations}, Caller());
        Check(builder.TakeError());
        return std::pair(std::move(result.carried), std::move(result.stacked));
      },
      "builder"_a, "initial"_a, "body"_a, nb::kw_only(), "count"_a = nb::none(),
      "condition"_a = nb::none(), "max_iterations"_a = LoopOptions().max_iterations,
      R"(Repeats `body(iteration, carried)`, which returns the list of tensors to carry on, the list of
those to stack, and a bool that ends the loop if false, or None. Returns the last carried tensors
and the stacks.

Options:
    count: The most iterations.
    condition: One bool. There is no iteration if it is false.
    max_iterations: Bounds the memory of a loop without a count that stacks tensors.)");
}

}  // namespace fusegraph::python

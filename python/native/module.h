#ifndef FUSEGRAPH_PYTHON_NATIVE_MODULE_H_
#define FUSEGRAPH_PYTHON_NATIVE_MODULE_H_

// The parts of `fusegraph._native`, in the order in which they are defined.

#include "fusegraph/core.h"

#include <string>
#include <vector>
#include "fusegraph/python/native/casters.h"

namespace fusegraph::python {

void DefineTensors(nb::module_& module);
void DefineOps(nb::module_& module);  // Generated.
void DefineControlFlow(nb::module_& module);
void DefinePlans(nb::module_& module);
void DefineGraphs(nb::module_& module);
void DefineFunctions(nb::module_& module);

PlanOptions PlanOptionsFrom(Fusion fusion, std::vector<std::string> cuts,
                            const std::vector<std::string>& disabled);

// Sizes of named dims, given as keywords.
Sizes SizesFrom(const nb::kwargs& keywords);

// What `work` returns, with other threads running Python meanwhile.
auto WithoutGil(const auto& work) {
  const nb::gil_scoped_release release;
  return work();
}

}  // namespace fusegraph::python

#endif  // FUSEGRAPH_PYTHON_NATIVE_MODULE_H_

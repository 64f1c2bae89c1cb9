#include "fusegraph/python/native/module.h"

NB_MODULE(_native, module) {
  namespace python = fusegraph::python;
  module.attr("version") = fusegraph::kVersion;
  python::TranslateStatuses();
  python::DefineTensors(module);
  nanobind::module_ ops = module.def_submodule("ops", "Every op.");
  python::DefineOps(ops);
  python::DefineControlFlow(ops);
  python::DefinePlans(module);
  python::DefineGraphs(module);
  python::DefineFunctions(module);
}

// Plans and their reports.

#include <string>
#include <utility>

#include "fusegraph/io/report/report.h"
#include "fusegraph/python/native/module.h"

namespace fusegraph::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

std::string HtmlOf(const Plan& plan) {
  return WithoutGil([&] { return ToHtml(Describe(plan)).value(); });
}

// The report is a whole page with its own scripts and styles, so it gets a frame.
nb::str FramedHtmlOf(const Plan& plan) {
  const nb::str frame(
      R"(<iframe srcdoc="{}" sandbox="allow-scripts" width="100%" height="720"></iframe>)");
  return frame.format(nb::module_::import_("html").attr("escape")(HtmlOf(plan)));
}

}  // namespace

PlanOptions PlanOptionsFrom(Fusion fusion, std::vector<std::string> cuts,
                            const std::vector<std::string>& disabled) {
  PlanOptions options{fusion, std::move(cuts)};
  for (const std::string& name : disabled) {
    const std::optional<PlanFeature> feature = ParsePlanFeature(name);
    if (!feature) Raise(PyExc_ValueError, "the planner has no feature '", name, "'");
    options.disabled.push_back(*feature);
  }
  return options;
}

void DefinePlans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan",
                   "Kernels, their order and their memory. It prints as a table, and a notebook "
                   "shows its HTML report.")
      .def_prop_ro("target", [](const Plan& plan) { return plan.target().name(); })
      .def_prop_ro("num_kernels", &Plan::num_kernels)
      .def_prop_ro("bytes_moved", &Plan::bytes_moved, "What one launch must read and write.")
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def(
          "to_text",
          [](const Plan& plan, bool verbose, bool source) {
            return ToText(Describe(plan), {verbose, source}).value();
          },
          nb::kw_only(), "verbose"_a = false, "source"_a = false,
          "A table of the steps; or all that is known of each, and its source.")
      .def("to_json", [](const Plan& plan) { return ToJson(Describe(plan)).value(); })
      .def("to_dot", [](const Plan& plan) { return ToDot(Describe(plan)).value(); })
      .def("to_html", &HtmlOf, "One page that needs no other file and no network.")
      .def("_repr_html_", &FramedHtmlOf)
      .def("__repr__", [](const Plan& plan) { return TextOf(plan.ToString()); });
}

}  // namespace fusegraph::python

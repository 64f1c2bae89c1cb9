// sample_pages FOLDER: writes the reports that page_test.py opens.

#include <filesystem>
#include <fstream>
#include <string>

#include "fusegraph/io/report/measured.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/tests/report/samples.h"

namespace fusegraph::test {
namespace {

PlanDescription Planned(const Graph& graph, const PlanOptions& options = {}) {
  return Describe(MakePlan(graph, Target::Cuda(90), options).value());
}

void WriteAll(const std::filesystem::path& folder) {
  const auto write = [&](const char* name, const absl::StatusOr<std::string>& report) {
    std::ofstream(folder / name) << report.value();
  };
  const PlanDescription layers = Planned(Layers(12));
  report::Measurements measured = {
      .comparison = {{"none", {4e-4, 3e-4, 5e-4}, {{8e-4, 7e-4, 9e-4}}, {{"Kernels", "61"}}},
                     {"full", {1e-4, 1e-4, 2e-4}, {{2e-4, 2e-4, 3e-4}}, {{"Kernels", "49"}}}}};
  measured.step_seconds.assign(layers.steps.size(), 2e-6);
  measured.step_seconds[17] = 9e-6;
  write("layers.html", report::PageOf(layers, {.title = "layers"}, measured));
  write("no_graphviz.html",
        report::PageOf(layers, {.title = "layers", .graphviz = folder / "missing"}, measured));

  const std::string& name = HostileNames()[0];
  PlanDescription hostile = Planned(HostileGraph(), {.cuts = {HostileNames()[2]}});
  hostile.repeats.clear();  // So that every name is drawn.
  const report::ComparedPlan row = {.label = name, .latency = {1}, .columns = {{name, name}}};
  write("hostile.html",
        report::PageOf(hostile, {.title = name, .notes = {name}}, {.comparison = {row}}));
  write("hostile.json", ToJson(hostile));

  write("large.html", ToHtml(Planned(Tangle(2000), {.fusion = Fusion::kNone})));
}

}  // namespace
}  // namespace fusegraph::test

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  fusegraph::test::WriteAll(argv[1]);
}

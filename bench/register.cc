#include "fusegraph/bench/register.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/bench/timed_case.h"

namespace fusegraph {

void RegisterPlan(const std::string& name, const Device& device, const Plan& plan,
                  const RegisterOptions& options) {
  bench::RegisterJob(name, device, options, [=] { return bench::JobFor(device, plan, options); });
}

void RegisterFusionLevels(const std::string& name, const Device& device, const Graph& graph,
                          const RegisterOptions& options) {
  for (const Fusion fusion : {Fusion::kNone, Fusion::kPointwise, Fusion::kFull}) {
    const auto prepare = [=]() -> absl::StatusOr<bench::Job> {
      ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, device.target(), {.fusion = fusion}));
      return bench::JobFor(device, plan, options);
    };
    bench::RegisterJob(absl::StrCat(name, "/", NameOf(fusion)), device, options, prepare);
  }
}

}  // namespace fusegraph

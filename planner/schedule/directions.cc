#include "fusegraph/planner/schedule/directions.h"

#include <variant>

#include "absl/algorithm/container.h"

namespace fusegraph::planner {

void AlternateDirections(Program& program) {
  if (program.target.kind != DeviceKind::kCuda) return;
  // Each half of the cache keeps its own copy of what its multiprocessors read.
  const int64_t room = program.target.cache_bytes / 2;
  const Step* forwards = nullptr;  // The step that filled the cache last, if it went that way.
  const auto is_left_over = [&](BufferId id) {
    return program.buffers[id].size_bytes > room / 2 &&
           (absl::c_binary_search(forwards->reads, id) ||
            absl::c_binary_search(forwards->writes, id));
  };
  for (Step& step : program.steps) {
    if (step.cost.bytes_read <= room - step.cost.bytes_written) continue;
    auto* const kernel = std::get_if<Kernel>(&step.work);
    const bool turns = kernel != nullptr && kernel->parts.size() == 1 && !step.crop &&
                       forwards != nullptr && absl::c_any_of(step.reads, is_left_over);
    if (turns) kernel->backwards = true;
    forwards = turns ? nullptr : &step;
  }
}

}  // namespace fusegraph::planner

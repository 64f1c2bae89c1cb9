#include "fusegraph/planner/inspect/plan_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"

namespace fusegraph::planner {

std::string DescribePart(const Kernel::Part& part, const Target& target) {
  static constexpr const char* kTraversals[] = {"flat", "tiled", "row", "column"};
  const auto& [nest, shape] = part;
  const auto extents = absl::MakeSpan(nest.extents);
  std::string text = absl::StrCat(kTraversals[static_cast<int>(nest.traversal)], " ",
                                  absl::StrJoin(extents.first(nest.num_parallel), " x "));
  if (nest.reduces()) {
    absl::StrAppend(&text, ", reducing ", absl::StrJoin(extents.subspan(nest.num_parallel), " x "));
  }
  if (target.kind == DeviceKind::kCpu) return text;
  const int64_t blocks = CountBlocks(nest, shape);
  absl::StrAppend(&text, "; ", blocks, blocks == 1 ? " block of " : " blocks of ", shape.threads_x);
  if (!shape.register_tile.empty()) {
    return absl::StrCat(text, " threads, each with a register tile of ",
                        absl::StrJoin(shape.register_tile, " x "));
  }
  absl::StrAppend(&text, " x ", shape.threads_y, " threads, each with ", shape.unroll, " x ",
                  shape.lanes, " elements");
  if (const int64_t steps = CountSteps(nest, shape); steps > 1)
    absl::StrAppend(&text, " in ", steps, " steps");
  if (shape.cluster > 1) absl::StrAppend(&text, ", in clusters of ", shape.cluster);
  if (shape.staged_rows > 0) absl::StrAppend(&text, ", staging ", shape.staged_rows, " rows");
  return text;
}

}  // namespace fusegraph::planner

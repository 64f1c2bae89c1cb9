#include "fusegraph/planner/plan_text.h"

#include <iterator>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/planner/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

std::string Bytes(int64_t count) {
  static constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (count < 1024) return absl::StrCat(count, " B");
  double size = static_cast<double>(count) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return absl::StrFormat("%.4g %s", size, kUnits[unit]);
}

// A long list is cut short, so that a plan stays readable however much was fused.
std::string List(absl::Span<const std::string> items) {
  constexpr size_t kMost = 24;
  const std::string shown = absl::StrJoin(items.subspan(0, kMost), ", ");
  return items.size() <= kMost ? shown
                               : absl::StrCat(shown, " and ", items.size() - kMost, " more");
}

std::string OpsOf(const Step& step, const Program& program) {
  std::vector<std::string> names;
  for (const ir::OpId id : step.ops) {
    const ir::DeclaredOp& op = program.ops[id];
    names.push_back(op.name.empty() ? op.type
                                    : absl::StrCat(absl::Utf8SafeCEscape(op.name), " = ", op.type));
  }
  return List(names);
}

std::string BuffersOf(absl::Span<const BufferId> buffers, const Program& program) {
  std::vector<std::string> names;
  for (const BufferId id : buffers) {
    const BufferInfo& buffer = program.buffers[id];
    switch (buffer.kind) {
      case BufferInfo::Kind::kArgument:
        names.push_back(absl::Utf8SafeCEscape(program.arguments[buffer.index].name));
        break;
      case BufferInfo::Kind::kConstant:
        names.push_back(absl::StrCat("constant ", buffer.index));
        break;
      case BufferInfo::Kind::kGenerator:
        names.emplace_back("the random state");
        break;
      case BufferInfo::Kind::kWorkspace:
        names.push_back(absl::StrCat("workspace+", buffer.offset));
    }
  }
  return names.empty() ? "nothing" : List(names);
}

void AppendStep(int id, const Program& program, std::string& text) {
  const Step& step = program.steps[id];
  const auto line = [&](std::string_view label, const auto&... parts) {
    absl::StrAppend(&text, absl::StrFormat("  %-7s", label), parts..., "\n");
  };
  if (step.advances_generator()) return absl::StrAppend(&text, "then the random step advances\n");
  absl::StrAppend(&text, "kernel ", id, ": ", OpsOf(step, program), "\n");
  std::visit(ir::Overloaded{
                 [&](const Kernel& kernel) {
                   for (const Kernel::Part& part : kernel.parts)
                     line("loop", DescribePart(part, program.target));
                 },
                 [&](const XorwowDraw& draw) {
                   line("loop", draw.draws, " XORWOW draws from ", draw.num_states, " states");
                 },
                 [&](const LibraryCall& call) {
                   line("call", Describe(call), call.engine.empty() ? "" : ", by ", call.engine);
                 },
                 [&](const auto& product) { line("tiles", Describe(product)); },
             },
             step.work);
  for (const auto& [product, reason] : program.refusals.products) {
    if (absl::c_binary_search(step.ops, product.op))
      line("note", "the library refused it: ", reason);
  }
  line("reads", Bytes(step.cost.bytes_read), ": ", BuffersOf(step.reads, program));
  line("writes", Bytes(step.cost.bytes_written), ": ", BuffersOf(step.writes, program));
  if (!step.after.empty()) line("after", absl::StrJoin(step.after, ", "));
  for (const std::string& reason : step.cut_reasons) line("cut", reason);
}

}  // namespace

std::string DescribePlan(const Plan& plan) {
  const Program& program = plan.program();
  std::string text = absl::StrCat(
      "plan for ", program.target.name(), ", fusion ", NameOf(program.options.fusion), ": ",
      plan.num_kernels(), plan.num_kernels() == 1 ? " kernel, " : " kernels, ",
      Bytes(plan.bytes_moved()), " moved, ", Bytes(program.workspace_bytes), " of workspace\n");
  for (int id = 0; id < std::ssize(program.steps); ++id) AppendStep(id, program, text);
  return text;
}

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
  absl::StrAppend(&text, "; ", CountBlocks(nest, shape), " blocks of ", shape.threads_x, " x ",
                  shape.threads_y, " threads, each with ", shape.unroll, " x ", shape.lanes,
                  " elements");
  if (const int64_t steps = CountSteps(nest, shape); steps > 1)
    absl::StrAppend(&text, " in ", steps, " steps");
  if (shape.cluster > 1) absl::StrAppend(&text, ", in clusters of ", shape.cluster);
  if (shape.staged_rows > 0) absl::StrAppend(&text, ", staging ", shape.staged_rows, " rows");
  return text;
}

}  // namespace fusegraph::planner

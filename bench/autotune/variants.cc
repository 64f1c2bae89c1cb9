#include "fusegraph/bench/autotune/variants.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/planner/inspect/plan_text.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/schedule/cost.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::bench {
namespace {

using absl::StrCat;
using planner::GpuShape;
using planner::Kernel;
using planner::LibraryCall;
using planner::Program;
using planner::Step;

// Further down a library's own ranking, nothing is likely to win.
constexpr int kMaxAlgorithms = 12;

// The binding names every field, so that a new one cannot be forgotten here.
std::string NameOf(const GpuShape& shape) {
  const auto& [lanes, unroll, threads_x, threads_y, cluster, staged_rows, keeps_loads, tile] =
      shape;
  if (!tile.empty())
    return StrCat(threads_x, " threads with tiles of ", absl::StrJoin(tile, " x "));
  return StrCat(threads_x, " x ", threads_y, " threads with ", unroll, " x ", lanes, " elements",
                cluster > 1 ? StrCat(", in clusters of ", cluster) : "",
                staged_rows > 0 ? StrCat(", staging ", staged_rows, " rows") : "",
                keeps_loads ? ", keeping loads" : "");
}

// Of several parts, which share their blocks' size, the largest changes.
std::vector<Variant> VariantsOf(const Kernel& kernel, const Target& target) {
  if (target.kind != DeviceKind::kCuda) return {};
  const auto largest = std::ranges::max_element(kernel.parts, {}, [](const Kernel::Part& part) {
    return part.nest.rows() * part.nest.columns();
  });
  std::vector<Variant> variants;
  for (const GpuShape& shape : AlternativeShapes(largest->nest, largest->shape, target)) {
    const bool same_blocks = shape.threads() == largest->shape.threads() && shape.cluster == 1;
    if (kernel.parts.size() > 1 && !same_blocks) continue;
    variants.push_back({NameOf(shape), [shape, part = largest - kernel.parts.begin()](auto& work) {
                          std::get<Kernel>(work).parts[part].shape = shape;
                        }});
  }
  return variants;
}

std::vector<Variant> VariantsOf(const LibraryCall& call, const Target&) {
  std::vector<Variant> variants;
  for (int algorithm = 0; algorithm < kMaxAlgorithms; ++algorithm) {
    if (algorithm == call.algorithm) continue;
    variants.push_back({StrCat("algorithm ", algorithm), [algorithm](auto& work) {
                          std::get<LibraryCall>(work).algorithm = algorithm;
                        }});
  }
  return variants;
}

std::vector<Variant> VariantsOf(const planner::OpaqueStep&, const Target&) { return {}; }
std::vector<Variant> VariantsOf(const planner::Control&, const Target&) { return {}; }

template <typename Tiled>
std::vector<Variant> VariantsOf(const Tiled& contraction, const Target& target) {
  std::vector<Variant> variants;
  Tiled other = contraction;
  for (const auto& tiles : AlternativeTiles(contraction, target)) {
    other.tiles = tiles;
    variants.push_back({StrCat("alternative ", variants.size() + 1, " (", Describe(other), ")"),
                        [tiles](auto& work) { std::get<Tiled>(work).tiles = tiles; }});
  }
  return variants;
}

std::string TextOf(const Step::Work& work, const Target& target) {
  return std::visit(ir::Overloaded{
                        [&](const Kernel& kernel) {
                          return absl::StrJoin(kernel.parts, "; ",
                                               [&](std::string* out, const auto& part) {
                                                 out->append(DescribePart(part, target));
                                               });
                        },
                        [](const planner::OpaqueStep& step) { return step.call.summary; },
                        [](const auto& contraction) { return Describe(contraction); },
                    },
                    work);
}

// What `TextOf` may leave out.
std::string SettingsOf(const Step::Work& work) {
  return std::visit(
      ir::Overloaded{
          [](const Kernel& kernel) {
            return absl::StrJoin(kernel.parts, "; ", [](std::string* out, const auto& part) {
              absl::StrAppend(out, part.nest.instructions.size(), " by ", NameOf(part.shape));
            });
          },
          [](LibraryCall call) {
            std::string text = StrCat(call.algorithm);
            ForEachTensor(call, [&](const planner::Strided& tensor, bool) {
              absl::StrAppend(&text, " ", absl::StrJoin(tensor.strides, ","));
            });
            return text;
          },
          [](const auto&) { return std::string(); },
      },
      work);
}

}  // namespace

std::vector<Variant> VariantsOf(const Step& step, const Target& target) {
  if (step.advances_generator()) return {};
  return std::visit([&](const auto& work) { return VariantsOf(work, target); }, step.work);
}

std::string Summarize(const Step& step, const Program& program) {
  constexpr size_t kMostTypes = 6;
  std::vector<std::string> types;
  for (const ir::OpId op : step.ops) {
    std::string type = absl::Utf8SafeCEscape(program.ops[op].type);
    if (types.size() == kMostTypes || absl::c_linear_search(types, type)) continue;
    types.push_back(std::move(type));
  }
  return StrCat(absl::StrJoin(types, ", "), " (", TextOf(step.work, program.target), ")");
}

std::string FormOf(const Step& step, const Program& program) {
  return Digest(StrCat(TextOf(step.work, program.target), "\n", SettingsOf(step.work), "\n",
                       step.cost.bytes_read, " ", step.cost.bytes_written));
}

std::string FingerprintOf(const Plan& plan) {
  const Program& program = planner::ProgramOf(plan);
  std::string text;
  for (const Step& step : program.steps) {
    absl::StrAppend(&text, FormOf(step, program), " ", absl::StrJoin(step.ops, ","));
    if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
      absl::StrAppend(&text, " ", call->engine, " ",
                      call->scratch ? program.buffers[*call->scratch].size_bytes : 0);
    }
    text += "\n";
  }
  return Digest(text);
}

absl::StatusOr<Plan> Vary(const Plan& plan, const VariantsByForm& variants, const Target& target) {
  if (variants.empty()) return plan;
  Program program = planner::ProgramOf(plan);
  for (Step& step : program.steps) {
    const auto wanted = variants.find(FormOf(step, program));
    if (wanted == variants.end()) continue;
    const std::vector<Variant> offered = VariantsOf(step, target);
    const auto variant = std::ranges::find(offered, wanted->second, &Variant::name);
    if (variant == offered.end()) {
      return absl::NotFoundError(
          StrCat(Summarize(step, program), " cannot run with ", absl::CEscape(wanted->second)));
    }
    variant->apply(step.work);
    if (std::holds_alternative<LibraryCall>(step.work)) continue;
    step.cost.seconds = EstimateCost(step.work, program.buffers, program.target).seconds;
  }
  return planner::AsPlan(std::move(program));
}

std::string Digest(std::string_view text) {
  return absl::StrFormat("%032x", planner::Constant::KeyOf(text));
}

}  // namespace fusegraph::bench

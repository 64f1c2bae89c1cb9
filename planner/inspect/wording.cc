#include "fusegraph/planner/inspect/wording.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fusegraph/base/printable.h"

namespace fusegraph::planner {
namespace {

void MakePrintable(std::string& text) { text = base::Printable(text); }

void MakeLinesPrintable(std::string& text) {
  text =
      absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                    [](std::string* out, std::string_view line) { *out += base::Printable(line); });
}

}  // namespace

std::string_view KindName(PlanDescription::Step::Kind kind) {
  using enum PlanDescription::Step::Kind;
  switch (kind) {
    case kLoops:
      return "loops";
    case kTensorCore:
      return "tensor-core";
    case kOpaque:
      return "opaque";
    case kControl:
      return "control";
    case kLibrary:
      return "library";
    case kRandom:
      return "random";
  }
  return "unknown";
}

std::string_view KindName(PlanDescription::Tensor::Kind kind) {
  using enum PlanDescription::Tensor::Kind;
  switch (kind) {
    case kInput:
      return "input";
    case kOutput:
      return "output";
    case kInPlace:
      return "in-place";
    case kConstant:
      return "constant";
    case kWorkspace:
      return "workspace";
    case kRandomState:
      return "random-state";
    case kScalar:
      return "scalar";
    case kIndexError:
      return "index-error";
  }
  return "unknown";
}

std::string BytesText(int64_t count) {
  static constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (count < 1024) return absl::StrCat(count, " B");
  double size = static_cast<double>(count) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return absl::StrFormat("%.4g %s", size, kUnits[unit]);
}

std::string SecondsText(double seconds) {
  if (seconds < 1e-3) return absl::StrFormat("%.1f us", seconds * 1e6);
  if (seconds < 1) return absl::StrFormat("%.2f ms", seconds * 1e3);
  return absl::StrFormat("%.2f s", seconds);
}

std::vector<std::string> OpTypesOf(const PlanDescription::Step& step, const PlanDescription& plan) {
  std::vector<std::string> types;
  std::vector<int> counts;
  for (const int op : step.ops) {
    const size_t position = std::ranges::find(types, plan.ops[op].type) - types.begin();
    if (position == types.size()) types.push_back(plan.ops[op].type);
    counts.resize(types.size());
    ++counts[position];
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (counts[i] > 1) absl::StrAppend(&types[i], " x", counts[i]);
  }
  return types;
}

PlanDescription WithPrintableText(PlanDescription plan) {
  for (PlanDescription::Op& op : plan.ops) {
    for (std::string* text : {&op.type, &op.name, &op.place}) MakePrintable(*text);
  }
  for (PlanDescription::Tensor& tensor : plan.tensors) MakePrintable(tensor.name);
  for (PlanDescription::Step& step : plan.steps) {
    std::ranges::for_each(step.schedule, MakePrintable);
    std::ranges::for_each(step.refusals, MakePrintable);
    for (PlanDescription::Cut& cut : step.cuts) MakePrintable(cut.reason);
    MakePrintable(step.engine);
    MakeLinesPrintable(step.source);
  }
  for (PlanDescription::SetUp& set_up : plan.set_up) MakePrintable(set_up.work);
  std::ranges::for_each(plan.options.cuts, MakePrintable);
  std::ranges::for_each(plan.preludes, MakeLinesPrintable);
  return plan;
}

}  // namespace fusegraph::planner

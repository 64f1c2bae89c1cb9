// Comparisons and profiles as text and HTML.

#include <algorithm>
#include <iterator>
#include <numeric>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/printable.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/format/bound.h"
#include "fusegraph/bench/format/indices.h"
#include "fusegraph/bench/format/table.h"
#include "fusegraph/bench/profile.h"
#include "fusegraph/io/report/measured.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/planner/inspect/wording.h"

namespace fusegraph {
namespace {

using absl::StrCat;
using absl::StrFormat;
using base::Printable;
using bench::Column;
using bench::ColumnOf;
using planner::BytesText;
using planner::SecondsText;
using report::ComparedPlan;
using Group = Profile::Group;
using Row = Comparison::Row;

constexpr size_t kMostNameCharacters = 48;
constexpr size_t kMostOpTypes = 5;

std::string Percent(double share) { return StrFormat("%.0f%%", 100 * share); }

std::string RateText(double bytes_per_second) {
  return StrFormat("%.*f GB/s", bytes_per_second < 100e9 ? 1 : 0, bytes_per_second / 1e9);
}

std::string LatencyText(const Latency& latency) {
  const double spread = (latency.high_seconds - latency.low_seconds) / 2 / latency.median_seconds;
  return StrFormat("%s ±%.1f%%", SecondsText(latency.median_seconds), 100 * spread);
}

std::string DeviceLine(const std::string& device, double copy_bytes_per_second) {
  return StrCat("Device: ", device, ", which copies at ", RateText(copy_bytes_per_second));
}

std::string Lines(const std::vector<std::string>& lines) {
  return StrCat(absl::StrJoin(lines, "\n"), "\n");
}

std::vector<Column> CostColumns(const std::vector<Row>& rows) {
  return {
      ColumnOf("kernels", rows, [](const Row& r) { return StrCat(r.plan.num_kernels()); }),
      ColumnOf("moved", rows, [](const Row& r) { return BytesText(r.plan.bytes_moved()); }),
      ColumnOf("workspace", rows, [](const Row& r) { return BytesText(r.plan.workspace_bytes()); }),
      ColumnOf("compile", rows, [](const Row& r) { return SecondsText(r.compile_seconds); })};
}

std::vector<Column> OutcomeColumns(const std::vector<Row>& rows) {
  const auto speedup = [](const Row& r) {
    const bool tied = !r.within_noise_of.empty() && r.within_noise_of[0] == 0;
    return StrFormat("%s%.2fx", tied ? "(noise) " : "", r.speedup);
  };
  return {ColumnOf("speed-up", rows, speedup),
          ColumnOf("of copy", rows, [](const Row& r) { return Percent(r.share_of_copy_rate); }),
          ColumnOf("difference", rows,
                   [](const Row& r) { return StrFormat("%.2g", r.largest_difference); })};
}

std::vector<std::string> NotesOn(const Comparison& comparison) {
  const std::vector<Row>& rows = comparison.rows;
  std::vector<std::string> notes = {StrCat(
      "Latency is the median of a launch and its wait, ± half the range between the quartiles",
      comparison.cold_cache ? ", with cold caches." : ".")};
  for (int i = 0; i < std::ssize(rows); ++i) {
    std::vector<std::string> ties;
    for (const int other : rows[i].within_noise_of) {
      if (other < i) ties.push_back(StrCat("'", Printable(rows[other].name), "'"));
    }
    if (rows[i].cuda_graph_within_noise) ties.emplace_back("itself without a CUDA Graph");
    if (ties.empty()) continue;
    notes.push_back(StrCat("'", Printable(rows[i].name), "' is within the noise of ",
                           absl::StrJoin(ties, " and of "), "."));
  }
  for (const std::string& warning : comparison.warnings) {
    notes.push_back(StrCat("Warning: ", Printable(warning), "."));
  }
  return notes;
}

double SumOf(const Profile& profile) {
  return std::accumulate(profile.step_seconds.begin(), profile.step_seconds.end(), 0.0);
}

std::vector<std::string> NotesOn(const Profile& profile) {
  return {DeviceLine(profile.device, profile.copy_bytes_per_second),
          StrCat("A launch takes ", LatencyText(profile.latency), ". Alone and warm, its ",
                 profile.step_seconds.size(), " steps sum to ", SecondsText(SumOf(profile)),
                 "; the estimate is ", SecondsText(profile.plan.estimated_seconds), ".")};
}

// "/layer.0/out = Matmul, Add".
std::string WorkText(const PlanDescription::Step& step, const PlanDescription& plan) {
  if (step.ops.empty()) return "the random step advances";
  std::vector<std::string> types = planner::OpTypesOf(step, plan);
  if (types.size() > kMostOpTypes) {
    types.resize(kMostOpTypes);
    types.back() = "...";
  }
  std::string name;
  for (const int op : step.ops) {
    if (!plan.ops[op].name.empty()) name = Printable(plan.ops[op].name);
  }
  return StrCat(base::Shortened(name, kMostNameCharacters), name.empty() ? "" : " = ",
                Printable(absl::StrJoin(types, ", ")));
}

ComparedPlan::Latency ForChart(const Latency& latency) {
  return {latency.median_seconds, latency.low_seconds, latency.high_seconds};
}

}  // namespace

absl::StatusOr<std::string> ToText(const Comparison& comparison) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(comparison));
  const std::vector<Row>& rows = comparison.rows;
  std::vector<Column> columns = {
      ColumnOf("plan", rows, [](const Row& r) { return Printable(r.name); }, /*is_text=*/true)};
  std::ranges::move(CostColumns(rows), std::back_inserter(columns));
  if (!rows.empty() && rows[0].latency_without_cuda_graph) {
    columns.push_back(ColumnOf("no CUDA Graph", rows, [](const Row& r) {
      return r.latency_without_cuda_graph ? LatencyText(*r.latency_without_cuda_graph) : "";
    }));
  }
  columns.push_back(ColumnOf("latency", rows, [](const Row& r) { return LatencyText(r.latency); }));
  std::ranges::move(OutcomeColumns(rows), std::back_inserter(columns));
  return StrCat(DeviceLine(comparison.device, comparison.copy_bytes_per_second), "\n\n",
                LayOut(columns), "\n", Lines(NotesOn(comparison)));
}

absl::StatusOr<std::string> ToHtml(const Comparison& comparison, const HtmlOptions& options) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(comparison));
  const std::vector<Row>& rows = comparison.rows;
  if (rows.empty()) return absl::InvalidArgumentError("the comparison has no plans");
  HtmlOptions page = options;
  page.notes.push_back(DeviceLine(comparison.device, comparison.copy_bytes_per_second));
  std::ranges::move(NotesOn(comparison), std::back_inserter(page.notes));
  page.notes.push_back(StrCat("The steps below are those of '", rows.back().name, "'."));
  report::Measurements measured;
  std::vector<Column> columns = OutcomeColumns(rows);
  std::ranges::move(CostColumns(rows), std::back_inserter(columns));
  for (size_t i = 0; i < rows.size(); ++i) {
    ComparedPlan& bar = measured.comparison.emplace_back(rows[i].name, ForChart(rows[i].latency));
    if (const auto& latency = rows[i].latency_without_cuda_graph) {
      bar.latency_without_cuda_graph = ForChart(*latency);
    }
    for (const Column& column : columns) bar.columns.emplace_back(column.heading, column.cells[i]);
  }
  return report::PageOf(Describe(rows.back().plan), page, measured);
}

absl::StatusOr<std::string> ToText(const Profile& profile) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(profile));
  const std::vector<Group>& groups = profile.groups;
  const double sum = SumOf(profile);
  const auto each = [](double seconds, const Group& g) {
    return SecondsText(seconds / static_cast<double>(g.steps.size()));
  };
  const auto rate = [](const Group& g) {
    return g.seconds > 0 ? RateText(static_cast<double>(g.bytes) / g.seconds) : "";
  };
  const auto work = [&](const Group& g) {
    return WorkText(profile.plan.steps[g.steps[0]], profile.plan);
  };
  const auto roofline = [&](const Group& g) -> std::string {
    if (profile.rooflines.empty() || g.seconds <= 0) return "";
    const Profile::Roofline& first = profile.rooflines[g.steps[0]];
    return StrFormat("%4s of %s",
                     Percent(first.seconds * static_cast<double>(g.steps.size()) / g.seconds),
                     bench::BoundName(first.bound));
  };
  const Column columns[] = {
      ColumnOf("share", groups, [&](const Group& g) { return Percent(g.seconds / sum); }),
      ColumnOf("total", groups, [](const Group& g) { return SecondsText(g.seconds); }),
      ColumnOf("count", groups, [](const Group& g) { return StrCat(g.steps.size()); }),
      ColumnOf("each", groups, [&](const Group& g) { return each(g.seconds, g); }),
      ColumnOf("estimate", groups, [&](const Group& g) { return each(g.estimated_seconds, g); }),
      ColumnOf("roofline", groups, roofline, /*is_text=*/true),
      ColumnOf("bandwidth", groups, rate),
      ColumnOf("step", groups, [](const Group& g) { return StrCat(g.steps[0]); }),
      ColumnOf("work", groups, work, /*is_text=*/true)};
  return StrCat(Lines(NotesOn(profile)), "\n", LayOut(columns));
}

absl::StatusOr<std::string> ToHtml(const Profile& profile, const HtmlOptions& options) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(profile));
  HtmlOptions page = options;
  std::ranges::move(NotesOn(profile), std::back_inserter(page.notes));
  return report::PageOf(profile.plan, page, {.step_seconds = profile.step_seconds});
}

}  // namespace fusegraph

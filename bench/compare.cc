#include "fusegraph/bench/compare.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/bench/measure/interleaved.h"
#include "fusegraph/bench/measure/statistics.h"
#include "fusegraph/bench/on_harness.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {
namespace bench {
namespace {

using Row = Comparison::Row;

// Two instances of one plan can differ this steadily, by where their code and constants lie.
constexpr double kLeastRealDifference = 0.01;

bool AreTied(const Series& a, const Series& b) {
  return Judge(a.turns, b.turns, kLeastRealDifference) == Verdict::kWithinNoise;
}

std::string Quoted(const std::string& name) {
  return absl::StrCat("'", absl::Utf8SafeCEscape(name), "'");
}

absl::Status CheckComparable(absl::Span<const NamedPlan> plans) {
  if (plans.empty()) return absl::InvalidArgumentError("there are no plans to compare");
  const auto same = [](const Argument& a, const Argument& b) {
    return a == b && a.access == b.access;
  };
  for (const auto& [name, plan, executable] : plans) {
    if (std::ranges::equal(plan.arguments(), plans[0].plan.arguments(), same)) continue;
    return absl::InvalidArgumentError(absl::StrCat("plans ", Quoted(plans[0].name), " and ",
                                                   Quoted(name), " have different arguments"));
  }
  return absl::OkStatus();
}

// Adds a row for each plan. Gives a trial of each and then, on a GPU, each again without its graph.
absl::StatusOr<std::vector<Trial>> CompileAll(Harness& harness, absl::Span<const NamedPlan> plans,
                                              std::vector<Row>& rows) {
  std::vector<Executable> executables;
  for (const auto& [name, plan, compiled] : plans) {
    const double start = harness.Now();
    ABSL_ASSIGN_OR_RETURN(const Executable executable,
                          compiled ? *compiled : harness.device().Compile(plan));
    ABSL_RETURN_IF_ERROR(harness.Mount(executable).status());
    rows.push_back({name, executable.plan(), harness.Now() - start});
    executables.push_back(executable);
  }
  // Only now is the harness's workspace large enough for all of them to share.
  std::vector<Trial> trials;
  for (const bool use_cuda_graph : {true, false}) {
    if (!use_cuda_graph && harness.target().kind != DeviceKind::kCuda) break;
    for (const Executable& executable : executables) {
      ABSL_ASSIGN_OR_RETURN(Trial trial, harness.Mount(executable, use_cuda_graph));
      trials.push_back(std::move(trial));
    }
  }
  return trials;
}

absl::Status CompareOutputs(Harness& harness, absl::Span<Trial> trials, Comparison& comparison) {
  ABSL_ASSIGN_OR_RETURN(Outputs first, harness.Run(trials[0]));
  const Reference reference(planner::ProgramOf(trials[0].plan()).graph, std::move(first));
  if (const absl::Status telling = reference.CheckTelling(); !telling.ok()) {
    comparison.warnings.emplace_back(telling.message());
  }
  for (size_t i = 1; i < trials.size(); ++i) {
    Row& row = comparison.rows[i % comparison.rows.size()];
    ABSL_ASSIGN_OR_RETURN(const Outputs outputs, harness.Run(trials[i]));
    const auto [largest, agreement] = reference.Compare(outputs);
    row.largest_difference = std::max(row.largest_difference, largest);
    if (agreement.ok() || !std::exchange(row.outputs_agree, false)) continue;
    comparison.warnings.push_back(
        absl::StrCat("under ", Quoted(row.name), ", ", agreement.message()));
  }
  return absl::OkStatus();
}

void FillInTimes(absl::Span<const Series> series, Comparison& comparison) {
  std::vector<Row>& rows = comparison.rows;
  for (int i = 0; i < std::ssize(rows); ++i) {
    Row& row = rows[i];
    row.latency = series[i].Summary();
    row.speedup = rows[0].latency.median_seconds / row.latency.median_seconds;
    row.share_of_copy_rate = static_cast<double>(row.plan.bytes_moved()) /
                             row.latency.median_seconds / comparison.copy_bytes_per_second;
    for (int other = 0; other < std::ssize(rows); ++other) {
      if (other != i && AreTied(series[i], series[other])) row.within_noise_of.push_back(other);
    }
    if (series.size() == rows.size()) continue;
    const Series& one_by_one = series[rows.size() + i];
    row.latency_without_cuda_graph = one_by_one.Summary();
    row.cuda_graph_within_noise = AreTied(series[i], one_by_one);
  }
}

}  // namespace

absl::StatusOr<Comparison> CompareOn(Harness& harness, absl::Span<const NamedPlan> plans,
                                     double seconds) {
  Comparison comparison{.device = harness.device().description()};
  ABSL_ASSIGN_OR_RETURN(std::vector<Trial> trials, CompileAll(harness, plans, comparison.rows));
  ABSL_RETURN_IF_ERROR(CompareOutputs(harness, absl::MakeSpan(trials), comparison));
  ABSL_ASSIGN_OR_RETURN(comparison.copy_bytes_per_second, harness.MeasureCopyRate());

  std::vector<Trial*> entrants;
  entrants.reserve(trials.size());
  for (Trial& trial : trials) entrants.push_back(&trial);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Series> series,
                        TimeInterleaved(harness, entrants, kDecisiveRounds, seconds));
  FillInTimes(series, comparison);
  return comparison;
}

}  // namespace bench

absl::StatusOr<Comparison> ComparePlans(const Device& device, absl::Span<const NamedPlan> plans,
                                        const CompareOptions& options) {
  ABSL_RETURN_IF_ERROR(bench::CheckComparable(plans));
  ABSL_RETURN_IF_ERROR(bench::CheckTime(options.time));
  ABSL_ASSIGN_OR_RETURN(bench::Harness harness,
                        bench::Harness::Create(device, plans[0].plan.arguments(), options.inputs,
                                               options.cold_cache));
  ABSL_ASSIGN_OR_RETURN(Comparison comparison, CompareOn(harness, plans, options.time.count()));
  comparison.cold_cache = options.cold_cache;
  return comparison;
}

}  // namespace fusegraph

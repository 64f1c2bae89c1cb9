// Comparisons and profiles as docs/json.md lays them out.

#include "nlohmann/json.hpp"

#include <cmath>
#include <cstdint>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/format/bound.h"
#include "fusegraph/bench/format/indices.h"
#include "fusegraph/bench/profile.h"
#include "fusegraph/planner/inspect/wording.h"

namespace fusegraph {
namespace {

using Json = nlohmann::ordered_json;

// Adding a field does not change it.
constexpr int kLayoutVersion = 1;

std::string Dump(const Json& json) {
  return json.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Json LatencyJson(const Latency& latency) {
  return {{"median_seconds", latency.median_seconds},
          {"low_seconds", latency.low_seconds},
          {"high_seconds", latency.high_seconds},
          {"launches", latency.launches}};
}

Json RowJson(const Comparison::Row& row) {
  const auto& one_by_one = row.latency_without_cuda_graph;
  return {{"name", row.name},
          {"kernels", row.plan.num_kernels()},
          {"bytes_moved", row.plan.bytes_moved()},
          {"workspace_bytes", row.plan.workspace_bytes()},
          {"compile_seconds", row.compile_seconds},
          {"latency", LatencyJson(row.latency)},
          {"latency_without_cuda_graph", one_by_one ? LatencyJson(*one_by_one) : Json()},
          {"cuda_graph_within_noise", one_by_one ? Json(row.cuda_graph_within_noise) : Json()},
          {"speedup", row.speedup},
          {"within_noise_of", row.within_noise_of},
          {"share_of_copy_rate", row.share_of_copy_rate},
          {"largest_difference", row.largest_difference},
          {"outputs_agree", row.outputs_agree}};
}

Json RooflineJson(const Profile::Roofline& roofline) {
  return {{"flops", roofline.flops},
          {"bound", bench::BoundName(roofline.bound)},
          {"seconds", roofline.seconds},
          {"share", roofline.share}};
}

Json StepJson(const Profile& profile, int id) {
  const PlanDescription::Step& step = profile.plan.steps[id];
  Json ops = Json::array();
  for (const int op : step.ops) {
    ops.push_back({{"type", profile.plan.ops[op].type}, {"name", profile.plan.ops[op].name}});
  }
  const int64_t bytes = step.bytes_read + step.bytes_written;
  return {{"id", id},
          {"kind", planner::KindName(step.kind)},
          {"seconds", profile.step_seconds[id]},
          {"estimated_seconds", step.estimated_seconds},
          {"bytes", bytes},
          {"bytes_per_second", static_cast<double>(bytes) / profile.step_seconds[id]},
          {"roofline", profile.rooflines.empty() ? Json() : RooflineJson(profile.rooflines[id])},
          {"ops", ops},
          {"schedule", step.schedule},
          {"engine", step.engine},
          {"after", step.after}};
}

Json Metadata(const char* what, const std::string& name) {
  return {{"ph", "M"}, {"name", what}, {"pid", 1}, {"tid", 1}, {"args", {{"name", name}}}};
}

}  // namespace

absl::StatusOr<std::string> ToJson(const Comparison& comparison) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(comparison));
  Json plans = Json::array();
  for (const Comparison::Row& row : comparison.rows) plans.push_back(RowJson(row));
  return Dump({{"version", kLayoutVersion},
               {"device", comparison.device},
               {"copy_bytes_per_second", comparison.copy_bytes_per_second},
               {"cold_cache", comparison.cold_cache},
               {"plans", plans},
               {"warnings", comparison.warnings}});
}

absl::StatusOr<std::string> ToJson(const Profile& profile) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(profile));
  Json steps = Json::array();
  for (int id = 0; id < std::ssize(profile.plan.steps); ++id)
    steps.push_back(StepJson(profile, id));
  Json groups = Json::array();
  for (const Profile::Group& group : profile.groups) {
    groups.push_back({{"steps", group.steps},
                      {"seconds", group.seconds},
                      {"estimated_seconds", group.estimated_seconds},
                      {"bytes", group.bytes}});
  }
  return Dump({{"version", kLayoutVersion},
               {"device", profile.device},
               {"copy_bytes_per_second", profile.copy_bytes_per_second},
               {"latency", LatencyJson(profile.latency)},
               {"steps", steps},
               {"groups", groups}});
}

absl::StatusOr<std::string> ToTrace(const Profile& profile) {
  ABSL_RETURN_IF_ERROR(bench::CheckIndices(profile));
  Json events = Json::array({Metadata("process_name", profile.device),
                             Metadata("thread_name", "steps, each timed alone")});
  // Times are in microseconds. Events of a thread must not overlap, so they are rounded to eighths,
  // which are exact both as doubles and in a reader's nanoseconds.
  double start = 0;
  for (int id = 0; id < std::ssize(profile.plan.steps); ++id) {
    const PlanDescription::Step& step = profile.plan.steps[id];
    const double duration = std::max(std::round(8e6 * profile.step_seconds[id]), 1.0) / 8;
    events.push_back(
        {{"ph", "X"},
         {"name", step.ops.empty() ? "advance the random step"
                                   : absl::StrJoin(planner::OpTypesOf(step, profile.plan), ", ")},
         {"cat", planner::KindName(step.kind)},
         {"pid", 1},
         {"tid", 1},
         {"ts", start},
         {"dur", duration},
         {"args", StepJson(profile, id)}});
    start += duration;
  }
  return Dump({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

}  // namespace fusegraph

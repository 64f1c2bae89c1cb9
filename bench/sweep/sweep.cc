// Times seeded graphs of many op families, and lists the steps furthest from their rooflines.
// See docs/benchmarks.md.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/thread_pool.h"
#include "fusegraph/bench/format/bound.h"
#include "fusegraph/bench/format/table.h"
#include "fusegraph/bench/measure/buffers.h"
#include "fusegraph/bench/measure/interleaved.h"
#include "fusegraph/bench/measure/roofline.h"
#include "fusegraph/bench/measure/statistics.h"
#include "fusegraph/bench/sweep/cases.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, device, "cuda", "cuda or cpu");
ABSL_FLAG(int, threads, 0, "on the CPU; by default one for each core");
ABSL_FLAG(uint64_t, seed, 0, "the first case's");
ABSL_FLAG(int, cases, 300, "how many; with 1, its plan is printed too");
ABSL_FLAG(std::vector<std::string>, families, {}, "only these, such as pad,pool");
ABSL_FLAG(double, megabytes, 175, "what a case reads and writes, give or take a third");
ABSL_FLAG(int, top, 60, "how many steps to list");
ABSL_FLAG(bool, source, false, "print each case's plan with its source");

namespace fusegraph::bench {
namespace {

constexpr int kRounds = 3;
constexpr double kGoal = 0.6;

// Of its case's time. A step with less, such as the end of a split reduction, is not listed.
constexpr double kLeastWeight = 0.2;

struct Compiled {
  SweepCase drawn;
  Executable executable;
};

struct Finding {
  uint64_t seed;
  double seconds;
  Profile::Roofline roofline;
  double case_share;  // Of the roofline of one kernel that moves only the arguments.
  std::string step;
  std::string description;
  std::string schedule;
};

absl::StatusOr<std::vector<uint64_t>> ChosenSeeds() {
  const std::vector<std::string> chosen = absl::GetFlag(FLAGS_families);
  const std::vector<std::string_view> known = SweepFamilies();
  for (const std::string& family : chosen) {
    if (std::ranges::count(known, family) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("'", family, "' is not a family: expected ", absl::StrJoin(known, ", ")));
  }
  std::vector<uint64_t> seeds;
  for (uint64_t seed = absl::GetFlag(FLAGS_seed); std::ssize(seeds) < absl::GetFlag(FLAGS_cases);
       ++seed) {
    if (chosen.empty() || std::ranges::count(chosen, FamilyOf(seed)) > 0) seeds.push_back(seed);
  }
  return seeds;
}

absl::StatusOr<Compiled> CompileCase(const Device& device, uint64_t seed, int64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(SweepCase drawn, DrawCase(seed, bytes));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(drawn.graph, device.target()));
  ABSL_ASSIGN_OR_RETURN(Executable executable, device.Compile(plan));
  return Compiled{std::move(drawn), std::move(executable)};
}

// A random buffer for each dtype, of which every case's inputs are disjoint parts.
class InputPool {
 public:
  explicit InputPool(Device device) : device_(std::move(device)) {}

  // They last until the next call.
  absl::StatusOr<BenchInputs> InputsOf(const SweepCase& drawn) {
    std::vector<std::pair<const Argument*, int64_t>> offsets;
    std::map<DType, int64_t> ends;
    for (const Argument& argument : drawn.graph.arguments()) {
      if (argument.access == Access::kWrite || drawn.arrays.contains(argument.name)) continue;
      int64_t& end = ends[argument.dtype];
      offsets.emplace_back(&argument, end);
      end += (argument.size_bytes() / kWorkspaceAlignment + 1) * kWorkspaceAlignment;
    }
    for (const auto [dtype, end] : ends) {
      if (buffers_[dtype].size_bytes() >= end) continue;
      ABSL_ASSIGN_OR_RETURN(buffers_[dtype], RandomBuffer(device_, dtype, 2 * end));
    }
    BenchInputs inputs{.arrays = drawn.arrays};
    for (const auto [argument, offset] : offsets) {
      auto* const start = static_cast<std::byte*>(buffers_[argument->dtype].data()) + offset;
      ABSL_ASSIGN_OR_RETURN(inputs.buffers[argument->name],
                            device_.Wrap(start, argument->size_bytes()));
    }
    return inputs;
  }

 private:
  Device device_;
  std::map<DType, Buffer> buffers_;
};

// The time of one kernel that does all the arithmetic, and moves nothing but the arguments.
double IdealSeconds(const Plan& plan, const std::vector<Profile::Roofline>& rooflines,
                    const Peaks& peaks) {
  int64_t bytes = 0;
  for (const Argument& argument : plan.arguments()) bytes += argument.size_bytes();
  double seconds =
      static_cast<double>(std::min(bytes, plan.bytes_moved())) / peaks.bytes_per_second;
  for (const Profile::Roofline& roofline : rooflines) {
    if (roofline.bound == Profile::Roofline::Bound::kArithmetic)
      seconds = std::max(seconds, roofline.seconds);
  }
  return seconds;
}

absl::StatusOr<std::vector<Finding>> TimeCase(const Device& device, uint64_t seed,
                                              const Compiled& compiled, InputPool& pool,
                                              const Peaks& peaks) {
  const Plan& plan = compiled.executable.plan();
  ABSL_ASSIGN_OR_RETURN(const BenchInputs inputs, pool.InputsOf(compiled.drawn));
  ABSL_ASSIGN_OR_RETURN(Harness harness, Harness::Create(device, plan.arguments(), inputs));
  ABSL_ASSIGN_OR_RETURN(Trial trial, harness.Mount(compiled.executable));
  ABSL_RETURN_IF_ERROR(harness.Time(trial).status());
  ABSL_ASSIGN_OR_RETURN(const std::vector<double> seconds,
                        MedianStepSeconds(harness, trial, kRounds, 0));
  const std::vector<Profile::Roofline> rooflines = RooflinesOf(plan, peaks, seconds);
  const PlanDescription described = Describe(plan);
  if (const bool source = absl::GetFlag(FLAGS_source); source || absl::GetFlag(FLAGS_cases) == 1) {
    ABSL_ASSIGN_OR_RETURN(const std::string text,
                          ToText(described, {.verbose = true, .source = source}));
    std::cout << compiled.drawn.description << "\n" << text << "\n";
  }

  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  const double least = std::min(kLeastWeight * total, std::ranges::max(seconds));
  std::vector<Finding> findings;
  for (size_t i = 0; i < seconds.size(); ++i) {
    if (seconds[i] < least) continue;
    findings.push_back({seed, seconds[i], rooflines[i],
                        IdealSeconds(plan, rooflines, peaks) / total,
                        absl::StrCat(i + 1, "/", seconds.size()), compiled.drawn.description,
                        absl::StrJoin(described.steps[i].schedule, "; ")});
  }
  return findings;
}

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

std::string StepTable(absl::Span<const Finding> rows) {
  using F = const Finding&;
  return LayOut({
      ColumnOf("roofline", rows, [](F f) { return Percent(f.roofline.share); }),
      ColumnOf(
          "bound", rows, [](F f) { return BoundName(f.roofline.bound); }, /*is_text=*/true),
      ColumnOf("us", rows, [](F f) { return absl::StrFormat("%.0f", 1e6 * f.seconds); }),
      ColumnOf("step", rows, [](F f) { return f.step; }),
      ColumnOf("case", rows, [](F f) { return Percent(f.case_share); }),
      ColumnOf("seed", rows, [](F f) { return absl::StrCat(f.seed); }),
      ColumnOf(
          "work: schedule", rows, [](F f) { return absl::StrCat(f.description, ": ", f.schedule); },
          /*is_text=*/true),
  });
}

// `findings` has the worst first.
std::string FamilyTable(absl::Span<const Finding> findings) {
  std::map<std::string_view, std::vector<double>> shares, case_shares;
  for (const Finding& finding : findings) {
    shares[FamilyOf(finding.seed)].push_back(finding.roofline.share);
    case_shares[FamilyOf(finding.seed)].push_back(finding.case_share);
  }
  const auto short_of_goal = [](const auto& row) {
    return absl::StrCat(
        std::ranges::count_if(row.second, [](double share) { return share < kGoal; }));
  };
  return LayOut({
      ColumnOf(
          "family", shares, [](const auto& row) { return std::string(row.first); },
          /*is_text=*/true),
      ColumnOf("steps", shares, [](const auto& row) { return absl::StrCat(row.second.size()); }),
      ColumnOf("under " + Percent(kGoal), shares, short_of_goal),
      ColumnOf("worst", shares, [](const auto& row) { return Percent(row.second.front()); }),
      ColumnOf("median", shares, [](const auto& row) { return Percent(Median(row.second)); }),
      ColumnOf("worst case", case_shares,
               [](const auto& row) { return Percent(std::ranges::min(row.second)); }),
  });
}

absl::StatusOr<Device> ChosenDevice() {
  const std::string name = absl::GetFlag(FLAGS_device);
  if (name == "cpu") return Device::Cpu({.threads = absl::GetFlag(FLAGS_threads)});
  if (name == "cuda") return Device::Cuda();
  return absl::InvalidArgumentError("--device must be cuda or cpu");
}

absl::Status Sweep() {
  const double megabytes = absl::GetFlag(FLAGS_megabytes);
  if (!(megabytes >= 1 && megabytes <= 4096)) {
    return absl::InvalidArgumentError("--megabytes must be from 1 to 4096");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<uint64_t> seeds, ChosenSeeds());
  ABSL_ASSIGN_OR_RETURN(const Device device, ChosenDevice());

  std::vector<absl::StatusOr<Compiled>> cases(seeds.size());
  base::ThreadPool(static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U)))
      .ParallelFor(std::ssize(seeds), [&](int64_t i, int) {
        cases[i] = CompileCase(device, seeds[i], std::llround(1e6 * megabytes));
      });

  ABSL_ASSIGN_OR_RETURN(Harness idle, Harness::Create(device, {}, {}));
  ABSL_ASSIGN_OR_RETURN(const Peaks peaks, MeasurePeaks(idle));
  InputPool pool(device);
  std::vector<Finding> findings;
  int failures = 0;
  for (size_t i = 0; i < seeds.size(); ++i) {
    const auto found =
        cases[i].ok() ? TimeCase(device, seeds[i], *cases[i], pool, peaks) : cases[i].status();
    if (found.ok()) {
      findings.insert(findings.end(), found->begin(), found->end());
      continue;
    }
    ++failures;
    std::cerr << "seed " << seeds[i] << " (" << FamilyOf(seeds[i])
              << "): " << found.status().message() << "\n";
  }

  std::ranges::stable_sort(findings, {}, [](const Finding& f) { return f.roofline.share; });
  std::cout << absl::StreamFormat("%s copies at %.0f GB/s.\n\n", device.description(),
                                  peaks.bytes_per_second / 1e9)
            << StepTable(absl::MakeSpan(findings).subspan(0, std::max(absl::GetFlag(FLAGS_top), 0)))
            << "\n"
            << FamilyTable(findings);
  return failures == 0 ? absl::OkStatus()
                       : absl::InternalError(absl::StrCat(failures, " cases failed"));
}

}  // namespace
}  // namespace fusegraph::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = fusegraph::bench::Sweep();
  if (!status.ok()) std::cerr << "sweep: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

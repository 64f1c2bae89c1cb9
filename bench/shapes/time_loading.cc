// The time and the host memory that a fresh process takes to make a saved executable ready, beside
// the time that it takes to move as many bytes as its weights. A family is made ready for one size,
// and then for all.

#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"

ABSL_FLAG(std::string, file, "", "a saved executable");
ABSL_FLAG(std::vector<std::string>, sizes, {}, "of its named dims, as batch=8,length=128");
ABSL_FLAG(bool, cpu, false, "loads it on the CPU");

namespace fusegraph::bench {
namespace {

using Clock = std::chrono::steady_clock;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Unlike getrusage's, this peak does not start at the parent's.
double PeakMegabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

absl::StatusOr<Sizes> SizesFromFlag() {
  Sizes sizes;
  for (const std::string& text : absl::GetFlag(FLAGS_sizes)) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
    if (!absl::SimpleAtoi(parts.second, &sizes[parts.first]))
      return absl::InvalidArgumentError(absl::StrFormat("--sizes: '%s' is not NAME=N", text));
  }
  return sizes;
}

absl::Status Measure() {
  ABSL_ASSIGN_OR_RETURN(const Sizes sizes, SizesFromFlag());
  ABSL_ASSIGN_OR_RETURN(const Device device, absl::GetFlag(FLAGS_cpu)
                                                 ? Device::Cpu()
                                                 : Device::Cuda(0, {.needs_compiler = false}));
  const double before = PeakMegabytes();
  Clock::time_point start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const Family family, LoadFamily(device, absl::GetFlag(FLAGS_file)));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, family.ExecutableFor(sizes));
  ABSL_ASSIGN_OR_RETURN(const Instance instance, executable.Instantiate());
  const double loading = MillisecondsSince(start);
  const double growth = PeakMegabytes() - before;

  int64_t bytes = 0;
  for (const planner::BufferInfo& buffer : planner::ProgramOf(executable.plan()).buffers) {
    if (buffer.kind == planner::BufferInfo::Kind::kConstant) bytes += buffer.size_bytes;
  }
  const std::vector<std::byte> weights(bytes);
  start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const Buffer buffer, device.Allocate(bytes));
  ABSL_RETURN_IF_ERROR(device.Write(weights, buffer));
  absl::PrintF(
      "%s: ready in %.0f ms, with %.0f MB more host memory. The weights have %.0f MB, which one "
      "copy moves in %.0f ms.\n",
      device.description(), loading, growth, static_cast<double>(bytes) / 1e6,
      MillisecondsSince(start));
  if (sizes.empty()) return absl::OkStatus();

  start = Clock::now();
  ABSL_RETURN_IF_ERROR(family.PrepareAll());
  absl::PrintF("All %d plans are ready in %.0f ms more.\n", family.statistics().plans_made,
               MillisecondsSince(start));
  return absl::OkStatus();
}

}  // namespace
}  // namespace fusegraph::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = fusegraph::bench::Measure();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

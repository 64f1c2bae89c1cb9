#ifndef FUSEGRAPH_CLI_OPTIONS_H_
#define FUSEGRAPH_CLI_OPTIONS_H_

// The command line, as plain values.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/backend/device.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/planner/inspect/description.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::cli {

// Which graph a command works on, and with which inputs.
struct ModelOptions {
  std::filesystem::path model;
  std::optional<std::filesystem::path> inputs;
  std::vector<std::string> npy_inputs;    // NAME=FILE.npy
  std::vector<std::string> fixed_inputs;  // NAME or NAME=FILE.npy
  OnnxOptions import;                     // Without what depends on the inputs.
  int log_level = 0;                      // Abseil's verbosity.

  // What --cut and --disable ask of every plan for it.
  PlanOptions Steering(Fusion fusion) const { return {fusion, cuts, disabled}; }
  std::vector<std::string> cuts;
  std::vector<PlanFeature> disabled;

  // Those of the given flags that a saved executable is past taking.
  std::vector<std::string> compile_flags;
};

struct DeviceOptions {
  std::optional<DeviceKind> kind;
  int ordinal = 0;
  int threads = 0;
  KernelCacheOptions cache;
};

struct RunOptions {
  ModelOptions model;
  std::optional<std::filesystem::path> outputs;
  DeviceOptions device;
  Fusion fusion = Fusion::kFull;
  uint64_t seed = 0;
  bool use_cuda_graph = true;
  std::optional<double> tune_seconds;
};

struct CompileOptions {
  ModelOptions model;
  std::filesystem::path output;
  std::optional<Target> target;  // In place of a device that is there.
  std::optional<int> processors;
  DeviceOptions device;
  Fusion fusion = Fusion::kFull;
  uint64_t seed = 0;
  std::optional<double> tune_seconds;
};

// Those of `fusegraph plan`.
struct InspectOptions {
  enum class Format : uint8_t { kText, kJson, kDot, kHtml };

  ModelOptions model;
  Target target = Target::Cuda(90);

  // In place of the target's own figures.
  int threads = 0;
  std::optional<int> processors;
  std::optional<double> bytes_per_second;
  std::optional<int64_t> cache_bytes;

  Fusion fusion = Fusion::kFull;
  Format format = Format::kText;
  PlanTextOptions text;
  std::optional<std::filesystem::path> output;
};

// What `fusegraph bench` and `fusegraph profile` share.
struct TimingOptions {
  enum class Format : uint8_t { kText, kJson, kHtml };

  ModelOptions model;
  DeviceOptions device;
  uint64_t seed = 0;
  double seconds = 1;
  std::optional<double> tune_seconds;
  Format format = Format::kText;
  std::optional<std::filesystem::path> output;
};

struct BenchOptions : TimingOptions {
  std::vector<Fusion> levels = {Fusion::kNone, Fusion::kPointwise, Fusion::kFull};

  // Each adds a variant of the last level.
  std::vector<PlanFeature> try_without;
  std::vector<std::string> try_cuts;

  bool cold_cache = false;
};

struct ProfilerOptions : TimingOptions {
  Fusion fusion = Fusion::kFull;
  std::optional<std::filesystem::path> trace;
};

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_OPTIONS_H_

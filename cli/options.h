#ifndef FUSEGRAPH_CLI_OPTIONS_H_
#define FUSEGRAPH_CLI_OPTIONS_H_

// The command line, as plain values.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/planner/inspect/description.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::cli {

// Which graph a command works on, and with which inputs.
struct ModelOptions {
  std::filesystem::path model;
  std::optional<std::filesystem::path> inputs;
  std::vector<std::string> npy_inputs;  // NAME=FILE.npy
  std::vector<std::string> dims;        // NAME=N
  std::optional<DType> precision;
  int log_level = 0;  // Abseil's verbosity.

  // What --cut and --disable ask of every plan for it.
  PlanOptions Steering(Fusion fusion) const { return {fusion, cuts, disabled}; }
  std::vector<std::string> cuts;
  std::vector<PlanFeature> disabled;
};

struct RunOptions {
  ModelOptions model;
  std::optional<std::filesystem::path> outputs;
  std::optional<DeviceKind> device;
  Fusion fusion = Fusion::kFull;
  uint64_t seed = 0;
  std::optional<double> tune_seconds;
};

// Those of `fusegraph plan`.
struct InspectOptions {
  enum class Format : uint8_t { kText, kJson, kDot, kHtml };

  ModelOptions model;
  std::string target = "sm_90";
  Fusion fusion = Fusion::kFull;
  Format format = Format::kText;
  PlanTextOptions text;
  std::optional<std::filesystem::path> output;
};

// What `fusegraph bench` and `fusegraph profile` share.
struct TimingOptions {
  enum class Format : uint8_t { kText, kJson, kHtml };

  ModelOptions model;
  std::optional<DeviceKind> device;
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

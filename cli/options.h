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

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_OPTIONS_H_

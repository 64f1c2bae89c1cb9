#ifndef FUSEGRAPH_PLANNER_INSPECT_DESCRIPTION_H_
#define FUSEGRAPH_PLANNER_INSPECT_DESCRIPTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor_spec.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/target.h"

namespace fusegraph {

// A plan in the user's terms, as plain data, which `Describe` makes. Names are
// the user's bytes, unescaped. Other text is for people, and its wording may change. Later releases
// may add fields and kinds.
struct PlanDescription {
  // An op as it was declared.
  struct Op {
    std::string type;   // "Gelu".
    std::string name;   // Of its result; empty if it has none.
    std::string place;  // "model.cc:12"; empty for an imported op.

    // Each of these stops at 1,024 entries.
    std::vector<int> operands;   // In `ops`: the nearest of them whose results it uses.
    std::vector<int> arguments;  // In `tensors`: the inputs that it uses.
  };

  // A tensor that lies in memory. What stays in registers is not listed.
  struct Tensor {
    enum class Kind : uint8_t {
      kInput,
      kOutput,
      kInPlace,
      kConstant,
      kWorkspace,
      kRandomState,
      kIndexError,
      kScalar
    };

    Kind kind = Kind::kInput;
    std::string name;  // The user's or, failing that, one that says where it comes from.
    DType dtype = DType::kF32;
    Dims dims;
    int64_t bytes = 0;
    int64_t workspace_offset = 0;  // For kWorkspace.
  };

  // Why a step is not one with an earlier step whose result it reads.
  struct Cut {
    int from = 0;  // In `steps`.
    std::string reason;
  };

  // One kernel or library call.
  struct Step {
    enum class Kind : uint8_t {
      kLoops,       // Generated from loop nests.
      kTensorCore,  // A generated matmul, convolution or attention.
      kLibrary,     // A call of cuBLASLt, cuDNN or oneDNN.
      kRandom,      // Random draws, or the advance of the random step.
      kOpaque,      // An op with a kernel of its own.
      kControl,     // Opens or closes a branch or a loop.
    };

    Kind kind = Kind::kLoops;
    std::vector<int> ops;               // In `ops`. Cheap ones may be in several steps.
    std::vector<std::string> schedule;  // A line for each loop nest or contraction.
    std::vector<int> reads;             // In `tensors`.
    std::vector<int> writes;
    int64_t bytes_read = 0;
    int64_t bytes_written = 0;
    double estimated_seconds = 0;
    std::vector<int> after;  // The steps that must finish first.
    std::vector<Cut> cuts;

    // What the library chose and what it turned down. Only `Executable::plan()` knows these.
    std::string engine;
    std::vector<std::string> refusals;

    // CUDA C++ for a GPU, the loop nests for the CPU, and the operands' layouts for a library.
    // It calls tensor parameters[i] "pi", and follows `preludes[prelude]` if that is set.
    std::string source;
    std::vector<int> parameters;
    std::optional<int> prelude;

    // The earliest step that does the same work on other tensors, which may be this one.
    int same_as = 0;
  };

  // Steps [first, first + period * count) are `count` rounds of the same `period` steps.
  struct Repeat {
    int first = 0;
    int period = 0;
    int count = 0;
  };

  // A constant that `Device::Compile` works out once, so that no launch has to.
  struct SetUp {
    int tensor = 0;  // In `tensors`.
    std::string work;
  };

  Target target;
  PlanOptions options;

  int num_kernels = 0;
  int64_t bytes_moved = 0;
  int64_t workspace_bytes = 0;
  double estimated_seconds = 0;  // The steps' sum.

  std::vector<Op> ops;  // Those that some step does work of, as they were declared.
  std::vector<Tensor> tensors;
  std::vector<Step> steps;      // In an order in which they can run.
  std::vector<Repeat> repeats;  // In order, and disjoint.
  std::vector<SetUp> set_up;

  // Definitions that the sources of several steps start with.
  std::vector<std::string> preludes;
};

// Needs no device and no CUDA. The steps are numbered as a launch runs them.
PlanDescription Describe(const Plan& plan);

// How much of a plan its text shows.
struct PlanTextOptions {
  // Every step with all its names, reads, writes and cuts, in place of a table with repeats folded.
  bool verbose = false;

  // Each step's source too. Implies `verbose`.
  bool source = false;

  // Only these steps, with all that is known of them.
  std::vector<int> steps;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_PLANNER_INSPECT_DESCRIPTION_H_

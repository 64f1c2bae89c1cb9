#ifndef FUSEGRAPH_TESTS_SUPPORT_CUDNN_REPLAY_H_
#define FUSEGRAPH_TESTS_SUPPORT_CUDNN_REPLAY_H_

#include <optional>
#include <string>
#include <vector>

#include "fusegraph/graph/builder.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/cudnn/recorded_case.h"
#include "fusegraph/tests/support/matchers.h"

namespace fusegraph::test {

// Recorded requests as one graph, declared as a user who moves from cuDNN would. Its arguments are
// named "<the line's id>:<the tensor's name>".
struct Replay {
  struct Expectation {
    std::string argument;
    Array values;
    std::optional<Tolerance> tolerance;  // Without one, the same bits.
  };

  // Takes tensor ops, pointwise requests, dropout and dropout thresholds. A refusal shows in
  // `builder.status()`.
  void Add(const RecordedCase& line);

  GraphBuilder builder;
  Arrays inputs;
  std::vector<Expectation> expectations;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_CUDNN_REPLAY_H_

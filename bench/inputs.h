#ifndef FUSEGRAPH_BENCH_INPUTS_H_
#define FUSEGRAPH_BENCH_INPUTS_H_

#include <cstdint>
#include <map>
#include <string>

#include "fusegraph/backend/buffer.h"
#include "fusegraph/graph/array.h"

namespace fusegraph {

// What plans are timed on. None of it is ever written: an input that the graph updates in place is
// copied, and the copy is put back as it was before each timed launch.
struct BenchInputs {
  // Inputs by name, each of its argument's dtype and dims.
  std::map<std::string, Array> arrays;

  // Inputs that are on the device already, each laid out as its argument says, with the lowest
  // element first. Work that writes them must have finished.
  std::map<std::string, Buffer> buffers;

  // For dropout, and for the inputs that are not given: floats are then standard normal, bools
  // random, and integers from 0 to 99.
  uint64_t seed = 0;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BENCH_INPUTS_H_

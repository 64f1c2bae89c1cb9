#ifndef FUSEGRAPH_OPS_XORWOW_H_
#define FUSEGRAPH_OPS_XORWOW_H_

// XORWOW states on the host, for dropout masks that equal cuDNN's or MIOpen's bit for bit.

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"

namespace fusegraph {

// The two differ in how they seed, and in how a draw becomes a number in (0, 1].
enum class XorwowVariant : uint8_t {
  kCurand,   // cuDNN's.
  kRocrand,  // MIOpen's.
};

// "curand" or "rocrand".
std::string_view NameOf(XorwowVariant variant);

// One row of a tensor of states, which is an i32[count, 6].
struct XorwowState {
  std::array<uint32_t, 5> words = {};
  uint32_t counter = 0;

  // Advances the state and gives its draw.
  uint32_t Next();

  friend bool operator==(const XorwowState&, const XorwowState&) = default;
};

// A place in a seed's sequence of draws.
struct XorwowPosition {
  uint64_t subsequence = 0;  // Subsequences lie 2^67 draws apart.
  uint64_t offset = 0;       // Further draws to skip.
};

// The state that curand_init or rocrand_init would give.
XorwowState SeedXorwow(XorwowVariant variant, uint64_t seed, const XorwowPosition& position = {});

// A mask depends on the number of states. These are the numbers that the two libraries use.
inline constexpr int64_t kMiopenXorwowStateCount = 16384;
constexpr int64_t CudnnXorwowStateCount(int multiprocessors) {
  return int64_t{1024} * multiprocessors;
}

// The size of `count` states. Refuses a count outside [1, 2^24], as does the next function.
absl::StatusOr<int64_t> XorwowStatesBytes(int64_t count);

// An i32[count, 6] whose row j starts subsequence j.
absl::StatusOr<Array> SeedXorwowStates(XorwowVariant variant, uint64_t seed, int64_t count);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_XORWOW_H_

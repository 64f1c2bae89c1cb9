#include "fusegraph/tests/support/reference_random.h"

#include <cmath>

namespace fusegraph::test {
namespace {

uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

}  // namespace

std::array<uint32_t, 4> Philox4x32(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53} * counter[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * counter[2];
    counter = {High(second) ^ counter[1] ^ key[0], Low(second), High(first) ^ counter[3] ^ key[1],
               Low(first)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return counter;
}

int PhiloxBits(uint64_t seed, int stream, uint64_t step, uint64_t position) {
  const uint64_t block = position / 8;
  const uint32_t word =
      Philox4x32({Low(block), High(block) + 4096 * Low(stream), Low(step), High(step)},
                 {Low(seed), High(seed)})[position % 8 / 2];
  return static_cast<int>(position % 2 == 0 ? word % 65536 : word / 65536);
}

bool PhiloxKeeps(uint64_t seed, int stream, uint64_t step, uint64_t position, double ratio) {
  return PhiloxBits(seed, stream, step, position) >= std::floor(ratio * 65536 + 0.5);
}

uint32_t XorwowNext(std::array<uint32_t, 6>& state) {
  const uint32_t t = state[0] ^ (state[0] >> 2);
  const uint32_t word = state[4] ^ (state[4] << 4) ^ t ^ (t << 1);
  state = {state[1], state[2], state[3], state[4], word, state[5] + 362437};
  return word + state[5];
}

}  // namespace fusegraph::test

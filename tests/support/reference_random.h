#ifndef FUSEGRAPH_TESTS_SUPPORT_REFERENCE_RANDOM_H_
#define FUSEGRAPH_TESTS_SUPPORT_REFERENCE_RANDOM_H_

// The two generators, written from their definitions apart from the library's own.

#include <array>
#include <cstdint>

namespace fusegraph::test {

// Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).
std::array<uint32_t, 4> Philox4x32(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key);

// The 16 bits that the mask contract in docs/numerics.md gives a row-major position.
int PhiloxBits(uint64_t seed, int stream, uint64_t step, uint64_t position);

// Whether that contract keeps the element.
bool PhiloxKeeps(uint64_t seed, int stream, uint64_t step, uint64_t position, double ratio);

// Marsaglia, "Xorshift RNGs" (2003). The state is five words and then the counter.
uint32_t XorwowNext(std::array<uint32_t, 6>& state);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_REFERENCE_RANDOM_H_

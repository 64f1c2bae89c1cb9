#ifndef FUSEGRAPH_TESTS_FUZZ_MUTATIONS_H_
#define FUSEGRAPH_TESTS_FUZZ_MUTATIONS_H_

// What the targets' mutators have in common.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/tests/fuzz/target.h"

namespace fusegraph::fuzz {

// Mostly a small one, or else one beside a limit of ours or of an integer type.
int64_t TellingInteger(Dice& dice);
double TellingReal(Dice& dice);

// Changes, removes, repeats or cuts off a few bytes.
std::string MutateBytes(std::string bytes, Dice& dice);

// Changes a number, nests brackets, moves a run of tokens, or brings in one of `words`.
std::string MutateText(std::string text, absl::Span<const std::string_view> words, Dice& dice);

// A few hundred random bytes at most, with bools as 0 and 1.
Array RandomArray(DType dtype, Dice& dice);

// The same dtype, dims and bytes.
bool AreIdentical(const Array& a, const Array& b);

std::string ToLittleEndian(uint64_t number, size_t size);
uint64_t FromLittleEndian(std::string_view bytes);

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_MUTATIONS_H_

// Marsaglia's XORWOW ("Xorshift RNGs", 2003). Its word update is linear over GF(2), so skipping
// ahead is applying a power of one 160 x 160 bit matrix.

#include "fusegraph/ops/xorwow.h"

#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace fusegraph {
namespace {

using Words = std::array<uint32_t, 5>;

constexpr uint32_t kCounterStep = 362437;
constexpr int kSubsequenceLog2 = 67;
constexpr int64_t kMaxStates = int64_t{1} << 24;
constexpr int64_t kWordsPerState = 6;
static_assert(sizeof(XorwowState) == kWordsPerState * sizeof(uint32_t));

Words Step(const Words& w) {
  const uint32_t t = w[0] ^ (w[0] >> 2);
  return {w[1], w[2], w[3], w[4], w[4] ^ (w[4] << 4) ^ t ^ (t << 1)};
}

// A linear map of the words, tabulated for each value of each four bits.
class Jump {
 public:
  explicit Jump(absl::FunctionRef<Words(const Words&)> map) {
    for (size_t nibble = 0; nibble < table_.size(); ++nibble) {
      for (uint32_t bit = 1; bit < 16; bit *= 2) {
        Words unit = {};
        unit[nibble / 8] = bit << (nibble % 8 * 4);
        const Words image = map(unit);
        for (uint32_t lower = 0; lower < bit; ++lower) {
          table_[nibble][bit + lower] = Xor(image, table_[nibble][lower]);
        }
      }
    }
  }

  Words operator()(const Words& words) const {
    Words image = {};
    for (size_t nibble = 0; nibble < table_.size(); ++nibble) {
      image = Xor(image, table_[nibble][(words[nibble / 8] >> (nibble % 8 * 4)) & 15]);
    }
    return image;
  }

  Jump Doubled() const {
    return Jump([this](const Words& words) { return (*this)((*this)(words)); });
  }

 private:
  static Words Xor(const Words& a, const Words& b) {
    return {a[0] ^ b[0], a[1] ^ b[1], a[2] ^ b[2], a[3] ^ b[3], a[4] ^ b[4]};
  }

  std::array<std::array<Words, 16>, 40> table_ = {};
};

const Jump& SubsequenceJump() {
  static const Jump jump = [] {
    Jump power(Step);
    for (int i = 0; i < kSubsequenceLog2; ++i) power = power.Doubled();
    return power;
  }();
  return jump;
}

Words Repeat(Jump jump, uint64_t times, Words words) {
  for (; times != 0; times /= 2) {
    if (times % 2 == 1) words = jump(words);
    if (times > 1) jump = jump.Doubled();
  }
  return words;
}

}  // namespace

std::string_view NameOf(XorwowVariant variant) {
  return variant == XorwowVariant::kCurand ? "curand" : "rocrand";
}

uint32_t XorwowState::Next() {
  words = Step(words);
  counter += kCounterStep;
  return words[4] + counter;
}

XorwowState SeedXorwow(XorwowVariant variant, uint64_t seed, const XorwowPosition& position) {
  const auto low = static_cast<uint32_t>(seed);
  const auto high = static_cast<uint32_t>(seed >> 32);
  const bool curand = variant == XorwowVariant::kCurand;
  const uint32_t p = curand ? (low ^ 0xaad26b49U) * 1099087573U : (low ^ 0x2c7f967fU) * 1228688033U;
  const uint32_t q =
      curand ? (high ^ 0xf7dcefddU) * 2591861531U : (high ^ 0xa03697cbU) * 2073658381U;

  Words words = {123456789 + p, 362436069 ^ p, 521288629 + q, 88675123 ^ q, 5783321 + p};
  words = Repeat(SubsequenceJump(), position.subsequence, words);
  words = Repeat(Jump(Step), position.offset, words);
  // The counter has a period of 2^32, so whole subsequences leave it as it is.
  return {words, 6615241 + p + q + kCounterStep * static_cast<uint32_t>(position.offset)};
}

absl::StatusOr<int64_t> XorwowStatesBytes(int64_t count) {
  if (count < 1 || count > kMaxStates) {
    return absl::InvalidArgumentError(
        absl::StrCat("the count of XORWOW states, ", count, ", is outside [1, 2^24]"));
  }
  return count * int64_t{sizeof(XorwowState)};
}

absl::StatusOr<Array> SeedXorwowStates(XorwowVariant variant, uint64_t seed, int64_t count) {
  const absl::StatusOr<int64_t> size = XorwowStatesBytes(count);
  if (!size.ok()) return size.status();
  std::vector<std::byte> bytes(*size);
  const Jump& jump = SubsequenceJump();
  XorwowState state = SeedXorwow(variant, seed);
  for (size_t at = 0; at < bytes.size(); at += sizeof(state)) {
    std::memcpy(&bytes[at], &state, sizeof(state));
    state.words = jump(state.words);
  }
  return Array::FromBytes(DType::kI32, {count, kWordsPerState}, std::move(bytes));
}

}  // namespace fusegraph

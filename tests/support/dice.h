#ifndef FUSEGRAPH_TESTS_SUPPORT_DICE_H_
#define FUSEGRAPH_TESTS_SUPPORT_DICE_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

namespace fusegraph::test {

// Seeded choices that are the same with every standard library: Steele, Lea and Flood's SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t Bits() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  // In [0, count), in [low, high] and in [0, 1).
  int Below(int64_t count) { return static_cast<int>(Bits() % count); }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  double Fraction() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

  bool OneIn(int count) { return Below(count) == 0; }

  auto Of(const auto& choices) { return std::begin(choices)[Below(std::ssize(choices))]; }

  template <typename T>
  T Of(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  std::vector<int> Permutation(int size) {
    std::vector<int> order(size);
    std::iota(order.begin(), order.end(), 0);
    for (int i = size - 1; i > 0; --i) std::swap(order[i], order[Below(i + 1)]);
    return order;
  }

 private:
  uint64_t state_;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_DICE_H_

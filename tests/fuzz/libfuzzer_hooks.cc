// Hands one target to libFuzzer, which has the main(). tools/fuzz builds and starts the program.

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>

#include "fusegraph/tests/fuzz/target.h"

namespace {

using fusegraph::fuzz::FuzzTarget;

const FuzzTarget& TheTarget() {
  static const std::unique_ptr<FuzzTarget> kTarget = fusegraph::fuzz::FUSEGRAPH_NEW_TARGET();
  return *kTarget;
}

// libFuzzer's own limit goes by the clock on the wall, which says little on a busy machine.
void StopWhenTimeIsUsed() {
  static const char* const kMinutes = std::getenv("FUSEGRAPH_FUZZ_MINUTES");
  const double used = static_cast<double>(std::clock()) / CLOCKS_PER_SEC / 60;
  if (kMinutes != nullptr && used >= std::strtod(kMinutes, nullptr)) std::raise(SIGUSR1);
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int*, char***) {
  std::filesystem::create_directory("seeds");
  for (int i = 0; const std::string& seed : TheTarget().Seeds()) {
    std::ofstream(absl::StrCat("seeds/", i++), std::ios::binary) << seed;
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned int seed) {
  StopWhenTimeIsUsed();
  fusegraph::fuzz::Dice dice(seed);
  if (dice.OneIn(4)) return LLVMFuzzerMutate(data, size, max_size);
  const std::string mutant = TheTarget().Mutate({data, data + size}, dice);
  if (mutant.empty() || mutant.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(mutant, data);
  return mutant.size();
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto verdict = TheTarget().Check({reinterpret_cast<const char*>(data), size});
  if (verdict.ok()) return 0;
  std::cerr << "FAULT: " << verdict.status().message() << '\n';
  std::abort();
}

}  // extern "C"

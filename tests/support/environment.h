#ifndef FUSEGRAPH_TESTS_SUPPORT_ENVIRONMENT_H_
#define FUSEGRAPH_TESTS_SUPPORT_ENVIRONMENT_H_

// What a test may ask about how it was built and started.

#include <cstdint>
#include <cstdlib>

#include "absl/base/config.h"
#include "absl/strings/numbers.h"

namespace fusegraph::test {

// Such a build is tens of times slower, so tests scale their sizes and counts down. NDEBUG stands
// for an optimised library: a test's own code never is.
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER) || !defined(NDEBUG)
inline constexpr bool kSlowBuild = true;
#else
inline constexpr bool kSlowBuild = false;
#endif

// `otherwise` if the variable is unset or empty. Any other text that is no integer counts as 1.
inline int64_t IntegerFromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return otherwise;
  int64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 1;
}

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_ENVIRONMENT_H_

#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/tests/server/client.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == fusegraph::test::kClientFlag) {
    return fusegraph::test::ClientMain(absl::MakeSpan(argv + 2, argv + argc));
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

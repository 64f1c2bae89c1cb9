#ifndef FUSEGRAPH_TESTS_SERVER_FIXTURE_H_
#define FUSEGRAPH_TESTS_SERVER_FIXTURE_H_

#include "fusegraph/tests/server/workload.h"         // IWYU pragma: export
#include "fusegraph/tests/support/device_fixture.h"  // IWYU pragma: export

namespace fusegraph::test {

// Whether to run at sizes that take minutes, with the GPU to this program alone.
inline bool FullLoad() { return IntegerFromEnvironment("FUSEGRAPH_FULL_LOAD", 0) != 0; }

class ServerTest : public DeviceTest {
 protected:
  // Another of this case's kind. These share a kernel cache, so that compiling again is quick.
  absl::StatusOr<Device> NewDevice() const {
    const KernelCacheOptions cache{.directory = testing::TempDir() + "/fusegraph-test-kernels"};
    return on_gpu() ? Device::Cuda(0, {.cache = cache}) : Device::Cpu({.threads = 3});
  }
};

}  // namespace fusegraph::test

#define FG_TEST_ON_THE_GPU(Fixture)                                                      \
  INSTANTIATE_TEST_SUITE_P(, Fixture, ::testing::Values(::fusegraph::DeviceKind::kCuda), \
                           ::fusegraph::test::DeviceTest::NameOfCase)

#endif  // FUSEGRAPH_TESTS_SERVER_FIXTURE_H_

#ifndef FUSEGRAPH_TESTS_C_C_TEST_H_
#define FUSEGRAPH_TESTS_C_C_TEST_H_

#include <memory>
#include <string>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "fusegraph/fusegraph_c.h"
#include "fusegraph/tests/support/device_fixture.h"

#define FG_EXPECT_SUCCESS(call) EXPECT_EQ(call, FG_STATUS_SUCCESS) << fgGetLastErrorMessage()
#define FG_ASSERT_SUCCESS(call) ASSERT_EQ(call, FG_STATUS_SUCCESS) << fgGetLastErrorMessage()

namespace fusegraph::test {

MATCHER_P2(FailsWith, status, part, "") {
  *result_listener << fgGetErrorString(arg) << ", and last " << fgGetLastErrorMessage();
  return arg == status && std::string(fgGetLastErrorMessage()).find(part) != std::string::npos;
}

inline auto IsBadParam(const std::string& part) { return FailsWith(FG_STATUS_BAD_PARAM, part); }

class CTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    fgDeviceOptions_t options = FG_DEVICE_OPTIONS_INIT;
    options.kind = on_gpu() ? FG_DEVICE_CUDA : FG_DEVICE_CPU;
    options.use_cache = false;
    c_device =
        Make(fgDestroyDevice, [&](fgDevice_t* out) { return fgCreateDevice(&options, out); });
  }

  // A handle from `create`, which is destroyed with the test.
  template <typename Handle>
  Handle Make(fgStatus_t (*destroy)(Handle), const auto& create) {
    Handle handle = nullptr;
    FG_EXPECT_SUCCESS(create(&handle));
    owned_.emplace_back(handle, destroy);
    return handle;
  }

  void* Upload(const Array& values, const Dims& strides = {}) {
    const TensorSpec spec{"", values.dtype(), values.dims(), strides};
    return buffers_.emplace_back(device().Upload(values, spec).value()).data();
  }

  Array Download(const void* data, DType dtype, const Dims& dims, const Dims& strides = {}) {
    const TensorSpec spec{"", dtype, dims, strides};
    return device().Download({data, spec.size_bytes()}, spec, Stream(nullptr)).value();
  }

  fgDevice_t c_device = nullptr;

 private:
  std::vector<std::shared_ptr<void>> owned_;
  std::vector<Buffer> buffers_;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_C_C_TEST_H_

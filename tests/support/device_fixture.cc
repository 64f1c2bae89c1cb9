#include "fusegraph/tests/support/device_fixture.h"

#include <cstdlib>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::test {
namespace {

// More than one, and no divisor of a round size.
constexpr int kCpuThreads = 3;

const absl::StatusOr<Device>& SharedDevice(DeviceKind kind) {
  // Never the user's own.
  const KernelCacheOptions cache{.enabled = std::getenv("FUSEGRAPH_KERNEL_CACHE") != nullptr};
  if (kind == DeviceKind::kCpu) {
    static const absl::NoDestructor cpu(Device::Cpu({.threads = kCpuThreads, .cache = cache}));
    return *cpu;
  }
  static const absl::NoDestructor gpu(Device::Cuda(0, {.cache = cache}));
  return *gpu;
}

}  // namespace

std::string DeviceTest::NameOfCase(const testing::TestParamInfo<DeviceKind>& info) {
  return info.param == DeviceKind::kCpu ? "cpu" : "cuda";
}

void DeviceTest::SetUp() {
  const absl::StatusOr<Device>& device = SharedDevice(GetParam());
  if (on_gpu() && absl::IsUnavailable(device.status()) &&
      IntegerFromEnvironment("FUSEGRAPH_REQUIRE_GPU", 0) == 0) {
    GTEST_SKIP() << device.status().message();
  }
  ABSL_ASSERT_OK(device.status());
  device_ = *device;
}

Tensor DeviceTest::Input(const Array& values, const LayoutOptions& layout) {
  return Input(absl::StrCat("input", inputs_.size()), values, layout);
}

Tensor DeviceTest::Input(std::string_view name, const Array& values, const LayoutOptions& layout) {
  inputs_[std::string(name)] = values;
  return builder_.Input(name, values.dtype(), values.dims(), layout);
}

void DeviceTest::Reset() {
  builder_ = GraphBuilder();
  inputs_.clear();
}

Arrays DeviceTest::RunOnce(const RunOptions& options, std::source_location where) {
  const absl::StatusOr<Graph> graph = builder_.Build();
  absl::StatusOr<Arrays> results =
      graph.ok() ? RunGraph(device(), *graph, inputs_, options) : graph.status();
  if (results.ok()) return *std::move(results);
  ADD_FAILURE_AT(where.file_name(), where.line()) << results.status();
  return {};
}

Arrays DeviceTest::RunAtEveryLevel(const RunOptions& options,
                                   const std::optional<Tolerance>& between_levels,
                                   std::source_location where) {
  RunOptions at_level = options;
  at_level.fusion = Fusion::kFull;
  Arrays fused = RunOnce(at_level, where);
  if (fused.empty()) return fused;
  for (const Fusion fusion : {Fusion::kPointwise, Fusion::kNone}) {
    at_level.fusion = fusion;
    for (const auto& [name, array] : RunOnce(at_level, where)) {
      const testing::ScopedTrace trace(
          where.file_name(), static_cast<int>(where.line()),
          absl::StrCat("'", name, "' at fusion level ", NameOf(fusion), ", against full"));
      EXPECT_THAT(array,
                  between_levels ? ArrayNear(fused[name], *between_levels) : ArrayIs(fused[name]));
    }
  }
  return fused;
}

absl::StatusOr<Runner> DeviceTest::NewRunner(const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, builder_.Build());
  return Runner::Create(device(), graph, inputs_, options);
}

}  // namespace fusegraph::test

// Objects go in any order, on any thread, and at exit.

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/tests/server/client.h"
#include "fusegraph/tests/server/fixture.h"
#include "fusegraph/tests/server/ledger.h"

namespace fusegraph::test {
namespace {

enum Object : uint8_t {
  kBuilder,
  kTensor,
  kGraph,
  kPlan,
  kDevice,
  kExecutable,
  kInstance,
  kBuffer
};
using Order = std::array<Object, 8>;

// Unless all are wanted, just enough that each object from `first` on goes after each set of the
// others: what its destructor does depends only on who is left.
std::vector<Order> Orders(Object first, bool all) {
  std::vector<Order> orders;
  std::set<std::pair<unsigned, Object>> seen;
  Order order = {kBuilder, kTensor, kGraph, kPlan, kDevice, kExecutable, kInstance, kBuffer};
  do {
    const size_t before = seen.size();
    unsigned gone = 0;
    for (const Object object : order) {
      if (object < first) continue;
      seen.emplace(gone, object);
      gone |= 1U << object;
    }
    if (all || seen.size() > before) orders.push_back(order);
  } while (std::next_permutation(order.begin() + (all ? 0 : first), order.end()));
  // The others, which so far go first, take turns at each place.
  for (size_t i = 0; !all && i < orders.size(); ++i) {
    std::rotate(orders[i].begin(), orders[i].begin() + i % (first + 1), orders[i].end());
  }
  return orders;
}

// One of each kind, made from each other and from nothing else.
struct Objects {
  absl::Status Make(Device own, const Workload& workload, const Request& request) {
    device = std::move(own);
    tensor = workload.Declare(builder.emplace());
    ABSL_ASSIGN_OR_RETURN(graph, builder->Build());
    ABSL_ASSIGN_OR_RETURN(plan, MakePlan(*graph, device->target(), workload.options()));
    ABSL_ASSIGN_OR_RETURN(executable, device->Compile(*plan));
    ABSL_ASSIGN_OR_RETURN(instance, executable->Instantiate());
    ABSL_ASSIGN_OR_RETURN(buffer, device->Allocate(request.x.size_bytes()));
    return device->Copy(request.x, *buffer, request.x.size_bytes());
  }

  absl::Status Launch(const Request& request) {
    return instance->Launch({{"x", *buffer}, {"w", request.w}, {"y", request.y}});
  }

  void Destroy(Object object) {
    if (object == kBuilder) builder.reset();
    if (object == kTensor) tensor.reset();
    if (object == kGraph) graph.reset();
    if (object == kPlan) plan.reset();
    if (object == kDevice) device.reset();
    if (object == kExecutable) executable.reset();
    if (object == kInstance) instance.reset();
    if (object == kBuffer) buffer.reset();
  }

  std::optional<GraphBuilder> builder;
  std::optional<Tensor> tensor;
  std::optional<Graph> graph;
  std::optional<Plan> plan;
  std::optional<Device> device;
  std::optional<Executable> executable;
  std::optional<Instance> instance;
  std::optional<Buffer> buffer;
};

class LifetimeTest : public ServerTest {
 protected:
  // The result lies in another device's memory, which does not wait for this one's stream.
  void DestroyIn(const Order& order, const Workload& workload) const {
    SCOPED_TRACE(testing::PrintToString(order));
    FG_ASSERT_OK_AND_ASSIGN(request, Request::New(device(), workload));
    Objects objects;
    ABSL_ASSERT_OK(objects.Make(NewDevice().value(), workload, request));
    for (const Object object : order) {
      if (objects.instance && objects.buffer) {
        ABSL_ASSERT_OK(objects.Launch(request));
      }
      objects.Destroy(object);
      ASSERT_TRUE(!objects.tensor || objects.tensor->name() == "y");
      ASSERT_TRUE(!objects.graph || objects.graph->arguments().size() == 3);
      ASSERT_TRUE(!objects.plan || objects.plan->arguments()[0].name == "x");
      ASSERT_TRUE(!objects.executable || objects.executable->FindSlot("y").ok());
    }
    ABSL_ASSERT_OK(request.Check());
  }
};
FG_TEST_ON_EVERY_DEVICE(LifetimeTest);

TEST_P(LifetimeTest, ObjectsGoInAnyOrderWithWorkInFlight) {
  ledger::Open();
  const auto held = ledger::Held();
  const Object first = on_gpu() || kSlowBuild ? kDevice : kBuilder;
  const std::vector<Order> orders = Orders(first, FullLoad() && !on_gpu());
  for (size_t i = 0; i < orders.size() && !HasFailure(); ++i) {
    DestroyIn(orders[i], {kEngines[i % 3]});
  }
  EXPECT_EQ(ledger::Held(), held);
}

TEST_P(LifetimeTest, ObjectsGoOnOtherThreadsAllAtOnce) {
  for (int round = 0; round < (on_gpu() || kSlowBuild ? 8 : 40); ++round) {
    const Workload workload{kEngines[round % std::size(kEngines)]};
    FG_ASSERT_OK_AND_ASSIGN(request, Request::New(device(), workload));
    Objects objects;
    ABSL_ASSERT_OK(objects.Make(NewDevice().value(), workload, request));
    ABSL_ASSERT_OK(objects.Launch(request));
    std::array<std::jthread, kBuffer + 1> threads;
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread(&Objects::Destroy, &objects, static_cast<Object>((i + round) % 8));
    }
    threads = {};
    ABSL_EXPECT_OK(request.Check());
  }
}

TEST_P(LifetimeTest, GlobalsGoAtExitWithWorkInFlight) {
  Client client(on_gpu() ? "default loops matmul conv" : "cpu loops matmul conv",
                {{"FUSEGRAPH_KERNEL_CACHE", "off"}});
  EXPECT_THAT(client.Finish(),
              AllOf(testing::HasSubstr(on_gpu() ? "CUDA device 0" : "CPU"),
                    testing::EndsWith("loops: OK\nmatmul: OK\nconv: OK\nexit: 0")));
}

}  // namespace
}  // namespace fusegraph::test

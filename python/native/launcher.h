#ifndef FUSEGRAPH_PYTHON_NATIVE_LAUNCHER_H_
#define FUSEGRAPH_PYTHON_NATIVE_LAUNCHER_H_

// Runs one graph on any device, from any thread. Nothing here needs the GIL.

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/python/native/arrays.h"

namespace fusegraph::python {

class Launcher {
 public:
  struct Options {
    FamilyOptions family;
    int threads = 0;
    bool wait_for_index_checks = true;

    std::optional<SavedFile> saved;  // That the graph is from.
  };

  // Makes the array for an output, once the launch has found its dims. It is on the caller's side.
  using MakeOutput = absl::FunctionRef<const ArrayView&(int slot, const TensorSpec& spec)>;

  // One call's arguments, by slot. Each array has the dtype, dims and strides of its spec.
  struct Launch {
    const Sizes& sizes;
    absl::Span<const TensorSpec> specs;
    absl::Span<const ArrayView> arrays;
    Place place;
    void* stream;
    bool stages;  // The arrays are on the host, though `place` is not.
    bool waits;
    absl::Span<const int> sized_by_data;  // Outputs that have neither a spec nor an array yet.
    MakeOutput make_output;
  };

  Launcher(Graph graph, Options options, uint64_t seed);
  ~Launcher();

  const Graph& graph() const { return graph_; }
  const Options& options() const { return options_; }
  uint64_t seed() const { return seed_; }

  Family FamilyAt(Place place);

  void Run(const Launch& launch);

  // Restarts the random numbers of later calls.
  void Seed(uint64_t seed);

 private:
  struct Worker;
  struct Site;

  Device DeviceAt(Place place) const;
  Site& SiteAt(Place place);
  static void RunStaged(const Launch& launch, const Device& device, Worker& worker);
  static void Enqueue(const Launch& launch, absl::Span<const Binding> bindings,
                      const Device& device, Worker& worker);

  const Graph graph_;
  const Options options_;
  std::atomic<uint64_t> seed_;
  std::atomic<uint64_t> seedings_ = 1;

  std::mutex mutex_;
  std::map<Place, std::unique_ptr<Site>> sites_;
};

}  // namespace fusegraph::python

#endif  // FUSEGRAPH_PYTHON_NATIVE_LAUNCHER_H_

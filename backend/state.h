#ifndef FUSEGRAPH_BACKEND_STATE_H_
#define FUSEGRAPH_BACKEND_STATE_H_

// What the public handles point to.

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/backend/backend.h"
#include "fusegraph/backend/binding_table.h"
#include "fusegraph/backend/device.h"

namespace fusegraph {

struct Device::State {
  // A constant's copy on the device. Holding the array keeps its address from being reused.
  struct Resident {
    Array array;
    Buffer buffer;
  };

  std::shared_ptr<backend::Backend> backend;
  std::string description;

  // By the address of the array's elements, so that executables share one copy.
  std::mutex mutex;
  absl::flat_hash_map<const void*, std::weak_ptr<const Resident>> constants;
};

struct Executable::State {
  Device device;
  Plan plan;
  backend::SlotsByName slots;
  std::vector<std::shared_ptr<const void>> constants;
  std::vector<void*> addresses;  // Of each buffer; null but for the constants.
  std::unique_ptr<backend::Module> module;
};

struct Instance::State {
  Executable executable;
  backend::Backend& backend;
  Buffer generator;
  std::vector<void*> addresses;
  backend::BindingTable bindings;
  std::unique_ptr<backend::Runner> runner;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_STATE_H_

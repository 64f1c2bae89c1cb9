#include "fusegraph/backend/constant_store.h"

#include <algorithm>

#include <map>

#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/base/parallel.h"

namespace fusegraph::backend {
namespace {

using planner::BufferInfo;
using planner::Constant;
using Resident = ConstantStore::Resident;

// Makes one plan's missing constants.
class ConstantMaker {
 public:
  ConstantMaker(const Device& device, const LaunchPlan& plan, const PreparedCalls& calls)
      : device_(device),
        constants_(plan.constants),
        calls_(calls),
        residents_(constants_.size()),
        uses_left_(constants_.size()) {}

  void Keep(int id) { ++uses_left_[id]; }
  bool IsNeeded(int id) const { return uses_left_[id] > 0; }
  Resident& operator[](int id) { return residents_[id]; }

  // Notes that a needed constant must be made. Those derived from it were noted before.
  void Order(int id) {
    for (const int source : constants_[id].sources()) Keep(source);
    if (const auto* derived = std::get_if<Constant::Derived>(&constants_[id].origin)) {
      recipes_.try_emplace(derived->form,
                           Recipe{&derived->recipe, absl::UnknownError("not compiled")});
    }
  }

  // The layers of a model share their recipes, and distinct ones compile in parallel.
  void CompileRecipes() {
    std::vector<Recipe*> pending;
    pending.reserve(recipes_.size());
    for (auto& [form, recipe] : recipes_) pending.push_back(&recipe);
    base::RunInParallel(pending.size(),
                        [&](size_t i) { pending[i]->executable = Compile(*pending[i]->graph); });
  }

  // Depth first, so that few of the steps on the way are in memory at once.
  absl::Status Make(int wanted) {
    for (std::vector<int> pending = {wanted}; !pending.empty();) {
      const int id = pending.back();
      const absl::Span<const int> sources = constants_[id].sources();
      const auto* missing = std::ranges::find_if(sources, [&](int s) { return !residents_[s]; });
      if (residents_[id] != nullptr) {
        pending.pop_back();
      } else if (missing != sources.end()) {
        pending.push_back(*missing);
      } else {
        ABSL_ASSIGN_OR_RETURN(residents_[id], MakeFromSources(constants_[id]));
        for (const int source : sources) {
          if (--uses_left_[source] == 0) residents_[source].reset();
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Recipe {
    const Graph* graph;
    absl::StatusOr<Executable> executable;
  };

  absl::StatusOr<Resident> MakeFromSources(const Constant& constant) const {
    const auto* array = std::get_if<Array>(&constant.origin);
    if (array != nullptr && device_.kind() == DeviceKind::kCpu) return Borrow(*array);
    ABSL_ASSIGN_OR_RETURN(Buffer buffer, device_.Allocate(constant.size_bytes),
                          _ << "that was for a constant");
    ABSL_RETURN_IF_ERROR(
        std::visit([&](const auto& origin) { return Fill(buffer, origin); }, constant.origin));
    return std::make_shared<const Buffer>(std::move(buffer));
  }

  // The CPU reads an array where it lies.
  absl::StatusOr<Resident> Borrow(const Array& array) const {
    ABSL_ASSIGN_OR_RETURN(
        const Buffer buffer,
        device_.Wrap(const_cast<std::byte*>(array.bytes().data()), std::ssize(array.bytes())));
    const auto both = std::make_shared<const std::pair<Buffer, Array>>(buffer, array);
    return Resident(both, &both->first);
  }

  absl::StatusOr<Executable> Compile(const Graph& recipe) const {
    ABSL_ASSIGN_OR_RETURN(const Plan plan,
                          MakePlan(recipe, device_.target(), {.disabled = {PlanFeature::kSetUp}}));
    return device_.Compile(plan);
  }

  absl::Status Fill(const Buffer& buffer, const Array& array) const {
    return device_.Write(array.bytes(), buffer);
  }

  absl::Status Fill(const Buffer& buffer, const Constant::Derived& derived) const {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, recipes_.at(derived.form).executable);
    ABSL_ASSIGN_OR_RETURN(Instance instance, executable.Instantiate({.use_cuda_graph = false}));
    std::vector<Binding> bindings;
    const auto bind = [&](const Buffer& memory) {
      bindings.emplace_back(Slot{static_cast<int>(bindings.size())}, memory);
    };
    for (const int source : derived.sources) bind(*residents_[source]);
    bind(buffer);
    ABSL_RETURN_IF_ERROR(instance.Launch(bindings));
    return instance.Wait();
  }

  absl::Status Fill(const Buffer& buffer, const Constant::Packed& packed) const {
    const auto* weights = static_cast<const std::byte*>(residents_[packed.source]->data());
    return calls_[packed.step]->Pack(weights + packed.offset_bytes, buffer.data());
  }

  const Device& device_;
  const absl::Span<const Constant> constants_;
  const PreparedCalls& calls_;
  std::vector<Resident> residents_;
  std::vector<int> uses_left_;
  std::map<Constant::Key, Recipe> recipes_;
};

}  // namespace

absl::StatusOr<std::vector<Resident>> ConstantStore::Acquire(const Device& device,
                                                             const LaunchPlan& plan,
                                                             const PreparedCalls& calls) {
  std::vector<Resident> acquired(plan.buffers.size());
  // So for a recipe, which is compiled under the lock.
  if (plan.constants.empty()) return acquired;

  ConstantMaker maker(device, plan, calls);
  for (const BufferInfo& buffer : plan.buffers) {
    if (buffer.kind == BufferInfo::Kind::kConstant) maker.Keep(buffer.index);
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(residents_, [](const auto& entry) { return entry.second.expired(); });
  for (int id = static_cast<int>(plan.constants.size()); id-- > 0;) {
    if (!maker.IsNeeded(id)) continue;
    maker[id] = residents_[plan.constants[id].key].lock();
    if (maker[id] == nullptr) maker.Order(id);
  }
  maker.CompileRecipes();
  for (size_t id = 0; id < acquired.size(); ++id) {
    const BufferInfo& buffer = plan.buffers[id];
    if (buffer.kind != BufferInfo::Kind::kConstant) continue;
    std::weak_ptr<const Buffer>& known = residents_[plan.constants[buffer.index].key];
    acquired[id] = known.lock();
    if (acquired[id] != nullptr) continue;
    ABSL_RETURN_IF_ERROR(maker.Make(buffer.index));
    known = acquired[id] = maker[buffer.index];
  }
  return acquired;
}

}  // namespace fusegraph::backend

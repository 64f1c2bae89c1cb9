#ifndef FUSEGRAPH_C_DESCRIPTORS_CALL_H_
#define FUSEGRAPH_C_DESCRIPTORS_CALL_H_

// One descriptor-style call: a small graph, compiled once for each handle.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "fusegraph/c/descriptors.h"
#include "fusegraph/c/internal/boundary.h"
#include "fusegraph/core.h"

struct fgTensorDescriptor : fusegraph::c::Handle<fgTensorDescriptor> {
  static constexpr char kType[] = "fgTensorDescriptor_t";

  std::optional<fusegraph::TensorSpec> spec;  // With strides.
};

struct fgHandle : fusegraph::c::Handle<fgHandle> {
  static constexpr char kType[] = "fgHandle_t";

  struct Compiled {
    fusegraph::Instance instance;
    uint64_t last_use = 0;
    bool was_captured = false;  // Into a graph of the caller's, which it must outlive.
  };

  fusegraph::Device device;
  void* stream = nullptr;
  absl::flat_hash_map<std::string, Compiled> calls;
  uint64_t clock = 0;

  // For each stream, where its calls find their factors.
  std::map<void*, fusegraph::Buffer> factors;
};

namespace fusegraph::c {

// Refuses a descriptor that has not been set.
const TensorSpec& SpecOf(fgTensorDescriptor_t desc, std::string_view name);

// Refuses memory of `given` bytes where more are needed.
void CheckRoom(std::string_view name, size_t given, int64_t needed);

bool PropagatesNan(fgNanPropagation_t nans);

// Gathers a call's operands and settings, which together say which graph it is, and then runs it.
class Call {
 public:
  // An operand, which `operator[]` turns into that of an op.
  using Ref = int;

  Call(fgHandle_t handle, std::string_view name);

  // `name` and `spec` outlive the call. The same memory under the same spec is one operand.
  Ref Tensor(std::string_view name, const TensorSpec& spec, const void* data);

  // A number on the host: a double if `data` is of those, and else a float. 0 and 1 are compiled
  // in, since they save work, and other values are passed at each launch.
  Ref Factor(std::string_view name, const void* value, DType data);

  // Whatever else the graph depends on.
  template <typename... Numbers>
    requires(std::is_scalar_v<Numbers> && ...)
  void DependOn(const Numbers&... numbers) {
    (key_.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  }
  void DependOnList(const Dims& numbers);

  // `declare` is only called for a new graph. It assigns to the operands that the call writes.
  void Run(absl::FunctionRef<void(GraphBuilder&)> declare);

  // For `declare`.
  const Operand& operator[](Ref ref) const { return declared_[ref]; }

 private:
  struct Given {
    std::string_view name;
    const TensorSpec* spec;  // Null for a literal.
    void* data = nullptr;
    double literal = 0;
  };

  Instance Compile(absl::FunctionRef<void(GraphBuilder&)> declare);
  void MakeRoom();

  fgHandle& handle_;
  std::string key_;
  absl::InlinedVector<Given, 8> operands_;
  absl::InlinedVector<uint64_t, 3> factors_;
  std::vector<Operand> declared_;
};

}  // namespace fusegraph::c

#endif  // FUSEGRAPH_C_DESCRIPTORS_CALL_H_

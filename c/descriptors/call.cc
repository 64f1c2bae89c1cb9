#include "fusegraph/c/descriptors/call.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/base/no_destructor.h"
#include "fusegraph/backend/state.h"

namespace fusegraph::c {
namespace {

constexpr size_t kMostCompiledCalls = 1024;
constexpr int64_t kMostFactors = 3;

}  // namespace

const TensorSpec& SpecOf(fgTensorDescriptor_t desc, std::string_view name) {
  const std::optional<TensorSpec>& spec = Open(desc, name).spec;
  if (!spec) Refuse(name, " has not been set");
  return *spec;
}

void CheckRoom(std::string_view name, size_t given, int64_t needed) {
  if (std::cmp_less(given, needed)) Refuse(name, " has ", given, " bytes, but needs ", needed);
}

bool PropagatesNan(fgNanPropagation_t nans) {
  return Choose(std::array{false, true}, nans, "the NaN option", FG_NOT_PROPAGATE_NAN);
}

Call::Call(fgHandle_t handle, std::string_view name)
    : handle_(Open(handle, "handle")), key_(name) {}

void Call::DependOnList(const Dims& numbers) {
  DependOn(numbers.size());
  for (const int64_t number : numbers) DependOn(number);
}

Call::Ref Call::Tensor(std::string_view name, const TensorSpec& spec, const void* data) {
  if (spec.size_bytes() > 0) NotNull(data, name);
  const auto is_same = [&](const Given& given) {
    return given.spec != nullptr && given.data == data && *given.spec == spec;
  };
  const auto ref = static_cast<Ref>(std::ranges::find_if(operands_, is_same) - operands_.begin());
  if (ref == std::ssize(operands_)) operands_.push_back({name, &spec, const_cast<void*>(data)});
  DependOn('t', ref, spec.dtype);
  DependOnList(spec.dims);
  DependOnList(spec.strides);
  return ref;
}

Call::Ref Call::Factor(std::string_view name, const void* value, DType data) {
  static const absl::NoDestructor<TensorSpec> kFloat({.dtype = DType::kF32});
  static const absl::NoDestructor<TensorSpec> kDouble({.dtype = DType::kF64});
  const TensorSpec& spec = data == DType::kF64 ? *kDouble : *kFloat;
  uint64_t bits = 0;
  std::memcpy(&bits, NotNull(value, name), SizeOf(spec.dtype));
  const double number = data == DType::kF64 ? std::bit_cast<double>(bits)
                                            : std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (bits == 0 || number == 1) {
    DependOn('l', number);
    operands_.push_back({.name = name, .literal = number});
    return static_cast<Ref>(operands_.size() - 1);
  }
  Buffer& words = handle_.factors[handle_.stream];
  if (words.size_bytes() == 0) words = handle_.device.Allocate(kMostFactors * sizeof(bits)).value();
  factors_.push_back(bits);
  return Tensor(name, spec, static_cast<uint64_t*>(words.data()) + factors_.size() - 1);
}

Instance Call::Compile(absl::FunctionRef<void(GraphBuilder&)> declare) {
  GraphBuilder b;
  for (const auto& [name, spec, data, literal] : operands_) {
    declared_.push_back(
        spec == nullptr ? Operand(literal, {})
                        : Operand(b.Input(name, spec->dtype, spec->dims, {spec->strides}, {}), {}));
  }
  declare(b);
  return handle_.device.Instantiate(b.Build().value()).value();
}

void Call::MakeRoom() {
  if (handle_.calls.size() < kMostCompiledCalls) return;
  const auto oldest = std::ranges::min_element(handle_.calls, {}, [](const auto& entry) {
    return std::pair(entry.second.was_captured, entry.second.last_use);
  });
  if (!oldest->second.was_captured) handle_.calls.erase(oldest);
}

void Call::Run(absl::FunctionRef<void(GraphBuilder&)> declare) {
  auto found = handle_.calls.find(key_);
  if (found == handle_.calls.end()) {
    MakeRoom();
    found = handle_.calls.emplace(key_, fgHandle::Compiled{Compile(declare)}).first;
  }
  absl::InlinedVector<Binding, 8> bindings;
  for (const auto& [name, spec, data, literal] : operands_) {
    if (spec == nullptr) continue;
    const int64_t origin = spec->origin_bytes();
    const Memory memory(static_cast<std::byte*>(data) - origin, spec->size_bytes());
    bindings.push_back({Slot{static_cast<int>(bindings.size())}, memory.At(origin)});
  }

  const Stream stream(handle_.stream);
  backend::Backend& backend = backend::Internals::BackendOf(handle_.device);
  if (!factors_.empty()) {
    Check(backend.WriteWords(factors_, handle_.factors[handle_.stream].data(), stream));
  }
  fgHandle::Compiled& compiled = found->second;
  compiled.last_use = ++handle_.clock;
  compiled.was_captured |= backend.IsCapturing(stream).value();
  Check(compiled.instance.Launch(bindings, stream));
}

}  // namespace fusegraph::c

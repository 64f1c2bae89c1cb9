#include <tuple>

#include "fusegraph/c/descriptors/call.h"

struct fgDropoutDescriptor : fusegraph::c::Handle<fgDropoutDescriptor> {
  static constexpr char kType[] = "fgDropoutDescriptor_t";

  fusegraph::XorwowVariant variant = fusegraph::XorwowVariant::kCurand;
  float ratio = 0;
  void* states = nullptr;
  unsigned long long seed = 0;
  bool use_mask = false;
  bool state_evo = false;
};

namespace fusegraph::c {
namespace {

using enum XorwowVariant;

// cuDNN's masks depend on the GPU. The CPU draws those of an H100 or H200.
constexpr int kHopperMultiprocessors = 132;

TensorSpec StatesOf(XorwowVariant variant, fgHandle_t handle) {
  const Target& target = Open(handle, "handle").device.target();
  const int processors =
      target.kind == DeviceKind::kCuda ? target.processors : kHopperMultiprocessors;
  const Dims dims = {
      variant == kCurand ? CudnnXorwowStateCount(processors) : kMiopenXorwowStateCount, 6};
  return {"", DType::kI32, dims, RowMajorStrides(dims)};
}

MaskFormat FormatOf(XorwowVariant variant) {
  return variant == kCurand ? MaskFormat::kBits : MaskFormat::kBytes;
}

TensorSpec MaskOf(XorwowVariant variant, const Dims& noise_shape) {
  if (variant == kRocrand) return {"", DType::kBool, noise_shape, RowMajorStrides(noise_shape)};
  return {"", DType::kU8, {DropoutMaskBytes(noise_shape, MaskFormat::kBits).value()}, {1}};
}

enum class Seeding : uint8_t { kSeed, kRestore };

fgStatus_t SetDropout(const char* name, fgDropoutDescriptor_t desc, fgHandle_t handle,
                      fgDropoutDescriptor settings, size_t states_bytes, Seeding seeding,
                      fgRngType_t rng = FG_RNG_PSEUDO_XORWOW) {
  return Guard(name, [&] {
    fgDropoutDescriptor& kept = Open(desc, "desc");
    const TensorSpec states = StatesOf(settings.variant, handle);
    if (rng != FG_RNG_PSEUDO_XORWOW) Refuse("rng cannot be ", rng);
    if (!(settings.ratio >= 0 && settings.ratio <= 1)) {
      Refuse("the ratio must be from 0 to 1, not ", settings.ratio);
    }
    if (settings.states == nullptr) {
      if (kept.variant == settings.variant) settings.states = kept.states;
    } else {
      CheckRoom("states", states_bytes, states.size_bytes());
      if (seeding == Seeding::kSeed) {
        const Array seeded =
            SeedXorwowStates(settings.variant, settings.seed, states.dims[0]).value();
        Check(handle->device.Write(seeded.bytes(), {settings.states, states.size_bytes()},
                                   Stream(handle->stream)));
      }
    }
    kept = settings;
  });
}

enum class Pass : uint8_t { kForward, kBackward };

struct DropoutTensors {
  fgTensorDescriptor_t noise_shape;
  fgTensorDescriptor_t from_desc;
  const void* from;
  fgTensorDescriptor_t to_desc;
  void* to;
  void* reserve;
  size_t reserve_bytes;
};

fgStatus_t CallDropout(const char* name, XorwowVariant variant, Pass pass, fgHandle_t handle,
                       fgDropoutDescriptor_t desc, const DropoutTensors& given) {
  return Guard(name, [&] {
    const bool is_forward = pass == Pass::kForward;
    const fgDropoutDescriptor& op = Open(desc, "desc");
    if (op.variant != variant) Refuse("desc was not set by this library's call");
    const TensorSpec& from = SpecOf(given.from_desc, is_forward ? "x_desc" : "dy_desc");
    const TensorSpec& to = SpecOf(given.to_desc, is_forward ? "y_desc" : "dx_desc");
    if (from.dtype != to.dtype) Refuse("the dtypes differ: ", from.dtype, " and ", to.dtype);
    const Dims& noise_shape = SpecOf(given.noise_shape, "noise_shape").dims;
    const TensorSpec mask = MaskOf(variant, noise_shape);
    const TensorSpec states = StatesOf(variant, handle);

    const bool has_reserve = given.reserve != nullptr;
    const bool draws = !op.use_mask && (is_forward || !has_reserve);
    const bool needs_reserve = variant == kCurand || op.use_mask || (op.state_evo && !is_forward);
    if (needs_reserve && !has_reserve) Refuse("reserve is null, but the mask must be kept there");
    if (has_reserve) CheckRoom("reserve", given.reserve_bytes, mask.size_bytes());
    if (draws && op.states == nullptr) Refuse("desc has no states");

    Call call(handle, name);
    call.DependOn(op.ratio, op.state_evo, has_reserve, draws);
    call.DependOnList(noise_shape);
    const Call::Ref refs[] = {call.Tensor(is_forward ? "x" : "dy", from, given.from),
                              call.Tensor(is_forward ? "y" : "dx", to, given.to),
                              has_reserve ? call.Tensor("reserve", mask, given.reserve) : 0,
                              draws ? call.Tensor("states", states, op.states) : 0};
    call.Run([&](GraphBuilder& b) {
      const auto [x, y, reserve, state] = refs;
      DropoutOptions options{
          .ratio = op.ratio, .noise_shape = noise_shape, .mask_format = FormatOf(variant)};
      if (draws) options.xorwow = variant;
      (draws ? options.state : options.mask) = *call[draws ? state : reserve].tensor();
      // Under the same mask, the gradient is the same function.
      const DropoutResult result = DropoutForward(call[x], options);
      b.Assign(call[y], Reshape({result.y, {}}, to.dims));
      if (draws && has_reserve) b.Assign(call[reserve], result.mask);
      if (draws && op.state_evo) b.Assign(call[state], result.next_state);
    });
  });
}

fgStatus_t GetStatesSize(const char* name, XorwowVariant variant, fgHandle_t handle, size_t* size) {
  return Guard(name,
               [&] { *NotNull(size, "size_bytes") = StatesOf(variant, handle).size_bytes(); });
}

fgStatus_t GetReserveSize(const char* name, XorwowVariant variant, fgTensorDescriptor_t desc,
                          size_t* size) {
  return Guard(name, [&] {
    *NotNull(size, "size_bytes") = MaskOf(variant, SpecOf(desc, "x_desc").dims).size_bytes();
  });
}

}  // namespace

extern "C" {

fgStatus_t fgCreateDropoutDescriptor(fgDropoutDescriptor_t* desc) { return Create(__func__, desc); }

fgStatus_t fgDestroyDropoutDescriptor(fgDropoutDescriptor_t desc) {
  return Destroy(__func__, desc);
}

fgStatus_t fgDropoutGetStatesSize(fgHandle_t handle, size_t* size_bytes) {
  return GetStatesSize(__func__, kCurand, handle, size_bytes);
}

fgStatus_t fgDropoutGetReserveSpaceSize(fgTensorDescriptor_t x_desc, size_t* size_bytes) {
  return GetReserveSize(__func__, kCurand, x_desc, size_bytes);
}

fgStatus_t fgSetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                  void* states, size_t states_bytes, unsigned long long seed) {
  return SetDropout(__func__, desc, handle, {{}, kCurand, ratio, states, seed, false, true},
                    states_bytes, Seeding::kSeed);
}

fgStatus_t fgRestoreDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                      void* states, size_t states_bytes, unsigned long long seed) {
  return SetDropout(__func__, desc, handle, {{}, kCurand, ratio, states, seed, false, true},
                    states_bytes, Seeding::kRestore);
}

fgStatus_t fgGetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float* ratio,
                                  void** states, unsigned long long* seed) {
  return Guard(__func__, [&] {
    Open(handle, "handle");
    const fgDropoutDescriptor& op = Open(desc, "desc");
    std::tie(*NotNull(ratio, "ratio"), *NotNull(states, "states"), *NotNull(seed, "seed")) =
        std::tie(op.ratio, op.states, op.seed);
  });
}

fgStatus_t fgDropoutForward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                            fgTensorDescriptor_t x_desc, const void* x, fgTensorDescriptor_t y_desc,
                            void* y, void* reserve, size_t reserve_bytes) {
  return CallDropout(__func__, kCurand, Pass::kForward, handle, desc,
                     {x_desc, x_desc, x, y_desc, y, reserve, reserve_bytes});
}

fgStatus_t fgDropoutBackward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                             fgTensorDescriptor_t dy_desc, const void* dy,
                             fgTensorDescriptor_t dx_desc, void* dx, void* reserve,
                             size_t reserve_bytes) {
  return CallDropout(__func__, kCurand, Pass::kBackward, handle, desc,
                     {dy_desc, dy_desc, dy, dx_desc, dx, reserve, reserve_bytes});
}

fgStatus_t fgMiopenDropoutGetStatesSize(fgHandle_t handle, size_t* size_bytes) {
  return GetStatesSize(__func__, kRocrand, handle, size_bytes);
}

fgStatus_t fgMiopenDropoutGetReserveSpaceSize(fgTensorDescriptor_t x_desc, size_t* size_bytes) {
  return GetReserveSize(__func__, kRocrand, x_desc, size_bytes);
}

fgStatus_t fgMiopenSetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                        void* states, size_t states_bytes, unsigned long long seed,
                                        bool use_mask, bool state_evo, fgRngType_t rng) {
  return SetDropout(__func__, desc, handle,
                    {{}, kRocrand, ratio, states, seed, use_mask, state_evo}, states_bytes,
                    Seeding::kSeed, rng);
}

fgStatus_t fgMiopenRestoreDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle,
                                            float ratio, void* states, size_t states_bytes,
                                            unsigned long long seed, bool use_mask, bool state_evo,
                                            fgRngType_t rng) {
  return SetDropout(__func__, desc, handle,
                    {{}, kRocrand, ratio, states, seed, use_mask, state_evo}, states_bytes,
                    Seeding::kRestore, rng);
}

fgStatus_t fgMiopenGetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float* ratio,
                                        void** states, unsigned long long* seed, bool* use_mask,
                                        bool* state_evo, fgRngType_t* rng) {
  return Guard(__func__, [&] {
    Open(handle, "handle");
    const fgDropoutDescriptor& op = Open(desc, "desc");
    std::tie(*NotNull(ratio, "ratio"), *NotNull(states, "states"), *NotNull(seed, "seed"),
             *NotNull(use_mask, "use_mask"), *NotNull(state_evo, "state_evo"),
             *NotNull(rng, "rng")) =
        std::tuple(op.ratio, op.states, op.seed, op.use_mask, op.state_evo, FG_RNG_PSEUDO_XORWOW);
  });
}

fgStatus_t fgMiopenDropoutForward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                                  fgTensorDescriptor_t noise_shape, fgTensorDescriptor_t x_desc,
                                  const void* x, fgTensorDescriptor_t y_desc, void* y,
                                  void* reserve, size_t reserve_bytes) {
  return CallDropout(__func__, kRocrand, Pass::kForward, handle, desc,
                     {noise_shape, x_desc, x, y_desc, y, reserve, reserve_bytes});
}

fgStatus_t fgMiopenDropoutBackward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                                   fgTensorDescriptor_t noise_shape, fgTensorDescriptor_t dy_desc,
                                   const void* dy, fgTensorDescriptor_t dx_desc, void* dx,
                                   void* reserve, size_t reserve_bytes) {
  return CallDropout(__func__, kRocrand, Pass::kBackward, handle, desc,
                     {noise_shape, dy_desc, dy, dx_desc, dx, reserve, reserve_bytes});
}
}
}  // namespace fusegraph::c

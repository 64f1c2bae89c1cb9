// Operands in shared memory as sm_90's wgmma takes them, and the instructions that surround it. The
// instruction itself is generated, since its text depends on its width.
//
// A tile lies in slices of 64 elements along its rows, each from a multiple of 1024 bytes on. The
// 16-byte pieces of a row are permuted by the 128-byte swizzle, which also spares ldmatrix any bank
// conflict.

constexpr int kSlice = 64;
constexpr int kRowBytes = 128;

inline u32 swizzled(u32 row, u32 piece) { return row * kRowBytes + (piece ^ row % 8) * 16; }

// A matrix descriptor. Its fields count units of 16 bytes.
class Descriptor {
 public:
  // `slice_bytes` is the step between slices, for an operand that is transposed.
  explicit Descriptor(Shared first_row, u32 slice_bytes = 0)
      : low_((first_row & 0x3ffff) / 16 | slice_bytes / 16 << 16) {}

  u64 operator+(u32 bytes) const {
    constexpr u64 kStepOfEightRows = 8 * kRowBytes / 16, kSwizzle128 = 1;
    return (low_ + bytes / 16) | kStepOfEightRows << 32 | kSwizzle128 << 62;
  }

 private:
  u32 low_;
};

// The shuffle shows the compiler that a warp agrees on this.
inline u32 warpgroup_index() { return __shfl_sync(~0u, threadIdx.x / 128, 0); }

// Shows the thread's writes to shared memory to the tensor cores.
inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

inline void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all committed groups but the latest `kPending`.
template <int kPending>
void await_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving any use of a wgmma's registers across this point.
template <int kCount>
void pin(f32 (&registers)[kCount]) {
#pragma unroll
  for (f32& value : registers) asm volatile("" : "+f"(value)::"memory");
}

template <class Word, int kCount>
void pin(Word (&registers)[kCount]) {
#pragma unroll
  for (Word& value : registers) asm volatile("" : "+r"(value)::"memory");
}

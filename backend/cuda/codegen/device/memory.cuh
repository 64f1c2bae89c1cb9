// Loads and stores of consecutive elements, `kWidth` of them to an instruction.

template <class T, int kWidth>
struct Chunk {
  static constexpr int kBytes = kWidth * sizeof(T);

  void read(const T* at) {
    if constexpr (kBytes == 16) {
      const uint4 v = *(const uint4*)at;
      word[0] = v.x, word[1] = v.y, word[2] = v.z, word[3] = v.w;
    } else if constexpr (kBytes == 8) {
      const u64 v = *(const u64*)at;
      word[0] = v, word[1] = v >> 32;
    } else {
      word[0] = kBytes == 4 ? *(const u32*)at : kBytes == 2 ? *(const u16*)at : *(const u8*)at;
    }
  }

  void write(T* at) const {
    if constexpr (kBytes == 16) *(uint4*)at = {word[0], word[1], word[2], word[3]};
    if constexpr (kBytes == 8) *(u64*)at = word[0] | (u64)word[1] << 32;
    if constexpr (kBytes == 4) *(u32*)at = word[0];
    if constexpr (kBytes == 2) *(u16*)at = word[0];
    if constexpr (kBytes == 1) *(u8*)at = word[0];
  }

  auto get(int i) const {
    if constexpr (sizeof(T) == 8) {
      const i64 bits = word[2 * i] | (u64)word[2 * i + 1] << 32;
      if constexpr (kSame<T, f64>)
        return __longlong_as_double(bits);
      else
        return bits;
    } else if constexpr (sizeof(T) == 4) {
      if constexpr (kSame<T, f32>)
        return __uint_as_float(word[i]);
      else if constexpr (kSame<T, u32>)
        return (i64)word[i];
      else
        return (i32)word[i];
    } else if constexpr (kIsHalf<T>) {
      return unpack<T>(word[i / 2], i % 2);
    } else if constexpr (kIsFloat8<T>) {
      return unpack<f16>(widen_pair<T>(word[i / 4], i / 2 % 2), i % 2);
    } else if constexpr (sizeof(T) == 2) {
      return (i32)(T)(word[i / 2] >> i % 2 * 16);
    } else {
      const u8 byte = word[i / 4] >> i % 4 * 8;
      if constexpr (kSame<T, b8>)
        return byte != 0;
      else
        return (i32)(T)byte;
    }
  }

  // Rounds floats if it must.
  template <class Register>
  void set(const Register* values) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (sizeof(T) == 8) {
        const i64 bits = kSame<T, f64> ? __double_as_longlong(values[i]) : (i64)values[i];
        word[2 * i] = bits, word[2 * i + 1] = bits >> 32;
      } else if constexpr (sizeof(T) == 4) {
        word[i] = kSame<T, f32> ? __float_as_uint(values[i]) : (u32)values[i];
      } else if constexpr (kIsHalf<T>) {
        if (i % 2 == 0) word[i / 2] = pack<T>(values[i], kWidth > 1 ? values[i + 1] : 0);
      } else if constexpr (kIsFloat8<T>) {
        if (i % 2 == 0)
          word[i / 4] |= narrow_pair<T>(values[i], kWidth > 1 ? values[i + 1] : 0) << i % 4 * 8;
      } else if constexpr (sizeof(T) == 2) {
        word[i / 2] |= (u32)(u16)values[i] << i % 2 * 16;
      } else {
        word[i / 4] |= (u32)(u8)values[i] << i % 4 * 8;
      }
    }
  }

  u32 word[(kBytes + 3) / 4] = {};
};

// Elements stay packed until they are used, which keeps many loads in flight in few registers.
template <class T, int kLanes, int kWidth>
struct Vector {
  auto operator[](int lane) const { return chunk[lane / kWidth].get(lane % kWidth); }

  // Makes the compiler forget what it has worked out from these bits, and so not hold on to it.
  void keep_packed() {
#pragma unroll
    for (auto& part : chunk) {
#pragma unroll
      for (u32& word : part.word) asm volatile("" : "+r"(word));
    }
  }

  Chunk<T, kWidth> chunk[kLanes / kWidth];
};

template <class T>
auto load(const T* at, bool wanted = true) {
  Chunk<T, 1> element;
  if (wanted) element.read(at);
  return element.get(0);
}

template <class T, class Register>
void store(T* at, Register value, bool wanted = true) {
  Chunk<T, 1> element;
  element.set(&value);
  if (wanted) element.write(at);
}

template <int kLanes, int kWidth, class T>
Vector<T, kLanes, kWidth> load_lanes(const T* at, bool wanted = true) {
  Vector<T, kLanes, kWidth> vector;
#pragma unroll
  for (int i = 0; i < kLanes / kWidth; ++i) {
    if (wanted) vector.chunk[i].read(at + i * kWidth);
  }
  return vector;
}

template <int kLanes, int kWidth, class T, class Register>
void store_lanes(T* at, const Register* values, bool wanted = true) {
#pragma unroll
  for (int i = 0; i < kLanes; i += kWidth) {
    Chunk<T, kWidth> chunk;
    chunk.set(values + i);
    if (wanted) chunk.write(at + i);
  }
}

// Element by element.
template <int kLanes, int kWidth, class T, class Predicate>
Vector<T, kLanes, kWidth> pick_lanes(const T* at, Predicate wanted) {
  Vector<T, kLanes, kWidth> vector;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    Chunk<T, 1> element;
    if (wanted(lane)) element.read(at + lane);
    const int byte = lane % kWidth * sizeof(T);
    u32* word = vector.chunk[lane / kWidth].word + byte / 4;
    word[0] |= element.word[0] << byte % 4 * 8;
    if constexpr (sizeof(T) == 8) word[1] = element.word[1];
  }
  return vector;
}

// For ragged edges, where `wanted` holds for one run of lanes.
template <int kLanes, int kWidth, class T, class Predicate>
Vector<T, kLanes, kWidth> load_some_lanes(const T* at, Predicate wanted) {
  const bool whole = wanted(0) && wanted(kLanes - 1);
  const Vector<T, kLanes, kWidth> vector = load_lanes<kLanes, kWidth>(at, whole);
  return whole ? vector : pick_lanes<kLanes, kWidth>(at, wanted);
}

template <int kLanes, int kWidth, class T, class Register, class Predicate>
void store_some_lanes(T* at, const Register* values, Predicate wanted) {
  if (wanted(0) && wanted(kLanes - 1)) return store_lanes<kLanes, kWidth>(at, values);
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) store(at + lane, values[lane], wanted(lane));
}

// Sixteen bytes from `first` on, wherever that falls, out of the two aligned vectors around them.
// `base` is aligned, and `has_room` says whether both lie inside its tensor.
template <int kLanes, class T, class Index, class Predicate>
Vector<T, kLanes, kLanes> load_shifted_lanes(const T* base, Index first, bool has_room,
                                             Predicate wanted) {
  const Index aligned = first & -kLanes;
  const bool whole = wanted(0) && wanted(kLanes - 1) && has_room;
  if (!whole) return pick_lanes<kLanes, kLanes>(base + first, wanted);
  const auto both = load_lanes<2 * kLanes, kLanes>(base + aligned);
  const u32 bytes = (first - aligned) * sizeof(T);
  u32 word[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) word[i] = both.chunk[i / 4].word[i % 4];
#pragma unroll
  for (int i = 0; i < 6; ++i) word[i] = bytes & 8 ? word[i + 2] : word[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) word[i] = bytes & 4 ? word[i + 1] : word[i];
  Vector<T, kLanes, kLanes> vector;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    vector.chunk[0].word[i] =
        sizeof(T) == 4 ? word[i] : __funnelshift_r(word[i], word[i + 1], 8 * bytes);
  }
  return vector;
}

// The threads of the grid share the work of bringing `bytes` into the L2.
inline void prefetch_together(const void* first, u64 bytes) {
  constexpr u64 kLine = 128;
  const u64 thread = (u64)blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (u64 at = thread * kLine; at < bytes; at += kLine * gridDim.x * blockDim.x) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"((const u8*)first + at));
  }
}

// Lets the kernels after this one start. They wait for its results themselves.
//
// A kernel with large blocks calls this only after `await_predecessors`. Otherwise the next one
// starts while the last still runs, and its blocks crowd into the few multiprocessors with room.
inline void release_successors() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the kernels before this one have finished. Until then a kernel may touch nothing that
// a step of the launch writes.
inline void await_predecessors() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

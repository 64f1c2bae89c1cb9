// Copies from global to shared memory that run while their thread goes on.

// An address in shared memory.
using Shared = u32;
inline Shared address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

// Sixteen bytes. Unless they are wanted they are not touched, and count as zeros.
struct Source {
  const void* at;
  bool wanted;
};

// At any address.
inline uint4 read_elements(Source from) {
  if ((u64)from.at % 2 != 0) {
    const auto bytes = load_lanes<16, 1>((const u8*)from.at, from.wanted);
    const auto word = [&](int i) -> u32 {
      return bytes[i] | bytes[i + 1] << 8 | bytes[i + 2] << 16 | bytes[i + 3] << 24;
    };
    return {word(0), word(4), word(8), word(12)};
  }
  const auto halves = load_lanes<8, 1>((const u16*)from.at, from.wanted);
  const auto word = [&](int i) -> u32 { return halves[i] | halves[i + 1] << 16; };
  return {word(0), word(2), word(4), word(6)};
}

inline void write_shared(Shared to, uint4 words) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words.x), "r"(words.y),
               "r"(words.z), "r"(words.w)
               : "memory");
}

__noinline__ inline void copy_elements(Shared to, const void* from, bool wanted) {
  write_shared(to, read_elements({from, wanted}));
}

// How a tensor's elements are best fetched.
enum class Route {
  kNarrow,  // One by one, since they may not be aligned.
  kDirect,
  kCached,  // Through the L1 cache, for what a block fetches several times.
};

template <Route kRoute>
uint4 read(Source from) {
  if constexpr (kRoute == Route::kNarrow) return read_elements(from);
  return from.wanted ? *(const uint4*)from.at : uint4{};
}

// It takes no L2 cache hint, for which ptxas 13.0 can emit an illegal instruction.
template <Route kRoute>
void copy_async(Shared to, Source from) {
  const int bytes = from.wanted ? 16 : 0;
  if constexpr (kRoute == Route::kNarrow) {
    copy_elements(to, from.at, from.wanted);
  } else if constexpr (kRoute == Route::kDirect) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from.at), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from.at), "r"(bytes)
                 : "memory");
  }
}

// Makes a group of the thread's copies since the last group, even if there are none.
inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of the thread's groups but the latest `kPending`.
template <int kPending>
void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Brings a line into the L2 cache. That cache is coherent, so the line may yet be written.
inline void prefetch(Source line) {
  if (line.wanted) asm volatile("prefetch.global.L2 [%0];" ::"l"(line.at));
}

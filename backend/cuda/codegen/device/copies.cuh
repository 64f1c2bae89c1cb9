// Copies from global to shared memory that run while their thread goes on.

// An address in shared memory.
using Shared = u32;
inline Shared address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

// Eight 16-bit elements. Unless they are wanted they are not touched, and count as zeros.
struct Source {
  const void* at;
  bool wanted;
};

__noinline__ inline void copy_elements(Shared to, const u16* from, bool wanted) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const u16 bits = wanted ? from[i] : 0;
    asm volatile("st.shared.b16 [%0], %1;" ::"r"(to + 2 * i), "h"(bits) : "memory");
  }
}

// How a tensor's elements are best fetched.
enum class Route {
  kNarrow,  // One by one, since they may not be aligned.
  kDirect,
  kCached,  // Through the L1 cache, for what a block fetches several times.
};

// It takes no L2 cache hint, for which ptxas 13.0 can emit an illegal instruction.
template <Route kRoute>
void copy_async(Shared to, Source from) {
  const int bytes = from.wanted ? 16 : 0;
  if constexpr (kRoute == Route::kNarrow) {
    copy_elements(to, (const u16*)from.at, from.wanted);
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

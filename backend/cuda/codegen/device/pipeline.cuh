// Warp specialisation on sm_90. A block's last warpgroup, the producer, has the tensor memory
// accelerator (TMA) fill a ring of stages in shared memory. The others, its consumers, empty them.

constexpr int kWarpgroup = 128;

// Hands the producer's registers to the consumers. Each warpgroup calls its own function first. A
// producer that decodes keeps more.
template <int kConsumers, bool kDecodes = false>
struct Registers {
  static void become_producer() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kDecodes          ? 88
                                                             : kConsumers == 2 ? 40
                                                                               : 32));
  }
  static void become_consumer() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kDecodes          ? 208
                                                             : kConsumers == 2 ? 232
                                                                               : 160));
  }
};

// Waits for the threads of the caller's warpgroup alone.
inline void sync_warpgroup() {
  asm volatile("bar.sync %0, %1;" ::"r"(8 + threadIdx.x / kWarpgroup), "n"(kWarpgroup) : "memory");
}

// Consumers take turns at the tensor cores, so that one's other work runs under another's wgmma.
inline void await_turn(u32 consumer) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + consumer), "n"(2 * kWarpgroup) : "memory");
}
inline void give_turn(u32 consumer) {
  asm volatile("bar.arrive %0, %1;" ::"r"(1 + consumer), "n"(2 * kWarpgroup) : "memory");
}

// The barriers of `kStages` stages. Uses of the ring are numbered from 0, and take the stages in
// turn. With several `kBlocks`, a stage is free once the consumers of the whole cluster release it.
template <int kStages, int kBlocks = 1>
class Ring {
 public:
  static constexpr int kBytes = 16 * kStages;

  explicit Ring(Shared barriers) : barriers_(barriers) {}

  Shared end() const { return barriers_ + kBytes; }

  // One thread calls this, and then all call `publish_rings`.
  void open(u32 consumer_warps) const {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(full(stage)) : "memory");
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(free(stage)),
                   "r"(consumer_warps * kBlocks)
                   : "memory");
    }
  }

  static u32 stage_of(u32 use) { return use % kStages; }

  // What the TMA reports its bytes to.
  Shared full(u32 use) const { return barriers_ + 16 * stage_of(use); }

  void await_free(u32 use) const { await(free(use), use / kStages % 2 ^ 1); }

  // From one thread: the stage is full once the TMA has brought this many more bytes.
  void expect(u32 use, u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full(use)), "r"(bytes)
                 : "memory");
  }

  void await_full(u32 use) const { await(full(use), use / kStages % 2); }

  // From each consumer warp.
  void release(u32 use) const {
    const u32 lane = threadIdx.x % 32;
    if (lane >= kBlocks) return;
    if constexpr (kBlocks == 1) {
      asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(free(use)) : "memory");
    } else {
      asm volatile(
          "{.reg .b32 remote;"
          "mapa.shared::cluster.u32 remote, %0, %1;"
          "mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(free(use)),
          "r"(lane)
          : "memory");
    }
  }

  // A block must outlive the releases that the rest of its cluster sends it.
  void drain(u32 uses) const {
    for (int stage = 0; kBlocks > 1 && stage < kStages; ++stage) await_free(uses + stage);
  }

 private:
  Shared free(u32 use) const { return full(use) + 8; }

  static void await(Shared barrier, u32 parity) {
    asm volatile(
        "{.reg .pred done;"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again;}" ::"r"(barrier),
        "r"(parity)
        : "memory");
  }

  const Shared barriers_;
};

template <int kBlocks>
void publish_rings() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  if constexpr (kBlocks == 1) {
    __syncthreads();
  } else {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
}

// One tile of a GEMM. A block steps along the depth with several steps' operands on their
// way into shared memory. A cluster's blocks each sum a part of the depth, and then each finishes a
// part of the rows.
//
// `P` has the tiles, as constants. An operand is a function from (row in the tile, slice of 64
// along the depth, 16-byte piece of the slice) to a `Source`.

template <class P, class Multiplier>
class Gemm {
 public:
  explicit Gemm(u8* shared) : shared_(address_of(shared)), exchange_(shared + kInboxOffset) {}

  // Waits for earlier kernels, but first fetches `b` if they do not write it.
  template <class A, class B>
  void start(A a, B b) const {
    exchange_.open();
    if constexpr (!P::kBIsFixed) await_predecessors();
#pragma unroll 1
    for (int step = 0; step < P::kStages; ++step) fetch_b(b, step, step);
    if constexpr (P::kPrefetches) prefetch_later_steps(b);
    exchange_.expect();
    if constexpr (P::kBIsFixed) await_predecessors();
#pragma unroll 1
    for (int step = 0; step < P::kStages; ++step) {
      fetch_a(a, step, step);
      commit_copies();
    }
    release_successors();
  }

  template <class A, class B>
  void multiply(A a, B b) const {
    Multiplier multiplier;
#pragma unroll 1
    for (int step = 0, stage = 0; step < P::kSteps; ++step) {
      await_copies<P::kStages - 1 - kLag>();
      multiplier.publish_operands();
      if constexpr (kLag > 0) multiplier.template await<kLag - 1>();
      __syncthreads();
      multiplier.multiply(a_of(stage), b_of(stage));
      if (step >= kLag) {
        if (const int next = step - kLag + P::kStages; kLag > 0 && next < P::kSteps) {
          const int free = stage < kLag ? stage + P::kStages - kLag : stage - kLag;
          fetch_a(a, next, free);
          fetch_b(b, next, free);
        }
        commit_copies();
      }
      if (++stage == P::kStages && kLag > 0) stage = 0;
    }
    multiplier.template await<0>();

    exchange_.start_sending();
    multiplier.for_each_pair([&](u32 row, u32 panel, f32 first, f32 second) {
      exchange_.send(0, row, panel, threadIdx.x % 4 * 2, first, second);
    });
    exchange_.receive();
  }

  const SumExchange<P>& sums() const { return exchange_; }

 private:
  // How many steps after its use a stage is filled again. With 2, the tensor cores work on through
  // the barrier.
  static constexpr int kLag = P::kSteps == P::kStages                       ? 0
                              : Multiplier::kAsynchronous && P::kStages > 3 ? 2
                                                                            : 1;
  static constexpr int kOperandBytes =
      P::kStages * P::kSlices * (P::kRows + P::kColumns) * kRowBytes;

  static constexpr int kInboxOffset = P::kSplit > 1 ? kOperandBytes : 0;

  static_assert(P::kStages > kLag && P::kStages <= P::kSteps && kOperandBytes <= P::kSharedBytes &&
                kInboxOffset + SumExchange<P>::kBytes <= P::kSharedBytes);

  Shared a_of(u32 stage) const { return shared_ + stage * P::kSlices * P::kRows * kRowBytes; }
  Shared b_of(u32 stage) const {
    return a_of(P::kStages) + stage * P::kSlices * P::kColumns * kRowBytes;
  }

  // Eight threads take a row.
  template <int kCount, class Visit>
  static void for_each_row(Visit visit) {
    constexpr int kAtOnce = P::kThreads / 8;
#pragma unroll
    for (int first = 0; first < kCount; first += kAtOnce) {
      if (first + kAtOnce <= kCount || first + threadIdx.x / 8 < kCount) visit(first);
    }
  }

  template <Route kRoute, int kCount, class Operand>
  static void fetch(Operand operand, int step, Shared to) {
    const u32 row = threadIdx.x / 8, piece = threadIdx.x % 8;
#pragma unroll
    for (int slice = 0; slice < P::kSlices; ++slice) {
      for_each_row<kCount>([&](int first) {
        copy_async<kRoute>(to + (slice * kCount + first) * kRowBytes + swizzled(row, piece),
                           operand(first + row, step * P::kSlices + slice, piece));
      });
    }
  }

  template <class A>
  void fetch_a(A a, int step, u32 stage) const {
    fetch<P::kRouteOfA, P::kRows>(a, step, a_of(stage));
  }

  template <class B>
  void fetch_b(B b, int step, u32 stage) const {
    fetch<P::kRouteOfB, P::kColumns>(b, step, b_of(stage));
  }

  template <class B>
  static void prefetch_later_steps(B b) {
#pragma unroll 1
    for (int slice = P::kStages * P::kSlices + threadIdx.x % 8; slice < P::kSteps * P::kSlices;
         slice += 8) {
      for_each_row<P::kColumns>([&](int first) { prefetch(b(first + threadIdx.x / 8, slice, 0)); });
    }
  }

  const Shared shared_;
  const SumExchange<P> exchange_;
};

// A warp-specialised GEMM whose blocks each take many tiles, so that the producer fetches the next
// one's operands during an epilogue. The two consumers either share a tile's rows or, in ping-pong,
// take the tiles in turn, so that one's epilogue runs under the other's products. A cluster's
// blocks take tiles one below the other, and each multicasts a part of their `b`.
//
// `P` has the tiles, as constants.

// In tiles.
struct Place {
  u32 down;
  u32 across;
};

template <class P>
class PersistentGemm {
 public:
  // `rows` is a constant, unless a launch may crop them.
  PersistentGemm(u8* shared, i64 rows)
      : clusters_down_((rows - 1) / (P::kRows * P::kCluster) + 1),
        shared_(address_of(shared)),
        ring_(shared_ + kRingOffset),
        strip_((f32*)(shared + kStripsOffset) + threadIdx.x / 32 * kStripFloats) {
    if (threadIdx.x == 0) ring_.open(P::kPingPong ? 4 : 8);
    publish_rings<P::kCluster>();
  }

  bool is_producer() const { return warpgroup_ == 2; }

  // `a` and `b` are called as (to, full, tile, slice), and start the TMA on one box. For an operand
  // that is narrow they are functions from (tile, slice, row, piece) to a `Source`.
  template <class A, class B>
  void produce(A a, B b) const {
    Registers<2>::become_producer();
    const bool leads = threadIdx.x % kWarpgroup == 0;
    if (!leads && !P::kAIsNarrow && !P::kBIsNarrow) return;
    await_predecessors();
    release_successors();
    u32 use = 0;
    for (u32 round = 0; has_tile(round); ++round) {
      const Place place = place_of(round);
#pragma unroll 1
      for (u32 slice = 0; slice < P::kSteps; ++slice, ++use) {
        const Shared to = a_of(use);
        ring_.await_free(use);
        if constexpr (P::kAIsNarrow) {
          copy_box_by_elements<P::kBoxRows>(
              to, [&](u32 row, u32 piece) { return a(place.down, slice, row, piece); });
        }
        if constexpr (P::kBIsNarrow) {
          copy_box_by_elements<P::kColumns>(
              to + kABytes, [&](u32 row, u32 piece) { return b(place.across, slice, row, piece); });
        }
        if (!leads) continue;
        ring_.expect(use,
                     (P::kAIsNarrow ? 0 : P::kBoxRows * kRowBytes) + (P::kBIsNarrow ? 0 : kBBytes));
        if constexpr (!P::kAIsNarrow) a(to, ring_.full(use), place.down, slice);
        if constexpr (!P::kBIsNarrow) {
          b(to + kABytes + rank_ * (kBBytes / P::kCluster), ring_.full(use), place.across, slice);
        }
      }
    }
    if (leads) ring_.drain(use);
  }

  // Calls `epilogue(place)` for each of this consumer's tiles. That calls `multiply` once, and then
  // `collect` for each of its strips.
  template <class Epilogue>
  void consume(Epilogue epilogue) {
    Registers<2>::become_consumer();
    await_predecessors();
#pragma unroll 1
    for (round_ = P::kPingPong ? warpgroup_ : 0; has_tile(round_); round_ += P::kPingPong ? 2 : 1) {
      epilogue(place_of(round_));
    }
  }

  void multiply() {
    if (P::kPingPong && round_ > 0) await_turn(warpgroup_);
    u32 use = round_ * P::kSteps;
#pragma unroll 1
    for (int step = 0; step < P::kSteps; ++step, ++use) {
      const Descriptor a(a_of(use) + (P::kPingPong ? 0 : warpgroup_ * kOwnRows * kRowBytes));
      const Descriptor b(a_of(use) + kABytes);
      ring_.await_full(use);
      begin_wgmmas();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          P::wgmma(sums_[band], a + (band * 64 * kRowBytes + quarter * 32), b + quarter * 32,
                   quarter > 0 || step > 0);
        }
      }
      commit_wgmmas();
      await_wgmmas<1>();
      if (step > 0) ring_.release(use - 1);
    }
    if (P::kPingPong && has_tile(round_ + 1)) give_turn(1 - warpgroup_);
    await_wgmmas<0>();
    ring_.release(use - 1);
#pragma unroll
    for (auto& band : sums_) pin(band);
  }

  // A warp's sums come in strips of 16 rows, numbered across and then down. Its threads get them in
  // vectors of `P::kLanes`.
  void collect(int strip, f32* sums) const {
    P::kPermutesColumns ? keep(strip, sums) : deal_out(strip, sums);
  }

  u32 rank() const { return rank_; }

 private:
  static constexpr int kOwnRows = P::kPingPong ? P::kRows : P::kRows / 2;
  static constexpr int kBands = kOwnRows / 64;
  static constexpr int kStripsAcross = P::kColumns / P::kStrip;

  static constexpr int kABytes = P::kRows * kRowBytes;
  static constexpr int kBBytes = P::kColumns * kRowBytes;
  static constexpr int kStripFloats = P::kPermutesColumns ? 0 : 16 * P::kStrip;
  static constexpr int kStripsOffset = P::kStages * (kABytes + kBBytes);
  static constexpr int kRingOffset = kStripsOffset + 8 * kStripFloats * sizeof(f32);
  static_assert(kRingOffset + Ring<P::kStages>::kBytes <= P::kSharedBytes &&
                kBBytes / P::kCluster % 1024 == 0);

  u32 turn_of(u32 round) const {
    return round * (gridDim.x / P::kCluster) + blockIdx.x / P::kCluster;
  }
  bool has_tile(u32 round) const { return turn_of(round) < clusters_down_ * P::kTilesAcross; }

  // Clusters go down a band of rows before they move across. Those that run at one time then cover
  // a squarish patch, whose operands stay in the L2 cache.
  Place place_of(u32 round) const {
    constexpr u32 kBand = P::kClustersInBand;
    const u32 last_band = (clusters_down_ - 1) % kBand + 1;
    const u32 top = turn_of(round) / (kBand * P::kTilesAcross) * kBand;
    const u32 inside = turn_of(round) % (kBand * P::kTilesAcross);
    const Place place = top + kBand <= clusters_down_
                            ? Place{inside % kBand, inside / kBand}
                            : Place{inside % last_band, inside / last_band};
    return {(top + place.down) * P::kCluster + rank_, place.across};
  }

  Shared a_of(u32 use) const { return shared_ + ring_.stage_of(use) * (kABytes + kBBytes); }

  // Calls visit(half, fragment, pair) for the thread's sums in a strip, by its upper or lower half.
  template <class Visit>
  void for_each_pair(int strip, Visit visit) const {
#pragma unroll
    for (int known = 0; known < kBands * kStripsAcross; ++known) {
      if (strip != known) continue;
      const f32* first = sums_[known / kStripsAcross] + known % kStripsAcross * P::kStrip / 2;
#pragma unroll
      for (int n = 0; n < P::kStrip / 2; n += 2) visit(n / 2 % 2, n / 4, first + n);
    }
  }

  // With permuted columns, a thread's pairs in four fragments are eight neighbours.
  void keep(int strip, f32* sums) const {
    for_each_pair(strip, [&](int half, int fragment, const f32* pair) {
      f32* const to = sums + half * (P::kStrip / 4) + fragment * 2;
      to[0] = pair[0], to[1] = pair[1];
    });
  }

  // Through shared memory: row by row, or else column by column.
  void deal_out(int strip, f32* sums) const {
    __syncwarp();
    for_each_pair(strip, [&](int half, int fragment, const f32* pair) {
      *(float2*)in_strip(lane_ / 4 + half * 8, fragment * 8 + lane_ % 4 * 2) = {pair[0], pair[1]};
    });
    __syncwarp();
    constexpr int kWidth = P::kLanes < 4 ? P::kLanes : 4;
    constexpr int kAcross = P::kStrip / P::kLanes;
#pragma unroll
    for (int n = 0; n < P::kStrip / 2; n += kWidth) {
      const u32 vector = n / P::kLanes * 32 + lane_;
      const u32 row = P::kByColumns ? vector % 16 : vector / kAcross;
      const u32 column = (P::kByColumns ? vector / 16 : vector % kAcross) * P::kLanes;
      const auto part = load_lanes<kWidth, kWidth>(in_strip(row, column + n % P::kLanes));
#pragma unroll
      for (int l = 0; l < kWidth; ++l) sums[n + l] = part[l];
    }
  }

  // Swizzled, so that neither the pairs that go in nor the vectors that come out share banks.
  f32* in_strip(u32 row, u32 column) const {
    const u32 at = row * P::kStrip + column;
    return strip_ + (at ^ row % 4 * 8 % P::kStrip ^ at / 32 % 2 * 4);
  }

  const u32 clusters_down_;
  const Shared shared_;
  const Ring<P::kStages, P::kCluster> ring_;
  f32* const strip_;
  const u32 warpgroup_ = warpgroup_index();
  const u32 lane_ = threadIdx.x % 32;
  const u32 rank_ = blockIdx.x % P::kCluster;
  u32 round_;
  f32 sums_[kBands][P::kColumns / 2];
};

// A warp-specialised GEMM whose blocks each take many tiles, so that the producer fetches the next
// one's operands during an epilogue. The two consumers either share a tile's rows or, in ping-pong,
// take the tiles in turn, so that one's epilogue runs under the other's products. A cluster's
// blocks take tiles one below the other, and each multicasts a part of their `b`.
//
// `P` has the tiles, as constants.

template <class P>
class DecodedBox;

// In tiles.
struct Place {
  u32 down;
  u32 across;
};

template <class P>
class PersistentGemm {
  using Sum = typename P::Sum;

 public:
  // `rows` is a constant, unless a launch may crop them.
  PersistentGemm(u8* shared, i64 rows)
      : clusters_down_((rows - 1) / (P::kRows * P::kCluster) + 1),
        shared_(address_of(shared)),
        ring_(shared_ + kRingOffset),
        strip_((Sum*)(shared + kStripsOffset) + threadIdx.x / 32 * kStripFloats) {
    if (threadIdx.x == 0) ring_.open(P::kPingPong ? 4 : 8);
    publish_rings<P::kCluster>();
  }

  bool is_producer() const { return warpgroup_ == 2; }

  // `a` and `b` are called as (to, full, tile, slice), and start the TMA on one box. For an operand
  // that is narrow they are functions from (tile, slice, row, piece) to a `Source`. Codes come as
  // `DecodedBox` takes them. `begin(place)` is called before each tile.
  template <class A, class B, class Begin>
  void produce(A a, B b, Begin begin) const {
    Registers<2, P::kDecodes>::become_producer();
    if (!leads() && !P::kAIsNarrow && !P::kBIsNarrow) return;
    await_predecessors();
    release_successors();
    u32 use = 0;
    for (u32 round = 0; has_tile(round); ++round) {
      const Place place = place_of(round);
      begin(place);
      if constexpr (P::kDecodes) {
        // Two slices' codes are on their way at any time.
        DecodedBox<P> boxes[2];
        boxes[0].load(b, place.across, 0);
        boxes[1].load(b, place.across, 1);
#pragma unroll 1
        for (u32 even = 0; even < P::kSteps; even += 2) {
#pragma unroll
          for (int i = 0; i < 2; ++i) {
            if (P::kSteps % 2 != 0 && even + i == P::kSteps) break;
            fill(a, place, even + i, use++, [&](Shared to) { boxes[i].store(to); });
            boxes[i].load(b, place.across, even + i + 2);
          }
        }
      } else {
#pragma unroll 1
        for (u32 slice = 0; slice < P::kSteps; ++slice, ++use) {
          fill(a, place, slice, use, [&](Shared to) {
            if constexpr (P::kBIsNarrow) {
              copy_box_by_elements<P::kColumns>(
                  to, [&](u32 row, u32 piece) { return b(place.across, slice, row, piece); });
            }
          });
          if constexpr (!P::kBIsNarrow) {
            const Shared part = a_of(use) + kABytes + rank_ * (kBBytes / P::kCluster);
            if (leads()) b(part, ring_.full(use), place.across, slice);
          }
        }
      }
    }
    if (leads()) ring_.drain(use);
  }

  // Calls `epilogue(place)` for each of this consumer's tiles. That calls `multiply` once, and then
  // `collect` for each of its strips.
  template <class Epilogue>
  void consume(Epilogue epilogue) {
    Registers<2, P::kDecodes>::become_consumer();
    await_predecessors();
#pragma unroll 1
    for (round_ = P::kPingPong ? warpgroup_ : 0; has_tile(round_); round_ += P::kPingPong ? 2 : 1) {
      epilogue(place_of(round_));
    }
  }

  void multiply() {
    if constexpr (kIsFloat8<typename P::Element>) {
      multiply_and_promote();
    } else {
      multiply_into_sums();
    }
  }

  // A warp's sums come in strips of 16 rows, numbered across and then down. Its threads get them in
  // vectors of `P::kLanes`.
  void collect(int strip, Sum* sums) const {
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

  static bool leads() { return threadIdx.x % kWarpgroup == 0; }

  // Fills a stage. `put_b` stores whatever of `b` the TMA is not to bring.
  template <class A, class PutB>
  void fill(A a, Place place, u32 slice, u32 use, PutB put_b) const {
    const Shared to = a_of(use);
    ring_.await_free(use);
    if constexpr (P::kAIsNarrow) {
      copy_box_by_elements<P::kBoxRows>(
          to, [&](u32 row, u32 piece) { return a(place.down, slice, row, piece); });
    }
    put_b(to + kABytes);
    if (!leads()) return;
    ring_.expect(use,
                 (P::kAIsNarrow ? 0 : P::kBoxRows * kRowBytes) + (P::kBIsNarrow ? 0 : kBBytes));
    if constexpr (!P::kAIsNarrow) a(to, ring_.full(use), place.down, slice);
  }

  void multiply_into_sums() {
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

  // The tensor cores keep only some 14 bits of a sum of 8-bit floats. So each slice's is added to
  // the rest in f32, as in DeepGEMM, while the other consumer multiplies.
  void multiply_and_promote() {
    constexpr int kParts = P::kColumns / P::kWgmmaColumns;
    Sum partial[P::kWgmmaColumns / 2];
#pragma unroll
    for (int n = 0; n < kBands * P::kColumns / 2; ++n) sums_[n % kBands][n / kBands] = 0;
    u32 use = round_ * P::kSteps;
#pragma unroll 1
    for (int step = 0; step < P::kSteps; ++step, ++use) {
      const Descriptor a(a_of(use) + warpgroup_ * kOwnRows * kRowBytes);
      const Descriptor b(a_of(use) + kABytes);
      ring_.await_full(use);
#pragma unroll
      for (int n = 0; n < kBands * kParts; ++n) {
        const int band = n / kParts, first = n % kParts * P::kWgmmaColumns;
        pin(partial);
        begin_wgmmas();
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter) {
          P::wgmma(partial, a + (band * 64 * kRowBytes + quarter * 32),
                   b + (first * kRowBytes + quarter * 32), quarter > 0);
        }
        commit_wgmmas();
        await_wgmmas<0>();
        pin(partial);
        if (n + 1 == kBands * kParts) ring_.release(use);
#pragma unroll
        for (int i = 0; i < P::kWgmmaColumns / 2; ++i) sums_[band][first / 2 + i] += partial[i];
      }
    }
  }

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
      const Sum* first = sums_[known / kStripsAcross] + known % kStripsAcross * P::kStrip / 2;
#pragma unroll
      for (int n = 0; n < P::kStrip / 2; n += 2) visit(n / 2 % 2, n / 4, first + n);
    }
  }

  // With permuted columns, a thread's pairs in four fragments are eight neighbours.
  void keep(int strip, Sum* sums) const {
    for_each_pair(strip, [&](int half, int fragment, const Sum* pair) {
      Sum* const to = sums + half * (P::kStrip / 4) + fragment * 2;
      to[0] = pair[0], to[1] = pair[1];
    });
  }

  // Through shared memory: row by row, or else column by column.
  void deal_out(int strip, Sum* sums) const {
    __syncwarp();
    for_each_pair(strip, [&](int half, int fragment, const Sum* pair) {
      store_lanes<2, 2>(in_strip(lane_ / 4 + half * 8, fragment * 8 + lane_ % 4 * 2), pair);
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
  Sum* in_strip(u32 row, u32 column) const {
    const u32 at = row * P::kStrip + column;
    return strip_ + (at ^ row % 4 * 8 % P::kStrip ^ at / 32 % 2 * 4);
  }

  const u32 clusters_down_;
  const Shared shared_;
  const Ring<P::kStages, P::kCluster> ring_;
  Sum* const strip_;
  const u32 warpgroup_ = warpgroup_index();
  const u32 lane_ = threadIdx.x % 32;
  const u32 rank_ = blockIdx.x % P::kCluster;
  u32 round_;
  Sum sums_[kBands][P::kColumns / 2];
};

// Attention that never stores its scores (Dao, "FlashAttention-2").
//
// A row is one query of one head. A block takes a tile of the rows that share a group of keys, and
// steps through those keys. Its warps divide the rows and each step's keys; a cluster's blocks take
// the steps in turn. So each row has several partial results, which one block merges at the end.

// `P` has the sizes, the tiles and the options, as constants.
template <class P>
class Attention : public RowTile<P> {
  using Tile = RowTile<P>;
  using Tile::at_row, Tile::end_of, Tile::live_rows, Tile::set_bounds;
  using Tile::batch_, Tile::end_, Tile::first_row_, Tile::group_, Tile::range_;
  using Tile::keys_, Tile::mask_, Tile::out_, Tile::queries_, Tile::values_;
  using Tile::kRows, Tile::kRowTiles;

 public:
  // Does what need not wait for earlier kernels.
  Attention(u8* shared, typename P::Queries queries, typename P::Keys keys,
            typename P::Values values, typename P::Mask mask, typename P::Out out)
      : Tile(queries, keys, values, mask, out),
        shared_(address_of(shared)),
        inbox_(shared + kInboxOffset) {
    // The last rows come first, since under a causal mask they take longest.
    first_row_ = (kRowTiles - 1 - blockIdx.x / P::kSplit % kRowTiles) * P::kTileRows;
    group_ = blockIdx.x / P::kSplit / kRowTiles % P::kGroups;
    batch_ = blockIdx.x / P::kSplit / kRowTiles / P::kGroups;

    inbox_.open();
    if constexpr (kRowTiles == 1) {  // Such keys are usually a cache that the L2 has long dropped.
      prefetch_first_step<P::kDepth>(keys_);
      prefetch_first_step<P::kValueDepth>(values_);
    }
    inbox_.expect(owned_rows() * kParts * (P::kValueDepth + 2) * sizeof(f32));
  }

  template <class ScoreMod>
  void run(i32 length, i32 offset, ScoreMod score_mod) {
    fetch_queries();
    release_successors();
    set_bounds(length, offset);

    // Keys and values alternate in the groups of copies, so the wait is the same for both.
#pragma unroll
    for (int step = 0; step < P::kStages; ++step) {
      fetch_keys(step);
      if (step + 1 < P::kStages) fetch_values(step);
    }
#pragma unroll 1
    for (int step = 0; step < kMostSteps && first_key(step) < end_; ++step) {
      const int key = first_key(step) + key_warp_ * kWarpKeys;
      const bool is_masked = !range_.is_plain(key, kWarpKeys);
      const auto mask = load_mask(key, is_masked);
      await_copies<2 * P::kStages - 2>();
      __syncthreads();
      fetch_values(step + P::kStages - 1);
      Scores scores = {};
      multiply_keys(step, scores);
      scale_scores(key, score_mod, scores);
      if (is_masked) apply_mask(mask, scores);
      apply_bounds(key, scores);
      weigh(scores);
      await_copies<2 * P::kStages - 2>();
      __syncthreads();
      fetch_keys(step + P::kStages);
      multiply_values(step, scores);
    }
    await_copies<0>();
    send_partials();
    merge_partials();
  }

 private:
  using Half = typename P::Half;

  static constexpr int kThreads = 32 * P::kRowWarps * P::kKeyWarps;
  static constexpr int kFragments = P::kTileRows / P::kRowWarps / 16;  // Down a warp's rows.
  static constexpr int kWarpKeys = P::kTileKeys / P::kKeyWarps;
  static constexpr int kMostSteps = (P::kKeys - 1) / (P::kTileKeys * P::kSplit) + 1;
  static constexpr int kSlots = P::kStages < kMostSteps ? P::kStages : kMostSteps;

  // Rows in shared memory are padded with zeros to whole fragments. Any eight are spread over all
  // banks: by 16 more bytes or, if they are whole cache lines, by a swizzle. That keeps each line
  // in one row of the banks, which cp.async fills faster.
  static constexpr int kDepth = (P::kDepth + 15) / 16 * 16;
  static constexpr int kValueDepth = (P::kValueDepth + 15) / 16 * 16;
  static constexpr bool kSwizzles = kDepth % 64 == 0 && kValueDepth % 64 == 0;
  static constexpr int kPadding = kSwizzles ? 0 : 16;
  static constexpr int kKeyPitch = 2 * kDepth + kPadding;
  static constexpr int kValuePitch = 2 * kValueDepth + kPadding;
  static constexpr int kKeysOffset = P::kTileRows * kKeyPitch;
  static constexpr int kValuesOffset = kKeysOffset + kSlots * P::kTileKeys * kKeyPitch;
  static constexpr int kOperandBytes = kValuesOffset + kSlots * P::kTileKeys * kValuePitch;

  // Row r of the tile is finished by block r % kSplit. A partial result is the weighted sums, and
  // then the greatest score and the total weight.
  static constexpr int kParts = P::kKeyWarps * P::kSplit;
  static constexpr int kMostOwned =
      ((kRows < P::kTileRows ? kRows : P::kTileRows) - 1) / P::kSplit + 1;
  static constexpr int kPartialFloats = kValueDepth + 8;
  static constexpr int kInboxOffset = P::kSplit > 1 ? kOperandBytes : 0;
  static_assert(kOperandBytes <= P::kSharedBytes &&
                kInboxOffset + Inbox<P::kSplit>::kBarrierBytes +
                        kParts * kMostOwned * kPartialFloats * sizeof(f32) <=
                    P::kSharedBytes);

  using Scores = f32[kFragments][kWarpKeys / 8][4];

  u32 owned_rows() const { return (live_rows() + P::kSplit - 1 - rank_) / P::kSplit; }
  int first_key(int step) const { return range_.first + (step * P::kSplit + rank_) * P::kTileKeys; }

  // In the tile: the upper (0) or lower (1) row that this thread holds of a fragment.
  u32 own_row(int fragment, int half) const {
    return (row_warp_ * kFragments + fragment) * 16 + half * 8 + lane_ / 4;
  }

  // Keys lie in shared memory in such an order that a thread has the scores of runs of eight, and
  // can load their mask at once. This is the key of an element of fragment `j`, less lane % 4 * 8.
  static constexpr int key_of(int j, int element) { return j / 4 * 32 + j % 4 * 2 + element; }

  // Where byte `known + own` of `row` lies in it. The two have no bit in common.
  static u32 along(u32 row, u32 known, u32 own) {
    return kSwizzles ? known / 128 * 128 + (known % 128 ^ (own ^ row % 8 * 16)) : known + own;
  }

  // Fills `kCount` rows of shared memory, which `source(row, column)` says where to find.
  template <Route kRoute, int kCount, int kColumns, class Find>
  static void fetch(Shared to, Find source) {
    constexpr int kPadded = (kColumns + 15) / 16 * 16;
    constexpr int kAcross = kPadded > 128 ? 32 : kPadded > 64 ? 16 : kPadded > 32 ? 8 : 4;
    const u32 column = threadIdx.x % kAcross * 8;
#pragma unroll
    for (int first = 0; first < kCount; first += kThreads / kAcross) {
      const u32 row = first + threadIdx.x / kAcross;
      if (first + kThreads / kAcross > kCount && row >= kCount || column >= kPadded) continue;
      Source from = source(row, column);
      from.wanted &= column < kColumns;
      copy_async<kRoute>(to + row * (2 * kPadded + kPadding) + along(row, 0, 2 * column), from);
    }
  }

  void fetch_queries() const {
    fetch<P::Queries::kRoute, P::kTileRows, P::kDepth>(shared_, [&](int row, u32 column) {
      return Source{at_row(queries_, first_row_ + row, column), row < live_rows()};
    });
  }

  // Keys that no row sees become zeros, whatever lies in memory.
  template <int kColumns, class T>
  void fetch_step(const T& tensor, int step, Shared to) const {
    if (step < kMostSteps && first_key(step) < end_) {
      const Half* first = tensor.at(batch_, group_, first_key(step), 0);
      fetch<T::kRoute, P::kTileKeys, kColumns>(to, [&](u32 row, u32 column) {
        const int key = row / 32 * 32 + key_of(row / 8 % 4, row % 2) + row / 2 % 4 * 8;
        return Source{T{first}.at(0, 0, key, column), key < end_ - first_key(step)};
      });
    }
    commit_copies();
  }

  Shared keys_of(u32 step) const {
    return shared_ + kKeysOffset + step % kSlots * P::kTileKeys * kKeyPitch;
  }
  Shared values_of(u32 step) const {
    return shared_ + kValuesOffset + step % kSlots * P::kTileKeys * kValuePitch;
  }
  void fetch_keys(int step) const { fetch_step<P::kDepth>(keys_, step, keys_of(step)); }
  void fetch_values(int step) const { fetch_step<P::kValueDepth>(values_, step, values_of(step)); }

  template <int kColumns, class T>
  void prefetch_first_step(const T& tensor) const {
    constexpr int kLines = (kColumns + 63) / 64;
    for (u32 line = threadIdx.x; line < P::kTileKeys * kLines; line += kThreads) {
      const u32 key = first_key(0) + line / kLines;
      prefetch({tensor.at(batch_, group_, key, line % kLines * 64), key < P::kKeys});
    }
  }

  auto load_mask(int first, bool wanted) const {
    if constexpr (P::Mask::kPresent) {
      constexpr int kWidth = P::Mask::kWidth;
      struct {
        decltype(load_lanes<8, kWidth>(mask_.origin)) runs[kFragments][2][kWarpKeys / 32];
      } mask;
      if (!wanted) return mask;
#pragma unroll
      for (int i = 0; i < kFragments * 2; ++i) {
        const u32 row = min(first_row_ + own_row(i / 2, i % 2), kRows - 1);
#pragma unroll
        for (int n = 0; n < kWarpKeys / 4; n += kWidth) {
          const u32 key = first + lane_ % 4 * 8 + key_of(n / 2, n % 2);
          if (P::kKeys % P::kTileKeys == 0 || key < P::kKeys) {
            mask.runs[i / 2][i % 2][n / 8].chunk[n % 8 / kWidth].read(at_row(mask_, row, key));
          }
        }
      }
      return mask;
    } else {
      return Absent{};
    }
  }

  void multiply_keys(int step, Scores& scores) const {
    const Shared queries = shared_ + (row_warp_ * kFragments * 16 + lane_ % 16) * kKeyPitch;
    const Shared keys =
        keys_of(step) + (key_warp_ * kWarpKeys + lane_ / 16 * 8 + lane_ % 8) * kKeyPitch;
#pragma unroll
    for (int d = 0; d < kDepth; d += 16) {
      Matrices a[kFragments];
#pragma unroll
      for (int i = 0; i < kFragments; ++i)
        a[i] = load_matrices(queries + i * 16 * kKeyPitch + along(lane_, 2 * d, lane_ / 16 * 16));
#pragma unroll
      for (int j = 0; j < kWarpKeys / 8; j += 2) {
        const Matrices b =
            load_matrices(keys + j * 8 * kKeyPitch + along(lane_, 2 * d, lane_ / 8 % 2 * 16));
#pragma unroll
        for (int i = 0; i < kFragments; ++i) {
          mma<Half>(scores[i][j], a[i], b, 0);
          mma<Half>(scores[i][j + 1], a[i], b, 1);
        }
      }
    }
  }

  template <class Visit>
  static void for_each_score(Scores& scores, Visit visit) {
#pragma unroll
    for (int n = 0; n < kFragments * kWarpKeys / 2; ++n) {
      const int i = n / (kWarpKeys / 2), j = n / 4 % (kWarpKeys / 8);
      visit(scores[i][j][n % 4], i, n / 2 % 2, j, n % 2);
    }
  }

  template <class ScoreMod>
  void scale_scores(int first, ScoreMod score_mod, Scores& scores) const {
    for_each_score(scores, [&](f32& score, int i, int half, int j, int element) {
      score *= P::scale();
      if (P::softcap() != 0) score = P::softcap() * op::fast_tanh(score * (1 / P::softcap()));
      const u32 row = min(first_row_ + own_row(i, half), kRows - 1);
      const u32 key = first + lane_ % 4 * 8 + key_of(j, element);
      score = score_mod(score, batch_, group_ * P::kHeadsPerGroup + row % P::kHeadsPerGroup,
                        row / P::kHeadsPerGroup,
                        P::kKeys % P::kTileKeys == 0 ? key : min(key, P::kKeys - 1));
    });
  }

  template <class Mask>
  static void apply_mask(const Mask& mask, Scores& scores) {
    if constexpr (P::Mask::kPresent) {
      for_each_score(scores, [&](f32& score, int i, int half, int j, int element) {
        score = masked<P>(score, mask.runs[i][half][j / 4][key_of(j, element) % 8]);
      });
    }
  }

  void apply_bounds(int first, Scores& scores) const {
    if (first + kWarpKeys <= end_of(first_row_ + row_warp_ * kFragments * 16)) return;
    for_each_score(scores, [&](f32& score, int i, int half, int j, int element) {
      const int seen = end_of(first_row_ + own_row(i, half)) - first - lane_ % 4 * 8;
      if (key_of(j, element) >= seen) score = minus_infinity();
    });
  }

  // Turns scores into weights. Four lanes share a row; each keeps its own part of the total.
  void weigh(Scores& scores) {
#pragma unroll
    for (int n = 0; n < kFragments * 2; ++n) {
      const int i = n / 2, first = n % 2 * 2;
      f32 most = minus_infinity();
#pragma unroll
      for (auto& four : scores[i]) most = fmaxf(most, fmaxf(four[first], four[first + 1]));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
      const f32 factor = softmax_[i][n % 2].raise(most);
      if constexpr (kMostSteps > 1) {
#pragma unroll
        for (auto& four : sums_[i]) four[first] *= factor, four[first + 1] *= factor;
      }
    }
    for_each_score(scores, [&](f32& score, int i, int half, int, int) {
      score = softmax_[i][half].weight_of(score);
      softmax_[i][half].total += score;
    });
  }

  void multiply_values(int step, const Scores& weights) {
    const Shared values = values_of(step) + (key_warp_ * kWarpKeys + lane_ % 16) * kValuePitch;
#pragma unroll
    for (int j = 0; j < kWarpKeys / 8; j += 2) {
      Matrices a[kFragments];  // Two fragments of sums lie just as one left operand does.
#pragma unroll
      for (int n = 0; n < kFragments * 4; ++n) {
        const f32* pair = weights[n / 4][j + n / 2 % 2] + n % 2 * 2;
        a[n / 4].word[n % 4] = pack<Half>(pair[0], pair[1]);
      }
#pragma unroll
      for (int d = 0; d < kValueDepth / 8; d += 2) {
        const Matrices b = load_matrices<true>(values + j * 8 * kValuePitch +
                                               along(lane_, d * 16, lane_ / 16 * 16));
#pragma unroll
        for (int i = 0; i < kFragments; ++i) {
          mma<Half>(sums_[i][d], a[i], b, 0);
          mma<Half>(sums_[i][d + 1], a[i], b, 1);
        }
      }
    }
  }

  void send_partials() const {
    inbox_.start_sending();
    const u32 part = rank_ * P::kKeyWarps + key_warp_;
#pragma unroll
    for (int n = 0; n < kFragments * 2; ++n) {
      const int i = n / 2, half = n % 2;
      f32 total = softmax_[i][half].total;
      total += __shfl_xor_sync(~0u, total, 1);
      total += __shfl_xor_sync(~0u, total, 2);
      const u32 row = own_row(i, half);
      if (row >= live_rows()) continue;
      const u32 owner = row % P::kSplit;
      const u32 partial = (part * kMostOwned + row / P::kSplit) * kPartialFloats;
#pragma unroll
      for (int d = 0; d < P::kValueDepth / 8; ++d) {
        const f32* pair = sums_[i][d] + half * 2;
        inbox_.send(owner, partial + d * 8 + lane_ % 4 * 2, pair[0], pair[1]);
      }
      if (lane_ % 4 == 0) inbox_.send(owner, partial + kValueDepth, softmax_[i][half].most, total);
    }
  }

  // A thread takes four columns of a row at a time.
  void merge_partials() const {
    constexpr int kAcross = P::kValueDepth / 4;
    constexpr int kNextPart = kMostOwned * kPartialFloats;
    inbox_.receive();
#pragma unroll 2
    for (u32 first = 0; first < kMostOwned * kAcross; first += kThreads) {
      const u32 owned = (first + threadIdx.x) / kAcross;
      const u32 column = (first + threadIdx.x) % kAcross * 4;
      if (owned >= owned_rows()) break;
      const f32* partials = inbox_.floats() + owned * kPartialFloats;
      RunningSoftmax<P> whole;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        whole.most = fmaxf(whole.most, partials[part * kNextPart + kValueDepth]);
      }
      f32 sums[4] = {};
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const auto softmax = load_lanes<2, 2>(partials + part * kNextPart + kValueDepth);
        const auto partial = load_lanes<4, 4>(partials + part * kNextPart + column);
        const f32 factor = kParts == 1 ? 1 : whole.weight_of(softmax[0]);
        whole.total = fmaf(factor, softmax[1], whole.total);
#pragma unroll
        for (int l = 0; l < 4; ++l) sums[l] = fmaf(factor, partial[l], sums[l]);
      }
#pragma unroll
      for (f32& sum : sums) sum = whole.normalize(sum);
      if (P::kZeroRows == ZeroRows::kAll && whole.total != whole.total) weigh_by_zero(column, sums);
      store_lanes<4, P::Out::kWidth>(at_row(out_, first_row_ + owned * P::kSplit + rank_, column),
                                     sums);
    }
  }

  // What is left of a row whose weights were NaN and count as 0: NaN where a value is not finite.
  void weigh_by_zero(u32 column, f32 (&sums)[4]) const {
#pragma unroll
    for (int l = 0; l < 4; ++l) {
      sums[l] = 0;
#pragma unroll 1
      for (int key = 0; key < end_; ++key)
        sums[l] += 0 * load(values_.at(batch_, group_, key, column + l));
    }
  }

  const u32 lane_ = threadIdx.x % 32;
  const u32 key_warp_ = threadIdx.x / 32 % P::kKeyWarps;
  const u32 row_warp_ = threadIdx.x / 32 / P::kKeyWarps;
  const u32 rank_ = blockIdx.x % P::kSplit;

  const Shared shared_;
  const Inbox<P::kSplit> inbox_;

  RunningSoftmax<P> softmax_[kFragments][2];
  f32 sums_[kFragments][kValueDepth / 8][4] = {};
};

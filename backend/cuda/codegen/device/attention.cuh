// Attention that never stores its scores (Dao, "FlashAttention-2").
//
// A row is one query of one head. A block takes a tile of the rows that share a group of keys, and
// steps through those keys. Its warps divide the rows and each step's keys; a cluster's blocks take
// the steps in turn. So each row has several partial results, which one block merges at the end.

// `P` has the sizes, the tiles and the options, as constants.
template <class P>
class Attention : public RowTile<P> {
  using Tile = RowTile<P>;
  using Tile::at_row, Tile::begin_of, Tile::end_of, Tile::keys_from, Tile::page_of, Tile::live_rows,
      Tile::set_bounds;
  using Tile::batch_, Tile::end_, Tile::first_row_, Tile::group_, Tile::range_;
  using Tile::keys_, Tile::mask_, Tile::out_, Tile::queries_, Tile::values_;
  using Tile::kRows, Tile::kRowTiles;

 public:
  // Does what need not wait for earlier kernels.
  Attention(u8* shared, typename P::Queries queries, typename P::Keys keys,
            typename P::Values values, typename P::Table table, typename P::Mask mask,
            typename P::Out out)
      : Tile(queries, keys, values, table, mask, out),
        shared_(address_of(shared)),
        inbox_(shared + kInboxOffset) {
    // The last rows come first, since under a causal mask they take longest.
    first_row_ = (kRowTiles - 1 - blockIdx.x / P::kSplit % kRowTiles) * P::kTileRows;
    group_ = blockIdx.x / P::kSplit / kRowTiles % P::kGroups;
    batch_ = blockIdx.x / P::kSplit / kRowTiles / P::kGroups;

    inbox_.open();
    // Such keys are usually a cache that the L2 has long dropped.
    if constexpr (kRowTiles == 1 && !P::Table::kPresent && P::kWindow == 0) {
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
  template <class Element, int kCount>
  struct Rows {
    static constexpr int kVector = 16 / sizeof(Element);
    static constexpr int kColumns = kCount;
    static constexpr int kPieces = (kCount + 15) / 16 * sizeof(Element);
    static constexpr bool kSwizzles = kPieces % 8 == 0;
    static constexpr int kPitch = 16 * (kPieces + !kSwizzles);

    // Where byte `known + own` of `row` lies in it. The two have no bit in common.
    static u32 along(u32 row, u32 known, u32 own) {
      return kSwizzles ? known / 128 * 128 + (known % 128 ^ (own ^ row % 8 * 16)) : known + own;
    }
  };

  using Cached = typename P::Cached;
  using QueryRows = Rows<Half, P::kDepth>;
  using KeyRows = Rows<Cached, P::kDepth>;
  using ValueRows = Rows<Cached, P::kValueDepth>;

  static constexpr int kDepth = (P::kDepth + 15) / 16 * 16;
  static constexpr int kValueDepth = (P::kValueDepth + 15) / 16 * 16;
  static constexpr int kKeysOffset = P::kTileRows * QueryRows::kPitch;
  static constexpr int kValuesOffset = kKeysOffset + kSlots * P::kTileKeys * KeyRows::kPitch;
  static constexpr int kOperandBytes = kValuesOffset + kSlots * P::kTileKeys * ValueRows::kPitch;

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

  // Fills `kCount` rows of shared memory, which `source(row, column)` says where to find.
  template <Route kRoute, int kCount, class R, class Find>
  static void fetch(Shared to, Find source) {
    constexpr int kAcross = R::kPieces > 16 ? 32 : R::kPieces > 8 ? 16 : R::kPieces > 4 ? 8 : 4;
    constexpr int kDown = kThreads / kAcross, kOwn = (kCount - 1) / kDown + 1;
    // Several rows' pages are looked up at once, since no load can move across a copy.
    constexpr int kAtOnce = P::Table::kPresent ? 8 : 1;
    const u32 piece = threadIdx.x % kAcross;
    const auto row_of = [](int i) { return i * kDown + threadIdx.x / kAcross; };
    const auto exists = [&](int i) {
      return i < kOwn && ((i + 1) * kDown <= kCount || row_of(i) < kCount) && piece < R::kPieces;
    };
#pragma unroll
    for (int first = 0; first < kOwn; first += kAtOnce) {
      Source from[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (exists(first + i)) from[i] = source(row_of(first + i), piece * R::kVector);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (!exists(first + i)) continue;
        const u32 row = row_of(first + i);
        from[i].wanted &= piece * R::kVector < R::kColumns;
        copy_async<kRoute>(to + row * R::kPitch + R::along(row, 0, 16 * piece), from[i]);
      }
    }
  }

  void fetch_queries() const {
    fetch<P::Queries::kRoute, P::kTileRows, QueryRows>(shared_, [&](int row, u32 column) {
      return Source{at_row(queries_, first_row_ + row, column), row < live_rows()};
    });
  }

  template <class R, class T>
  void fetch_step(const T& tensor, int step, Shared to) const {
    if (step < kMostSteps && first_key(step) < end_) {
      const auto source = keys_from(tensor, first_key(step));
      fetch<T::kRoute, P::kTileKeys, R>(to, [&](u32 row, u32 column) {
        return source(row / 32 * 32 + key_of(row / 8 % 4, row % 2) + row / 2 % 4 * 8, column);
      });
    }
    commit_copies();
  }

  Shared keys_of(u32 step) const {
    return shared_ + kKeysOffset + step % kSlots * P::kTileKeys * KeyRows::kPitch;
  }
  Shared values_of(u32 step) const {
    return shared_ + kValuesOffset + step % kSlots * P::kTileKeys * ValueRows::kPitch;
  }

  void fetch_keys(int step) const {
    fetch_step<KeyRows>(keys_, step, keys_of(step));
    if constexpr (P::Table::kPresent) {
      const int next = first_key(step + 1) + threadIdx.x * P::kPageSize;
      if (threadIdx.x * P::kPageSize < P::kTileKeys && next < end_)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(page_of(next)));
    }
  }
  void fetch_values(int step) const { fetch_step<ValueRows>(values_, step, values_of(step)); }

  template <int kColumns, class T>
  void prefetch_first_step(const T& tensor) const {
    constexpr int kInLine = 128 / sizeof(Cached), kLines = (kColumns - 1) / kInLine + 1;
    for (u32 line = threadIdx.x; line < P::kTileKeys * kLines; line += kThreads) {
      const u32 key = first_key(0) + line / kLines;
      prefetch({tensor.at(batch_, group_, key, line % kLines * kInLine), key < P::kKeys});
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

  // Sixteen columns of a fragment's queries, from `d` on. A lane's word of 8-bit keys has four
  // neighbours, and so it takes the queries' that go with those.
  Matrices load_queries(int fragment, int d) const {
    const Shared first = shared_ + (row_warp_ * kFragments + fragment) * 16 * QueryRows::kPitch;
    if constexpr (kIsHalf<Cached>) {
      return load_matrices(first + lane_ % 16 * QueryRows::kPitch +
                           QueryRows::along(lane_, 2 * d, lane_ / 16 * 16));
    } else {
      Matrices m;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Shared at = first + (half * 8 + lane_ / 4) * QueryRows::kPitch +
                          QueryRows::along(lane_ / 4, 2 * d, lane_ % 4 * 8);
        asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                     : "=r"(m.word[half]), "=r"(m.word[2 + half])
                     : "r"(at)
                     : "memory");
      }
      return m;
    }
  }

  // Two words of 8-bit floats as two right operands.
  static Matrices widen(u32 first, u32 second) {
    const auto pair = [](u32 word, bool high) {
      return Pairs<Half>::template widen<Cached>(word, high);
    };
    return {{pair(first, false), pair(first, true), pair(second, false), pair(second, true)}};
  }

  void multiply_keys(int step, Scores& scores) const {
    constexpr int kParts = 2 / sizeof(Cached);  // Of 16 columns, in one load.
    const Shared keys =
        keys_of(step) + (key_warp_ * kWarpKeys + lane_ / 16 * 8 + lane_ % 8) * KeyRows::kPitch;
#pragma unroll
    for (int d = 0; d < kDepth; d += 16 * kParts) {
      Matrices a[kParts][kFragments];
#pragma unroll
      for (int n = 0; n < kParts * kFragments; ++n)
        a[n % kParts][n / kParts] = load_queries(n / kParts, d + n % kParts * 16);
#pragma unroll
      for (int j = 0; j < kWarpKeys / 8; j += 2) {
        const Matrices loaded =
            load_matrices(keys + j * 8 * KeyRows::kPitch +
                          KeyRows::along(lane_, d * sizeof(Cached), lane_ / 8 % 2 * 16));
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          Matrices b = loaded;
          if constexpr (kIsFloat8<Cached>) b = widen(loaded.word[part], loaded.word[2 + part]);
#pragma unroll
          for (int i = 0; i < kFragments; ++i) {
            mma<Half>(scores[i][j], a[part][i], b, 0);
            mma<Half>(scores[i][j + 1], a[part][i], b, 1);
          }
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
    const u32 top = first_row_ + row_warp_ * kFragments * 16;
    if (first + kWarpKeys <= end_of(top) && first >= begin_of(top + kFragments * 16 - 1)) return;
    for_each_score(scores, [&](f32& score, int i, int half, int j, int element) {
      const int seen = end_of(first_row_ + own_row(i, half)) - first - lane_ % 4 * 8;
      const int behind = begin_of(first_row_ + own_row(i, half)) - first - lane_ % 4 * 8;
      if (key_of(j, element) >= seen || (P::kWindow > 0 && key_of(j, element) < behind))
        score = minus_infinity();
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
    const Shared values =
        values_of(step) + (key_warp_ * kWarpKeys + lane_ % 16) * ValueRows::kPitch;
#pragma unroll
    for (int j = 0; j < kWarpKeys / 8; j += 2) {
      Matrices a[kFragments];  // Two fragments of sums lie just as one left operand does.
#pragma unroll
      for (int n = 0; n < kFragments * 4; ++n) {
        const f32* pair = weights[n / 4][j + n / 2 % 2] + n % 2 * 2;
        a[n / 4].word[n % 4] = pack<Half>(pair[0], pair[1]);
      }
#pragma unroll
      for (int piece = 0; piece < ValueRows::kPieces; piece += 2) {
        const Matrices loaded =
            load_matrices<true>(values + j * 8 * ValueRows::kPitch +
                                ValueRows::along(lane_, piece * 16, lane_ / 16 * 16));
#pragma unroll
        for (int part = 0; part < 2 / sizeof(Cached); ++part) {
          const int d = piece * (2 / sizeof(Cached)) + 2 * part;
          Matrices b = loaded;
          if constexpr (kIsFloat8<Cached>) {
            // Bytes were transposed in pairs, so one fragment gets the even columns and one the
            // odd.
            const u32 upper = loaded.word[2 * part], lower = loaded.word[2 * part + 1];
            b = widen(__byte_perm(upper, lower, 0x6420), __byte_perm(upper, lower, 0x7531));
          }
#pragma unroll
          for (int i = 0; i < kFragments; ++i) {
            mma<Half>(sums_[i][d], a[i], b, 0);
            mma<Half>(sums_[i][d + 1], a[i], b, 1);
          }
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
        if constexpr (kIsHalf<Cached>) {
          const f32* pair = sums_[i][d] + half * 2;
          inbox_.send(owner, partial + d * 8 + lane_ % 4 * 2, pair[0], pair[1]);
        } else {
          inbox_.send(owner, partial + d / 2 * 16 + lane_ % 4 * 4 + d % 2 * 2,
                      sums_[i][d & ~1][half * 2 + d % 2], sums_[i][d | 1][half * 2 + d % 2]);
        }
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
      for (int key = 0; key < end_; ++key) {
        const Source value = keys_from(values_, 0)(key, column + l);
        sums[l] += 0 * load((const Cached*)value.at, value.wanted);
      }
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

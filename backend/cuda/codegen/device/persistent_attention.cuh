// Warp-specialised attention (Shah et al., "FlashAttention-3").
//
// A block takes many tiles of one head's queries, and each consumer 64 rows of a tile. A consumer
// starts on the next keys' scores before it weighs the last ones' values, and consumers take turns
// at the tensor cores; so one product or another runs under every softmax.
//
// `P` has the sizes, the tiles and the options, as constants.

// A tensor of four axes, and the map by which the TMA fetches it, unless it is narrow.
template <class T>
struct Mapped {
  T tensor;
  const TensorMap* map;
};

// In which persistent blocks take the tiles, so that all finish together.
enum class TileOrder {
  kByHead,        // For tiles of one length.
  kLongestFirst,  // Across all heads, whose keys must fit the L2 cache together.
  kPaired,        // By head, each long tile with a short one.
};

// The keys that a query may see.
struct Span {
  i32 first;
  i32 end;
};

template <class P, class ScoreMod>
class PersistentAttention {
 public:
  struct Operands {
    Mapped<typename P::Queries> queries;
    Mapped<typename P::Keys> keys;
    Mapped<typename P::Values> values;
    Mapped<typename P::Mask> mask;
    typename P::Spans spans;
    typename P::Length length;
    typename P::Offset offset;
    typename P::Out out;
  };

  // `batch` is a constant, unless a launch may crop it.
  PersistentAttention(u8* shared, const Operands& operands, ScoreMod score_mod, u32 batch)
      : shared_(address_of(shared)),
        briefs_((Brief*)(shared + kBriefOffset)),
        in_(operands),
        score_mod_(score_mod),
        all_heads_(batch * kHeads) {}

  void run() {
    if (threadIdx.x == 0) {
      query_ring_.open(4 * P::kConsumers);
      key_ring_.open(4 * P::kConsumers);
      value_ring_.open(4 * P::kConsumers);
      mask_ring_.open(4 * P::kConsumers);
    }
    publish_rings<1>();
    if (warpgroup_ == P::kConsumers) {
      produce();
    } else {
      consume();
    }
  }

 private:
  using Half = typename P::Half;

  static constexpr bool kSkipsKeys = P::Spans::kPresent || P::kWindow > 0;  // Before its first.
  static constexpr int kRows = 64 * P::kConsumers;
  static constexpr int kKeys = P::kTileKeys;
  static constexpr int kScores = kKeys / 2;  // Of one thread.
  static constexpr int kSums = P::kValueDepth / 2;
  static constexpr u32 kRowTiles = (P::kQueries - 1) / kRows + 1;
  static constexpr u32 kHeads = P::kGroups * P::kHeadsPerGroup;

  static constexpr int kSlices = (P::kDepth - 1) / kSlice + 1;
  static constexpr int kValueSlices = (P::kValueDepth - 1) / kSlice + 1;
  static constexpr int kKeyBytes = kSlices * kKeys * kRowBytes;
  static constexpr int kValueBytes = kValueSlices * kKeys * kRowBytes;
  static constexpr int kMaskSlices = (kKeys - 1) / kSlice + 1;
  static constexpr int kQueryBytes = kSlices * kRows * kRowBytes;
  static constexpr int kMaskBytes = kMaskSlices * kRows * kRowBytes;
  static constexpr int kKeysOffset = P::kQueryStages * kQueryBytes;
  static constexpr int kValuesOffset = kKeysOffset + P::kStages * kKeyBytes;
  static constexpr int kMaskOffset = kValuesOffset + P::kStages * kValueBytes;
  static constexpr int kBriefOffset = kMaskOffset + P::kMaskStages * kMaskBytes;
  static constexpr int kRingsOffset = kBriefOffset + 16 * P::kQueryStages;
  static_assert(kRingsOffset + Ring<2 * P::kStages + P::kQueryStages + 2>::kBytes <=
                P::kSharedBytes);

  struct Tile {
    u32 group() const { return head / P::kHeadsPerGroup; }

    u32 batch;
    u32 head;
    i32 first_row;
  };

  // A weight may be up to 2 to this power.
  static constexpr f32 kHeadroom = 6;
  static constexpr f32 kLog2E = 1.44269504f;

  // A row's running softmax.
  struct Row {
    f32 finite_base() const { return base == minus_infinity() ? 0 : base; }

    f32 base = minus_infinity();     // The score that weighs 1.
    f32 ceiling = minus_infinity();  // The greatest that may leave the base where it is.
    f32 offset;                      // Of the weights' exponents.
    f32 factor;                      // For the weights from before the base last rose.
    f32 total = 0;                   // Of this thread's weights.
  };

  // What the producer tells the consumers, along with a tile's queries.
  struct alignas(16) Brief {
    i32 first_key;
    i32 end_key;    // Past `first_key`, even if no query sees any key.
    i32 uses_mask;  // Otherwise the spans say all that the mask does.
  };

  u32 turn_of(u32 round) const {
    if constexpr (P::kOrder == TileOrder::kPaired) {
      return (round / 2 * gridDim.x + blockIdx.x) * 2 + round % 2;
    }
    const bool backwards = P::kOrder == TileOrder::kLongestFirst && round % 2;
    return round * gridDim.x + (backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  }

  bool has_tile(u32 round) const { return turn_of(round) < all_heads_ * kRowTiles; }

  Tile tile_of(u32 round) const {
    const u32 turn = turn_of(round);
    const bool by_length = P::kOrder == TileOrder::kLongestFirst;
    const u32 head = by_length ? turn % all_heads_ : turn / kRowTiles;
    u32 from_last = by_length ? turn / all_heads_ : turn % kRowTiles;
    if constexpr (P::kOrder == TileOrder::kPaired) {
      from_last = from_last % 2 ? kRowTiles - 1 - from_last / 2 : from_last / 2;
    }
    return {head / kHeads, head % kHeads, (i32)(kRowTiles - 1 - from_last) * kRows};
  }

  i32 length_of(const Tile& tile) const {
    if constexpr (P::Length::kPresent) {
      return min(max(load(in_.length.at(tile.batch, 0, 0, 0)), 0), P::kKeys);
    }
    return P::kKeys;
  }

  // Rows past the last query repeat it.
  static u32 query_of(const Tile& tile, u32 row) {
    return P::kQueries % kRows == 0 ? tile.first_row + row
                                    : min(tile.first_row + row, P::kQueries - 1u);
  }

  Span span_of(const Tile& tile, u32 row) const {
    const u32 query = query_of(tile, row);
    Span span = {0, length_of(tile)};
    if constexpr (P::kCausal) {
      i32 offset = P::kKnownOffset;
      if constexpr (P::Offset::kPresent) offset = load(in_.offset.at(tile.batch, 0, 0, 0));
      if constexpr (P::kWindow > 0) span.first = max((i32)query + start_of_window<P>(offset), 0);
      span.end = min(span.end, (i32)query + min(max(offset, -P::kQueries), P::kKeys) + 1);
    }
    if constexpr (P::Spans::kPresent) {
      span.first = load(in_.spans.at(tile.batch, tile.head, query, 0));
      span.end = min(span.end, load(in_.spans.at(tile.batch, tile.head, query, 1)));
    }
    return span;
  }

  // By a whole warp.
  Brief brief_of(const Tile& tile) const {
    if constexpr (!P::Spans::kPresent) {
      const i32 end = max(span_of(tile, kRows - 1).end, 1);
      return {min(span_of(tile, 0).first, end - 1), end, P::Mask::kPresent};
    } else {
      Brief brief = {P::kKeys, 1, 0};
#pragma unroll 2
      for (u32 row = lane_; row < kRows; row += 32) {
        const Span span = span_of(tile, row);
        const bool is_plain = load(in_.spans.at(tile.batch, tile.head, query_of(tile, row), 2));
        if (span.first >= span.end) continue;
        brief = {min(brief.first_key, span.first), max(brief.end_key, span.end),
                 brief.uses_mask | !is_plain};
      }
      const i32 end = __reduce_max_sync(~0u, brief.end_key);
      // Pairs of mask elements stay aligned.
      return {min(__reduce_min_sync(~0u, brief.first_key), end - 1) & ~15, end,
              __any_sync(~0u, brief.uses_mask)};
    }
  }

  Shared queries_of(u32 use) const { return shared_ + query_ring_.stage_of(use) * kQueryBytes; }
  Shared mask_of(u32 use) const {
    return shared_ + kMaskOffset + mask_ring_.stage_of(use) * kMaskBytes;
  }
  Shared keys_of(u32 use) const {
    return shared_ + kKeysOffset + key_ring_.stage_of(use) * kKeyBytes;
  }
  Shared values_of(u32 use) const {
    return shared_ + kValuesOffset + value_ring_.stage_of(use) * kValueBytes;
  }

  // `kCount` rows of `kBoxes` slices, from matrices of `kAllRows` by `kColumns`, into a free stage.
  template <int kCount, int kBoxes, int kAllRows, int kColumns, class T, class Stages>
  static void fetch(const Mapped<T>& from, u32 batch, u32 head, i32 first, i32 first_column,
                    const Stages& ring, u32 use, Shared to) {
    constexpr int kBoxBytes = kCount * kRowBytes;
    const bool leads = threadIdx.x % kWarpgroup == 0;
    if constexpr (T::kRoute == Route::kNarrow) {
#pragma unroll 1
      for (int box = 0; box < kBoxes; ++box) {
        copy_box_by_elements<kCount>(to + box * kBoxBytes, [&](u32 row, u32 piece) {
          const u32 column = first_column + box * kSlice + piece * 8;
          return Source{from.tensor.at(batch, head, first + row, column),
                        first + row < kAllRows && column < kColumns};
        });
      }
      if (leads) ring.expect(use, 0);
    } else if (leads) {
      ring.expect(use, kBoxes * kBoxBytes);
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        from.map->copy(to + box * kBoxBytes, ring.full(use), first_column + box * kSlice, first,
                       T::kStrides[1] == 0 ? 0 : head, T::kStrides[0] == 0 ? 0 : batch);
      }
    }
    __syncwarp();
  }

  void produce() const {
    Registers<P::kConsumers>::become_producer();
    constexpr bool kAnyNarrow = P::Queries::kRoute == Route::kNarrow ||
                                P::Keys::kRoute == Route::kNarrow ||
                                P::Values::kRoute == Route::kNarrow ||
                                (P::kMaskStages > 0 && P::Mask::kRoute == Route::kNarrow);
    if (threadIdx.x % kWarpgroup >= 32 && !kAnyNarrow) return;
    await_predecessors();
    release_successors();
    // Threads that copy nothing could fall a whole phase behind the one that leads.
    const auto acquire = [](const auto& ring, u32 use) {
      ring.await_free(use);
      kAnyNarrow ? sync_warpgroup() : __syncwarp();
    };
    u32 use = 0, mask_use = 0;
#pragma unroll 1
    for (u32 round = 0; has_tile(round); ++round) {
      const Tile tile = tile_of(round);
      const Brief brief = brief_of(tile);
      const auto fetch_keys = [&](i32 key, u32 use) {
        acquire(key_ring_, use);
        fetch<kKeys, kSlices, P::kKeys, P::kDepth>(in_.keys, tile.batch, tile.group(), key, 0,
                                                   key_ring_, use, keys_of(use));
      };
      const auto fetch_mask = [&](i32 key) {
        if constexpr (P::kMaskStages > 0) {
          if (!brief.uses_mask) return;
          acquire(mask_ring_, mask_use);
          fetch<kRows, kMaskSlices, P::kQueries, P::kKeys>(in_.mask, tile.batch, tile.head,
                                                           tile.first_row, key, mask_ring_,
                                                           mask_use, mask_of(mask_use));
          ++mask_use;
        }
      };
      const auto fetch_queries = [&] {
        acquire(query_ring_, round);
        if (threadIdx.x % kWarpgroup == 0) briefs_[query_ring_.stage_of(round)] = brief;
        fetch<kRows, kSlices, P::kQueries, P::kDepth>(in_.queries, tile.batch, tile.head,
                                                      tile.first_row, 0, query_ring_, round,
                                                      queries_of(round));
      };
      // In the order in which their stages come free.
      if constexpr (P::kQueryStages > 1) fetch_queries();
      fetch_keys(brief.first_key, use);
      if constexpr (P::kQueryStages == 1) fetch_queries();
      fetch_mask(brief.first_key);
#pragma unroll 1
      for (i32 key = brief.first_key; key < brief.end_key; key += kKeys, ++use) {
        if (key + kKeys < brief.end_key) {
          fetch_keys(key + kKeys, use + 1);
          fetch_mask(key + kKeys);
        }
        acquire(value_ring_, use);
        fetch<kKeys, kValueSlices, P::kKeys, P::kValueDepth>(
            in_.values, tile.batch, tile.group(), key, 0, value_ring_, use, values_of(use));
      }
    }
  }

  void consume() {
    Registers<P::kConsumers>::become_consumer();
    if (warpgroup_ == P::kConsumers - 1) give_turn(0);
    await_predecessors();
    u32 use = 0;
#pragma unroll 1
    for (u32 round = 0; has_tile(round); ++round, ++use) {
      tile_ = tile_of(round);
      queries_ = queries_of(round);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        spans_[half] = span_of(tile_, own_row(half));
        rows_[half] = {};
      }
#pragma unroll
      for (f32& sum : sums_) sum = 0;
      query_ring_.await_full(round);
      if (P::early_scale() != 1) scale_queries();
      const Brief brief = briefs_[query_ring_.stage_of(round)];
      uses_mask_ = P::Spans::kPresent ? brief.uses_mask : P::Mask::kPresent;
      i32 key = kSkipsKeys ? brief.first_key : 0;

      key_ring_.await_full(use);
      multiply_keys(use);
      seen_by_all_ = {__reduce_max_sync(~0u, max(spans_[0].first, spans_[1].first)),
                      __reduce_min_sync(~0u, min(spans_[0].end, spans_[1].end))};
      bool has_mask = is_masked(key);
      await_scores<0>(use);
      weigh(key, has_mask);
      pack_weights();
#pragma unroll 1
      for (; key + kKeys < brief.end_key; ++use) {
        key += kKeys;
        key_ring_.await_full(use + 1);
        await_turn(warpgroup_);
        multiply_keys(use + 1);
        value_ring_.await_full(use);
        multiply_values(use);
        give_turn((warpgroup_ + 1) % P::kConsumers);
        has_mask = is_masked(key);
        await_scores<1>(use + 1);
        const bool has_risen = weigh(key, has_mask);
        await_sums(use);
        pack_weights();
        if (!has_risen) continue;
#pragma unroll
        for (int n = 0; n < kSums; ++n) sums_[n] *= rows_[n / 2 % 2].factor;
      }
      query_ring_.release(round);
      value_ring_.await_full(use);
      if constexpr (P::Length::kPresent) clear_values_from(length_of(tile_) - key, use);
      multiply_values(use);
      await_sums(use);
      store_rows(brief);
    }
  }

  // Of the tile: the upper (0) or lower (1) row that this thread holds a quarter of.
  static u32 own_row(int half) { return threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4; }

  // The column of element `n` of a thread's sums, less lane % 4 * 2. Its row is n / 2 % 2.
  static constexpr int column_of(int n) { return n / 4 * 8 + n % 2; }

  // This consumer's, in place. Only bf16 has the range to need it.
  void scale_queries() const {
    const auto scale = [factors = pack<bf16>(P::early_scale(), P::early_scale())](u32 pair) {
      asm("mul.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
      return pair;
    };
#pragma unroll
    for (int n = 0; n < 4 * kSlices; ++n) {
      const u32 rows = n / 4 * kRows + warpgroup_ * 64 + n % 4 * 16;
      const Shared piece = queries_ + rows * kRowBytes + threadIdx.x % kWarpgroup * 16;
      uint4& pairs = *(uint4*)__cvta_shared_to_generic(piece);
      const uint4 given = pairs;
      pairs = {scale(given.x), scale(given.y), scale(given.z), scale(given.w)};
    }
    publish_shared();
    sync_warpgroup();
  }

  void multiply_keys(u32 use) {
    const Descriptor queries(queries_ + warpgroup_ * 64 * kRowBytes), keys(keys_of(use));
    begin_wgmmas();
#pragma unroll
    for (int d = 0; d < P::kDepth; d += 16) {
      const int slice = d / kSlice, along = d % kSlice * 2;
      P::multiply_keys(scores_, queries + (slice * kRows * kRowBytes + along),
                       keys + (slice * kKeys * kRowBytes + along), d > 0);
    }
    commit_wgmmas();
  }

  template <int kPending>
  void await_scores(u32 use) {
    await_wgmmas<kPending>();
    pin(scores_);
    key_ring_.release(use);
  }

  void multiply_values(u32 use) {
    const Descriptor values(values_of(use), kKeys * kRowBytes);
    pin(sums_);
    pin(weights_);
    begin_wgmmas();
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      P::multiply_values(sums_, weights_ + key / 4, values + key * kRowBytes, true);
    }
    commit_wgmmas();
  }

  void await_sums(u32 use) {
    await_wgmmas<0>();
    pin(sums_);
    pin(weights_);
    value_ring_.release(use);
  }

  // Values past the length may be NaN, which a weight of 0 would not silence. Each consumer clears
  // them for itself, rather than wait for another.
  void clear_values_from(i32 first, u32 use) const {
    if (first >= kKeys) return;
#pragma unroll 1
    for (u32 piece = first * 8 + threadIdx.x % kWarpgroup; piece < kKeys * 8; piece += kWarpgroup) {
#pragma unroll
      for (int slice = 0; slice < kValueSlices; ++slice) {
        asm volatile("st.shared.v4.b32 [%0], {0, 0, 0, 0};" ::"r"(
                         values_of(use) + slice * kKeys * kRowBytes + piece * 16)
                     : "memory");
      }
    }
    publish_shared();
    sync_warpgroup();
  }

  // Whether the mask changes a score of the keys from `first` on. Padding mostly does not.
  bool is_masked(i32 first) const {
    if constexpr (P::Mask::kPresent) {
      if (P::Mask::kStrides[2] != 0 || !uses_mask_) return uses_mask_;
      bool changes = false;
#pragma unroll
      for (int ahead = 0; ahead < kKeys; ahead += 32) {
        const auto element = load(in_.mask.tensor.at(tile_.batch, tile_.head, 0,
                                                     min(first + ahead + lane_, P::kKeys - 1u)));
        changes |= kSame<decltype(element), const bool> ? !element : element != 0;
      }
      return __any_sync(~0u, changes);
    }
    return false;
  }

  // A score under its element of the mask. If nothing else has scaled it, this does.
  template <class Element>
  static f32 under_mask(f32 score, Element mask) {
    if constexpr (!P::kMayScaleLate) return masked<P>(score, mask);
    if constexpr (kSame<Element, bool>) return masked<P>(score * P::scale(), mask);
    return fmaf(score, P::scale(), (f32)mask);
  }

  void finish_scores(i32 first, bool has_mask) {
    first += lane_ % 4 * 2;
#pragma unroll
    for (int n = 0; n < kScores && !P::kMayScaleLate; ++n) {
      f32 score = scores_[n] * P::scale();
      if (P::softcap() != 0) score = P::softcap() * op::fast_tanh(score * (1 / P::softcap()));
      scores_[n] = score_mod_(score, tile_.batch, tile_.head, query_of(tile_, own_row(n / 2 % 2)),
                              min(first + column_of(n), P::kKeys - 1));
    }
    if constexpr (P::kMaskStages > 0) {
      if (has_mask) apply_staged_mask();
    } else if constexpr (P::Mask::kPresent) {
      if (has_mask) load_and_apply_mask(first);
    }
  }

  void apply_staged_mask() {
    const u32 row = threadIdx.x / 32 * 16 + lane_ % 16;
    mask_ring_.await_full(mask_use_);
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      const Matrices mask = load_matrices(mask_of(mask_use_) + key / kSlice * kRows * kRowBytes +
                                          swizzled(row, key % kSlice / 8 + lane_ / 16));
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        f32& score = scores_[key / 2 + n];
        score = under_mask(score, unpack<typename P::MaskElement>(mask.word[n / 2], n % 2));
      }
    }
    __syncwarp();
    mask_ring_.release(mask_use_++);
  }

  void load_and_apply_mask(i32 first) {
    constexpr int kWidth = P::Mask::kWidth > 1 ? 2 : 1;
#pragma unroll
    for (int n = 0; n < kScores; n += kWidth) {
      const i32 key = first + column_of(n);
      const auto mask = load_lanes<kWidth, kWidth>(
          in_.mask.tensor.at(tile_.batch, tile_.head, query_of(tile_, own_row(n / 2 % 2)), 0) +
              key * P::Mask::kStrides[3],
          key < P::kKeys);
#pragma unroll
      for (int l = 0; l < kWidth; ++l) scores_[n + l] = under_mask(scores_[n + l], mask[l]);
    }
  }

  void hide_unseen(i32 first) {
    if (first >= seen_by_all_.first && first + kKeys <= seen_by_all_.end) return;
    first += lane_ % 4 * 2;
#pragma unroll
    for (int n = 0; n < kScores; ++n) {
      const Span& span = spans_[n / 2 % 2];
      if (column_of(n) >= span.end - first || (kSkipsKeys && column_of(n) < span.first - first)) {
        scores_[n] = minus_infinity();
      }
    }
  }

  // Whether no score of the warp is above its row's ceiling. Bits order as positive floats do, and
  // sm_90 compares three integers at once.
  bool are_under_ceilings(f32 inverse_scale) const {
    bool under = true;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      i32 most[2] = {};
#pragma unroll
      for (int n = half * 2; n < kScores; n += 4) {
        i32& chain = most[n / 4 % 2];
        chain = max(max(chain, __float_as_int(scores_[n])), __float_as_int(scores_[n + 1]));
      }
      under &= max(most[0], most[1]) <= __float_as_int(rows_[half].ceiling * inverse_scale);
    }
    return __all_sync(~0u, under);
  }

  // Moves each row's base up to its greatest score. Four lanes share a row. `scale` is what the
  // scores still lack, before and after.
  void raise_bases(f32& scale) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32 most = minus_infinity();
#pragma unroll
      for (int n = half * 2; n < kScores; n += 4) {
        most = fmaxf(most, fmaxf(scores_[n], scores_[n + 1]));
      }
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
      Row& row = rows_[half];
      const f32 before = row.base;
      row.base = fmaxf(before, most * scale);
      row.factor = op::fast_exp2((before - row.finite_base()) * kLog2E);
      row.total *= row.factor;
      row.offset = row.finite_base() * -kLog2E;
      row.ceiling = row.base + kHeadroom / kLog2E;
    }
    // The rounding of so large an offset would show in the weights.
    if (__any_sync(~0u, fmaxf(fabsf(rows_[0].offset), fabsf(rows_[1].offset)) > 512)) {
#pragma unroll
      for (int n = 0; n < kScores; ++n) {
        scores_[n] = scores_[n] * scale - rows_[n / 2 % 2].finite_base();
      }
      scale = 1;
#pragma unroll
      for (Row& row : rows_) row.offset = 0, row.ceiling = minus_infinity();
    }
  }

  // Turns the scores of the keys from `first` on into weights. Returns whether the bases have
  // risen, so that earlier weights need their factors. That is seldom, since a base may lag behind
  // (Zadouri et al., "FlashAttention-4").
  bool weigh(i32 first, bool has_mask) {
    finish_scores(first, has_mask);
    hide_unseen(first);
    // Where nothing comes between, the exponent's factor scales the scores too.
    const bool scales_late = P::kMayScaleLate && !has_mask;
    f32 scale = scales_late ? P::scale() : 1;
    const bool rises = !are_under_ceilings(scales_late ? 1 / P::scale() : 1);
    if (rises) raise_bases(scale);
#pragma unroll
    for (int n = 0; n < kScores; ++n) {
      Row& row = rows_[n / 2 % 2];
      scores_[n] = op::fast_exp2(fmaf(scores_[n], scale * kLog2E, row.offset));
      row.total += scores_[n];
    }
    return rises;
  }

  // Sums lie in registers just as a left operand does.
  void pack_weights() {
#pragma unroll
    for (int n = 0; n < kScores; n += 2) weights_[n / 2] = pack<Half>(scores_[n], scores_[n + 1]);
  }

  void store_rows(const Brief& brief) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      RunningSoftmax<P> softmax = {rows_[half].base, rows_[half].total};
      softmax.total += __shfl_xor_sync(~0u, softmax.total, 1);
      softmax.total += __shfl_xor_sync(~0u, softmax.total, 2);
      const f32 inverse = softmax.normalize(1);
      const bool is_void = P::kZeroRows == ZeroRows::kFullyMasked && softmax.total == 0;
      const u32 query = tile_.first_row + own_row(half);
      const bool is_live = P::kQueries % kRows == 0 || query < P::kQueries;
      auto* const row = in_.out.at(tile_.batch, tile_.head, query, lane_ % 4 * 8);
#pragma unroll
      for (int first = 0; first < P::kValueDepth; first += 32) {
        u32 pairs[4] = {};
#pragma unroll
        for (int j = 0; j < 4 && first + 8 * j < P::kValueDepth; ++j) {
          const f32* pair = sums_ + first / 2 + 4 * j + 2 * half;
          pairs[j] = pack<Half>(pair[0] * inverse, pair[1] * inverse) & (is_void ? 0 : ~0u);
        }
        transpose_in_quad(pairs);
        if (is_live && first + lane_ % 4 * 8 < P::kValueDepth) store_pairs(row + first, pairs);
      }
      if (P::kZeroRows == ZeroRows::kAll && is_live && softmax.total != softmax.total) {
        weigh_by_zero(row, min(brief.end_key, length_of(tile_)));
      }
    }
  }

  // Word j of lane i, among four neighbours, changes places with word i of lane j.
  void transpose_in_quad(u32 (&words)[4]) const {
#pragma unroll
    for (int bit = 1; bit <= 2; ++bit) {
#pragma unroll
      for (int low = 0; low < 4; ++low) {
        if (low & bit) continue;
        const bool is_upper = lane_ & bit;
        const u32 got = __shfl_xor_sync(~0u, is_upper ? words[low] : words[low + bit], bit);
        words[low] = is_upper ? got : words[low];
        words[low + bit] = is_upper ? words[low + bit] : got;
      }
    }
  }

  static void store_pairs(Half* at, const u32 (&pairs)[4]) {
    if constexpr (P::Out::kWidth == 8) {
      *(uint4*)at = {pairs[0], pairs[1], pairs[2], pairs[3]};
    } else {
#pragma unroll
      for (int l = 0; l < 8; ++l) at[l].bits = pairs[l / 2] >> l % 2 * 16;
    }
  }

  // What is left of a row whose weights were NaN and count as 0: NaN where a value is not finite.
  void weigh_by_zero(Half* own_columns, i32 end) const {
#pragma unroll 1
    for (int n = 0; n < (P::kValueDepth + 31) / 32 * 8; ++n) {
      const u32 ahead = n / 8 * 32 + n % 8, column = ahead + lane_ % 4 * 8;
      if (column >= P::kValueDepth) break;
      f32 sum = 0;
#pragma unroll 1
      for (i32 key = 0; key < end; ++key) {
        sum += 0 * load(in_.values.tensor.at(tile_.batch, tile_.group(), key, column));
      }
      store(own_columns + ahead, sum);
    }
  }

  const Shared shared_;
  Brief* const briefs_;
  const Operands& in_;
  const ScoreMod score_mod_;
  const u32 all_heads_;
  const Ring<P::kQueryStages> query_ring_{shared_ + kRingsOffset};
  const Ring<P::kStages> key_ring_{query_ring_.end()};
  const Ring<P::kStages> value_ring_{key_ring_.end()};
  const Ring<P::kMaskStages == 0 ? 1 : P::kMaskStages> mask_ring_{value_ring_.end()};
  const u32 warpgroup_ = warpgroup_index();
  const u32 lane_ = threadIdx.x % 32;

  // A consumer's, for its present tile.
  Tile tile_;
  Shared queries_;
  bool uses_mask_;
  Span spans_[2];
  Span seen_by_all_;  // Of the warp's rows.
  Row rows_[2];
  f32 scores_[kScores];
  u32 weights_[kScores / 2];
  f32 sums_[kSums];
  u32 mask_use_ = 0;
};

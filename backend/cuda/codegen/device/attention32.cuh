// Attention in f32 that never stores its scores, by fused multiply-adds on tiles in registers.
//
// A row is one query of one head. A block takes a tile of the rows that share a group of keys, and
// steps through those keys. `kRowLanes` lanes share a row: they take each step's keys in turn, and
// then the columns of the result in turn, four at a time. In between, the weights pass through
// shared memory, where only their own warp meets them.

// `P` has the sizes, the tiles and the options, as constants.
template <class P>
class Attention32 : public RowTile<P> {
  using Tile = RowTile<P>;
  using Tile::at_row, Tile::begin_of, Tile::end_of, Tile::keys_from, Tile::head_of, Tile::live_rows,
      Tile::set_bounds;
  using Tile::batch_, Tile::end_, Tile::first_row_, Tile::group_, Tile::range_;
  using Tile::keys_, Tile::mask_, Tile::out_, Tile::queries_, Tile::values_;
  using Tile::kRows, Tile::kRowTiles;

 public:
  Attention32(u8* shared, typename P::Queries queries, typename P::Keys keys,
              typename P::Values values, typename P::Table table, typename P::Mask mask,
              typename P::Out out)
      : Tile(queries, keys, values, table, mask, out), shared_((float4*)shared) {
    // The last rows of all heads come first, since under a causal mask they take longest.
    const u32 heads = gridDim.x / kRowTiles;
    first_row_ = (kRowTiles - 1 - blockIdx.x / heads) * P::kTileRows;
    group_ = blockIdx.x % heads % P::kGroups;
    batch_ = blockIdx.x % heads / P::kGroups;
  }

  template <class ScoreMod>
  void run(i32 length, i32 offset, ScoreMod score_mod) {
    set_bounds(length, offset);
    fetch<P::Queries::kRoute, P::kTileRows, kKeyQuads, kKeyPitch>(0, [&](int row, u32 column) {
      return Source{at_row(queries_, first_row_ + row, column), row < live_rows()};
    });
    fetch_step<kKeyQuads, kKeyPitch>(keys_, range_.first, kKeysOffset);
    release_successors();

    // The values arrive while the keys are in use, and the next keys while the values are.
#pragma unroll 1
    for (int first = range_.first; first < end_; first += P::kTileKeys) {
      await_copies<0>();
      __syncthreads();
      fetch_step<kValueQuads, kValuePitch>(values_, first, kValuesOffset);
      Scores scores = {};
      multiply_keys(scores);
      finish_scores(first, score_mod, scores);
      weigh(scores);
      await_copies<0>();
      __syncthreads();
      fetch_step<kKeyQuads, kKeyPitch>(keys_, first + P::kTileKeys, kKeysOffset);
      multiply_values();
    }
    await_copies<0>();
    store_rows();
  }

 private:
  static constexpr int kThreads = 32 * P::kRowWarps;
  static constexpr int kLanes = P::kRowLanes;
  static constexpr int kRowStep = 32 / kLanes;  // Between a thread's rows.
  static constexpr int kWarpRows = P::kTileRows / P::kRowWarps;

  // A quad is four floats. Of these a thread holds so many.
  static constexpr int kKeyQuads = P::kDepth / 4;
  static constexpr int kValueQuads = P::kValueDepth / 4;
  static constexpr int kOwnRows = kWarpRows / kRowStep;
  static constexpr int kOwnKeys = P::kTileKeys / kLanes;
  static constexpr int kOwnQuads = (kValueQuads + kLanes - 1) / kLanes;

  // Shared memory, in quads. An odd pitch spreads eight rows of queries or keys over all banks, and
  // that of the weights two runs of four quads. The padding of values reaches no result.
  static constexpr int kKeyPitch = kKeyQuads | 1;
  static constexpr int kValuePitch = kOwnQuads * kLanes;
  static constexpr int kWeightPitch = P::kTileKeys / 4 + 4;
  static constexpr int kKeysOffset = P::kTileRows * kKeyPitch;
  static constexpr int kValuesOffset = kKeysOffset + P::kTileKeys * kKeyPitch;
  static constexpr int kWeightsOffset = kValuesOffset + P::kTileKeys * kValuePitch;
  static_assert(16 * (kWeightsOffset + P::kTileRows * kWeightPitch) <= P::kSharedBytes);
  static_assert(kOwnKeys % 4 == 0 && kWarpRows % kRowStep == 0);

  // Weights are normalised last. Until then they are scaled by a power of two that keeps their
  // total under 1, so that no sum of finite values overflows.
  static constexpr f32 headroom() {
    f32 factor = 0.5f;
    for (int keys = 1; keys < P::kKeys; keys *= 2) factor /= 2;
    return factor;
  }

  using Scores = f32[kOwnRows][kOwnKeys];

  // In the tile.
  u32 own_row(int i) const { return top_row_ + i * kRowStep; }

  // Fills `kCount` rows of shared memory, which `source(row, column)` says where to find.
  template <Route kRoute, int kCount, int kQuads, int kPitch, class Find>
  void fetch(int offset, Find source) const {
    constexpr int kAcross = kQuads % 16 == 0 ? 16 : kQuads % 8 == 0 ? 8 : 4;
    constexpr int kDown = kThreads / kAcross;
    const Shared to = address_of(shared_ + offset);
#pragma unroll 8
    for (int top = 0; top < kCount; top += kDown) {
      const u32 row = top + threadIdx.x / kAcross;
      if (kCount % kDown != 0 && row >= kCount) break;
#pragma unroll
      for (int left = 0; left < kQuads; left += kAcross) {
        const u32 quad = left + threadIdx.x % kAcross;
        if (left + kAcross > kQuads && quad >= kQuads) break;
        copy_async<kRoute>(to + 16 * (row * kPitch + quad), source(row, 4 * quad));
      }
    }
    commit_copies();
  }

  template <int kQuads, int kPitch, class T>
  void fetch_step(const T& tensor, int first, int offset) const {
    if (first >= end_) return;
    fetch<T::kRoute, P::kTileKeys, kQuads, kPitch>(offset, keys_from(tensor, first));
  }

  // A thread's key `j` is j * kLanes + column_.
  void multiply_keys(Scores& scores) const {
    const float4* queries = shared_ + top_row_ * kKeyPitch;
    const float4* keys = shared_ + kKeysOffset + column_ * kKeyPitch;
#pragma unroll 2
    for (int quad = 0; quad < kKeyQuads; ++quad) {
      float4 q[kOwnRows];
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) q[i] = queries[i * kRowStep * kKeyPitch + quad];
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        const float4 k = keys[j * kLanes * kKeyPitch + quad];
#pragma unroll
        for (int i = 0; i < kOwnRows; ++i) {
          f32& score = scores[i][j];
          score = fmaf(q[i].w, k.w, fmaf(q[i].z, k.z, fmaf(q[i].y, k.y, fmaf(q[i].x, k.x, score))));
        }
      }
    }
  }

  // Calls `visit(score, row, key)`. A tile's spare rows count as its last, and its spare keys too.
  template <class Visit>
  void for_each_score(int first, Scores& scores, Visit visit) const {
#pragma unroll
    for (int n = 0; n < kOwnRows * kOwnKeys; ++n) {
      const u32 row = first_row_ + own_row(n / kOwnKeys);
      const u32 key = first + column_ + n % kOwnKeys * kLanes;
      visit(scores[n / kOwnKeys][n % kOwnKeys],
            kRows % P::kTileRows == 0 ? row : min(row, kRows - 1),
            P::kKeys % P::kTileKeys == 0 ? key : min(key, P::kKeys - 1));
    }
  }

  template <class ScoreMod>
  void finish_scores(int first, ScoreMod score_mod, Scores& scores) const {
    for_each_score(first, scores, [&](f32& score, u32 row, u32 key) {
      score *= P::scale();
      if (P::softcap() != 0) score = P::softcap() * op::tanh(score * (1 / P::softcap()));
      score = score_mod(score, batch_, head_of(row), row / P::kHeadsPerGroup, key);
    });
    if constexpr (P::Mask::kPresent) {
      if (!range_.is_plain(first, P::kTileKeys)) {
        for_each_score(first, scores, [&](f32& score, u32 row, u32 key) {
          score = masked<P>(score, load(at_row(mask_, row, key)));
        });
      }
    }
    if (first + P::kTileKeys <= end_of(first_row_) &&
        first >= begin_of(first_row_ + P::kTileRows - 1))
      return;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int seen = end_of(first_row_ + own_row(i)) - first - (int)column_;
      const int behind = begin_of(first_row_ + own_row(i)) - first - (int)column_;
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        if (j * kLanes >= seen || (P::kWindow > 0 && j * kLanes < behind))
          scores[i][j] = minus_infinity();
      }
    }
  }

  template <class Combine>
  static f32 along_row(f32 x, Combine combine) {
#pragma unroll
    for (int bit = 2; bit <= kLanes; bit *= 2) x = combine(x, __shfl_xor_sync(~0u, x, bit));
    return x;
  }

  // Turns scores into weights, and shares those. Each lane keeps its own part of a row's total.
  void weigh(Scores& scores) {
    constexpr f32 kHeadroom = headroom();
    float4* weights = shared_ + kWeightsOffset + top_row_ * kWeightPitch + column_;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      f32 most = minus_infinity();
#pragma unroll
      for (const f32 score : scores[i]) most = fmaxf(most, score);
      const f32 factor =
          softmax_[i].raise(along_row(most, [](f32 a, f32 b) { return fmaxf(a, b); }));
#pragma unroll
      for (float4& sum : sums_[i]) {
        sum = {sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor};
      }
#pragma unroll
      for (f32& score : scores[i]) {
        score = softmax_[i].weight_of(score) * kHeadroom;
        softmax_[i].total += score;
      }
#pragma unroll
      for (int j = 0; j < kOwnKeys; j += 4) {
        weights[i * kRowStep * kWeightPitch + j / 4 * kLanes] = {
            scores[i][j], scores[i][j + 1], scores[i][j + 2], scores[i][j + 3]};
      }
    }
  }

  // A quad of weights is four successive keys of the lane that wrote it.
  void multiply_values() {
#pragma unroll 1
    for (int j = 0; j < kOwnKeys; j += 4) {
      const float4* weights = shared_ + kWeightsOffset + top_row_ * kWeightPitch + j / 4 * kLanes;
      const float4* values = shared_ + kValuesOffset + j * kLanes * kValuePitch + column_;
#pragma unroll 2
      for (int lane = 0; lane < kLanes; ++lane) {
        float4 w[kOwnRows];
#pragma unroll
        for (int i = 0; i < kOwnRows; ++i) w[i] = weights[i * kRowStep * kWeightPitch + lane];
#pragma unroll
        for (int c = 0; c < kOwnQuads; ++c) {
          const float4* v = values + lane * kValuePitch + c * kLanes;
          add_values(c, w, &float4::x, v[0]);
          add_values(c, w, &float4::y, v[kLanes * kValuePitch]);
          add_values(c, w, &float4::z, v[2 * kLanes * kValuePitch]);
          add_values(c, w, &float4::w, v[3 * kLanes * kValuePitch]);
        }
      }
    }
  }

  void add_values(int c, const float4 (&weights)[kOwnRows], f32 float4::* key, float4 v) {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const f32 w = weights[i].*key;
      float4& sum = sums_[i][c];
      sum = {fmaf(w, v.x, sum.x), fmaf(w, v.y, sum.y), fmaf(w, v.z, sum.z), fmaf(w, v.w, sum.w)};
    }
  }

  void store_rows() {
    u32 spoilt = 0;  // A bit for each row.
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      RunningSoftmax<P>& softmax = softmax_[i];
      softmax.total = along_row(softmax.total, [](f32 a, f32 b) { return a + b; });
      spoilt |= (softmax.total != softmax.total) << i;
#pragma unroll
      for (int c = 0; c < kOwnQuads; ++c) {
        const float4 sum = sums_[i][c];
        store_quad(i, c,
                   {softmax.normalize(sum.x), softmax.normalize(sum.y), softmax.normalize(sum.z),
                    softmax.normalize(sum.w)});
      }
    }
    if (P::kZeroRows == ZeroRows::kAll && spoilt != 0) weigh_by_zero(spoilt);
  }

  u32 column_of(int c) const { return 4 * (c * kLanes + column_); }

  void store_quad(int i, int c, const f32 (&quad)[4]) const {
    store_lanes<4, P::Out::kWidth>(at_row(out_, first_row_ + own_row(i), column_of(c)), quad,
                                   own_row(i) < live_rows() && column_of(c) < P::kValueDepth);
  }

  // What is left of rows whose weights were NaN and count as 0: NaN where a value is not finite.
  void weigh_by_zero(u32 rows) const {
#pragma unroll 1
    for (int c = 0; column_of(c) < P::kValueDepth; ++c) {
      f32 sums[4] = {};
#pragma unroll 1
      for (int key = 0; key < end_; ++key) {
        const Source from = keys_from(values_, 0)(key, column_of(c));
        const auto quad = load_lanes<4, P::Values::kWidth>((const f32*)from.at, from.wanted);
#pragma unroll
        for (int l = 0; l < 4; ++l) sums[l] += 0 * quad[l];
      }
#pragma unroll 1
      for (int i = 0; i < kOwnRows; ++i) {
        if (rows >> i & 1) store_quad(i, c, sums);
      }
    }
  }

  // Neighbouring lanes read the same keys and values, and lanes two apart the same queries and
  // weights. Either way a warp's load of quads takes two passes through the banks, and not four.
  const u32 lane_ = threadIdx.x % 32;
  const u32 column_ = lane_ / 2 % kLanes;
  const u32 top_row_ = threadIdx.x / 32 * kWarpRows + lane_ / (2 * kLanes) * 2 + lane_ % 2;

  float4* const shared_;

  RunningSoftmax<P> softmax_[kOwnRows];
  float4 sums_[kOwnRows][kOwnQuads] = {};
};

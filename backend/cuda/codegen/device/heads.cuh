// The operands of attention, as its kernels see them.

// A tensor of four axes. `kWidth` elements from a multiple of it on can be moved at once.
template <class T, int kWidthOf, i64 kBatch, i64 kHead, i64 kRow, i64 kColumn>
struct Tensor {
  static constexpr bool kPresent = true;
  static constexpr int kWidth = kWidthOf;
  static constexpr Route kRoute = kWidth * sizeof(T) == 16 ? Route::kDirect : Route::kNarrow;
  static constexpr i64 kStrides[] = {kBatch, kHead, kRow, kColumn};

  T* at(u32 batch, u32 head, u32 row, u32 column) const {
    return origin + batch * kBatch + head * kHead + row * kRow + column * kColumn;
  }

  T* origin;
};

struct Absent {
  static constexpr bool kPresent = false;
  static constexpr Route kRoute = Route::kDirect;
};

// A score under its element of the mask.
template <class P, class Element>
f32 masked(f32 score, Element mask) {
  if constexpr (kSame<Element, bool>) {
    return mask ? score : P::masked_score();
  } else {
    return score + (f32)mask;
  }
}

// The keys that some row of a tile needs, and those that the mask leaves alone for all of them.
struct KeyRange {
  bool is_plain(int key, int count) const {
    return plain_end > 0 && plain_first <= key && key + count <= plain_end;
  }

  int first;
  int end;
  int plain_first = 0;
  int plain_end = 0;
};

// A whole warp calls it. `span(row, field)` reads a row's {first, end, is_plain}.
template <class Read>
KeyRange merge_spans(int rows, Read span) {
  constexpr int kFar = 0x7fffffff;
  KeyRange own = {kFar, 0, 0, kFar};
#pragma unroll 4
  for (int row = threadIdx.x % 32; row < rows; row += 32) {
    const int first = span(row, 0), end = span(row, 1), is_plain = span(row, 2);
    own = {min(own.first, first), max(own.end, end), max(own.plain_first, first),
           min(own.plain_end, is_plain ? end : 0)};
  }
  return {__reduce_min_sync(~0u, own.first), __reduce_max_sync(~0u, own.end),
          __reduce_max_sync(~0u, own.plain_first), __reduce_min_sync(~0u, own.plain_end)};
}

// For query 0.
template <class P>
int start_of_window(i32 offset) {
  return min(max((i64)offset - P::kWindow + 1, (i64)-P::kQueries), (i64)P::kKeys);
}

// A block's tile of the rows that share a group of keys. A row is one query of one head.
template <class P>
class RowTile {
 public:
  u32 batch() const { return batch_; }

  template <class Spans>
  void read_spans(Spans spans) {
    range_ = merge_spans(live_rows(), [&](u32 row, u32 field) {
      return load(at_row(spans, first_row_ + row, field));
    });
    range_.first -= range_.first % P::kTileKeys;
  }

 protected:
  static constexpr int kRows = P::kQueries * P::kHeadsPerGroup;
  static constexpr int kRowTiles = (kRows + P::kTileRows - 1) / P::kTileRows;

  RowTile(typename P::Queries queries, typename P::Keys keys, typename P::Values values,
          typename P::Table table, typename P::Mask mask, typename P::Out out)
      : queries_(queries), keys_(keys), values_(values), table_(table), mask_(mask), out_(out) {}

  // Query i sees the keys below `length` and up to i + `offset`, as far back as its window.
  void set_bounds(i32 length, i32 offset) {
    length_ = min(max(length, 0), range_.end);
    offset_ = min(max(offset, -P::kQueries), P::kKeys);
    end_ = end_of(first_row_ + live_rows() - 1);
    if constexpr (P::kWindow > 0) {
      window_start_ = start_of_window<P>(offset);
      range_.first = max(begin_of(first_row_), 0) / P::kTileKeys * P::kTileKeys;
    }
  }

  int live_rows() const {
    return kRows % P::kTileRows == 0 ? P::kTileRows : min(kRows - first_row_, P::kTileRows);
  }

  u32 head_of(u32 row) const { return group_ * P::kHeadsPerGroup + row % P::kHeadsPerGroup; }

  // The first key that `row` does not see.
  int end_of(u32 row) const {
    return P::kCausal ? min(length_, (int)(row / P::kHeadsPerGroup) + offset_ + 1) : length_;
  }

  // The first that it does, which may be negative.
  int begin_of(u32 row) const {
    return P::kWindow > 0 ? (int)(row / P::kHeadsPerGroup) + window_start_ : 0;
  }

  // The keys from `first` on in `cache`, as a function from (key - first, column) to a `Source`.
  // Those that no row sees become zeros, whatever lies in memory.
  template <class T>
  auto keys_from(const T& cache, int first) const {
    const T group = {
        cache.at(P::Table::kPresent ? 0 : batch_, group_, P::Table::kPresent ? 0 : first, 0)};
    return [=](int key, u32 column) {
      const bool is_seen =
          key < end_ - first && (P::kWindow == 0 || key >= begin_of(first_row_) - first);
      if constexpr (P::Table::kPresent) {
        const u32 slot = first + key;
        return Source{group.at(load(page_of(slot), is_seen), 0, slot % P::kPageSize, column),
                      is_seen};
      } else {
        return Source{group.at(0, 0, key, column), is_seen};
      }
    };
  }

  const i32* page_of(u32 slot) const { return table_.at(batch_, slot / P::kPageSize, 0, 0); }

  template <class T>
  auto* at_row(const T& tensor, u32 row, u32 column) const {
    return tensor.at(batch_, head_of(row), row / P::kHeadsPerGroup, column);
  }

  // Each kernel has its own order of tiles, and sets these.
  int first_row_;
  u32 group_;
  u32 batch_;

  const typename P::Queries queries_;
  const typename P::Keys keys_;
  const typename P::Values values_;
  const typename P::Table table_;
  const typename P::Mask mask_;
  const typename P::Out out_;

  KeyRange range_ = {0, P::kKeys};
  int length_;
  int offset_;
  int window_start_;  // That of query 0.
  int end_;           // The first key that no row of the tile sees.
};

// Stable sorts of rows: bitonic networks within a block (Batcher, "Sorting networks and their
// applications", 1968), and merges in which each key finds its own place.

template <class Key>
struct Item;

template <>
struct Item<i32> {
  static Item of(i32 key, i32 position) { return {(i64)((u64)key << 32 | position)}; }
  static Item filler() { return of(0x7fffffff, 0x7fffffff); }
  i32 key() const { return bits >> 32; }
  i32 position() const { return bits; }
  bool operator<(Item other) const { return bits < other.bits; }

  i64 bits;
};

template <>
struct Item<i64> {
  static Item of(i64 key, i32 position) { return {key, position}; }
  static Item filler() { return of(0x7fffffffffffffff, 0x7fffffff); }
  i64 key() const { return high; }
  i32 position() const { return low; }
  bool operator<(Item other) const {
    return high < other.high || (high == other.high && low < other.low);
  }

  i64 high;
  i32 low;
};

// Either pointer is null if nothing needs that result.
template <class Key>
void store_item(Item<Key> item, Key* keys, i32* positions, i64 at) {
  if (keys) keys[at] = item.key();
  if (positions) positions[at] = item.position();
}

// A block has 2 * kThreads slots, which hold whole chunks.
template <int kThreads, int kChunk, int kKept, class Key>
void sort_chunks(const Key* keys, const i32* positions, i64 rows, i64 length, Key* out_keys,
                 i32* out_positions, void* shared) {
  auto* const items = (Item<Key>*)shared;
  const i64 chunks = (length + kChunk - 1) / kChunk;
  const i64 first = (i64)blockIdx.x * (2 * kThreads / kChunk);
#pragma unroll
  for (int slot = threadIdx.x; slot < 2 * kThreads; slot += kThreads) {
    const i64 chunk = first + slot / kChunk, row = chunk / chunks;
    const i64 column = chunk % chunks * kChunk + slot % kChunk, at = row * length + column;
    items[slot] = row < rows && column < length
                      ? Item<Key>::of(keys[at], positions ? positions[at] : column)
                      : Item<Key>::filler();
  }
  __syncthreads();
#pragma unroll
  for (int run = 2; run <= kChunk; run *= 2) {
#pragma unroll
    for (int distance = run / 2; distance > 0; distance /= 2) {
      // A run's first stage compares mirror images, so that all runs ascend.
      const int low = 2 * threadIdx.x - threadIdx.x % distance;
      const int high = distance == run / 2 ? low ^ (run - 1) : low + distance;
      const Item<Key> a = items[low], b = items[high];
      if (b < a) items[low] = b, items[high] = a;
      // Up to a distance of 32, a warp keeps to its own 64 slots.
      const int next = distance > 1 ? distance / 2 : run;
      distance > 32 || next > 32 ? __syncthreads() : __syncwarp();
    }
  }
  __syncthreads();
#pragma unroll
  for (int slot = threadIdx.x; slot < 2 * kThreads; slot += kThreads) {
    const i64 chunk = first + slot / kChunk;
    if (chunk < rows * chunks && slot % kChunk < kKept) {
      store_item(items[slot], out_keys, out_positions, chunk * kKept + slot % kChunk);
    }
  }
}

// A thread for each key of each pair of runs. A last run without a partner has one of fillers.
template <class Key>
void merge_chunks(const Key* keys, const i32* positions, i64 rows, i64 runs, i64 length, i64 kept,
                  Key* out_keys, i32* out_positions) {
  const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  const i64 pairs = (runs + 1) / 2, pair = thread / (2 * length), row = pair / pairs;
  if (row >= rows) return;
  const i64 run = thread / length % (2 * pairs);
  const auto item_at = [&](i64 run, i64 i) {
    const i64 at = (row * runs + run) * length + i;
    return run < runs ? Item<Key>::of(keys[at], positions[at]) : Item<Key>::filler();
  };
  const Item<Key> own = item_at(run, thread % length);
  i64 low = 0;
  for (i64 high = length; low < high;) {
    const i64 middle = (low + high) / 2;
    const Item<Key> other = item_at(run ^ 1, middle);
    (run % 2 ? !(own < other) : other < own) ? low = middle + 1 : high = middle;
  }
  const i64 place = thread % length + low;
  if (place < kept) store_item(own, out_keys, out_positions, pair * kept + place);
}

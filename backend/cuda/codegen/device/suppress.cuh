// Greedy non-maximum suppression, by one block of 32 warps for each row. It takes 32 candidates at
// a time: each warp compares them with its share of the kept boxes and with one of their own
// number, and a thread then settles them in order, on masks of bits.

struct Box {
  f32 area() const { return (bottom - top) * (right - left); }

  f32 top, left, bottom, right;
};

inline bool overlaps(Box a, Box b, f32 threshold) {
  const f32 height = fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top);
  const f32 width = fminf(a.right, b.right) - fmaxf(a.left, b.left);
  if (!(height > 0 && width > 0)) return false;
  const f32 shared = height * width;
  return shared / (a.area() + b.area() - shared) > threshold;
}

inline void suppress(const f32* corners, const i32* order, const i32* counts, f32 threshold,
                     i64 classes, i64 length, i64 most, i32* out) {
  __shared__ u32 beaten[32], rivals[32];
  __shared__ i32 count;
  const Box* const boxes = (const Box*)corners + blockIdx.x / classes * length;
  order += blockIdx.x * length;
  const i32 candidates = min((i64)counts[blockIdx.x], length);
  i32* const kept = out + blockIdx.x * (most + 1) + 1;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  i32 known = 0;
  for (i64 first = 0; first < candidates && known < most; first += 32) {
    const Box own = boxes[order[min(first + lane, length - 1)]];
    bool is_beaten = first + lane >= candidates;
    for (int k = warp; k < known; k += 32) is_beaten |= overlaps(boxes[kept[k]], own, threshold);
    const u32 all_beaten = __ballot_sync(~0u, is_beaten);
    const u32 all_rivals =
        __ballot_sync(~0u, overlaps(boxes[order[min(first + warp, length - 1)]], own, threshold));
    if (lane == 0) beaten[warp] = all_beaten, rivals[warp] = all_rivals;
    __syncthreads();
    if (warp == 0) {
      u32 alive = ~__reduce_or_sync(~0u, beaten[lane]);
      for (; lane == 0 && alive != 0 && known < most; ++known) {
        const int next = __ffs(alive) - 1;
        kept[known] = order[first + next];
        alive &= ~(rivals[next] | 1u << next);
      }
      if (lane == 0) count = known;
    }
    __syncthreads();
    known = count;
  }
  if (threadIdx.x == 0) kept[-1] = known;
}

// Two ways for a block to multiply one step's operands, and to hold the sums. For both, those lie
// as wgmma takes them.

// With mma, which every GPU has. A warp takes up to 32 rows, and a share of the columns.
template <class P>
class WarpMultiplier {
 public:
  static constexpr bool kAsynchronous = false;

  static void publish_operands() {}

  void multiply(Shared all_a, Shared all_b) {
#pragma unroll
    for (int half = 0; half < 2 * P::kSlices; ++half) {
      const Shared a = all_a + half / 2 * P::kRows * kRowBytes;
      const Shared b = all_b + half / 2 * P::kColumns * kRowBytes;
      const int piece = half % 2 * 4;
      Matrices left[kDown][2];
#pragma unroll
      for (int n = 0; n < kDown * 2; ++n) {
        left[n / 2][n % 2] = load_matrices(
            a + swizzled(row_ + n / 2 * 16 + lane_ % 16, piece + n % 2 * 2 + lane_ / 16));
      }
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        if (!has_fragment(j)) continue;
        const Matrices right =
            load_matrices(b + swizzled(column_ + j * 8 + lane_ % 8, piece + lane_ / 8));
#pragma unroll
        for (int n = 0; n < kDown * 2; ++n) {
          mma<typename P::Half>(sums_[n % kDown][j], left[n % kDown][n / kDown], right, n / kDown);
        }
      }
    }
  }

  template <int kPending>
  void await() {}

  // Calls visit(row, panel, first, second) for this thread's pairs of adjacent sums. A panel is
  // eight columns, of which the pair has those from lane % 4 * 2 on.
  template <class Visit>
  void for_each_pair(Visit visit) const {
#pragma unroll
    for (int n = 0; n < kDown * 2 * kAcross; ++n) {
      const int eighth = n / kAcross, j = n % kAcross;
      const f32* pair = sums_[eighth / 2][j] + eighth % 2 * 2;
      if (has_fragment(j)) {
        visit(row_ + eighth * 8 + lane_ / 4, column_ / 8 + j, pair[0], pair[1]);
      }
    }
  }

 private:
  static constexpr int kDown = P::kRows > 16 ? 2 : 1;
  static constexpr int kWarpsAcross = P::kThreads / 32 / (P::kRows / 16 / kDown);
  static constexpr int kAcross = (P::kColumns / 8 + kWarpsAcross - 1) / kWarpsAcross;

  bool has_fragment(int j) const {
    return P::kColumns / 8 % kWarpsAcross == 0 || column_ + j * 8 < P::kColumns;
  }

  const u32 lane_ = threadIdx.x % 32;
  const u32 row_ = threadIdx.x / 32 / kWarpsAcross * kDown * 16;
  const u32 column_ = threadIdx.x / 32 % kWarpsAcross * kAcross * 8;
  f32 sums_[kDown][kAcross][4] = {};
};

// With sm_90's wgmma. Four warps take 64 rows and all columns; further warps only fetch. Where the
// tile has fewer rows, whatever follows them in shared memory gives sums that nobody asks for.
//
// `P::wgmma` wraps the instruction, whose text depends on the number of columns.
template <class P>
class WarpgroupMultiplier {
 public:
  static constexpr bool kAsynchronous = true;

  static void publish_operands() { publish_shared(); }

  void multiply(Shared a, Shared b) {
    if (!is_active()) return;
    const Descriptor left(a + (P::kRows > 64 ? warpgroup_ * 64 * kRowBytes : 0)), right(b);
    begin_wgmmas();
#pragma unroll
    for (int quarter = 0; quarter < 4 * P::kSlices; ++quarter) {
      const int slice = quarter / 4, along = quarter % 4 * 32;
      P::wgmma(sums_, left + (slice * P::kRows * kRowBytes + along),
               right + (slice * P::kColumns * kRowBytes + along), true);
    }
    commit_wgmmas();
  }

  // Waits for all calls of `multiply` but the latest `kPending`.
  template <int kPending>
  void await() {
    await_wgmmas<kPending>();
    if constexpr (kPending == 0) pin(sums_);
  }

  template <class Visit>
  void for_each_pair(Visit visit) const {
    if (threadIdx.x / 32 * 16 >= P::kRows) return;
    const u32 row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int n = 0; n < P::kColumns / 2; n += 2) {
      visit(row + n / 2 % 2 * 8, n / 4, sums_[n], sums_[n + 1]);
    }
  }

 private:
  bool is_active() const { return P::kThreads / 2 < P::kRows + 64 || warpgroup_ * 64 < P::kRows; }

  const u32 warpgroup_ = warpgroup_index();
  f32 sums_[P::kColumns / 2] = {};
};

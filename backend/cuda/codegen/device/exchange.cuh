// Brings the partial sums of a GEMM's tile together. They come in `kParts` from each block of a
// cluster, and each block finishes a share of the rows.
template <class P, int kParts = 1>
class SumExchange {
 public:
  using Sum = typename P::Sum;

  // The inbox holds panels of eight columns. A warp then writes consecutive bytes, and the padding
  // spreads the reads along a row over the banks.
  static constexpr int kMostOwned = (P::kRows + P::kSplit - 1) / P::kSplit;
  static constexpr int kPanels = P::kColumns / 8;
  static constexpr int kPanelSums = kMostOwned * 8 + 4;
  static constexpr int kBytes =
      Inbox<P::kSplit>::kBarrierBytes + P::kSplit * kParts * kPanels * kPanelSums * sizeof(Sum);

  explicit SumExchange(u8* memory) : inbox_(memory) {}

  // All threads call these in this order, but for `send`.
  void open() const { inbox_.open(); }
  void expect() const {
    const int owned = min(max(P::kRows - rank_ * kMostOwned, 0), kMostOwned);
    inbox_.expect(P::kSplit * kParts * owned * P::kColumns * sizeof(Sum));
  }
  void start_sending() const { inbox_.start_sending(); }

  // The sums of an even column of a panel, and of the next.
  void send(u32 part, u32 row, u32 panel, u32 column, Sum first, Sum second) const {
    const u32 index = place_of(rank_ * kParts + part, row % kMostOwned, panel) + column;
    inbox_.send(row / kMostOwned, index, as_float(first), as_float(second));
  }

  void receive() const { inbox_.receive(); }

  // Gives `kCount` vectors of eight finished sums. The block's rows are numbered off in vectors, of
  // which the thread takes one in `P::kThreads`, skipping its `first` ones.
  template <int kCount>
  void collect(int first, Sum* sums) const {
    constexpr int kVectors = kMostOwned * kPanels;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const u32 vector = (first + i) * P::kThreads + threadIdx.x;
      const bool exists = kVectors % (P::kThreads * kCount) == 0 || vector < kVectors;
#pragma unroll
      for (int part = 0; part < P::kSplit * kParts; ++part) {
        const auto partial = load_lanes<8, 4>(
            (const Sum*)inbox_.floats() + place_of(part, vector / kPanels, vector % kPanels),
            exists);
#pragma unroll
        for (int l = 0; l < 8; ++l) {
          sums[8 * i + l] = part == 0 ? partial[l] : op::add(sums[8 * i + l], partial[l]);
        }
      }
    }
  }

 private:
  static f32 as_float(f32 sum) { return sum; }
  static f32 as_float(i32 sum) { return __int_as_float(sum); }

  static u32 place_of(u32 part, u32 row, u32 panel) {
    return (part * kPanels + panel) * kPanelSums + row * 8;
  }

  const Inbox<P::kSplit> inbox_;
  const int rank_ = blockIdx.x % P::kSplit;
};

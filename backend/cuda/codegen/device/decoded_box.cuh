// One slice of a tile's weights on its way from codes in global memory, through the registers of a
// producer warpgroup, to 16-bit floats in a stage.
//
// `weights` has functions from (tile, slice, column in the tile, 16-byte piece of the slice) to a
// `Source`.
template <class P>
class DecodedBox {
 public:
  template <class Weights>
  void load(const Weights& weights, u32 tile, u32 slice) {
    if (slice >= P::kSteps) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (!has_column(i)) continue;
      codes_[i] = read<P::kRouteOfB>(weights.codes(tile, slice, column_of(i), piece_));
      if constexpr (P::kHasScales)
        scales_[i] = bits_at(weights.scales(tile, slice, column_of(i), piece_));
      if constexpr (P::kHasZeroPoints)
        zero_points_[i] = bits_at(weights.zero_points(tile, slice, column_of(i), piece_));
      if (piece_ == 0 && slice % kSlicesInLine == 0 && slice + kAhead < P::kSteps)
        prefetch(weights.codes(tile, slice + kAhead, column_of(i), 0));
    }
  }

  void store(Shared to) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (!has_column(i)) continue;
      const Decoder<P> decoder(scales_ + i, zero_points_ + i, 0);
      const u32 words[] = {codes_[i].x, codes_[i].y, codes_[i].z, codes_[i].w};
#pragma unroll
      for (int n = 0; n < 8 / kPieces; ++n)
        write_shared(to + swizzled(column_of(i), piece_ * (8 / kPieces) + n),
                     eight(decoder, words, n));
    }
    publish_shared();
    sync_warpgroup();
  }

 private:
  static constexpr int kPieces = P::kNibbles ? 2 : 4;  // Of one column.
  static constexpr int kAtOnce = kWarpgroup / kPieces;
  static constexpr int kOwn = (P::kColumns - 1) / kAtOnce + 1;
  static constexpr int kSlicesInLine = 8 / kPieces;
  static constexpr int kAhead = 8;

  static u32 column_of(int i) { return i * kAtOnce + threadIdx.x % kWarpgroup / kPieces; }
  static bool has_column(int i) {
    return (i + 1) * kAtOnce <= P::kColumns || column_of(i) < P::kColumns;
  }

  static u32 bits_at(Source from) {
    if (!from.wanted) return 0;
    return sizeof(typename P::Scale) == 2 ? *(const u16*)from.at : *(const u32*)from.at;
  }

  static uint4 eight(const Decoder<P>& decoder, const u32* words, int n) {
    if constexpr (P::kNibbles) {
      const auto pair = [&](int i) { return decoder.pair(words[n], i); };
      return {__byte_perm(pair(0), pair(1), 0x5410), __byte_perm(pair(2), pair(3), 0x5410),
              __byte_perm(pair(0), pair(1), 0x7632), __byte_perm(pair(2), pair(3), 0x7632)};
    } else {
      const auto pair = [&](int i) { return decoder.pair(words[2 * n + i / 2], i % 2); };
      return {pair(0), pair(1), pair(2), pair(3)};
    }
  }

  const u32 piece_ = threadIdx.x % kPieces;
  uint4 codes_[kOwn];
  u32 scales_[kOwn];
  u32 zero_points_[kOwn];
};

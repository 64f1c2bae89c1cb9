// A convolution whose groups are too narrow to pay for fetching each tap. A block keeps the filters
// of a slab of channels in registers, and walks over tiles of pixels. It fetches the input under a
// tile once, halo and all, and ldmatrix gathers the windows from there.
//
// Channels go in vectors of eight. A bundle is the fewest groups that fill whole vectors, and has
// block-diagonal filters. A run is a few pixels one below the other, which share the loads of their
// rows; the runs of a tile lie in bands. A warp takes 16 runs at a time, and some of one bundle's
// outputs.
//
// `P` has the sizes and tiles, as constants.

template <int kSize_, int kOutputs_, int kTaps_, int kStride_, int kDilation_, int kPadding_,
          int kTile_, i64 kPitch_>
struct HaloAxis {
  static constexpr int kSize = kSize_, kOutputs = kOutputs_, kTaps = kTaps_, kStride = kStride_,
                       kDilation = kDilation_, kPadding = kPadding_, kTile = kTile_;
  static constexpr i64 kPitch = kPitch_;
  static constexpr int kTiles = (kOutputs - 1) / kTile + 1;
  static constexpr int kReach = (kTile - 1) * kStride + (kTaps - 1) * kDilation + 1;

  static i32 input_of(u32 output) { return (i32)output * kStride - kPadding; }
  static bool has_output(u32 output) { return kOutputs % kTile == 0 || output < kOutputs; }
};

template <class P>
class Halo {
 public:
  using Half = typename P::Half;

  // `rows` counts the result's pixels. It is a constant, unless a launch may crop them.
  Halo(u8* shared, const Half* input, const Half* filters, i64 rows)
      : shared_(shared),
        input_(input),
        filters_(filters),
        images_((rows - 1) / (Z::kOutputs * Y::kOutputs * X::kOutputs) + 1) {}

  // Calls `epilogue(row, vector, sums)` for all of the block's sums, by vectors of columns. `sums`
  // has a vector for each pixel of a run or, if `P::kPlanar`, `P::kLanes` pixels for each column.
  template <class Epilogue>
  void run(Epilogue epilogue) {
    if constexpr (!P::kFiltersAreFixed) await_predecessors();
    load_filters();
    if constexpr (P::kFiltersAreFixed) await_predecessors();
    const u32 first = blockIdx.x / P::kSlabs, walkers = gridDim.x / P::kSlabs;
#pragma unroll 1
    for (u32 stage = 0; stage < P::kStages; ++stage) fetch(first + stage * walkers, stage);
    release_successors();
#pragma unroll 1
    for (u32 tile = first, stage = 0; has_tile(tile); tile += walkers) {
      await_copies<P::kStages - 1>();
      __syncthreads();
#pragma unroll 1
      for (u32 run = warp_ / kWarpsAcross * 16; run < kRuns; run += kWarpsDown * 16) {
        multiply(run, stage);
      }
      __syncthreads();
      fetch(tile + P::kStages * walkers, stage);
      P::kPlanar ? finish_planes(corner_of(tile), epilogue)
                 : finish_runs(corner_of(tile), epilogue);
      stage = (stage + 1) % P::kStages;
    }
  }

 private:
  using X = typename P::X;
  using Y = typename P::Y;
  using Z = typename P::Z;
  using Offset = typename P::Offset;

  struct Pixel {
    u32 image, z, y, x;
  };

  static constexpr int kBands = Y::kTile / P::kRun;
  static constexpr int kRuns = P::kImages * Z::kTile * kBands * X::kTile;
  static constexpr int kBandRows = P::kRun * Y::kStride;
  static constexpr int kTaps = Z::kTaps * Y::kTaps * X::kTaps;

  static constexpr int kSlabInputs = P::kBundles * P::kBundleInputs;  // Vectors.
  static constexpr int kSlabOutputs = P::kBundles * P::kBundleOutputs;
  static constexpr int kWarpsAcross = kSlabOutputs / P::kWarpOutputs;
  static constexpr int kWarpsDown = P::kThreads / 32 / kWarpsAcross;

  // The vectors that a pixel takes from one row of its window.
  static constexpr int kTerms = Z::kTaps * X::kTaps * P::kBundleInputs;

  static constexpr int kStageBytes = (P::kImages * Z::kReach * P::kPlanePitch + 7) / 8 * 128;
  static constexpr int kSumsOffset = P::kStages * kStageBytes;
  static_assert(kSumsOffset + P::kSumsPitch * (P::kPlanar ? 8 * kSlabOutputs : 2) * sizeof(f32) <=
                P::kSharedBytes);

  bool has_tile(u32 tile) const { return corner_of(tile).image < images_; }

  static Pixel corner_of(u32 tile) {
    return {tile / (X::kTiles * Y::kTiles * Z::kTiles) * P::kImages,
            tile / (X::kTiles * Y::kTiles) % Z::kTiles * Z::kTile,
            tile / X::kTiles % Y::kTiles * Y::kTile, tile % X::kTiles * X::kTile};
  }

  // In its tile, where y counts `kDown` equal parts.
  template <int kDown>
  static Pixel pixel_of(u32 index) {
    return {index / (X::kTile * kDown * Z::kTile), index / (X::kTile * kDown) % Z::kTile,
            index / X::kTile % kDown * (Y::kTile / kDown), index % X::kTile};
  }

  // In vectors from the start of a stage. Columns are sorted by their remainder under the stride,
  // so that the windows of neighbouring runs are neighbours.
  static constexpr u32 place_of(u32 plane, u32 y, u32 x) {
    constexpr u32 kPhase = (X::kReach - 1) / X::kStride + 1;
    return plane * P::kPlanePitch + y / kBandRows * P::kBandPitch + y % kBandRows * P::kRowPitch +
           (x % X::kStride * kPhase + x / X::kStride) * P::kPixelPitch;
  }

  // Spreads eight pixels over the banks, and yet keeps each in one row of them, which cp.async
  // fills faster. Sums that differ only in `known` share most of the work.
  static u32 swizzled(u32 place, u32 known = 0) {
    constexpr u32 kPeriod = P::kSwizzle > 1 ? 8 * P::kSwizzle : 1;
    place += known % kPeriod;
    return (place ^ place / 8 % P::kSwizzle) + known / kPeriod * kPeriod;
  }

  static constexpr u32 place_of_term(u32 term) {
    const u32 tap = term / P::kBundleInputs;
    return place_of(tap / X::kTaps * Z::kDilation, 0, tap % X::kTaps * X::kDilation) +
           term % P::kBundleInputs;
  }

  // Of the first term of the warp's bundle.
  u32 place_of_run(u32 run) const {
    const Pixel at = pixel_of<kBands>(run);
    return (at.image * Z::kReach + at.z * Z::kStride) * P::kPlanePitch +
           run / X::kTile % kBands * P::kBandPitch + at.x * P::kPixelPitch +
           bundle() * P::kBundleInputs;
  }

  // Laid out so that neither a fragment nor what an epilogue reads at once shares banks.
  f32* sum_at(u32 run, u32 row, u32 column) const {
    f32* const sums = (f32*)(shared_ + kSumsOffset);
    if constexpr (P::kPlanar) {
      return sums + column * P::kSumsPitch + (run / X::kTile * P::kRun + row) * X::kTile +
             run % X::kTile;
    }
    return sums + column / 4 % 2 * P::kSumsPitch + column / 8 * P::kVectorPitch +
           (row * kRuns + run) * 4 + column % 4;
  }

  // In the slab.
  u32 first_output() const { return warp_ % kWarpsAcross * P::kWarpOutputs; }
  u32 bundle() const { return first_output() / P::kBundleOutputs; }

  // Which input of its own group `column` has at `channel` of the slab. Any other gives a number
  // that is out of range.
  u32 input_of(u32 column, u32 channel) const {
    return slab_ * kSlabInputs * 8 + channel - column / P::kGroupOutputs * P::kGroupInputs;
  }

  const Half* filter_at(u32 column, u32 term, u32 row, u32 input) const {
    const u32 tap = term / P::kBundleInputs;
    return filters_ + (i64)column * (kTaps * P::kGroupInputs) +
           (i32)(((tap / X::kTaps * Y::kTaps + row) * X::kTaps + tap % X::kTaps) * P::kGroupInputs +
                 input);
  }

  void load_filters() {
#pragma unroll
    for (int i = 0; i < P::kWarpOutputs * Y::kTaps * kTerms; ++i) {
      const int n = i / kTerms / Y::kTaps, row = i / kTerms % Y::kTaps, term = i % kTerms;
      const u32 column = (slab_ * kSlabOutputs + first_output() + n) * 8 + lane_ / 4;
      const u32 input = input_of(
          column, (bundle() * P::kBundleInputs + term % P::kBundleInputs) * 8 + lane_ % 4 * 2);
      const u16* at = (const u16*)filter_at(column, term, row, input);
      const auto exists = [&](u32 l) {
        return column < P::kColumns && input + l < P::kGroupInputs;
      };
      if constexpr (P::kFilterWidth == 2) {
        weights_[n][row][term] = load_lanes<2, 2>(at, exists(0)).chunk[0].word[0];
      } else {
        weights_[n][row][term] = pick_lanes<2, 2>(at, exists).chunk[0].word[0];
      }
    }
  }

  // Where a vector of a tile's input lies, and whether it does, leaving y aside.
  struct Line {
    const Half* at;
    u32 channel;
    bool exists;
  };

  Line line_of(Pixel corner, u32 plane, i32 x, u32 vector) const {
    const u32 image = corner.image + plane / Z::kReach;
    const u32 channel = (slab_ * kSlabInputs + vector) * 8;
    const i32 z = Z::input_of(corner.z) + plane % Z::kReach;
    x += X::input_of(corner.x);
    return {input_ + ((Offset)image * (Offset)P::kImagePitch +
                      (Offset)channel * (Offset)P::kChannelPitch + z * (Offset)Z::kPitch +
                      x * (Offset)X::kPitch),
            channel,
            (P::kImages == 1 || image < images_) & within(z, Z::kSize) & within(x, X::kSize) &
                (P::kChannels == P::kSlabs * kSlabInputs * 8 || channel < P::kChannels)};
  }

  void fetch(u32 tile, u32 stage) const {
    if (has_tile(tile)) {
      u8* const to = shared_ + stage * kStageBytes;
      if constexpr (P::kFetchesVectors) {
        fetch_vectors(corner_of(tile), address_of(to));
      } else {
        fetch_transposed(corner_of(tile), (uint4*)to);
      }
    }
    commit_copies();
  }

  // A thread goes down a band.
  void fetch_vectors(Pixel corner, Shared to) const {
    constexpr int kAcross = X::kReach * kSlabInputs, kDown = (Y::kReach - 1) / kBandRows + 1;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < P::kImages * Z::kReach * kDown * kAcross; i += P::kThreads) {
      const u32 vector = i % kSlabInputs, x = i / kSlabInputs % X::kReach;
      const u32 band = i / kAcross % kDown, plane = i / kAcross / kDown;
      const Line line = line_of(corner, plane, x, vector);
      const i32 top = Y::input_of(corner.y) + band * kBandRows;
      const Half* const from = line.at + top * (Offset)Y::kPitch;
      const u32 first = place_of(plane, 0, x) + band * P::kBandPitch + vector;
#pragma unroll
      for (int y = 0; y < kBandRows; ++y) {
        if ((kDown - 1) * kBandRows + y >= Y::kReach && band == kDown - 1) break;
        copy_async<Route::kDirect>(
            to + 16 * swizzled(first, y * P::kRowPitch),
            {from + y * Y::kPitch, line.exists && within(top + y, Y::kSize)});
      }
    }
  }

  // For any other layout. A thread loads `kWidth` pixels of each of eight channels, several times
  // over before it waits for any.
  void fetch_transposed(Pixel corner, uint4* to) const {
    constexpr int kWidth = P::kPixelWidth, kLead = X::kPadding % kWidth;
    constexpr int kAcross = (kLead + X::kReach - 1) / kWidth + 1;
    constexpr int kPlanes = P::kImages * Z::kReach;
    constexpr int kCount = kSlabInputs * kPlanes * Y::kReach * kAcross;
    constexpr int kTurns = (kCount - 1) / P::kThreads + 1, kBatches = (kTurns - 1) / 4 + 1;
    constexpr int kBatch = (kTurns - 1) / kBatches + 1;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < kCount; first += kBatch * P::kThreads) {
      Chunk<u16, kWidth> pixels[kBatch][8];
#pragma unroll
      for (int n = 0; n < 2 * kBatch; ++n) {
        const u32 i = first + n % kBatch * P::kThreads;
        const i32 x = (i32)(i % kAcross * kWidth) - kLead;
        const u32 y = i / kAcross % Y::kReach, plane = i / (kAcross * Y::kReach) % kPlanes;
        const u32 vector = i / (kAcross * Y::kReach * kPlanes);
        auto& channels = pixels[n % kBatch];
        if (n < kBatch) {
          const Line line = line_of(corner, plane, x, vector);
          const i32 row = Y::input_of(corner.y) + y;
          const u16* const from = (const u16*)line.at + row * (Offset)Y::kPitch;
          const bool exists = (i < kCount) & line.exists & within(row, Y::kSize);
#pragma unroll
          for (int c = 0; c < 8; ++c) {
            if (exists && (P::kChannels % 8 == 0 || line.channel + c < P::kChannels)) {
              channels[c].read(from + c * P::kChannelPitch);
            }
          }
          continue;
        }
#pragma unroll
        for (int l = 0; l < kWidth; ++l) {
          const auto pair = [&](int c) {
            return __byte_perm(channels[c].word[0], channels[c + 1].word[0], l ? 0x7632 : 0x5410);
          };
          if (i < kCount && (kWidth == 1 || within(x + l, X::kReach))) {
            to[swizzled(place_of(plane, y, x + l) + vector)] = {pair(0), pair(2), pair(4), pair(6)};
          }
        }
      }
    }
  }

  // The row of a run that takes row `y` of the run's input under tap `row`, or -1.
  static constexpr int output_of(int y, int row) {
    const int start = y - row * Y::kDilation;
    return start >= 0 && start < kBandRows && start % Y::kStride == 0 ? start / Y::kStride : -1;
  }

  void multiply(u32 first_run, u32 stage) const {
    const u8* const halo = shared_ + stage * kStageBytes;
    const u32 window = place_of_run(min(first_run + lane_ % 16, kRuns - 1u));
    f32 sums[P::kRun][P::kWarpOutputs][4] = {};
#pragma unroll
    for (int y = 0; y <= kBandRows - Y::kStride + (Y::kTaps - 1) * Y::kDilation; ++y) {
      bool is_used = false;
#pragma unroll
      for (int row = 0; row < Y::kTaps; ++row) is_used |= output_of(y, row) >= 0;
      if (!is_used) continue;
#pragma unroll
      for (int term = 0; term < kTerms; term += 2) {
        const int next = term + 1 < kTerms ? term + 1 : term;
        const u32 own = window + lane_ / 16 * (place_of_term(next) - place_of_term(term));
        const Shared at =
            address_of(halo) + 16 * swizzled(own, place_of(0, y, 0) + place_of_term(term));
        const Matrices a = next > term ? load_matrices(at) : load_two_matrices(at);
#pragma unroll
        for (int i = 0; i < Y::kTaps * P::kWarpOutputs; ++i) {
          const int row = i / P::kWarpOutputs, n = i % P::kWarpOutputs;
          if (output_of(y, row) < 0) continue;
          const Matrices b = {{weights_[n][row][term], weights_[n][row][next]}};
          auto& fragment = sums[output_of(y, row)][n];
          next > term ? mma<Half>(fragment, a, b, 0) : shallow_mma<Half>(fragment, a, b);
        }
      }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 run = first_run + half * 8 + lane_ / 4;
      if (kRuns % 16 != 0 && run >= kRuns) continue;
      f32* const first = sum_at(run, 0, first_output() * 8 + lane_ % 4 * 2);
      bool has_nan = false;
#pragma unroll
      for (int i = 0; i < P::kRun * P::kWarpOutputs; ++i) {
        const int row = i / P::kWarpOutputs, n = i % P::kWarpOutputs;
        const f32* const pair = sums[row][n] + 2 * half;
        f32* const to = first + (sum_at(0, row, 8 * n) - sum_at(0, 0, 0));
        if constexpr (P::kPlanar) {
          to[0] = pair[0], to[P::kSumsPitch] = pair[1];
        } else {
          *(float2*)to = {pair[0], pair[1]};
        }
        has_nan |= pair[0] != pair[0] | pair[1] != pair[1];
      }
      if (P::kMixesGroups && has_nan) sum_apart(run, (const Half*)halo);
    }
  }

  // The zeros around a group's filters make NaN of the other groups' infinities and NaNs. So the
  // thread's sums that are NaN are taken again, from their own group alone.
  void sum_apart(u32 run, const Half* halo) const {
#pragma unroll 1
    for (u32 i = 0; i < P::kRun * P::kWarpOutputs * 2; ++i) {
      const u32 y = i / (P::kWarpOutputs * 2);
      const u32 in_slab = (first_output() + i / 2 % P::kWarpOutputs) * 8 + lane_ % 4 * 2 + i % 2;
      const u32 column = slab_ * kSlabOutputs * 8 + in_slab;
      f32& sum = *sum_at(run, y, in_slab);
      if (sum == sum || column >= P::kColumns) continue;
      const u32 first_channel = -input_of(column, bundle() * P::kBundleInputs * 8);
      f32 own = 0;
#pragma unroll 1
      for (u32 k = 0; k < kTaps * P::kGroupInputs; ++k) {
        const u32 input = k % P::kGroupInputs, row = k / P::kGroupInputs % Y::kTaps;
        const u32 term = k / (P::kGroupInputs * Y::kTaps) * P::kBundleInputs;
        const u32 place = place_of_run(run) + place_of_term(term) +
                          place_of(0, y * Y::kStride + row * Y::kDilation, 0);
        const u32 channel = first_channel + input;
        own = fmaf(load(halo + 8 * swizzled(place + channel / 8) + channel % 8),
                   load(filter_at(column, term, row, input)), own);
      }
      sum = own;
    }
  }

  // Of the result, or -1 if it has no such pixel.
  i32 row_of(Pixel corner, Pixel in_tile) const {
    const Pixel at = {corner.image + in_tile.image, corner.z + in_tile.z, corner.y + in_tile.y,
                      corner.x + in_tile.x};
    const bool exists = (P::kImages == 1 || at.image < images_) && Z::has_output(at.z) &&
                        Y::has_output(at.y) && X::has_output(at.x);
    return exists ? ((at.image * Z::kOutputs + at.z) * Y::kOutputs + at.y) * X::kOutputs + at.x
                  : -1;
  }

  bool has_vector(u32 vector) const {
    return P::kColumns > (P::kSlabs * kSlabOutputs - 1) * 8 || 8 * vector < P::kColumns;
  }

  template <class Epilogue>
  void finish_runs(Pixel corner, Epilogue epilogue) const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kRuns * kSlabOutputs; i += P::kThreads) {
      const u32 run = i / kSlabOutputs, vector = i % kSlabOutputs;
      const i32 row = row_of(corner, pixel_of<kBands>(run));
      if (row < 0 || !has_vector(slab_ * kSlabOutputs + vector)) continue;
      const f32* const first = sum_at(run, 0, 8 * vector);
      alignas(16) f32 sums[P::kRun * 8];
#pragma unroll
      for (int n = 0; n < P::kRun * 8; n += 4) {
        *(float4*)(sums + n) =
            *(const float4*)(first + (sum_at(0, n / 8, n % 8) - sum_at(0, 0, 0)));
      }
      epilogue(row, slab_ * kSlabOutputs + vector, sums);
    }
  }

  template <class Epilogue>
  void finish_planes(Pixel corner, Epilogue epilogue) const {
    constexpr int kAcross = kRuns * P::kRun / P::kLanes;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kAcross * kSlabOutputs; i += P::kThreads) {
      const u32 pixel = i % kAcross * P::kLanes, vector = i / kAcross;
      const i32 row = row_of(corner, pixel_of<Y::kTile>(pixel));
      if (row < 0 || !has_vector(slab_ * kSlabOutputs + vector)) continue;
      alignas(16) f32 sums[8 * P::kLanes];
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const auto lanes = load_lanes<P::kLanes, P::kLanes>(sum_at(0, 0, 8 * vector + n) + pixel);
#pragma unroll
        for (int l = 0; l < P::kLanes; ++l) sums[n * P::kLanes + l] = lanes[l];
      }
      epilogue(row, slab_ * kSlabOutputs + vector, sums);
    }
  }

  u8* const shared_;
  const Half* const input_;
  const Half* const filters_;
  const u32 images_;
  const u32 lane_ = threadIdx.x % 32;
  const u32 warp_ = threadIdx.x / 32;
  const u32 slab_ = blockIdx.x % P::kSlabs;
  u32 weights_[P::kWarpOutputs][Y::kTaps][kTerms];
};

// A GEMM of few rows, which is bound by the reading of its weights. Each warp streams its own
// through a ring in shared memory, and waits for no other. The rows lie beside those rings, a
// window of the depth at a time.
//
// A warp's *unit* is a chunk of 128 bytes of each of 16 columns. Those are the tall side of an mma,
// and up to eight rows the short one. The sum over a chunk has no order, so each lane keeps the
// codes that ldmatrix deals it, and loads whichever elements of the rows go with those.
//
// `P` has the tiles and the coding, as constants. `weights` has the functions `codes`, `scales` and
// `zero_points`, from (column in the tile, chunk, 16-byte piece of it) to a `Source`. `a` is one
// from (row, window, 16-byte piece of it).
template <class P>
class StreamingGemm {
  using Element = typename P::Element;
  using Sum = typename P::Sum;

 public:
  explicit StreamingGemm(u8* shared) : shared_(shared), exchange_(shared + P::kInboxOffset) {}

  // Waits for earlier kernels, but first fills the rings if they do not write the weights.
  template <class Weights>
  void start(Weights weights) const {
    exchange_.open();
    if constexpr (!P::kBIsFixed) await_predecessors();
    release_successors();
#pragma unroll 1
    for (int unit = 0; unit < P::kStages; ++unit)
      fetch(weights, unit / kUnits, unit % kUnits, unit);
    exchange_.expect();
    if constexpr (P::kHasPrologue) clear_past_depth();
    if constexpr (P::kBIsFixed) await_predecessors();
  }

  // Where a prologue leaves the rows, in the order of `permuted`.
  Element* rows() const { return (Element*)(shared_ + P::kWindowsOffset); }

  template <class A, class Weights>
  void multiply(A a, Weights weights) {
    if constexpr (!P::kHasPrologue) put_window(load_window(a, 0), 0);
    __syncthreads();
#pragma unroll 1
    for (int step = 0; step < P::kSteps; ++step) {
      const bool goes_on = step + 1 < P::kSteps;
      Window next;
      if (goes_on) next = load_window(a, step + 1);
      if (is_active()) multiply_window(weights, step);
      if (!goes_on) break;
      put_window(next, step + 1);
      __syncthreads();
    }
    exchange_.start_sending();
    if (is_active()) send_sums();
    exchange_.receive();
  }

  const auto& sums() const { return exchange_; }

 private:
  static constexpr bool kUsesMma = !kSame<Element, f32>;
  static constexpr int kWarps = P::kColumnWarps * P::kDepthWarps;
  static constexpr int kUnits = P::kColumns / P::kColumnWarps / 16;  // Of a warp, side by side.
  static constexpr int kTurns = P::kWindowChunks / P::kDepthWarps;   // Of a warp, in a window.
  static constexpr int kFragments = (P::kRows + 7) / 8;

  static constexpr int kPerWord = Decoder<P>::kPerWord;
  static constexpr int kChunkDepth = 32 * kPerWord;
  static constexpr int kRowWords = kPerWord * sizeof(Element) / 4;  // That go with a word of codes.
  static constexpr int kUnitBytes = 16 * kRowBytes;

  // A unit's scales lie group by group, and then so do its zero points.
  static constexpr int kGroups = P::kHasScales ? (kChunkDepth - 1) / P::kGroup + 1 : 1;
  static constexpr int kScaleWords = sizeof(typename P::Scale) / 2;  // Of two columns.
  static constexpr int kScaleBytes = P::kHasScales ? kGroups * 32 * kScaleWords : 0;
  static constexpr int kParameterBytes = kScaleBytes * (1 + P::kHasZeroPoints);
  static constexpr int kParametersOffset = kWarps * P::kStages * kUnitBytes;

  static constexpr int kRowPieces = P::kWindowChunks * 8 * kRowWords;
  static constexpr int kOwnPieces = (P::kRows * kRowPieces - 1) / P::kThreads + 1;

  static_assert(kParametersOffset + kWarps * P::kStages * kParameterBytes <= P::kWindowsOffset &&
                P::kInboxOffset + SumExchange<P, P::kDepthWarps>::kBytes <= P::kSharedBytes);

  struct Window {
    uint4 piece[kOwnPieces];
  };

  // A lane's share of a unit: one word of each piece, for each of two neighbouring columns.
  struct Unit {
    Matrices codes[4];
    u32 scales[kGroups][kScaleWords];
    u32 zero_points[kGroups][kScaleWords];

    u32 word(int piece, int column) const { return codes[piece / 2].word[piece % 2 * 2 + column]; }
    Decoder<P> decoder(int piece, int column) const {
      return {scales[piece * kGroups / 8], zero_points[piece * kGroups / 8], column};
    }
  };

  // What goes with those in eight rows.
  struct Fragment {
    Matrices part[2 * kRowWords];
  };

  bool is_active() const { return kWarps * 32 == P::kThreads || warp_ < kWarps; }
  u32 first_column(int unit) const { return (warp_ / P::kDepthWarps * kUnits + unit) * 16; }
  u32 slot_of(u32 stage) const { return warp_ * P::kStages + stage; }

  u8* window_of(u32 step) const {
    return shared_ + P::kWindowsOffset + step % 2 * P::kRows * P::kRowPitch;
  }

  // Even columns go in the upper rows of a unit, so that a lane gets two neighbours.
  template <class Weights>
  void fetch(Weights weights, int turn, int unit, u32 stage) const {
    if (is_active() && turn < P::kSteps * kTurns) {
      const u32 chunk = turn * P::kDepthWarps + depth_warp_;
      const Shared codes = address_of(shared_) + slot_of(stage) * kUnitBytes;
#pragma unroll
      for (int first = 0; first < 16; first += 4) {
        const u32 column = first_column(unit) + (first % 8 + lane_ / 8) * 2 + first / 8;
        copy_async<P::kRouteOfB>(codes + swizzled(first + lane_ / 8, lane_ % 8),
                                 weights.codes(column, chunk, lane_ % 8));
      }
      if constexpr (P::kHasScales) fetch_parameters(weights, chunk, unit, stage);
    }
    commit_copies();
  }

  template <class Weights>
  void fetch_parameters(Weights weights, u32 chunk, int unit, u32 stage) const {
    if (lane_ >= kScaleBytes / 16) return;
    constexpr int kAcross = 2 * kScaleWords;
    const u32 column = first_column(unit) + lane_ % kAcross * (16 / kAcross);
    const u32 piece = lane_ / kAcross * (8 / kGroups);
    const Shared to =
        address_of(shared_) + kParametersOffset + slot_of(stage) * kParameterBytes + 16 * lane_;
    copy_async<P::kRouteOfScales>(to, weights.scales(column, chunk, piece));
    if constexpr (P::kHasZeroPoints)
      copy_async<P::kRouteOfScales>(to + kScaleBytes, weights.zero_points(column, chunk, piece));
  }

  Unit take(u32 stage) const {
    await_copies<P::kStages - 1>();
    __syncwarp();
    Unit unit;
    const Shared codes = address_of(shared_) + slot_of(stage) * kUnitBytes;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      unit.codes[i] = load_matrices(codes + swizzled(lane_ % 16, 2 * i + lane_ / 16));
    const u32* parameters =
        (const u32*)(shared_ + kParametersOffset + slot_of(stage) * kParameterBytes);
#pragma unroll
    for (int n = 0; n < kGroups * kScaleWords; ++n) {
      const int group = n / kScaleWords, word = n % kScaleWords;
      const u32* own = parameters + (group * 8 + lane_ / 4) * kScaleWords + word;
      if (P::kHasScales) unit.scales[group][word] = own[0];
      if (P::kHasZeroPoints) unit.zero_points[group][word] = own[kScaleBytes / 4];
    }
    __syncwarp();
    return unit;
  }

  template <class A>
  static Window load_window(A a, int step) {
    Window window;
#pragma unroll
    for (int i = 0; i < kOwnPieces; ++i) {
      const u32 piece = i * P::kThreads + threadIdx.x;
      Source from = a(piece / kRowPieces, step, piece % kRowPieces);
      from.wanted &=
          (i + 1) * P::kThreads <= P::kRows * kRowPieces || piece < P::kRows * kRowPieces;
      window.piece[i] = read<P::kRouteOfA>(from);
    }
    return window;
  }

  // Eight elements in the order in which `Decoder::pair` gives their weights.
  static uint4 permuted(uint4 x) {
    if constexpr (!P::kNibbles || !kUsesMma) return x;
    return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
            __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632)};
  }

  void put_window(const Window& window, int step) const {
#pragma unroll
    for (int i = 0; i < kOwnPieces; ++i) {
      const u32 piece = i * P::kThreads + threadIdx.x;
      if ((i + 1) * P::kThreads > P::kRows * kRowPieces && piece >= P::kRows * kRowPieces) break;
      *(uint4*)(window_of(step) + piece / kRowPieces * P::kRowPitch + piece % kRowPieces * 16) =
          permuted(window.piece[i]);
    }
  }

  void clear_past_depth() const {
    constexpr int kUsed = P::kDepth * sizeof(Element) / 16;
    if constexpr (kUsed < kRowPieces) {
      constexpr int kLeft = kRowPieces - kUsed;
      for (u32 piece = threadIdx.x; piece < P::kRows * kLeft; piece += P::kThreads)
        *(uint4*)(window_of(0) + piece / kLeft * P::kRowPitch + (kUsed + piece % kLeft) * 16) = {};
    }
  }

  template <class Weights>
  void multiply_window(Weights weights, int step) {
#pragma unroll 1
    for (int turn = 0; turn < kTurns; ++turn) {
      const u8* chunk = window_of(step) + (turn * P::kDepthWarps + depth_warp_) * 128 * kRowWords;
      // Where there are the registers, all of a warp's units share one loading of the rows.
      constexpr bool kHoldsRows =
          kUsesMma && kUnits > 1 && kFragments * kRowWords * P::kThreads <= 1024;
      Fragment held[kHoldsRows ? kFragments : 1];
      if constexpr (kHoldsRows) {
#pragma unroll
        for (int n = 0; n < kFragments * 2 * kRowWords; ++n)
          held[n % kFragments].part[n / kFragments] =
              load_rows(chunk, n % kFragments, n / kFragments);
      }
#pragma unroll
      for (int i = 0; i < kUnits; ++i) {
        const Unit unit = take(stage_);
        fetch(weights, step * kTurns + turn + (i + P::kStages) / kUnits, (i + P::kStages) % kUnits,
              stage_);
        if (++stage_ == P::kStages) stage_ = 0;
        if constexpr (kUsesMma) {
          multiply_unit(unit, sums_[i], [&](int fragment, int part) {
            return kHoldsRows ? held[kHoldsRows ? fragment : 0].part[part]
                              : load_rows(chunk, fragment, part);
          });
        } else {
          multiply_in_f32(unit, sums_[i], chunk);
        }
      }
    }
  }

  // The right operands of two mmas. Rows past the last repeat it.
  Matrices load_rows(const u8* chunk, int fragment, int part) const {
    const auto row = [&](u32 own) {
      return chunk + min(fragment * 8 + own, P::kRows - 1u) * P::kRowPitch;
    };
    if constexpr (kRowWords == 1) {
      return load_matrices(address_of(row(lane_ % 8)) + part * 64 + lane_ / 8 * 16);
    } else if constexpr (kRowWords == 2) {
      const uint2* first = (const uint2*)(row(lane_ / 4) + part * 64) + lane_ % 4;
      const uint2 low = first[0], high = first[4];
      return {{low.x, low.y, high.x, high.y}};
    } else {
      const uint4 all = *((const uint4*)(row(lane_ / 4) + part * 64) + lane_ % 4);
      return {{all.x, all.y, all.z, all.w}};
    }
  }

  // The left operand of the unit's mma number `n`.
  static Matrices decode(const Unit& unit, int n) {
    if constexpr (kRowWords == 1) {
      return unit.codes[n];
    } else {
      const int piece = n / (kRowWords / 2), first = n % (kRowWords / 2) * 2;
      Matrices weights;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights.word[i] = unit.decoder(piece, i % 2).pair(unit.word(piece, i % 2), first + i / 2);
      return weights;
    }
  }

  template <class Sums, class Rows>
  static void multiply_unit(const Unit& unit, Sums& sums, Rows rows) {
#pragma unroll
    for (int part = 0; part < 2 * kRowWords; ++part) {
      const Matrices weights[] = {decode(unit, 2 * part), decode(unit, 2 * part + 1)};
#pragma unroll
      for (int j = 0; j < kFragments; ++j) {
        const Matrices right = rows(j, part);
        mma<Element>(sums[j], weights[0], right, 0);
        mma<Element>(sums[j], weights[1], right, 1);
      }
    }
  }

  template <class Sums>
  void multiply_in_f32(const Unit& unit, Sums& sums, const u8* chunk) const {
#pragma unroll
    for (int piece = 0; piece < 8; ++piece) {
      f32 weights[2][kPerWord];
#pragma unroll
      for (int n = 0; n < 2 * kPerWord; ++n)
        weights[n % 2][n / 2] = unit.decoder(piece, n % 2).single(unit.word(piece, n % 2), n / 2);
#pragma unroll
      for (int row = 0; row < P::kRows; ++row) {
        const auto x = load_lanes<kPerWord, (kPerWord < 4 ? kPerWord : 4)>(
            (const f32*)(chunk + row * P::kRowPitch) + (piece * 4 + lane_ % 4) * kPerWord);
#pragma unroll
        for (int n = 0; n < 2 * kPerWord; ++n)
          sums[row][n % 2] = fmaf(weights[n % 2][n / 2], x[n / 2], sums[row][n % 2]);
      }
    }
  }

  void send_sums() {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const u32 column = first_column(i) + lane_ / 4 * 2;
      const auto send = [&](u32 row, Sum first, Sum second) {
        exchange_.send(depth_warp_, row, column / 8, column % 8, first, second);
      };
      if constexpr (kUsesMma) {
#pragma unroll
        for (int n = 0; n < 2 * kFragments; ++n) {
          const u32 row = n / 2 * 8 + lane_ % 4 * 2 + n % 2;
          if (row < P::kRows) send(row, sums_[i][n / 2][n % 2], sums_[i][n / 2][2 + n % 2]);
        }
      } else {
#pragma unroll
        for (int row = 0; row < P::kRows; ++row) {
#pragma unroll
          for (int n = 0; n < 4; ++n)
            sums_[i][row][n % 2] += __shfl_xor_sync(~0u, sums_[i][row][n % 2], 1 + n / 2);
          if (lane_ % 4 == 0) send(row, sums_[i][row][0], sums_[i][row][1]);
        }
      }
    }
  }

  u8* const shared_;
  const SumExchange<P, P::kDepthWarps> exchange_;
  const u32 lane_ = threadIdx.x % 32;
  const u32 warp_ = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const u32 depth_warp_ = warp_ % P::kDepthWarps;
  u32 stage_ = 0;
  Sum sums_[kUnits][kUsesMma ? kFragments : P::kRows][kUsesMma ? 4 : 2] = {};
};

#include "fusegraph/backend/cpu/contraction/attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <variant>

#include "fusegraph/backend/cpu/contraction/attention_loops.h"
#include "fusegraph/backend/cpu/contraction/microkernel.h"
#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/simd/runs.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cpu {
namespace {

using ir::CeilDiv;
using planner::AttentionCall;
using planner::Strided;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A block's scores and values stay in the L1 cache. It is whole granules and whole micro-tiles.
constexpr int kBlockKeys = 96;

// The most queries that share one pass over the keys.
constexpr int kTaskQueries = 64;

// How a call is cut into tasks. A *bundle* is the queries that one softmax loop takes together.
struct Division {
  int64_t heads;
  int64_t group_heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;

  int width;              // Of a bundle: a panel's, or 1.
  int64_t head_bundles;   // Of one head.
  int64_t group_bundles;  // Of the heads that share keys.
  int64_t task_bundles;

  int64_t group_tasks() const { return CeilDiv(group_bundles, task_bundles); }
};

// Offsets in a thread's scratch memory.
struct Places {
  int64_t queries, highest, totals, sums;  // For each bundle of a task.
  int64_t keys, values, scores, raw_mask, mask, rows;
};

// Some bundles of one batch entry and one group of heads.
class AttentionTask {
 public:
  AttentionTask(const AttentionCall& call, const Division& division, const Places& places,
                backend::Addresses addresses, std::byte* scratch, int64_t number)
      : call_(call), cut_(division), places_(places), addresses_(addresses), scratch_(scratch) {
    const int64_t groups = cut_.heads / cut_.group_heads;
    batch_ = number / cut_.group_tasks() / groups;
    group_ = number / cut_.group_tasks() % groups;
    first_bundle_ = number % cut_.group_tasks() * cut_.task_bundles;
    bundles_ = static_cast<int>(std::min(cut_.task_bundles, cut_.group_bundles - first_bundle_));
    length_ = call.length ? std::clamp<int64_t>(Read(*call.length), 0, cut_.keys) : cut_.keys;
    offset_ = !call.attention.causal ? cut_.keys
              : call.offset          ? Read(*call.offset)
                                     : call.known_offset;
    for (int i = 0; i < bundles_; ++i) ranges_[i] = RangeOf(BundleAt(i));
  }

  void Run() {
    Accumulate();
    // The weights are normalised last, so until then a sum may be as many times too large as there
    // are keys. Where it might have overflowed, it is taken again of smaller values.
    if (call_.values.dtype != DType::kF16 && HasHugeSums()) {
      headroom_ = static_cast<float>(2 * std::bit_ceil(static_cast<uint64_t>(length_)));
      Accumulate();
    }
    for (int i = 0; i < bundles_; ++i) Finish(BundleAt(i));
  }

 private:
  struct Bundle {
    int64_t head;
    int64_t first_query;
    int count;
    float* queries;  // [key_size, width].
    RunningSoftmax softmax;
  };

  // The keys that some query of a bundle needs, and those that the mask leaves alone for all.
  struct KeyRange {
    int64_t first;
    int64_t end;
    int64_t plain_first;
    int64_t plain_end;
  };

  struct Rows {
    Rows From(int64_t row) const { return {data + row * pitch, pitch}; }

    const float* data;
    int64_t pitch;
  };

  int64_t WindowStart(int64_t query) const {
    const int64_t window = call_.attention.window;
    return window > 0 ? query + offset_ - window + 1 : 0;
  }

  KeyRange RangeOf(const Bundle& bundle) const {
    const int64_t visible =
        std::clamp<int64_t>(bundle.first_query + bundle.count + offset_, 0, length_);
    if (!call_.spans) return {std::max<int64_t>(WindowStart(bundle.first_query), 0), visible, 0, 0};
    KeyRange range = {cut_.keys, 0, 0, cut_.keys};
    const int64_t stride = call_.spans->strides[3];
    for (int i = 0; i < bundle.count; ++i) {
      const auto* span =
          reinterpret_cast<const int32_t*>(Row(*call_.spans, bundle.head, bundle.first_query + i));
      const int64_t first = span[0];
      const int64_t end = span[stride];
      const bool is_plain = span[2 * stride] != 0;
      range = {std::min(range.first, first), std::max(range.end, end),
               std::max(range.plain_first, first), std::min(range.plain_end, is_plain ? end : 0)};
    }
    range.end = std::min(range.end, visible);
    return range;
  }

  void Accumulate() const {
    int64_t start = cut_.keys;
    int64_t end = 0;
    for (int i = 0; i < bundles_; ++i) {
      Start(BundleAt(i));
      start = std::min(start, ranges_[i].first);
      end = std::max(end, ranges_[i].end);
    }
    // Blocks and the keys that a bundle takes of them do not depend on the task's other bundles,
    // and so neither do its roundings.
    for (int64_t first = start / kBlockKeys * kBlockKeys; first < end; first += kBlockKeys) {
      const auto count = static_cast<int>(std::min<int64_t>(kBlockKeys, end - first));
      const Rows keys = Fetch(call_.keys, first, count, places_.keys, /*densely=*/false);
      const Rows values = FetchValues(first, count);
      for (int i = 0; i < bundles_; ++i) {
        const KeyRange& range = ranges_[i];
        const int64_t from = std::max(first, range.first);
        const int64_t to = std::min(first + count, range.end);
        if (from >= to) continue;
        const bool is_masked = call_.mask && (from < range.plain_first || to > range.plain_end);
        Attend(BundleAt(i), keys.From(from - first), values.From(from - first), from,
               static_cast<int>(to - from), is_masked);
      }
    }
  }

  bool HasHugeSums() const {
    const float* sums = Floats(places_.sums);
    float squares;
    loops_.dot_rows(sums, sums, 0, 1, bundles_ * cut_.width * cut_.value_size, &squares);
    return !std::isfinite(squares);
  }

  float* Floats(int64_t place) const { return reinterpret_cast<float*>(scratch_ + place); }

  std::byte* Row(const Strided& tensor, int64_t head, int64_t row) const {
    const Dims& strides = tensor.strides;
    return AddressOf(tensor, addresses_) +
           (batch_ * strides[0] + head * strides[1] + row * strides[2]) * SizeOf(tensor.dtype);
  }

  int32_t Read(const Strided& tensor) const {
    return reinterpret_cast<const int32_t*>(
        AddressOf(tensor, addresses_))[batch_ * tensor.strides[0]];
  }

  Bundle BundleAt(int64_t i) const {
    const int64_t number = first_bundle_ + i;
    const int64_t first = number % cut_.head_bundles * cut_.width;
    const int64_t count = std::min<int64_t>(cut_.width, cut_.queries - first);
    const int64_t lane = i * cut_.width;
    return {group_ * cut_.group_heads + number / cut_.head_bundles,
            first,
            static_cast<int>(count),
            Floats(places_.queries) + lane * cut_.key_size,
            {Floats(places_.highest) + lane, Floats(places_.totals) + lane,
             Floats(places_.sums) + lane * cut_.value_size, cut_.value_size}};
  }

  Rows Widen(const Strided& tensor, int64_t head, int64_t first, int count, int64_t place) const {
    const WidenFn widen = FindWiden(tensor.dtype);
    const int64_t size = tensor.dims[3];
    const int64_t pitch_bytes = tensor.strides[2] * SizeOf(tensor.dtype);
    const std::byte* from = Row(tensor, head, first);
    for (int i = 0; i < count; ++i) widen(from + i * pitch_bytes, Floats(place) + i * size, size);
    return {Floats(place), size};
  }

  // The same for keys or values, which may lie in pages.
  Rows WidenCached(const Strided& tensor, int64_t first, int count, int64_t place) const {
    if (!call_.table) return Widen(tensor, group_, first, count, place);
    const WidenFn widen = FindWiden(tensor.dtype);
    const Dims& strides = tensor.strides;
    const int64_t size = tensor.dims[3];
    const auto* pages = reinterpret_cast<const int32_t*>(AddressOf(*call_.table, addresses_)) +
                        batch_ * call_.table->strides[0];
    for (int64_t slot = first; slot < first + count;) {
      const int64_t page = pages[slot / tensor.dims[2] * call_.table->strides[1]];
      const int64_t within = slot % tensor.dims[2];
      const int64_t run =
          strides[2] == size ? std::min(tensor.dims[2] - within, first + count - slot) : 1;
      const int64_t offset = page * strides[0] + group_ * strides[1] + within * strides[2];
      widen(AddressOf(tensor, addresses_) + offset * SizeOf(tensor.dtype),
            Floats(place) + (slot - first) * size, run * size);
      slot += run;
    }
    return {Floats(place), size};
  }

  Rows Fetch(const Strided& tensor, int64_t first, int count, int64_t place, bool densely) const {
    if (tensor.dtype != DType::kF32 || call_.table ||
        (densely && tensor.strides[2] != tensor.dims[3])) {
      return WidenCached(tensor, first, count, place);
    }
    return {reinterpret_cast<const float*>(Row(tensor, group_, first)), tensor.strides[2]};
  }

  Rows FetchValues(int64_t first, int count) const {
    // The microkernel walks down the columns of values, where a long pitch would thrash.
    if (headroom_ == 1) return Fetch(call_.values, first, count, places_.values, cut_.width > 1);
    const Rows values = WidenCached(call_.values, first, count, places_.values);
    loops_.divide(Floats(places_.values), count * cut_.value_size, headroom_);
    return values;
  }

  static void Copy(const float* from, Strides from_strides, float* to, Strides to_strides,
                   int64_t height, int64_t width) {
    MovesOf(sizeof(float))
        .copy(reinterpret_cast<const std::byte*>(from), from_strides,
              reinterpret_cast<std::byte*>(to), to_strides, static_cast<int>(height),
              static_cast<int>(width));
  }

  void Start(const Bundle& bundle) const {
    const int width = cut_.width;
    if (bundle.count < width) std::fill_n(bundle.queries, cut_.key_size * width, 0.0f);
    const Rows rows =
        Widen(call_.queries, bundle.head, bundle.first_query, bundle.count, places_.rows);
    Copy(rows.data, {1, rows.pitch}, bundle.queries, {width, 1}, cut_.key_size, bundle.count);
    std::fill_n(bundle.softmax.highest, width, -kInfinity);
    std::fill_n(bundle.softmax.total, width, 0.0f);
    std::fill_n(bundle.softmax.values, cut_.value_size * width, 0.0f);
  }

  // Lays the mask out as the scores are, in lanes.
  const std::byte* FetchMask(const Bundle& bundle, int64_t first_key, int keys) const {
    const Strided& mask = *call_.mask;
    const int size = SizeOf(mask.dtype);
    std::byte* raw = scratch_ + places_.raw_mask;
    if (bundle.count < cut_.width) std::memset(raw, 0, int64_t{keys} * cut_.width * size);
    MovesOf(size).copy(
        Row(mask, bundle.head, bundle.first_query) + first_key * mask.strides[3] * size,
        {mask.strides[3], mask.strides[2]}, raw, {cut_.width, 1}, keys, bundle.count);
    if (mask.dtype == DType::kF32) return raw;
    const MapFn convert = mask.dtype == DType::kF64 ? FindConversion(DType::kF64, DType::kF32)
                                                    : FindUnpack(mask.dtype);
    const Operand operand = {raw, ptrdiff_t{kGranule} * size};
    convert(&operand, scratch_ + places_.mask, keys * cut_.width);
    return scratch_ + places_.mask;
  }

  // From products [keys, width] to scores.
  void Score(const Bundle& bundle, int64_t first_key, int keys, bool is_masked,
             float* scores) const {
    Scoring scoring = {static_cast<float>(call_.attention.scale),
                       static_cast<float>(call_.attention.softcap),
                       static_cast<float>(call_.attention.masked_score)};
    if (is_masked && call_.mask->dtype == DType::kBool) {
      scoring.kept = reinterpret_cast<const int32_t*>(FetchMask(bundle, first_key, keys));
    } else if (is_masked) {
      scoring.added = reinterpret_cast<const float*>(FetchMask(bundle, first_key, keys));
    }
    loops_.score(scoring, scores, keys * cut_.width);

    const int64_t last_for_all = bundle.first_query + offset_ - first_key;
    for (int64_t key = std::max<int64_t>(last_for_all + 1, 0); key < keys; ++key) {
      std::fill_n(scores + key * cut_.width, key - last_for_all, -kInfinity);
    }
    if (call_.attention.window == 0) return;
    for (int64_t key = 0; key < keys; ++key) {
      const int64_t seeing = first_key + key - WindowStart(bundle.first_query) + 1;
      if (seeing >= cut_.width) break;
      std::fill_n(scores + key * cut_.width + seeing, cut_.width - seeing, -kInfinity);
    }
  }

  void Attend(const Bundle& bundle, Rows keys, Rows values, int64_t first_key, int count,
              bool is_masked) const {
    const int width = cut_.width;
    float* scores = Floats(places_.scores);
    if (width == 1) {
      loops_.dot_rows(bundle.queries, keys.data, keys.pitch, count, cut_.key_size, scores);
      Score(bundle, first_key, count, is_masked, scores);
      loops_.weigh_along(scores, count, bundle.softmax);
      loops_.add_rows(scores, values.data, values.pitch, count, cut_.value_size,
                      bundle.softmax.values);
      return;
    }
    Multiply(keys.data, {keys.pitch, 1}, count, cut_.key_size, bundle.queries, scores,
             /*accumulate=*/false);
    Score(bundle, first_key, count, is_masked, scores);
    loops_.weigh_across(scores, count, width, bundle.softmax);
    Multiply(values.data, {1, values.pitch}, cut_.value_size, count, scores, bundle.softmax.values,
             /*accumulate=*/true);
  }

  // `out` and `panel` are dense, and a bundle wide.
  void Multiply(const float* matrix, Strides strides, int64_t height, int64_t depth,
                const float* panel, float* out, bool accumulate) const {
    const float* rows[Microkernel::kMaxRows];
    MicroGemm gemm = {.rows = rows,
                      .step = strides.x,
                      .depth = depth,
                      .panel = reinterpret_cast<const std::byte*>(panel),
                      .out_pitch = cut_.width,
                      .addend_pitch = cut_.width};
    ForEachMicroTile(static_cast<int>(height), [&](int64_t first, int count) {
      for (int i = 0; i < count; ++i) rows[i] = matrix + (first + i) * strides.y;
      gemm.out = out + first * cut_.width;
      if (accumulate) gemm.addend = gemm.out;
      multiply_(gemm, count);
    });
  }

  // Zeros, but NaN in each column that has a value which is not finite.
  const float* SumWithZeroWeights(float* sums) const {
    float* weights = Floats(places_.scores);
    std::fill_n(weights, kBlockKeys, 0.0f);
    std::fill_n(sums, cut_.value_size, 0.0f);
    for (int64_t first = 0; first < length_; first += kBlockKeys) {
      const auto count = static_cast<int>(std::min<int64_t>(kBlockKeys, length_ - first));
      const Rows values = Fetch(call_.values, first, count, places_.values, /*densely=*/false);
      loops_.add_rows(weights, values.data, values.pitch, count, cut_.value_size, sums);
    }
    return sums;
  }

  void Finish(const Bundle& bundle) const {
    using enum ir::Attention::ZeroRows;
    const int64_t size = cut_.value_size;
    const FinishFn store = FindFinish(call_.out.dtype, planner::Activation::kNone);
    float* row = Floats(places_.rows);
    Copy(bundle.softmax.values, {1, cut_.width}, row, {size, 1}, bundle.count, size);
    const float* unweighted = nullptr;
    for (int i = 0; i < bundle.count; ++i, row += size) {
      const float total = bundle.softmax.total[i];
      const auto zero_rows = call_.attention.zero_rows;
      if (zero_rows == kAll && (total == 0 || std::isnan(total))) {
        if (unweighted == nullptr) unweighted = SumWithZeroWeights(bundle.softmax.values);
        std::copy_n(unweighted, size, row);
      } else if (zero_rows == kFullyMasked && total == 0) {
        std::fill_n(row, size, 0.0f);
      } else {
        loops_.divide(row, size, total / headroom_);
      }
      store(row, nullptr, Row(call_.out, bundle.head, bundle.first_query + i), size);
    }
  }

  const AttentionCall& call_;
  const Division& cut_;
  const Places& places_;
  const backend::Addresses addresses_;
  std::byte* const scratch_;
  const AttentionLoops& loops_ = AttentionLoops::Get();
  const Microkernel& multiply_ = Microkernel::For(DType::kF32);

  int64_t batch_;
  int64_t group_;
  int64_t first_bundle_;
  int bundles_;
  int64_t length_;
  int64_t offset_;                             // Query i sees keys up to i + offset.
  float headroom_ = 1;                         // What the values are divided by.
  std::array<KeyRange, kTaskQueries> ranges_;  // By bundle.
};

class BlockedAttention final : public Call {
 public:
  BlockedAttention(const AttentionCall& call, base::ThreadPool& pool) : pool_(pool) {
    Divide(call);
    LayOutScratch();
    mutable_terms().engine =
        cut_.width > 1 ? "Highway, queries across lanes" : "Highway, query by query";
  }

  absl::StatusOr<BoundCall> Bind(const planner::LibraryCall& step) const override {
    return [this, &step](backend::Addresses addresses) {
      const auto run = [&](int64_t task, int thread) {
        AttentionTask(std::get<AttentionCall>(step.call), cut_, places_, addresses,
                      ScratchOf(step, addresses) + thread * thread_bytes_, task)
            .Run();
      };
      RunTasks(pool_, parallel_, tasks_, run);
      return absl::OkStatus();
    };
  }

 private:
  void Divide(const AttentionCall& call) {
    const Dims& dims = call.queries.dims;
    const int64_t groups = dims[0] * call.keys.dims[1];
    cut_ = {.heads = dims[1],
            .group_heads = dims[1] / call.keys.dims[1],
            .queries = dims[2],
            .keys = call.slots(),
            .key_size = dims[3],
            .value_size = call.values.dims[3]};
    const int threads =
        ThreadsFor(static_cast<double>(dims[0] * cut_.heads * cut_.queries) *
                       static_cast<double>(cut_.keys * (cut_.key_size + cut_.value_size)),
                   pool_);
    // One query alone runs at about a quarter of the rate of a full panel.
    const int panel = Microkernel::For(DType::kF32).width;
    cut_.width = 4 * cut_.queries > panel ? panel : 1;
    cut_.head_bundles = CeilDiv(cut_.queries, cut_.width);
    cut_.group_bundles = cut_.group_heads * cut_.head_bundles;
    cut_.task_bundles = std::clamp<int64_t>(cut_.group_bundles / CeilDiv(threads, groups), 1,
                                            kTaskQueries / cut_.width);
    tasks_ = groups * cut_.group_tasks();
    parallel_ = threads > 1;
  }

  void LayOutScratch() {
    const auto floats = [&](int64_t count) { return Reserve(count * SizeOf(DType::kF32)); };
    const int64_t lanes = cut_.task_bundles * cut_.width;
    const int64_t scores = int64_t{kBlockKeys} * cut_.width;
    const int64_t block_keys = std::min<int64_t>(kBlockKeys, cut_.keys);
    places_ = {.queries = floats(lanes * cut_.key_size),
               .highest = floats(lanes),
               .totals = floats(lanes),
               .sums = floats(lanes * cut_.value_size),
               .keys = floats(block_keys * cut_.key_size),
               .values = floats(block_keys * cut_.value_size),
               .scores = floats(scores),
               .raw_mask = Reserve(scores * SizeOf(DType::kF64)),
               .mask = floats(scores),
               .rows = floats(cut_.width * std::max(cut_.key_size, cut_.value_size))};
    thread_bytes_ = terms().scratch_bytes;
    if (parallel_) mutable_terms().scratch_bytes *= pool_.threads();
  }

  base::ThreadPool& pool_;
  Division cut_ = {};
  Places places_ = {};
  int64_t tasks_ = 0;
  bool parallel_ = false;
  int64_t thread_bytes_ = 0;
};

}  // namespace

CallOr PrepareAttention(const AttentionCall& call, base::ThreadPool& pool) {
  constexpr int64_t kMaxHeadSize = 1 << 14;
  if (std::max(call.keys.dims[3], call.values.dims[3]) > kMaxHeadSize) {
    return absl::UnimplementedError("a block of such long heads would not stay in any cache");
  }
  return std::make_shared<BlockedAttention>(call, pool);
}

}  // namespace fusegraph::cpu

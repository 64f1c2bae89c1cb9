#include "fusegraph/backend/cpu/contraction/grouped_conv.h"

#include <algorithm>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/contraction/grouped_loops.h"
#include "fusegraph/backend/cpu/contraction/onednn_call.h"
#include "fusegraph/backend/cpu/simd/runs.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cpu {
namespace {

// A unit's sums wait for the epilogue in the L1 cache.
constexpr int64_t kSumsPerUnit = 4096;

constexpr int kStretchesPerThread = 8;

GroupedRow GeometryOf(const planner::ConvCall& call) {
  return {.length = call.x.dims.back(),
          .start = -call.conv.padding.back(),
          .stride = call.out.dims.back() > 1 ? call.conv.strides.back() : 1,
          .dilation = call.filters.dims.back() > 1 ? call.conv.dilations.back() : 1,
          .taps = call.filters.dims.back(),
          .outputs = call.out.dims.back(),
          .channels = call.out.dims[1],
          .group_channels = call.filters.dims[1],
          .all_taps = ir::NumElements(absl::MakeSpan(call.filters.dims).subspan(2))};
}

// A *unit* is some pixels of one output row, with all their channels.
class GroupedConv final : public Call {
 public:
  GroupedConv(const planner::ConvCall& call, GroupedLoop loop, base::ThreadPool& pool)
      : loop_(loop),
        pool_(pool),
        dtype_(call.x.dtype),
        finish_(FindFinish(call.out.dtype, call.epilogue.activation)),
        row_(GeometryOf(call)),
        unit_pixels_(ir::RoundUp(ir::CeilDiv(kSumsPerUnit, row_.channels), GroupedLoop::kPixels)),
        units_per_row_(ir::CeilDiv(row_.outputs, unit_pixels_)) {
    const int64_t elements = ir::NumElements(call.out.dims);
    units_ = elements / row_.channels / row_.outputs * units_per_row_;
    // With so little reuse, a multiply-add takes about twice as long as a GEMM's.
    threads_ = ThreadsFor(2 * static_cast<double>(elements) * static_cast<double>(depth()), pool);

    constexpr int64_t kFloat = sizeof(float);
    mutable_terms().engine = "Highway, direct";
    mutable_terms().packed_bytes = ir::RoundUp(row_.channels, loop_.block) * depth() * kFloat;
    mutable_terms().form = absl::StrCat("blocks of ", loop_.block, " from ", row_.channels, " x ",
                                        depth(), " of ", dtype_);
    bias_at_ = Reserve(row_.channels * kFloat);
    sums_at_ = Reserve(sums_per_thread() * kFloat * (threads_ > 1 ? pool.threads() : 1));
  }

  absl::Status Pack(const void* weights, void* packed) const override {
    const WidenFn widen = FindWiden(dtype_);
    std::vector<float> filter(depth());
    for (int64_t block = 0; block < row_.channels; block += loop_.block) {
      for (int lane = 0; lane < loop_.block; ++lane) {
        const int64_t channel = std::min(block, row_.channels - loop_.block) + lane;
        widen(static_cast<const std::byte*>(weights) + channel * depth() * SizeOf(dtype_),
              filter.data(), depth());
        float* to = static_cast<float*>(packed) + block * depth() + lane;
        for (int64_t k = 0; k < depth(); ++k) to[k * loop_.block] = filter[k];
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BoundCall> Bind(const planner::LibraryCall& step) const override {
    return [this, &step](backend::Addresses addresses) {
      const auto& call = std::get<planner::ConvCall>(step.call);
      std::byte* scratch = ScratchOf(step, addresses);
      GroupedRow whole = row_;
      whole.filters = reinterpret_cast<const float*>(AddressOf(call.filters, addresses));
      if (const auto& given = call.epilogue.bias) {
        auto* bias = reinterpret_cast<float*>(scratch + bias_at_);
        FindWiden(given->dtype)(AddressOf(*given, addresses), bias, row_.channels);
        whole.bias = bias;
      }
      const int64_t tasks =
          threads_ > 1 ? std::min<int64_t>(units_, threads_ * kStretchesPerThread) : 1;
      RunTasks(pool_, threads_ > 1, tasks, [&](int64_t task, int thread) {
        GroupedRow row = whole;
        row.sums = reinterpret_cast<float*>(scratch + sums_at_) + thread * sums_per_thread();
        for (int64_t unit = units_ * task / tasks; unit < units_ * (task + 1) / tasks; ++unit) {
          Run(call, addresses, row, unit);
        }
      });
      return absl::OkStatus();
    };
  }

 private:
  using Lines = absl::InlinedVector<GroupedRow::Line, 16>;

  int64_t depth() const { return row_.all_taps * row_.group_channels; }
  int64_t sums_per_thread() const {
    return ir::RoundUp(std::min(unit_pixels_, row_.outputs) * row_.channels, loop_.block);
  }

  // The lines of the input that output row `number` reads.
  Lines LinesOf(const planner::ConvCall& call, const std::byte* x, int64_t number) const {
    const int size = SizeOf(dtype_);
    Lines lines = {{x, 0}};
    int64_t tap_pitch = row_.taps * row_.group_channels;
    for (size_t axis = call.x.dims.size() - 2; axis >= 2; --axis) {
      const int64_t start =
          number % call.out.dims[axis] * call.conv.strides[axis - 2] - call.conv.padding[axis - 2];
      number /= call.out.dims[axis];
      Lines more;
      for (int64_t tap = 0; tap < call.filters.dims[axis]; ++tap) {
        const int64_t at = start + tap * call.conv.dilations[axis - 2];
        if (at < 0 || at >= call.x.dims[axis]) continue;
        for (const auto& [pixels, first_weight] : lines) {
          more.push_back(
              {pixels + at * call.x.strides[axis] * size, first_weight + tap * tap_pitch});
        }
      }
      lines = std::move(more);
      tap_pitch *= call.filters.dims[axis];
    }
    for (GroupedRow::Line& line : lines) line.pixels += number * call.x.strides[0] * size;
    return lines;
  }

  void Run(const planner::ConvCall& call, backend::Addresses addresses, GroupedRow row,
           int64_t unit) const {
    const int64_t number = unit / units_per_row_;
    const int64_t first = unit % units_per_row_ * unit_pixels_;
    const Lines lines = LinesOf(call, AddressOf(call.x, addresses), number);
    row.lines = lines;
    row.fresh_lines = std::min<size_t>(lines.size(), call.conv.strides.front());
    row.start += first * row.stride;
    row.outputs = std::min(unit_pixels_, row.outputs - first);

    const int64_t at = (number * row_.outputs + first) * row.channels * SizeOf(call.out.dtype);
    std::byte* out = AddressOf(call.out, addresses) + at;
    // Stores that miss the cache then overlap with the sums.
    const bool direct = call.out.dtype == DType::kF32;
    if (direct) row.sums = reinterpret_cast<float*>(out);
    loop_.run(row);

    const auto& residual = call.epilogue.residual;
    if (direct && !residual && call.epilogue.activation == planner::Activation::kNone) return;
    finish_(row.sums, residual ? AddressOf(*residual, addresses) + at : nullptr, out,
            row.outputs * row.channels);
  }

  const GroupedLoop loop_;
  base::ThreadPool& pool_;
  const DType dtype_;
  const FinishFn finish_;
  const GroupedRow row_;  // A whole one, with no addresses.
  const int64_t unit_pixels_;
  const int64_t units_per_row_;
  int64_t units_ = 0;
  int threads_ = 1;

  // Offsets in the scratch memory.
  int64_t bias_at_ = 0;
  int64_t sums_at_ = 0;
};

// Than our loops for any window. On an AMD EPYC with AVX-512, its depthwise kernels and its 16-bit
// ones for groups of 8 take two thirds of our time. Its others take from 1.2 to over 40 times ours.
bool OneDnnIsFaster(const planner::ConvCall& call, base::ThreadPool& pool) {
  const int64_t group_channels = call.filters.dims[1];
  if (group_channels > 1) {
    return group_channels >= 8 && OneDnnMultipliesIn16Bits(call.x.dtype) &&
           PrepareOneDnn(call, /*pack=*/true, pool).ok();
  }
  const CallOr theirs = PrepareOneDnn(call, /*pack=*/true, pool);
  return theirs.ok() && absl::StrContains((*theirs)->terms().engine, "dw");
}

}  // namespace

CallOr PrepareGroupedConv(const planner::ConvCall& call, base::ThreadPool& pool) {
  const GroupedLoop loop = GroupedLoop::For(call.x.dtype, GeometryOf(call));
  if (!call.channels_last || call.x.dims[1] != call.out.dims[1] || loop.run == nullptr) {
    return absl::UnimplementedError("its groups do not lie side by side in vectors");
  }
  if (!loop.slides && OneDnnIsFaster(call, pool)) {
    return absl::UnimplementedError("oneDNN is faster");
  }
  return std::make_shared<GroupedConv>(call, loop, pool);
}

}  // namespace fusegraph::cpu

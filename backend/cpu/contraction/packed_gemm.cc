#include "fusegraph/backend/cpu/contraction/packed_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/contraction/microkernel.h"
#include "fusegraph/backend/cpu/contraction/windows.h"
#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/simd/prefetcher.h"
#include "fusegraph/backend/cpu/simd/runs.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cpu {
namespace {

using ir::CeilDiv;
using planner::Activation;

// A block of rows, a block of weights and the next one share an L2 cache of 512 KiB.
constexpr int64_t kWeightBlockBytes = 64 << 10;
constexpr int64_t kRowBlockBytes = 128 << 10;
constexpr int64_t kLeastBlockRows = 64;
constexpr int64_t kMostBlockRows = 252;
constexpr int64_t kMostBlockColumns = 256;

constexpr int kUnitsPerThread = 6;
constexpr int64_t kStagedFloatsPerTask = 16 << 10;

// So many matrices of `rows` x `columns`, each the product with the same weights.
struct GemmShape {
  int64_t batches = 1;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  DType weight_dtype;
  Strides weight_strides;  // Along the depth, and along the columns.
  DType out_dtype;
  int64_t out_pitch;
  int64_t residual_pitch;
  Activation activation;
};

// A stretch of the depth whose weights fit in a block: whole segments, or a part of one.
struct Pass {
  int64_t depth() const { return std::ssize(segments) * length; }

  int64_t first;
  std::vector<int64_t> segments;
  int64_t length;
};

std::vector<Pass> CutDepth(const Windows& windows, int64_t most) {
  const absl::Span<const int64_t> segments = windows.segments();
  const int64_t length = windows.segment_length();
  const int64_t together = std::max<int64_t>(most / length, 1);
  const int64_t part = CeilDiv(length, CeilDiv(length, most));
  std::vector<Pass> passes;
  for (int64_t segment = 0; segment < std::ssize(segments); segment += together) {
    for (int64_t at = 0; at < length; at += part) {
      Pass& pass = passes.emplace_back(segment * length + at);
      for (const int64_t offset : segments.subspan(segment, together)) {
        pass.segments.push_back(offset + at);
      }
      pass.length = std::min(part, length - at);
    }
  }
  return passes;
}

// A *unit* is a block of rows times a group of panels, and is one task. Neighbouring units have the
// same rows, and weights that follow each other in memory.
class PackedGemm final : public Call {
 public:
  PackedGemm(const GemmShape& shape, Windows windows, base::ThreadPool& pool)
      : shape_(shape), windows_(std::move(windows)), pool_(pool) {
    Divide();
    mutable_terms().engine = absl::StrCat("Highway, panels of ", width_);
    mutable_terms().packed_bytes = panels_ * shape_.depth * line_bytes_;
    mutable_terms().form =
        absl::StrCat("panels of ", width_, " from ", shape_.depth, " x ", shape_.columns, " of ",
                     SizeOf(shape_.weight_dtype), " bytes, strides ", shape_.weight_strides.y, ", ",
                     shape_.weight_strides.x);
    constexpr int64_t kFloat = sizeof(float);
    staged_at_ = Reserve(staged_pixels_ * windows_.channels() * kFloat);
    bias_at_ = Reserve(panels_ * width_ * kFloat);
    sums_at_ =
        Reserve(block_rows_ * group_panels_ * width_ * kFloat * (parallel_ ? pool_.threads() : 1));
  }

  absl::Status Pack(const void* weights, void* packed) const override {
    constexpr int64_t kLines = 256;
    const int size = SizeOf(shape_.weight_dtype);
    const Strides strides = shape_.weight_strides;
    pool_.ParallelFor(panels_, [&](int64_t panel, int) {
      const auto* from = static_cast<const std::byte*>(weights) + panel * width_ * strides.x * size;
      std::byte* to = static_cast<std::byte*>(packed) + panel * shape_.depth * line_bytes_;
      const auto columns = static_cast<int>(std::min(width_, shape_.columns - panel * width_));
      if (columns < width_) std::memset(to, 0, shape_.depth * line_bytes_);
      for (int64_t k = 0; k < shape_.depth; k += kLines) {
        MovesOf(size).copy(from + k * strides.y * size, strides, to + k * line_bytes_, {width_, 1},
                           static_cast<int>(std::min(kLines, shape_.depth - k)), columns);
      }
    });
    return absl::OkStatus();
  }

  absl::StatusOr<BoundCall> Bind(const planner::LibraryCall& step) const override {
    return [this, &step](backend::Addresses addresses) {
      const ContractionTensors tensors = TensorsOf(step);
      std::byte* scratch = ScratchOf(step, addresses);
      const Launch launch = {tensors,
                             addresses,
                             Stage(AddressOf(tensors.source, addresses), scratch),
                             AddressOf(tensors.weights, addresses),
                             WidenBias(tensors.epilogue, addresses, scratch),
                             reinterpret_cast<float*>(scratch + sums_at_)};
      RunTasks(pool_, parallel_, shape_.batches * row_blocks_ * groups_,
               [&](int64_t unit, int thread) { Run(launch, unit, thread); });
      return absl::OkStatus();
    };
  }

 private:
  struct Launch {
    const ContractionTensors& tensors;
    backend::Addresses addresses;
    const float* source;
    const std::byte* weights;
    const float* bias;
    float* sums;
  };

  // Where the microkernel leaves a unit's sums, and what of the epilogue it does.
  struct Destination {
    float* sums;
    int64_t pitch;
    const float* residual = nullptr;
    bool relu = false;
  };

  void Divide() {
    const int64_t block_depth = kWeightBlockBytes / line_bytes_;
    passes_ = CutDepth(windows_, block_depth);
    const int64_t fitting = kRowBlockBytes / (windows_.floats_per_row() * SizeOf(DType::kF32));
    row_blocks_ = CeilDiv(shape_.rows, std::clamp(fitting, kLeastBlockRows, kMostBlockRows));

    // Reading a weight from memory takes as long as several rows' use of it.
    constexpr int64_t kRowsPerRead = 4;
    const int threads =
        ThreadsFor(static_cast<double>(shape_.batches * shape_.rows + kRowsPerRead) *
                       static_cast<double>(shape_.columns * shape_.depth),
                   pool_);
    parallel_ = threads > 1;
    const int64_t wanted =
        parallel_ ? CeilDiv(int64_t{threads} * kUnitsPerThread, shape_.batches) : 1;
    if (shape_.rows == 1) {
      group_panels_ = Microkernel::kLoneRowPanels;
    } else {
      const int64_t most = std::min(block_depth / shape_.depth, kMostBlockColumns / width_);
      const int64_t fine = std::max<int64_t>(std::min(panels_ * row_blocks_ / wanted, most), 1);
      group_panels_ = CeilDiv(panels_, CeilDiv(panels_, fine));
    }
    groups_ = CeilDiv(panels_, group_panels_);
    row_blocks_ = std::max(
        row_blocks_, std::min(CeilDiv(wanted, groups_), shape_.rows / (2 * Microkernel::kMaxRows)));
    block_rows_ = CeilDiv(shape_.rows, row_blocks_);
  }

  const float* Stage(const std::byte* source, std::byte* scratch) const {
    if (staged_pixels_ == 0) return reinterpret_cast<const float*>(source);
    auto* staged = reinterpret_cast<float*>(scratch + staged_at_);
    const int64_t share = CeilDiv(kStagedFloatsPerTask, windows_.channels());
    RunTasks(pool_, parallel_, CeilDiv(staged_pixels_, share), [&](int64_t task, int) {
      windows_.Stage(source, task * share, std::min((task + 1) * share, staged_pixels_), staged);
    });
    return staged;
  }

  // As f32, in whole panels.
  const float* WidenBias(const planner::Epilogue& epilogue, backend::Addresses addresses,
                         std::byte* scratch) const {
    if (!epilogue.bias) return nullptr;
    auto* bias = reinterpret_cast<float*>(scratch + bias_at_);
    FindWiden(epilogue.bias->dtype)(AddressOf(*epilogue.bias, addresses), bias, shape_.columns);
    std::fill(bias + shape_.columns, bias + panels_ * width_, 0.0f);
    return bias;
  }

  void Run(const Launch& launch, int64_t unit, int thread) const {
    const int64_t batch = unit / groups_ / row_blocks_;
    const int64_t block = unit / groups_ % row_blocks_;
    const int64_t first_row = shape_.rows * block / row_blocks_;
    const int64_t rows = shape_.rows * (block + 1) / row_blocks_ - first_row;
    const int64_t first_panel = unit % groups_ * group_panels_;
    const int64_t panels = std::min(group_panels_, panels_ - first_panel);
    const int64_t columns = std::min(panels * width_, shape_.columns - first_panel * width_);

    const int size = SizeOf(shape_.out_dtype);
    const auto corner = [&](const planner::Strided& tensor, int64_t pitch) {
      return MatrixOf(tensor, batch, launch.addresses) +
             (first_row * pitch + first_panel * width_) * size;
    };
    const auto& added = launch.tensors.epilogue.residual;
    const std::byte* residual = added ? corner(*added, shape_.residual_pitch) : nullptr;
    std::byte* out = corner(launch.tensors.out, shape_.out_pitch);

    const bool direct = shape_.out_dtype == DType::kF32 && columns == panels * width_;
    const Destination to =
        direct ? Destination{reinterpret_cast<float*>(out), shape_.out_pitch,
                             reinterpret_cast<const float*>(residual),
                             shape_.activation == Activation::kRelu}
               : Destination{launch.sums + thread * block_rows_ * group_panels_ * width_,
                             panels * width_};
    std::array<const float*, kMostBlockRows> starts;
    const auto block_starts = absl::MakeSpan(starts).first(rows);
    windows_.Locate(launch.source, batch * shape_.rows + first_row, block_starts);
    const bool finishes = !direct || !(to.relu || shape_.activation == Activation::kNone);
    for (const Pass& pass : passes_) {
      Multiply(launch, pass, block_starts, first_panel, panels, to, [&](int64_t first, int count) {
        if (!finishes || &pass != &passes_.back()) return;
        for (int64_t row = first; row < first + count; ++row) {
          finish_(to.sums + row * to.pitch,
                  added && !direct ? residual + row * shape_.residual_pitch * size : nullptr,
                  out + row * shape_.out_pitch * size, columns);
        }
      });
    }
  }

  // Calls `done(first, count)` for each few rows, while their sums are still in the L1 cache.
  void Multiply(const Launch& launch, const Pass& pass, absl::Span<const float* const> starts,
                int64_t first_panel, int64_t panels, const Destination& to,
                const auto& done) const {
    const bool first_pass = &pass == &passes_.front();
    const std::byte* block =
        launch.weights + (first_panel * shape_.depth + pass.first) * line_bytes_;

    // The micro-tiles share the fetching of the next block.
    const int64_t tiles = CeilDiv(std::ssize(starts), Microkernel::kMaxRows);
    const int64_t step =
        std::min<int64_t>(CeilDiv(Microkernel::kPrefetchDepth * line_bytes_, tiles), kCacheLine);
    const int64_t steps = std::ssize(pass.segments) * (pass.length / Microkernel::kPrefetchDepth);
    MicroGemm gemm = {.segments = pass.segments,
                      .depth = pass.length,
                      .panel_pitch = shape_.depth * width_,
                      .out_pitch = to.pitch,
                      .addend_pitch = first_pass ? shape_.residual_pitch : to.pitch,
                      .relu = to.relu && &pass == &passes_.back(),
                      .ahead = block + panels * pass.depth() * line_bytes_,
                      .ahead_step = step};
    // Rows come from afar for the first group. Short ones end before the processor notices them.
    const bool fetches_rows = first_panel == 0 && panels > 1 && windows_.segments().size() == 1;
    const float* addend = first_pass ? to.residual : to.sums;
    const float* bias = first_pass ? launch.bias : nullptr;
    const auto aim = [&](int64_t row, int64_t panel) {
      const int64_t column = panel * width_;
      gemm.rows = &starts[row];
      gemm.panel = block + panel * shape_.depth * line_bytes_;
      gemm.out = to.sums + row * to.pitch + column;
      if (bias != nullptr) gemm.bias = bias + first_panel * width_ + column;
      if (addend != nullptr) gemm.addend = addend + row * gemm.addend_pitch + column;
    };
    if (starts.size() == 1 && panels == Microkernel::kLoneRowPanels) {
      aim(0, 0);
      multiply_.lone_row(gemm);
      return done(0, 1);
    }
    ForEachMicroTile(static_cast<int>(starts.size()), [&](int64_t row, int count) {
      for (int64_t panel = 0; panel < panels; ++panel) {
        if (fetches_rows) PrefetchRows(starts.subspan(row + count), panel, panels);
        aim(row, panel);
        multiply_(gemm, count);
        gemm.ahead += steps * step;
      }
      done(row, count);
    });
  }

  // Asks for one of so many parts of the next micro-tile's rows.
  void PrefetchRows(absl::Span<const float* const> starts, int64_t part, int64_t parts) const {
    constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
    for (const float* start : starts.subspan(0, Microkernel::kMaxRows)) {
      for (int64_t k = part * kLineFloats; k < shape_.depth; k += parts * kLineFloats) {
        __builtin_prefetch(start + k, /*rw=*/0, /*locality=*/2);
      }
    }
  }

  const GemmShape shape_;
  const Windows windows_;
  base::ThreadPool& pool_;
  const Microkernel& multiply_ = Microkernel::For(shape_.weight_dtype, shape_.columns);
  const FinishFn finish_ = FindFinish(shape_.out_dtype, shape_.activation);
  const int64_t width_ = multiply_.width;
  const int64_t line_bytes_ = width_ * SizeOf(shape_.weight_dtype);  // Of a panel, at one depth.
  const int64_t panels_ = CeilDiv(shape_.columns, width_);
  const int64_t staged_pixels_ = static_cast<int64_t>(windows_.staged_pixels());

  std::vector<Pass> passes_;
  int64_t group_panels_ = 1;
  int64_t groups_ = 1;
  int64_t row_blocks_ = 1;
  int64_t block_rows_ = 1;  // The most in one.
  bool parallel_ = false;

  // Offsets in the scratch memory.
  int64_t staged_at_ = 0;
  int64_t bias_at_ = 0;
  int64_t sums_at_ = 0;
};

CallOr Prepare(const GemmShape& shape, Windows windows, const planner::Strided& source,
               base::ThreadPool& pool) {
  if (2 * shape.columns < Microkernel::For(shape.weight_dtype, shape.columns).width) {
    return absl::UnimplementedError("its panel is mostly empty");
  }
  if (windows.staged_pixels() > 0 &&
      2 * shape.columns <= Microkernel::For(shape.weight_dtype).width) {
    return absl::UnimplementedError("it has too few columns to repay staging");
  }
  constexpr double kMostGrowth = 16;
  if (windows.staged_pixels() * static_cast<double>(windows.channels()) >
      kMostGrowth * static_cast<double>(ir::NumElements(source.dims))) {
    return absl::UnimplementedError("its input is nearly all padding");
  }
  return std::make_shared<PackedGemm>(shape, std::move(windows), pool);
}

}  // namespace

CallOr PreparePackedGemm(const planner::MatmulCall& call, base::ThreadPool& pool) {
  const size_t y = call.a.dims.size() - 2;
  const size_t x = y + 1;
  if (call.a.strides[x] != 1 && call.a.dims[x] != 1) {
    return absl::UnimplementedError("its left operand is transposed");
  }
  const auto& residual = call.epilogue.residual;
  return Prepare({.batches = ir::NumElements(absl::MakeSpan(call.out.dims).first(y)),
                  .rows = call.out.dims[y],
                  .columns = call.out.dims[x],
                  .depth = call.a.dims[x],
                  .weight_dtype = call.b.dtype,
                  .weight_strides = {call.b.strides[y], call.b.strides[x]},
                  .out_dtype = call.out.dtype,
                  .out_pitch = call.out.strides[y],
                  .residual_pitch = residual ? residual->strides[y] : 0,
                  .activation = call.epilogue.activation},
                 Windows(call), call.a, pool);
}

CallOr PreparePackedGemm(const planner::ConvCall& call, base::ThreadPool& pool) {
  if (!call.channels_last || call.conv.groups != 1) {
    return absl::UnimplementedError("its windows are not runs of memory");
  }
  const int64_t columns = call.out.dims[1];
  const int64_t depth = ir::NumElements(call.filters.dims) / columns;
  return Prepare({.rows = ir::NumElements(call.out.dims) / columns,
                  .columns = columns,
                  .depth = depth,
                  .weight_dtype = call.filters.dtype,
                  .weight_strides = {1, depth},
                  .out_dtype = call.out.dtype,
                  .out_pitch = columns,
                  .residual_pitch = columns,
                  .activation = call.epilogue.activation},
                 Windows(call), call.x, pool);
}

}  // namespace fusegraph::cpu

#include "fusegraph/backend/cpu/contraction/decoding_gemm.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "fusegraph/backend/cpu/contraction/attention_loops.h"
#include "fusegraph/backend/cpu/contraction/decoding_loops.h"
#include "fusegraph/backend/cpu/contraction/microkernel.h"
#include "fusegraph/backend/cpu/simd/runs.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cpu {
namespace {

using ir::CeilDiv;
using planner::MatmulCall;
using planner::Strided;

// Up to so many rows each take a dot product with a row of weights. More lie side by side in
// panels, as the microkernel's wide operand, and the weights are its rows.
constexpr int64_t kMostDottedRows = 8;

constexpr int64_t kMostRowsOfBlock = 256;
constexpr int64_t kPassDepth = 128;  // A panel of so much fills most of the L1 cache.
constexpr int64_t kPanelTaskColumns = 96;
constexpr int64_t kDottedTaskBytes = 256 << 10;

// A task is a block of rows times some columns.
class DecodingGemm final : public Call {
 public:
  DecodingGemm(const MatmulCall& call, base::ThreadPool& pool)
      : pool_(pool),
        loops_(DecodingLoops::For(*call.decoding)),
        rows_(call.a.dims[1]),
        columns_(call.out.dims[2]),
        depth_(call.a.dims[2]),
        groups_(call.decoding->scales ? call.decoding->scales->dims[2] : 0),
        block_rows_(call.decoding->experts ? call.decoding->linear.expert_rows
                                           : CeilDiv(rows_, CeilDiv(rows_, kMostRowsOfBlock))),
        multiply_(Microkernel::For(DType::kF32, block_rows_)),
        lanes_(uses_panels() ? ir::RoundUp(block_rows_, multiply_.width) : block_rows_),
        rounds_(ir::IsHalf(call.a.dtype) && call.decoding->codes != call.a.dtype) {
    const int threads =
        ThreadsFor(ir::Real(rows_ + 3) * ir::Real(columns_) * ir::Real(depth_), pool);
    parallel_ = threads > 1;
    const int64_t most = uses_panels()
                             ? kPanelTaskColumns
                             : CeilDiv(kDottedTaskBytes, call.b.dims[2] * SizeOf(call.b.dtype));
    const int64_t tasks =
        ir::RoundUp(CeilDiv(columns_, most), CeilDiv(threads, CeilDiv(rows_, block_rows_)));
    task_columns_ = std::min(ir::RoundUp(CeilDiv(columns_, tasks), 4), columns_);
    LayOutScratch();
    mutable_terms().engine =
        uses_panels() ? "Highway, decoding into panels" : "Highway, decoding row by row";
  }

  absl::StatusOr<BoundCall> Bind(const planner::LibraryCall& step) const override {
    return [this, &step](backend::Addresses addresses) {
      Run({std::get<MatmulCall>(step.call), addresses, ScratchOf(step, addresses)});
      return absl::OkStatus();
    };
  }

 private:
  struct Launch {
    std::byte* At(const Strided& tensor, int64_t matrix, int64_t row) const {
      return AddressOf(tensor, addresses) +
             (matrix * tensor.strides[0] + row * tensor.strides[1]) * SizeOf(tensor.dtype);
    }
    int32_t Expert(int64_t block) const {
      return reinterpret_cast<const int32_t*>(AddressOf(*call.decoding->experts, addresses))[block];
    }
    float* Floats(int64_t offset) const { return reinterpret_cast<float*>(scratch + offset); }

    const MatmulCall& call;
    backend::Addresses addresses;
    std::byte* scratch;
  };

  // Offsets in a thread's scratch memory.
  struct Places {
    int64_t scales, zero_points, weights, halves, sums, row;
  };

  struct Task {
    int64_t block;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    Launch own;  // With the thread's scratch memory.
  };

  bool uses_panels() const { return block_rows_ > kMostDottedRows; }

  void LayOutScratch() {
    const auto floats = [&](int64_t count) { return Reserve(count * SizeOf(DType::kF32)); };
    const int64_t decoded = std::max(depth_, uses_panels() ? task_columns_ * kPassDepth : 0);
    places_ = {.scales = floats(task_columns_ * groups_),
               .zero_points = floats(task_columns_ * groups_),
               .weights = floats(decoded),
               .halves = Reserve(rounds_ ? 2 * depth_ : 0),
               .sums = floats(task_columns_ * lanes_),
               .row = floats(2 * task_columns_)};
    thread_bytes_ = terms().scratch_bytes;
    if (parallel_) mutable_terms().scratch_bytes *= pool_.threads();
    staged_at_ = floats(CeilDiv(rows_, block_rows_) * lanes_ * depth_);
  }

  void Run(const Launch& launch) const {
    const int64_t all_blocks = CeilDiv(rows_, block_rows_);
    const int64_t blocks = launch.call.decoding->experts ? launch.Expert(all_blocks) : all_blocks;
    const auto own = [&](int thread) {
      return Launch{launch.call, launch.addresses, launch.scratch + thread * thread_bytes_};
    };
    const auto staged = [&](int64_t block) {
      return launch.Floats(staged_at_) + block * lanes_ * depth_;
    };
    const auto rows_of = [&](int64_t block) {
      return std::min(block_rows_, rows_ - block * block_rows_);
    };

    const int64_t width = uses_panels() ? multiply_.width : lanes_;
    const int64_t panels = lanes_ / width;
    RunTasks(pool_, parallel_ && uses_panels(), blocks * panels, [&](int64_t task, int thread) {
      const int64_t block = task / panels;
      const int64_t first = task % panels * width;
      Stage(own(thread), block * block_rows_ + first,
            std::clamp<int64_t>(rows_of(block) - first, 0, width), staged(block) + first * depth_);
    });

    const int64_t across = CeilDiv(columns_, task_columns_);
    RunTasks(pool_, parallel_, blocks * across, [&](int64_t number, int thread) {
      const int64_t block = number / across;
      const int64_t first = number % across * task_columns_;
      const Task task = {block, rows_of(block), first, std::min(task_columns_, columns_ - first),
                         own(thread)};
      uses_panels() ? MultiplyPanels(task, staged(block)) : Dot(task, staged(block));
      Finish(task);
    });
  }

  // As f32 in the weights' order: row by row, or else as one panel.
  void Stage(const Launch& own, int64_t first, int64_t count, float* to) const {
    const int width = multiply_.width;
    if (uses_panels() && count < width) std::fill_n(to, depth_ * width, 0.0f);
    for (int64_t i = 0; i < count; ++i) {
      float* row = uses_panels() ? own.Floats(places_.weights) : to + i * depth_;
      FindWiden(own.call.a.dtype)(own.At(own.call.a, 0, first + i), row, depth_);
      loops_.arrange(row, depth_);
      for (int64_t k = 0; uses_panels() && k < depth_; ++k) to[k * width + i] = row[k];
    }
  }

  CodedRows WeightsOf(const Task& task) const {
    static constexpr float kUnscaled = 1;
    const auto& [linear, codes, scales, zero_points, experts] = *task.own.call.decoding;
    const int64_t matrix = experts ? task.own.Expert(task.block) : 0;
    const auto widened = [&](const Strided& tensor, int64_t place) {
      FindWiden(tensor.dtype)(task.own.At(tensor, matrix, task.first_column),
                              task.own.Floats(place), task.columns * groups_);
      return task.own.Floats(place);
    };
    const Strided& b = task.own.call.b;
    return {.codes = task.own.At(b, matrix, task.first_column),
            .pitch = b.strides[1] * SizeOf(codes),
            .scales = scales ? widened(*scales, places_.scales) : &kUnscaled,
            .zero_points = zero_points ? widened(*zero_points, places_.zero_points) : nullptr,
            .scale_pitch = groups_,
            .group = scales ? linear.group : depth_,
            .zero_point = static_cast<float>(linear.zero_point),
            .flip = linear.flip};
  }

  void Decode(const Task& task, const CodedRows& weights, int64_t column, int64_t first,
              int64_t count, float* to) const {
    loops_.decode(weights, column, first, count, to);
    if (!rounds_) return;
    const DType dtype = task.own.call.a.dtype;
    std::byte* halves = task.own.scratch + places_.halves;
    FindFinish(dtype, planner::Activation::kNone)(to, nullptr, halves, count);
    FindWiden(dtype)(halves, to, count);
  }

  // Both leave the sums column by column, each in `lanes_`.
  void Dot(const Task& task, const float* rows) const {
    const CodedRows weights = WeightsOf(task);
    float* sums = task.own.Floats(places_.sums);
    if (lanes_ == 1 && !rounds_) return loops_.dot_rows(weights, task.columns, rows, depth_, sums);
    float* decoded = task.own.Floats(places_.weights);
    const auto dot_rows = AttentionLoops::Get().dot_rows;
    for (int64_t column = 0; column < task.columns; ++column) {
      Decode(task, weights, column, 0, depth_, decoded);
      dot_rows(decoded, rows, depth_, static_cast<int>(task.rows), depth_, sums + column * lanes_);
    }
  }

  void MultiplyPanels(const Task& task, const float* panels) const {
    const CodedRows weights = WeightsOf(task);
    float* decoded = task.own.Floats(places_.weights);
    std::array<const float*, kPanelTaskColumns> starts;
    for (int64_t column = 0; column < task.columns; ++column)
      starts[column] = decoded + column * kPassDepth;
    for (int64_t first = 0; first < depth_; first += kPassDepth) {
      MicroGemm gemm = {.depth = std::min(kPassDepth, depth_ - first),
                        .out_pitch = lanes_,
                        .addend_pitch = lanes_};
      for (int64_t column = 0; column < task.columns; ++column)
        Decode(task, weights, column, first, gemm.depth, decoded + column * kPassDepth);
      for (int64_t lane = 0; lane < task.rows; lane += multiply_.width) {
        gemm.ahead = gemm.panel =
            reinterpret_cast<const std::byte*>(panels + lane * depth_ + first * multiply_.width);
        ForEachMicroTile(static_cast<int>(task.columns), [&](int64_t column, int count) {
          gemm.rows = &starts[column];
          gemm.out = task.own.Floats(places_.sums) + column * lanes_ + lane;
          if (first > 0) gemm.addend = gemm.out;
          multiply_(gemm, count);
        });
      }
    }
  }

  void Finish(const Task& task) const {
    const MatmulCall& call = task.own.call;
    const auto& [bias, residual, activation] = call.epilogue;
    const FinishFn finish = FindFinish(call.out.dtype, activation);
    const float* sums = task.own.Floats(places_.sums);
    float* row = task.own.Floats(places_.row);
    float* biases = row + task_columns_;
    if (bias) {
      FindWiden(bias->dtype)(
          AddressOf(*bias, task.own.addresses) + task.first_column * SizeOf(bias->dtype), biases,
          task.columns);
    }
    const int64_t along = task.first_column * SizeOf(call.out.dtype);
    for (int64_t i = 0; i < task.rows; ++i) {
      const bool is_ready = lanes_ == 1 && !bias;
      for (int64_t j = 0; !is_ready && j < task.columns; ++j)
        row[j] = bias ? sums[j * lanes_ + i] + biases[j] : sums[j * lanes_ + i];
      const int64_t at = task.block * block_rows_ + i;
      finish(is_ready ? sums : row, residual ? task.own.At(*residual, 0, at) + along : nullptr,
             task.own.At(call.out, 0, at) + along, task.columns);
    }
  }

  base::ThreadPool& pool_;
  const DecodingLoops& loops_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t depth_;
  const int64_t groups_;
  const int64_t block_rows_;
  const Microkernel& multiply_;
  const int64_t lanes_;  // A block's rows, in whole panels.
  const bool rounds_;    // The weights, to 16 bits.

  bool parallel_ = false;
  int64_t task_columns_ = 0;
  Places places_ = {};
  int64_t thread_bytes_ = 0;
  int64_t staged_at_ = 0;
};

}  // namespace

CallOr PrepareDecodingGemm(const MatmulCall& call, base::ThreadPool& pool) {
  return std::make_shared<DecodingGemm>(call, pool);
}

}  // namespace fusegraph::cpu

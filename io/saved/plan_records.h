#ifndef FUSEGRAPH_IO_SAVED_PLAN_RECORDS_H_
#define FUSEGRAPH_IO_SAVED_PLAN_RECORDS_H_

// Plans and their catalog, which only the release that wrote them reads. See `kPlanFormat`.

#include "fusegraph/io/saved/graph_records.h"

namespace fusegraph::saved {

FUSEGRAPH_ENUM(DeviceKind::kCuda);
FUSEGRAPH_ENUM(planner::Activation::kHardSwish);
FUSEGRAPH_ENUM(planner::BufferInfo::Kind::kReport);
FUSEGRAPH_ENUM(planner::Control::Kind::kRepeat);
FUSEGRAPH_ENUM(planner::GemmTiles::Pipeline::kStreaming);
FUSEGRAPH_ENUM(planner::IndexAtom::Kind::kWithin);
FUSEGRAPH_ENUM(planner::Instruction::Kind::kScan);
FUSEGRAPH_ENUM(planner::Traversal::kColumn);

template <>
struct Codec<absl::uint128> {
  static Json Encode(absl::uint128 key) {
    return EncodeFields(absl::Uint128High64(key), absl::Uint128Low64(key));
  }
  static absl::uint128 Decode(const Json& json) {
    const auto [high, low] = saved::Decode<std::pair<uint64_t, uint64_t>>(json);
    return absl::MakeUint128(high, low);
  }
};

// Term for term, since simplifying it again might give another form.
template <>
struct Codec<planner::IndexExpr> {
  static Json Encode(const planner::IndexExpr& expr);
  static planner::IndexExpr Decode(const Json& json);
};

FUSEGRAPH_RECORD(planner::Range, min, max);
FUSEGRAPH_RECORD(planner::Address, buffer, offset, guards);
FUSEGRAPH_RECORD(planner::Instruction, kind, dtype, op, operands, literal, stream, index, address);
FUSEGRAPH_RECORD(planner::Store, address, value, per_row, reports_error);
FUSEGRAPH_RECORD(planner::LoopNest, extents, num_parallel, instructions, stores, traversal);
FUSEGRAPH_RECORD(planner::GpuShape, lanes, unroll, threads_x, threads_y, cluster, staged_rows,
                 keeps_loads, register_tile);
FUSEGRAPH_RECORD(planner::Kernel::Part, nest, shape);
FUSEGRAPH_RECORD(planner::Kernel, parts, backwards);

FUSEGRAPH_RECORD(planner::Strided, buffer, dtype, offset, dims, strides);
FUSEGRAPH_RECORD(planner::OpaqueStep, call, operands, results, scalars, scratch);
FUSEGRAPH_RECORD(planner::Control, kind, condition, kept, partner);
FUSEGRAPH_RECORD(planner::Epilogue, bias, residual, activation);
FUSEGRAPH_RECORD(planner::Decoding, linear, codes, scales, zero_points, experts);
FUSEGRAPH_RECORD(planner::MatmulCall, a, b, out, epilogue, allow_tf32, decoding);
FUSEGRAPH_RECORD(planner::ConvCall, x, filters, out, epilogue, conv, channels_last);
FUSEGRAPH_RECORD(planner::AttentionCall, queries, keys, values, out, mask, length, offset,
                 known_offset, attention, mod_operands, spans, table);
FUSEGRAPH_RECORD(planner::ContractionId, op, kind);
FUSEGRAPH_RECORD(planner::LibraryCall, call, contraction, algorithm, engine, scratch);

FUSEGRAPH_RECORD(planner::AttentionTiles, queries, keys, query_warps, key_warps, stages, split,
                 persistent);
FUSEGRAPH_RECORD(planner::FlashAttention, call, tiles);
FUSEGRAPH_RECORD(planner::HaloTile, width, height, planes, images, run, warp_columns);
FUSEGRAPH_RECORD(planner::GemmTiles, rows, columns, depth, threads, stages, split, wgmma, pipeline,
                 multicast, permutes_columns, halo, column_warps);
FUSEGRAPH_RECORD(planner::Im2col::Axis, size, outputs, taps, stride, dilation, padding, pitch);
FUSEGRAPH_RECORD(planner::Im2col, images, channels, axes, offset, image_pitch, channel_pitch);
FUSEGRAPH_RECORD(planner::GemmKernel, dtype, rows, columns, depth, a, b, groups, windows, epilogue,
                 tiles, decoding, prologue);

FUSEGRAPH_RECORD(planner::Cut, from, reason);
FUSEGRAPH_RECORD(planner::Cost, bytes_read, bytes_written, seconds);
FUSEGRAPH_RECORD(planner::StepCrop, size, bound, step, axis);
FUSEGRAPH_RECORD(planner::Step, work, reads, writes, after, ops, cuts, cost, crop);
FUSEGRAPH_RECORD(planner::BufferInfo, kind, dtype, size_bytes, index, offset, op, is_copy, dims);
FUSEGRAPH_RECORD(planner::CloseCall, seconds_apart, seconds_together);
FUSEGRAPH_RECORD(planner::Refusals, epilogues, biases, contractions, overruled);
FUSEGRAPH_RECORD(planner::Constant::Packed, step, source, offset_bytes, form);

FUSEGRAPH_RECORD(backend::TensorMap::Windows, first, overhang, stride);
FUSEGRAPH_RECORD(backend::TensorMap, buffer, offset, dims, strides, box, windows);
FUSEGRAPH_RECORD(backend::CudaKernel::Parameter, buffer, alignment, by_value);
FUSEGRAPH_RECORD(backend::CudaKernel, name, parameters, tensor_maps, blocks, rows_of_blocks,
                 threads, shared_bytes, cubin, unaligned_cubin, crop, cropped_blocks, is_users);

FUSEGRAPH_RECORD(StoredPlan::Derived, recipe, sources);
FUSEGRAPH_RECORD(StoredPlan::Constant, origin, size_bytes);
FUSEGRAPH_RECORD(StoredPlan::Recipe, form, dag);
FUSEGRAPH_RECORD(StoredPlan, bucket, refusals, recipes, constants, buffers, steps, workspace_bytes,
                 checks, scalars, reported, kernels, cubins);

FUSEGRAPH_RECORD(Target, kind, compute_capability, processors, bytes_per_second, cache_bytes);
FUSEGRAPH_RECORD(StoredConstant, form, sources, section);
FUSEGRAPH_RECORD(Catalog, target, has_coarse_buckets, constants, plans);

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_PLAN_RECORDS_H_

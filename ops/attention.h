#ifndef FUSEGRAPH_OPS_ATTENTION_H_
#define FUSEGRAPH_OPS_ATTENTION_H_

// Attention, its KV cache and rotary embedding. One step of decoding from `position` is:
//
//   Tensor keys = UpdateCache(key_cache, new_keys, position);
//   Tensor values = UpdateCache(value_cache, new_values, position);
//   b.Assign(key_cache, keys);
//   b.Assign(value_cache, values);
//   Tensor y = Attention(queries, keys, values, {.causal = true, .query_offset = position});
//
// A length or an offset is a literal, or an integer tensor of rank 0, [1] or [B] with any values.

#include <cstdint>
#include <functional>
#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/indexing.h"

namespace fusegraph {

// The coordinates of attention's scores, as i32 tensors that broadcast to [B, H, Q, K].
struct ScoreIndices {
  Tensor batch;
  Tensor head;
  Tensor query;  // From 0, whatever the `query_offset`.
  Tensor key;
};

struct AttentionOptions {
  // By default 1 / sqrt(D).
  std::optional<double> scale;
  // If above 0, a scaled score s becomes softcap * tanh(s / softcap) before it is masked.
  double softcap = 0;
  // Broadcasts to [B, H, Q, K]. Bools are true where a query may attend; floats, of any dtype, are
  // added to the scores.
  std::optional<Tensor> mask;
  // Query i attends to no key past i + query_offset.
  bool causal = false;
  // For causal attention alone. It must be given unless Q = K, where it is 0 by default: 0 aligns
  // the first query with the first key, and K - Q the last with the last.
  std::optional<Operand> query_offset;
  // Keys and values from this slot on affect nothing, even if they are NaN. By default K, or
  // query_offset + Q for causal attention.
  std::optional<Operand> key_length;
  // As in `MatmulOptions`.
  bool allow_tf32 = false;
  // For causal attention alone: a query attends to no more than this many keys, its last ones.
  // Slots before the first query's window affect nothing, as those past `key_length` do.
  std::optional<int64_t> window;
  // Pointwise work on the scores, after the scale and the soft cap and before the mask. It is
  // called once, with a stand-in for the scores that means nothing outside the call: [B, H, Q, K]
  // in f32, or in f64 for such operands. It returns floats of those dims, and may use any other
  // tensors.
  std::function<Tensor(const Tensor& scores, const ScoreIndices& at)> score_mod;
};

// softmax(scale * queries . keys) values, as [B, H, Q, Dv], from floats of one dtype: `queries`
// [B, H, Q, D], `keys` [B, G, K, D] and `values` [B, G, K, Dv]. G divides H, and head h uses group
// h / (H / G). A query that may attend to no key gives 0. Sums are in f32 or wider, but the
// softmax's weights may be rounded to the operands' dtype.
Tensor Attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options = {});

// `cache` [B, G, K, D] with `entries` [B, G, S, D] in its slots from `offset` on. Entries that do
// not fit are an error, as in `UpdateSlice`. Assigned back to `cache`, it writes the entries alone.
Tensor UpdateCache(const Operand& cache, const Operand& entries, const Operand& offset,
                   const UpdateOptions& options = {});

struct RotaryOptions {
  // Pair i of R is elements 2i and 2i + 1, as in GPT-J, and not i and R + i, as in Llama.
  bool interleaved = false;
  // Integers that pick rows, as in `Gather`, from tables of [P, R]. They broadcast to all but the
  // last axis of the operand: for [B, H, S, D] they are [S] or [B, 1, S]. Rank 0 is for S = 1.
  std::optional<Tensor> positions;
  // Both go by the operand alone; the tables may be floats of any dtype.
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
  // A position past the tables takes their last row, and is no error.
  bool clamp = false;
};

// Turns R pairs (a, b) of the last axis of `x` into (a cos - b sin, b cos + a sin), and leaves the
// elements from 2R on as they are. `cos` and `sin` are [..., R], and their leading axes broadcast
// to those of `x`.
Tensor RotaryEmbedding(const Operand& x, const Operand& cos, const Operand& sin,
                       const RotaryOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_ATTENTION_H_

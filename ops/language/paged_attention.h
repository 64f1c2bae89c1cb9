#ifndef FUSEGRAPH_OPS_LANGUAGE_PAGED_ATTENTION_H_
#define FUSEGRAPH_OPS_LANGUAGE_PAGED_ATTENTION_H_

// Attention for serving. The keys and values of all sequences lie in pools of pages, [P, G, page
// size, D], and row b of a block table [B, pages] lists the pages of sequence b in order:
//
//   Tensor keys = UpdatePages(key_pool, new_keys, slots);
//   Tensor values = UpdatePages(value_pool, new_values, slots);
//   b.Assign(key_pool, keys);
//   b.Assign(value_pool, values);
//   Tensor y = PagedAttention(queries, keys, values, block_table, key_lengths);
//
// A pool has the dtype of the queries, or 8-bit floats.

#include <cstdint>
#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// `pool` with `entries` [T, G, D], cast to its dtype, at `slots` [T]. A slot is its page times the
// page size, plus its place in that. A negative one drops its entry, and one past the end is an
// error. Where two are equal, each element is either's. Assigned back to `pool`, it writes the
// entries alone.
Tensor UpdatePages(const Operand& pool, const Operand& entries, const Operand& slots);

struct PagedAttentionOptions {
  // How many of the queries, in order, are of each sequence, as [B]. Any further ones give 0. By
  // default each has T / B, which must be 1 if B is a named dim.
  std::optional<Tensor> query_lengths;
  // As in `AttentionOptions`.
  std::optional<double> scale;
  double softcap = 0;
  std::optional<int64_t> window;
};

// Causal `Attention` of `queries` [T, H, D], as [T, H, Dv]. Sequence b has `key_lengths`[b] keys,
// of which its queries' are the last. Its time follows those lengths, or the window. Slots that no
// query sees may hold anything, and so may the table's entries for pages of such slots alone. A
// length or another entry that is out of range is an error.
Tensor PagedAttention(const Operand& queries, const Operand& key_pool, const Operand& value_pool,
                      const Operand& block_table, const Operand& key_lengths,
                      const PagedAttentionOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LANGUAGE_PAGED_ATTENTION_H_

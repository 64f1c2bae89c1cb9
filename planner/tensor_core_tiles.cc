#include "fusegraph/planner/tensor_core_tiles.h"

#include "absl/strings/str_cat.h"

namespace fusegraph::planner {

std::optional<AttentionTiles> ChooseAttentionTiles(const ir::Attention&, const AttentionSizes&,
                                                   const Target&) {
  return std::nullopt;
}

std::optional<ProductTiles> ChooseProductTiles(int64_t, int64_t, int64_t, bool, const Target&) {
  return std::nullopt;
}

std::string Describe(const FusedAttention& attention) { return Describe(attention.call); }

std::string Describe(const TiledProduct& product) {
  return absl::StrCat("product ", product.rows, " x ", product.columns, ", depth ", product.depth);
}

}  // namespace fusegraph::planner

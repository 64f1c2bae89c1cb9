#ifndef FUSEGRAPH_PLANNER_PAD_BUCKETS_H_
#define FUSEGRAPH_PLANNER_PAD_BUCKETS_H_

// Which sizes share a plan.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::planner {

// The least and the greatest size of each of `Buckets::dims()`.
using Bucket = std::vector<std::pair<int64_t, int64_t>>;

// For some dims, the sizes at which their buckets end, in ascending order.
using BucketEnds = std::map<std::string, Dims, std::less<>>;

class Buckets {
 public:
  static absl::StatusOr<Buckets> Make(const Graph& graph, const BucketEnds& ends);

  const Graph& graph() const { return graph_; }

  // The named dims that do not follow from others, within the bounds that the ops leave them.
  const std::vector<NamedDim>& dims() const { return dims_; }

  // A bucket of ordinary sizes, if there is a dim that launches can crop. Where that spares most of
  // its plan's work, `Coarsen` is in order.
  std::optional<Bucket> Sample() const;

  // Gives that dim fewer and wider buckets.
  void Coarsen() { is_coarse_ = true; }
  bool is_coarse() const { return is_coarse_; }

  // `sizes` have been checked.
  Bucket Of(const Sizes& sizes) const;

  // Of every named dim.
  absl::StatusOr<Sizes> Largest(const Bucket& bucket) const;

  // All but those that are known to hold no valid size, or only empty inputs. Refuses more than
  // `most`.
  absl::StatusOr<std::vector<Bucket>> All(int most) const;

  // A graph without named dims. It is padded unless the bucket holds one size.
  absl::StatusOr<Graph> GraphFor(const Bucket& bucket) const;

  // "batch = 9..32, length = 1".
  std::string Describe(const Bucket& bucket) const;

 private:
  struct Ladder {
    bool is_exact = false;
    Dims ends;
  };

  explicit Buckets(Graph graph) : graph_(std::move(graph)) {}

  const ir::Dag& dag() const { return ir::DagOf(graph_); }
  size_t IndexOf(const NamedDim& dim) const;
  void Eliminate();
  void Tighten(size_t index);
  Dim Narrowed(const Dim& dim, const Bucket& bucket) const;
  bool IsInfeasible(const Bucket& bucket) const;
  int64_t EndFor(size_t index, int64_t size) const;
  std::pair<int64_t, int64_t> RangeFor(size_t index, int64_t size) const;

  Graph graph_;
  std::vector<NamedDim> dims_;
  std::vector<Ladder> ladders_;
  std::map<std::string, Dim> eliminated_;  // In terms of `dims_`.
  std::vector<Dim> input_dims_;            // Those that may be 0.
  std::optional<size_t> outer_;
  bool is_coarse_ = false;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_BUCKETS_H_

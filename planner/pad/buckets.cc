#include "fusegraph/planner/pad/buckets.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/planner/pad/exact_dims.h"
#include "fusegraph/planner/pad/pad.h"

namespace fusegraph::planner {
namespace {

using ir::DimAlgebra;

// Tiles are seldom smaller, so up to here little is gained by padding less.
constexpr int64_t kGranule = 32;

int64_t BitFloor(int64_t n) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(n)));
}
int64_t BitCeil(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }

bool Mentions(const Dim& dim, const NamedDim& named) {
  bool found = false;
  DimAlgebra::ForEachName(dim, [&](const NamedDim& other) { found |= other.name == named.name; });
  return found;
}

// The first of `first` to `last` at which `holds`, which from there on it always does; or last + 1.
int64_t FirstThat(int64_t first, int64_t last, const auto& holds) {
  const auto candidates = std::views::iota(first, last + 1);
  const auto found = std::ranges::partition_point(candidates, [&](int64_t n) { return !holds(n); });
  return found != candidates.end() ? *found : last + 1;
}

}  // namespace

absl::StatusOr<Buckets> Buckets::Make(const Graph& graph, const BucketEnds& ends) {
  Buckets buckets(graph);
  const ir::Dag& dag = buckets.dag();
  buckets.Eliminate();
  std::vector<NamedDim>& dims = buckets.dims_;
  std::vector<Ladder>& ladders = buckets.ladders_;
  ladders.resize(dims.size());
  for (size_t index = 0; index < dims.size(); ++index) buckets.Tighten(index);

  for (const auto& [name, sizes] : ends) {
    const auto found = std::ranges::find(dims, name, &NamedDim::name);
    if (found == dims.end()) {
      const bool is_declared = std::ranges::count(dag.named_dims, name, &NamedDim::name) > 0;
      return absl::InvalidArgumentError(absl::StrCat(
          "there are buckets for ", DimAlgebra::Spelled(name), ", ",
          is_declared ? "whose size follows from other dims" : "which is no dim of the graph"));
    }
    if (absl::c_adjacent_find(sizes, std::greater_equal()) != sizes.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the buckets for ", DimAlgebra::Spelled(name), " must ascend"));
    }
    ladders[found - dims.begin()].ends = sizes;
  }

  Bucket everything;
  for (const NamedDim& dim : dims) everything.emplace_back(dim.bounds.min, dim.bounds.max);
  ForEachExactDim(dag, [&](const Dim& dim) {
    DimAlgebra::ForEachName(buckets.Narrowed(dim, everything), [&](const NamedDim& named) {
      if (const size_t index = buckets.IndexOf(named); index < dims.size())
        ladders[index].is_exact = true;
    });
  });
  for (size_t index = 0; index < dag.shapes.size() && !dims.empty(); ++index) {
    if (dag.arguments[index].access == Access::kWrite) continue;
    for (const Dim& declared : dag.shapes[index]) {
      const Dim dim = buckets.Narrowed(declared, everything);
      const NamedDim* named = DimAlgebra::AsName(dim);
      if (named == nullptr && !dim.known() && dim.min() <= 0) buckets.input_dims_.push_back(dim);
      if (named != nullptr && !buckets.outer_ && &declared == &dag.shapes[index].front() &&
          !ladders[buckets.IndexOf(*named)].is_exact) {
        buckets.outer_ = buckets.IndexOf(*named);
      }
    }
  }
  return buckets;
}

size_t Buckets::IndexOf(const NamedDim& dim) const {
  return std::ranges::find(dims_, dim.name, &NamedDim::name) - dims_.begin();
}

// Where an op needs a name to equal something, that stands in its place.
void Buckets::Eliminate() {
  const auto replaced = [&](const Dim& dim) {
    return DimAlgebra::Substitute(dim, [&](const NamedDim& named) {
      const auto found = eliminated_.find(named.name);
      return found != eliminated_.end() ? found->second : DimAlgebra::Named(named);
    });
  };
  const auto place = [&](const Dim& dim) {
    const NamedDim* named = DimAlgebra::AsName(dim);
    const std::vector<NamedDim>& all = dag().named_dims;
    return named != nullptr ? std::ranges::find(all, named->name, &NamedDim::name) - all.begin()
                            : -1;
  };
  for (const ir::Requirement& requirement : dag().requirements) {
    if (requirement.relation != ir::Requirement::Relation::kEqual) continue;
    Dim name = replaced(requirement.left);
    Dim value = replaced(requirement.right);
    if (place(name) < place(value)) std::swap(name, value);
    const NamedDim* named = DimAlgebra::AsName(name);
    if (named == nullptr || Mentions(value, *named)) continue;
    eliminated_[named->name] = value;
    for (auto& [other, formula] : eliminated_) formula = replaced(formula);
  }
  for (const NamedDim& dim : dag().named_dims) {
    if (dim.bounds.min < dim.bounds.max && !eliminated_.contains(dim.name)) dims_.push_back(dim);
  }
}

// So that no bucket passes, say, the end of a table of positions.
void Buckets::Tighten(size_t index) {
  Bucket trial;
  for (const NamedDim& dim : dims_) trial.emplace_back(dim.bounds.min, dim.bounds.max);
  DimBounds& bounds = dims_[index].bounds;
  bounds.max = FirstThat(bounds.min + 1, bounds.max,
                         [&](int64_t size) {
                           trial[index].first = size;
                           return IsInfeasible(trial);
                         }) -
               1;
}

Dim Buckets::Narrowed(const Dim& dim, const Bucket& bucket) const {
  return DimAlgebra::Substitute(dim, [&](const NamedDim& named) {
    const auto formula = eliminated_.find(named.name);
    if (formula != eliminated_.end()) return Narrowed(formula->second, bucket);
    if (IndexOf(named) == dims_.size()) return DimAlgebra::Named(named);  // It depends on data.
    const auto [min, max] = bucket[IndexOf(named)];
    return DimAlgebra::Named({named.name, {min, max}});
  });
}

bool Buckets::IsInfeasible(const Bucket& bucket) const {
  const auto fails = [&](const ir::Requirement& requirement) {
    const ir::Requirement narrowed{Narrowed(requirement.left, bucket), requirement.relation,
                                   Narrowed(requirement.right, bucket)};
    return narrowed.Verdict() == false;
  };
  const auto is_out_of_bounds = [&](const NamedDim& named) {
    const Dim dim = Narrowed(DimAlgebra::Named(named), bucket);
    return dim.min() > named.bounds.max || dim.max() < named.bounds.min;
  };
  return absl::c_any_of(dag().requirements, fails) ||
         absl::c_any_of(dag().named_dims, is_out_of_bounds);
}

// Sizes 0 and 1 get plans of their own, which differ in kind: a matmul becomes a GEMV.
int64_t Buckets::EndFor(size_t index, int64_t size) const {
  const Ladder& ladder = ladders_[index];
  if (ladder.is_exact || size == 0) return size;
  if (!ladder.ends.empty()) {
    const auto end = absl::c_lower_bound(ladder.ends, size);
    return end != ladder.ends.end() ? *end : dims_[index].bounds.max;
  }
  if (size == 1) return size;
  if (index == outer_ && is_coarse_) {
    // The counts of buckets multiply, so beside other dims it takes longer steps at first.
    return dims_.size() == 1 || size > kGranule ? BitCeil(size)
           : size > kGranule / 4                ? kGranule
                                                : kGranule / 4;
  }
  // Four to an octave, so that at most a fifth is padding.
  const int64_t granule =
      index == outer_ ? 2
                      : std::clamp<int64_t>(BitFloor(dims_[index].bounds.max) / 16, 1, kGranule);
  return 2 * size <= granule ? granule / 2
                             : ir::RoundUp(size, std::max(granule, BitFloor(size - 1) / 4));
}

std::pair<int64_t, int64_t> Buckets::RangeFor(size_t index, int64_t size) const {
  const int64_t end = EndFor(index, size);
  const DimBounds& bounds = dims_[index].bounds;
  return {FirstThat(bounds.min, size, [&](int64_t other) { return EndFor(index, other) >= end; }),
          std::min(end, bounds.max)};
}

Bucket Buckets::Of(const Sizes& sizes) const {
  Bucket bucket;
  for (size_t index = 0; index < dims_.size(); ++index) {
    bucket.push_back(RangeFor(index, sizes.find(dims_[index].name)->second));
  }
  // Padding repeats a true row, which an empty input lacks.
  for (const Dim& dim : input_dims_) {
    if (dim.Evaluate(sizes).value_or(0) != 0) continue;
    DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
      const int64_t size = sizes.find(named.name)->second;
      bucket[IndexOf(named)] = {size, size};
    });
  }
  return bucket;
}

std::optional<Bucket> Buckets::Sample() const {
  if (!outer_) return std::nullopt;
  Bucket bucket;
  for (size_t index = 0; index < dims_.size(); ++index) {
    const auto [min, max] = dims_[index].bounds;
    bucket.push_back(RangeFor(index, std::clamp<int64_t>(4 * kGranule, min, max)));
  }
  const auto [min, max] = dims_[*outer_].bounds;
  bucket[*outer_] = {std::max<int64_t>(min, 1), std::min(max, std::max(kGranule, 2 * min))};
  return IsInfeasible(bucket) ? std::nullopt : std::optional(bucket);
}

absl::StatusOr<Sizes> Buckets::Largest(const Bucket& bucket) const {
  Sizes sizes;
  for (size_t i = 0; i < dims_.size(); ++i) sizes[dims_[i].name] = bucket[i].second;
  for (const auto& [name, dim] : eliminated_) {
    ABSL_ASSIGN_OR_RETURN(const int64_t size, dim.Evaluate(sizes));
    sizes[name] = size;
  }
  return sizes;
}

absl::StatusOr<std::vector<Bucket>> Buckets::All(int most) const {
  Bucket everything;
  for (const NamedDim& dim : dims_) everything.emplace_back(dim.bounds.min, dim.bounds.max);
  const auto too_many = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat("the sizes ", Describe(everything), " take more than ", most,
                     " plans; give the dims closer bounds, or fewer buckets"));
  };
  std::vector<Bucket> all = {everything};
  for (size_t index = 0; index < dims_.size(); ++index) {
    std::vector<Bucket> longer;
    const auto [min, max] = dims_[index].bounds;
    for (Bucket& bucket : all) {
      for (int64_t size = std::max<int64_t>(min, 1), tried = 0; size <= max;
           size = bucket[index].second + 1) {
        if (++tried > most) return too_many();
        bucket[index] = RangeFor(index, size);
        if (!IsInfeasible(bucket)) longer.push_back(bucket);
      }
      if (std::ssize(longer) > most) return too_many();
    }
    all = std::move(longer);
  }
  return all;
}

absl::StatusOr<Graph> Buckets::GraphFor(const Bucket& bucket) const {
  if (absl::c_all_of(bucket, [](const auto& range) { return range.first == range.second; })) {
    Sizes sizes;
    for (const NamedDim& dim : dag().named_dims) {
      ABSL_ASSIGN_OR_RETURN(sizes[dim.name], Narrowed(DimAlgebra::Named(dim), bucket).Evaluate({}));
    }
    return graph_.Specialize(sizes);
  }
  const auto narrow = [&](const NamedDim& named) {
    return Narrowed(DimAlgebra::Named(named), bucket);
  };
  std::optional<Dim> outer;
  if (outer_ && bucket[*outer_].first < bucket[*outer_].second) {
    outer = Narrowed(DimAlgebra::Named(dims_[*outer_]), bucket);
  }
  ABSL_ASSIGN_OR_RETURN(ir::Dag padded, PadGraph(dag(), narrow, outer));
  return ir::AsGraph(std::move(padded));
}

std::string Buckets::Describe(const Bucket& bucket) const {
  std::vector<std::string> parts;
  for (size_t index = 0; index < dims_.size(); ++index) {
    const auto [min, max] = bucket[index];
    parts.push_back(absl::StrCat(DimAlgebra::Spelled(dims_[index].name), " = ", min,
                                 min == max ? "" : absl::StrCat("..", max)));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace fusegraph::planner

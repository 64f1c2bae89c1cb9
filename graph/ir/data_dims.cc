#include "fusegraph/graph/ir/data_dims.h"

#include <algorithm>

#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph::ir {

Dependencies::Dependencies(const Dag& dag) : dag_(dag) {
  for (const DataDim& dim : dag.data_dims) data_dims_[dim.named.name] = &dim;
}

const DataDim* Dependencies::Find(std::string_view name) const {
  const auto found = data_dims_.find(name);
  return found != data_dims_.end() ? found->second : nullptr;
}

bool Dependencies::HasDataDim(const Shape& shape) const {
  bool found = false;
  for (const Dim& dim : shape) {
    DimAlgebra::ForEachName(dim,
                            [&](const NamedDim& named) { found |= Find(named.name) != nullptr; });
  }
  return found;
}

void Dependencies::ForEachName(const Node& node,
                               absl::FunctionRef<void(const NamedDim&)> visit) const {
  if (const auto* size = node.As<Size>()) DimAlgebra::ForEachName(dag_.sizes[size->index], visit);
  if (node.symbolic == nullptr) return;
  for (const Dim& dim : node.symbolic->shape) DimAlgebra::ForEachName(dim, visit);
  for (const Dim& dim : node.symbolic->numbers) DimAlgebra::ForEachName(dim, visit);
}

void Dependencies::ForEachNode(const Node& node, absl::FunctionRef<void(NodeId)> visit) const {
  std::ranges::for_each(node.operands, visit);
  ForEachName(node, [&](const NamedDim& named) {
    if (const DataDim* dim = Find(named.name)) visit(dim->value);
  });
}

namespace {

class Bounder {
 public:
  Bounder(const Dag& dag, size_t first) {
    for (const DataDim& dim : absl::MakeSpan(dag.data_dims).subspan(first)) {
      if (dim.bound) bounds_[dim.named.name] = Of(*dim.bound);
    }
  }

  Dim Of(const Dim& dim) const {
    if (!Mentions(dim)) return dim;
    Dim sum = 0;
    for (const auto& [coefficient, factors] : DimAlgebra::TermsOf(dim)) {
      Dim exact = coefficient;
      Dim upper = coefficient;
      bool rises = coefficient > 0;
      for (const auto& factor : factors) {
        exact = exact * AsDim(*factor);
        upper = upper * Of(*factor);
        rises &= factor->range.min >= 0;
      }
      sum = sum + (!Mentions(exact) ? exact : rises ? upper : exact.max());
    }
    return sum;
  }

 private:
  bool Mentions(const Dim& dim) const {
    bool found = false;
    DimAlgebra::ForEachName(dim,
                            [&](const NamedDim& named) { found |= bounds_.contains(named.name); });
    return found;
  }

  static Dim AsDim(const DimAtom& atom) {
    return atom.kind == DimAtom::Kind::kName ? DimAlgebra::Named(atom.named)
                                             : DimAlgebra::Apply(atom.kind, atom.left, atom.right);
  }

  Dim Of(const DimAtom& atom) const {
    using enum DimAtom::Kind;
    if (!Mentions(AsDim(atom))) return AsDim(atom);
    if (atom.kind == kName) return bounds_.at(atom.named.name);
    if (atom.kind == kMin || atom.kind == kMax)
      return DimAlgebra::Apply(atom.kind, Of(atom.left), Of(atom.right));
    const bool divides = atom.kind == kDiv && atom.left.min() >= 0 && atom.right.min() > 0;
    return divides ? Of(atom.left) / atom.right.min() : atom.range.max;
  }

  absl::flat_hash_map<std::string_view, Dim> bounds_;
};

}  // namespace

Dim UpperBound(const Dag& dag, const Dim& dim, size_t first) { return Bounder(dag, first).Of(dim); }

Substitution::Substitution(const Dag& dag, Replace replace) : replace_(replace) {
  for (const auto& [named, value, bound] : dag.data_dims) {
    if (!bound) continue;
    const int64_t most = std::clamp<int64_t>((*this)(*bound).max(), 0, named.bounds.max);
    on_device_[named.name] = DimAlgebra::Named({named.name, {0, most}});
  }
}

Dim Substitution::operator()(const Dim& dim) const {
  if (dim.known()) return dim;
  return DimAlgebra::Substitute(dim, [&](const NamedDim& named) {
    const auto found = on_device_.find(named.name);
    return found != on_device_.end() ? found->second : replace_(named);
  });
}

Shape Substitution::operator()(Shape shape) const {
  for (Dim& dim : shape) dim = (*this)(dim);
  return shape;
}

}  // namespace fusegraph::ir

#ifndef FUSEGRAPH_IO_SAVED_GRAPH_RECORDS_H_
#define FUSEGRAPH_IO_SAVED_GRAPH_RECORDS_H_

// The graph and the manifest of format version 1. Every later release reads these, so a change to
// any of their fields takes a new format version and a migration.

#include <algorithm>
#include <bit>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/user_code.h"
#include "fusegraph/io/saved/codec.h"
#include "fusegraph/io/saved/contents.h"

namespace fusegraph::saved {

struct UnregisteredFunction : std::exception {
  explicit UnregisteredFunction(std::string name) : name(std::move(name)) {}
  std::string name;
};

// An enum by its name, so that its order is free to change.
template <typename Enum>
struct NameCodec {
  static Json Encode(Enum value) { return NameOf(value); }
  static Enum Decode(const Json& json) {
    for (const Enum value : Codec<Enum>::All()) {
      if (NameOf(value) == json.get_ref<const std::string&>()) return value;
    }
    throw std::invalid_argument("a name is unknown");
  }
};

template <>
struct Codec<DType> : NameCodec<DType> {
  static auto All() { return AllDTypes(); }
};

template <>
struct Codec<PlanFeature> : NameCodec<PlanFeature> {
  static auto All() { return AllPlanFeatures(); }
};

template <>
struct Codec<ir::ScalarOp> : NameCodec<ir::ScalarOp> {
  static auto All() { return ir::AllScalarOps(); }

  // A user's function is its name, dtype and arity.
  static Json Encode(ir::ScalarOp op) {
    const ir::UserFunction* user = ir::UserFunctionOf(op);
    return user != nullptr ? EncodeFields(user->name, user->code.dtype, user->code.arity)
                           : NameCodec::Encode(op);
  }
  static ir::ScalarOp Decode(const Json& json) {
    if (!json.is_array()) return NameCodec::Decode(json);
    const auto name = saved::Decode<std::string>(json.at(0));
    const ir::UserFunction* user = ir::FindUserFunction(name);
    if (user == nullptr || Encode(user->op) != json) throw UnregisteredFunction(name);
    return user->op;
  }
};

FUSEGRAPH_ENUM(Access::kReadWrite);
FUSEGRAPH_ENUM(Fusion::kFull);
FUSEGRAPH_ENUM(ir::Attention::ZeroRows::kAll);
FUSEGRAPH_ENUM(ir::DimAtom::Kind::kMax);
FUSEGRAPH_ENUM(ir::OpaqueCall::Layout::kRowMajor);
FUSEGRAPH_ENUM(ir::Requirement::Relation::kAtMost);

// An integer, or the bits of a double in an array, which keeps those of a NaN.
template <>
struct Codec<Scalar> {
  static Json Encode(Scalar scalar) {
    return scalar.is_integer() ? Json(scalar.ToInt64())
                               : EncodeFields(std::bit_cast<uint64_t>(scalar.ToDouble()));
  }
  static Scalar Decode(const Json& json) {
    if (!json.is_array()) return saved::Decode<int64_t>(json);
    return std::bit_cast<double>(saved::Decode<uint64_t>(ItemsOf(json, 1)[0]));
  }
};

FUSEGRAPH_RECORD(DimBounds, min, max);
FUSEGRAPH_RECORD(NamedDim, name, bounds);

// An integer, or an array of terms. A term is a coefficient and then factors, each of which is a
// named dim or [kind, left, right].
template <>
struct Codec<Dim> {
  static Json Encode(const Dim& dim) {
    if (dim.known()) return *dim.known();
    Json terms = Json::array();
    for (const auto& [coefficient, factors] : ir::DimAlgebra::TermsOf(dim)) {
      Json& term = terms.emplace_back(EncodeFields(coefficient));
      for (const auto& factor : factors) {
        term.push_back(factor->kind == ir::DimAtom::Kind::kName
                           ? saved::Encode(factor->named)
                           : EncodeFields(factor->kind, factor->left, factor->right));
      }
    }
    return terms;
  }

  static Dim Decode(const Json& json) {
    if (!json.is_array()) return saved::Decode<int64_t>(json);
    Dim sum = 0;
    for (const Json& term : json) {
      Dim product = saved::Decode<int64_t>(term.at(0));
      for (const Json& factor : ItemsOf(term) | std::views::drop(1))
        product = product * DecodeFactor(factor);
      sum = sum + product;
    }
    return sum;
  }

  static Dim DecodeFactor(const Json& json) {
    if (json.size() == 2) {
      const auto named = saved::Decode<NamedDim>(json);
      Expect(0 <= named.bounds.min && named.bounds.min <= named.bounds.max,
             "bounds are out of order");
      return ir::DimAlgebra::Named(named);
    }
    ir::DimAtom atom{};
    DecodeFields(json, atom.kind, atom.left, atom.right);
    return ir::DimAlgebra::Apply(atom.kind, atom.left, atom.right);
  }
};

template <typename T>
struct Codec<std::shared_ptr<const T>> {
  static Json Encode(const std::shared_ptr<const T>& pointer) {
    return pointer ? saved::Encode(*pointer) : Json();
  }
  static std::shared_ptr<const T> Decode(const Json& json) {
    return json.is_null() ? nullptr : std::make_shared<const T>(saved::Decode<T>(json));
  }
};

FUSEGRAPH_RECORD(ir::OpaqueCall::Result, layout, alias);
FUSEGRAPH_RECORD(ir::OpaqueCall, name, attributes, scalars, operands, results, scratch_bytes,
                 instructions, summary, is_random, takes_padding, dtypes);

FUSEGRAPH_RECORD(ir::Input, argument);
FUSEGRAPH_RECORD(ir::Constant, array);
FUSEGRAPH_RECORD(ir::Size, index);
FUSEGRAPH_RECORD(ir::Literal, value);
FUSEGRAPH_RECORD(ir::Iota, axis);
FUSEGRAPH_RECORD(ir::Philox, stream);
FUSEGRAPH_RECORD(ir::Opaque, call, result);
FUSEGRAPH_RECORD(ir::Map, op);
FUSEGRAPH_RECORD(ir::View::Axis, source, step);
FUSEGRAPH_RECORD(ir::View, axes, starts);
FUSEGRAPH_RECORD(ir::Concat, axis);
FUSEGRAPH_RECORD(ir::Gather, from);
FUSEGRAPH_RECORD(ir::BoundsCheck, min, max, subject, range, is_requirement);
FUSEGRAPH_RECORD(ir::Reduce, combiner, axes, length);
FUSEGRAPH_RECORD(ir::Scan, axis);
FUSEGRAPH_RECORD(ir::Scatter, combiner);
FUSEGRAPH_RECORD(ir::If, first_op);
FUSEGRAPH_RECORD(ir::While, loop);
FUSEGRAPH_RECORD(ir::Carried, loop);
FUSEGRAPH_RECORD(ir::Outcome, index);
FUSEGRAPH_RECORD(ir::Matmul, allow_tf32, fast_accumulation, length);
FUSEGRAPH_RECORD(ir::Conv, strides, dilations, padding, groups, allow_tf32);
FUSEGRAPH_RECORD(ir::ScoreMod::Load, operand);
FUSEGRAPH_RECORD(ir::ScoreMod::Step, kind, dtype, operands);
FUSEGRAPH_RECORD(ir::ScoreMod, steps, operands);
FUSEGRAPH_RECORD(ir::Attention, scale, softcap, zero_rows, has_mask, masked_score, has_length,
                 causal, allow_tf32, score_mod, has_spans, early_scale, window, pages);
FUSEGRAPH_RECORD(ir::Linear, nibbles, flip, group, has_zero_points, zero_point, expert_rows,
                 allow_tf32, fast_accumulation);

// By its name, so that kinds can be added anywhere.
template <>
struct Codec<ir::Node::Kind> {
  static constexpr std::string_view kNames[] = {
      "input",        "constant", "generator", "size", "literal",   "iota",   "philox",
      "opaque",       "map",      "reshape",   "view", "concat",    "gather", "update",
      "bounds check", "reduce",   "scan",      "sort", "scatter",   "if",     "while",
      "carried",      "outcome",  "matmul",    "conv", "attention", "linear"};
  static_assert(std::size(kNames) == std::variant_size_v<ir::Node::Kind>);

  static Json Encode(const ir::Node::Kind& kind) {
    return Json::array({kNames[kind.index()], EncodeAlternative(kind)});
  }
  static ir::Node::Kind Decode(const Json& json) {
    const Json::array_t& items = ItemsOf(json, 2);
    const size_t index = std::ranges::find(kNames, items[0].get_ref<const std::string&>()) - kNames;
    return DecodeAlternative(std::type_identity<ir::Node::Kind>(), index, items[1]);
  }
};

FUSEGRAPH_RECORD(ir::Symbolic, shape, numbers);
FUSEGRAPH_RECORD(ir::Node, kind, dtype, dims, operands, op, symbolic);

// An op's file name outlives its graph, so each is kept for the life of the process.
template <>
struct Codec<std::string_view> {
  static Json Encode(std::string_view text) { return text; }
  static std::string_view Decode(const Json& json) {
    static auto* const kept = new std::pair<std::mutex, std::set<std::string>>();
    const std::scoped_lock lock(kept->first);
    return *kept->second.insert(json.get_ref<const std::string&>()).first;
  }
};

template <>
struct Codec<Argument> {
  static Json Encode(const Argument& a) {
    return EncodeFields(a.name, a.dtype, a.dims, a.strides, a.access);
  }
  static Argument Decode(const Json& json) {
    Argument a;
    DecodeFields(json, a.name, a.dtype, a.dims, a.strides, a.access);
    return a;
  }
};

FUSEGRAPH_RECORD(ir::DeclaredOp, type, name, file, line);
FUSEGRAPH_RECORD(ir::Result, argument, value);
FUSEGRAPH_RECORD(ir::NamedTensor, name, value);
FUSEGRAPH_RECORD(ir::Requirement, left, relation, right, complaint);
FUSEGRAPH_RECORD(ir::DataDim, named, value, bound);
FUSEGRAPH_RECORD(ir::Crop, size, bound, results);

// Without its constants, which the manifest has.
template <>
struct Codec<ir::Dag> {
  static auto OnFields(auto& dag, const auto& visit) {
    auto& [nodes, ops, constants, arguments, results, names, named_dims, shapes, requirements,
           sizes, data_dims, checks, crop, reported, verify_constants] = dag;
    return visit(nodes, ops, arguments, results, names, named_dims, shapes, requirements, sizes,
                 data_dims, checks, crop, reported);
  }
  static Json Encode(const ir::Dag& dag) {
    return OnFields(dag, [](const auto&... fields) { return EncodeFields(fields...); });
  }
  static ir::Dag Decode(const Json& json) {
    ir::Dag dag;
    OnFields(dag, [&](auto&... fields) { DecodeFields(json, fields...); });
    return dag;
  }
};

FUSEGRAPH_RECORD(StoredArray, dtype, dims, section);
FUSEGRAPH_RECORD(PlanOptions, fusion, cuts, disabled);
FUSEGRAPH_RECORD(Manifest, release, plan_format, catalog, graph, arrays, options, buckets);

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_GRAPH_RECORDS_H_

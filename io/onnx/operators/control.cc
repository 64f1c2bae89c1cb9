// Operators that run graphs: branches, loops, functions and users' own.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/sequences.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using Data = std::vector<Datum>;

// A loop of a known count is written out if it is short. One that builds a sequence, or whose body
// needs to know its iteration, is so up to a far greater count.
constexpr int64_t kShortLoop = 8;
constexpr int64_t kLongestUnrolled = 4096;

Tensor GiveAll(Call& call, const Data& results) {
  if (call.num_outputs() > std::ssize(results))
    return call.Fail("it has only ", results.size(), " results");
  for (int i = 0; i < call.num_outputs(); ++i) call.Give(i, results[i]);
  return {};
}

Tensor TensorOf(Call& call, const Datum& datum) {
  return datum.is_tensor() ? datum.tensor
                           : call.Fail("a graph gives something that must be a tensor");
}

// At run time a sequence is a stack.
Tensors Packed(Call& call, const Data& data) {
  Tensors tensors;
  for (const Datum& datum : data)
    tensors.push_back(datum.is_tensor() ? datum.tensor : AsStack(call, datum));
  return tensors;
}

Data Unpacked(const Tensors& tensors, const Data& like) {
  Data data(tensors.begin(), tensors.end());
  for (size_t i = 0; i < std::min(data.size(), like.size()); ++i) {
    if (!like[i].is_tensor() && data[i].tensor.valid()) data[i].kind = Datum::Kind::kStack;
  }
  return data;
}

// Whether a condition holds, if that follows from constants and shapes.
std::optional<bool> Verdict(Call& call, const Tensor& condition) {
  const std::optional<Scalar> known = call.Known(condition);
  return known ? std::optional(known->ToInt64() != 0) : std::nullopt;
}

Tensor ImportIf(Call& call) {
  const Model* branches[] = {call.Graph("else_branch"), call.Graph("then_branch")};
  if (!call.ok()) return {};
  if (const std::optional<bool> holds = Verdict(call, call[0]))
    return GiveAll(call, call.Run(*branches[*holds], {}));
  Data results;
  const auto run = [&](bool which) {
    return Packed(call, results = call.Run(*branches[which], {}));
  };
  const Tensors chosen = If(call[0], [&] { return run(true); }, [&] { return run(false); });
  return GiveAll(call, Unpacked(chosen, results));
}

// What Loop and Scan have in common.
class Iterator {
 public:
  struct Step {
    Data carried;
    Tensors stacked;
    std::optional<Tensor> go_on;
  };
  using Body = absl::FunctionRef<Step(const Tensor& iteration, const Data& carried)>;

  Iterator(Call& call, Data initial, Body body, const LoopOptions& options)
      : call_(call), initial_(std::move(initial)), body_(body), options_(options) {}

  // The carried values, and then the stacked ones.
  Data Run() {
    const bool builds_sequence = !std::ranges::all_of(initial_, &Datum::is_tensor);
    if (std::optional<Data> results = Unrolled(builds_sequence ? kLongestUnrolled : kShortLoop))
      return *std::move(results);
    if (!call_.ok()) return {};
    ir::Draft& draft = call_.op().draft();
    const ir::Draft::Mark start = draft.Now();
    Data results = AtRunTime();
    if (call_.ok() || builds_sequence || !Fits(kLongestUnrolled)) return results;

    const absl::Status error = std::exchange(draft.first_error, absl::OkStatus());
    draft.settled = start;
    draft.Retract();
    if (std::optional<Data> unrolled = Unrolled(kLongestUnrolled)) return *std::move(unrolled);
    if (call_.ok()) draft.first_error = error;
    return {};
  }

 private:
  Tensor Number(int64_t i) const { return call_.builder().Full(DType::kI64, {}, i); }
  bool Fits(int64_t most) const {
    return !options_.count || (options_.count->known() && options_.count->max() <= most);
  }

  // Nothing unless each condition is known, and there are from 1 to `most` iterations.
  std::optional<Data> Unrolled(int64_t most) {
    if (!Fits(most)) return std::nullopt;
    Step step{.carried = initial_, .go_on = options_.condition};
    std::vector<Tensors> stacked;
    int64_t count = 0;
    for (; call_.ok() && (!options_.count || count < options_.count->max()); ++count) {
      const std::optional<bool> goes_on = step.go_on ? Verdict(call_, *step.go_on) : true;
      if (goes_on == false) break;
      if (!goes_on || count == most) return std::nullopt;
      step = body_(Number(count), step.carried);
      stacked.resize(step.stacked.size());
      for (size_t i = 0; i < stacked.size(); ++i) stacked[i].push_back(step.stacked[i]);
    }
    if (count == 0) return std::nullopt;
    for (const Tensors& pieces : stacked) step.carried.emplace_back(Stack(pieces, 0));
    return std::move(step.carried);
  }

  // An empty sequence learns the shape of its tensors from what one iteration adds.
  Tensors Initial() {
    const auto is_empty = [](const Datum& datum) {
      return datum.kind == Datum::Kind::kList && datum.list.empty();
    };
    Data initial = initial_;
    const Data next =
        std::ranges::any_of(initial, is_empty) ? body_(Number(0), initial).carried : Data();
    for (size_t i = 0; i < next.size() && call_.ok(); ++i) {
      if (is_empty(initial[i]))
        initial[i] = {Slice(AsStack(call_, next[i]), 0, {0, 0}), Datum::Kind::kStack};
    }
    return Packed(call_, initial);
  }

  Data AtRunTime() {
    const auto iterate = [&](const Tensor& iteration, const Tensors& carried) -> Iteration {
      Step step = body_(iteration, Unpacked(carried, initial_));
      if (step.go_on && options_.count && Verdict(call_, *step.go_on) == true) step.go_on.reset();
      return {Packed(call_, step.carried), std::move(step.stacked), step.go_on};
    };
    LoopOptions options = options_;
    if (options.condition && Verdict(call_, *options.condition) == true) options.condition.reset();
    const LoopResult result = Loop(call_.builder(), Initial(), iterate, options, SourceLocation());
    Data results = Unpacked(result.carried, initial_);
    results.insert(results.end(), result.stacked.begin(), result.stacked.end());
    return results;
  }

  Call& call_;
  const Data initial_;
  const Body body_;
  const LoopOptions options_;
};

// A body's results, of which the first `carried` are carried. What no output wants takes no room.
Iterator::Step StepOf(Call& call, absl::Span<const Datum> results, int carried) {
  Iterator::Step step{{results.begin(), results.begin() + carried}};
  for (int i = carried; i < std::ssize(results); ++i) {
    if (call.Wants(i)) step.stacked.push_back(TensorOf(call, results[i]));
  }
  return step;
}

// With a gap for each output that `StepOf` left out.
Data AtOutputs(Call& call, Data results, int carried) {
  for (int i = carried; i < call.num_outputs() && i <= std::ssize(results); ++i) {
    if (!call.Wants(i)) results.insert(results.begin() + i, Datum());
  }
  return results;
}

Tensor ImportLoop(Call& call) {
  const Model* graph = call.Graph("body");
  const int carried = std::max(call.num_inputs() - 2, 0);
  if (graph == nullptr || std::ssize(graph->results) <= carried)
    return call.Fail("the body has too few outputs");
  LoopOptions options{.condition = call.ScalarInput(1),
                      .max_iterations = call.options().max_iterations};
  std::optional<Tensor> limit;  // A count that only a launch knows.
  if (call.ScalarInput(0)) {
    const auto counts = call.PartialSizes(0);
    const Dim* count = counts.empty() ? nullptr : std::get_if<Dim>(&counts.front());
    if (count == nullptr) limit = Cast(*call.ScalarInput(0), DType::kI64);
    // Exporters write a while loop with the greatest count that there is.
    if (count != nullptr && count->min() < std::numeric_limits<int32_t>::max())
      options.count = *count;
  }
  const auto within_limit = [&](const std::optional<Tensor>& condition, const Operand& done) {
    if (!limit) return condition;
    return std::optional(condition ? LogicalAnd(*condition, Less(done, *limit))
                                   : Less(done, *limit));
  };
  options.condition = within_limit(options.condition, 0);

  Data initial;
  for (int i = 0; i < carried; ++i) initial.push_back(call.DatumAt(2 + i));
  const auto body = [&](const Tensor& iteration, const Data& values) {
    Data arguments = {iteration, call.builder().Full(DType::kBool, {}, true)};
    arguments.insert(arguments.end(), values.begin(), values.end());
    const Data results = call.Run(*graph, arguments);
    Iterator::Step step = StepOf(call, absl::MakeSpan(results).subspan(1), carried);
    step.go_on = within_limit(Reshape(TensorOf(call, results[0]), {}), iteration + 1);
    return step;
  };
  return GiveAll(call,
                 AtOutputs(call, Iterator(call, std::move(initial), body, options).Run(), carried));
}

// The attributes of Scan that have an entry for each of its sequences.
struct Traversal {
  Traversal(Call& call, std::string_view axes_name, std::string_view directions_name, size_t count)
      : axes(call.Ints(axes_name).value_or(Dims(count))),
        directions(call.Ints(directions_name).value_or(Dims(count))) {
    if (axes.size() != count || directions.size() != count)
      call.Fail(axes_name, " and ", directions_name, " must have ", count, " entries");
  }

  Tensor Oriented(const Tensor& x, size_t i) const { return directions[i] != 0 ? Flip(x, {0}) : x; }

  Dims axes;
  Dims directions;
};

Data Scanned(Call& call, const Model& graph, const Tensors& inputs, int states) {
  const Traversal in(call, "scan_input_axes",
                     call.opset() < 9 ? "directions" : "scan_input_directions",
                     inputs.size() - states);
  const Traversal out(call, "scan_output_axes", "scan_output_directions",
                      graph.results.size() - states);
  Tensors sequences;
  for (size_t i = 0; i < in.axes.size() && call.ok(); ++i) {
    const Tensor& x = inputs[states + i];
    sequences.push_back(in.Oriented(compose::MoveAxis(x, call.Axis(in.axes[i], x.rank()), 0), i));
    if (call.ok())
      call.op().RequireEqual(sequences[i].shape()[0], sequences[0].shape()[0],
                             "the sequences differ in length");
  }
  if (!call.ok()) return {};
  const auto body = [&](const Tensor& iteration, const Data& values) {
    const std::optional<Scalar> known = call.Known(iteration);
    Data arguments = values;
    for (const Tensor& x : sequences)
      arguments.emplace_back(
          Gather(x, known ? Operand(*known) : Operand(iteration), 0, {.clamp = true}));
    return StepOf(call, call.Run(graph, arguments), states);
  };
  Data results = AtOutputs(call,
                           Iterator(call, {inputs.begin(), inputs.begin() + states}, body,
                                    {.count = sequences[0].shape()[0]})
                               .Run(),
                           states);
  for (size_t i = 0; i < out.axes.size() && states + i < results.size() && call.ok(); ++i) {
    Tensor& y = results[states + i].tensor;
    if (y.valid()) y = compose::MoveAxis(out.Oriented(y, i), 0, call.Axis(out.axes[i], y.rank()));
  }
  return results;
}

// In opset 8 every tensor has a batch axis, and the first input has the sequences' lengths.
Data ScannedInBatches(Call& call, const Model& graph, const Tensors& inputs, int states) {
  if (call.OptionalInput(0)) call.Fail("sequence_lens is not supported");
  const int64_t batch =
      call.op().RequireKnown(inputs[0].rank() > 0 ? inputs[0].shape()[0] : 0, "the batch");
  std::vector<Tensors> rows(call.num_outputs());
  for (int64_t row = 0; row < batch && call.op().CountMoreOps(1); ++row) {
    Tensors parts;
    for (const Tensor& x : inputs) parts.push_back(Gather(x, row));
    const Data results = Scanned(call, graph, parts, states);
    for (size_t i = 0; i < std::min(rows.size(), results.size()); ++i)
      rows[i].push_back(results[i].tensor);
  }
  Data results;
  for (int i = 0; i < call.num_outputs(); ++i)
    results.emplace_back(call.Wants(i) ? Stack(rows[i], 0) : Tensor());
  return results;
}

Tensor ImportScan(Call& call) {
  const Model* graph = call.Graph("body");
  Tensors inputs;
  for (int i = call.opset() < 9 ? 1 : 0; i < call.num_inputs(); ++i)
    inputs.push_back(call.OptionalInput(i) ? call[i] : call.Fail("it needs its input ", i));
  const int64_t scanned = call.RequiredInt("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    return call.Fail("num_scan_inputs is out of range");
  const auto states = static_cast<int>(std::ssize(inputs) - scanned);
  if (graph == nullptr || std::ssize(graph->results) < states)
    return call.Fail("the body has too few outputs");
  return GiveAll(call,
                 (call.opset() < 9 ? ScannedInBatches : Scanned)(call, *graph, inputs, states));
}

void IgnoreAttributes(Call& call) {
  for (const Attribute& attribute : call.node().attributes) call.Ignore(attribute.name);
}

Tensor ImportStandardFunction(Call& call) {
  IgnoreAttributes(call);
  std::vector<std::optional<InputType>> types(call.num_inputs());
  for (int i = 0; i < call.num_inputs(); ++i) {
    const Datum input = call.DatumAt(i);
    if (input.is_tensor()) types[i] = {input.tensor.dtype(), input.tensor.shape()};
    if (input.is_sequence())
      types[i] = {(input.list.empty() ? input.tensor : input.list[0]).dtype(), std::nullopt, true};
  }
  absl::StatusOr<File> file = Expand(*call.node().standard_call, types, [](std::string_view type) {
    return FindOperator(type) != nullptr;
  });
  if (!call.op().Check(file.status())) return {};
  const std::vector<StoredArgument> outputs = file->outputs;
  const absl::StatusOr<Model> body = LinkExpansion(*std::move(file));
  if (!call.op().Check(body.status())) return {};
  const Data results = call.Run(*body, {});
  for (int i = 0; i < call.num_outputs(); ++i) {
    if (!call.Wants(i)) continue;
    call.Give(i, results[std::ranges::find(outputs, call.OutputName(i), &StoredArgument::name) -
                         outputs.begin()]);
  }
  return {};
}

Tensor ImportCustom(Call& call) {
  IgnoreAttributes(call);
  OnnxNode node{.builder = call.builder(), .num_outputs = call.num_outputs()};
  for (int i = 0; i < call.num_inputs(); ++i) node.inputs.push_back(call.OptionalInput(i));
  for (const auto& [name, content] : call.node().attributes) node.attributes[name] = content;
  if (!call.ok()) return {};
  const absl::StatusOr<Tensors> results = call.node().custom(node);
  if (!call.op().Check(results.status())) return {};
  const ir::OpScope of_this_graph("", std::vector<Operand>(results->begin(), results->end()),
                                  ir::DraftOf(call.builder()), {});
  return GiveAll(call, {results->begin(), results->end()});
}

constexpr Operator kControlOperators[] = {
    {.type = "If", .declare = ImportIf, .role = Role::kStructure, .most_outputs = kAny},
    {.type = "Loop",
     .declare = ImportLoop,
     .role = Role::kStructure,
     .inputs = {0, kAny},
     .most_outputs = kAny,
     .needs_launch = true},
    {.type = "Scan",
     .declare = ImportScan,
     .role = Role::kStructure,
     .inputs = {0, kAny},
     .most_outputs = kAny,
     .needs_launch = true},
};

}  // namespace

const Operator kStandardFunction = {.declare = ImportStandardFunction,
                                    .role = Role::kStructure,
                                    .inputs = {0, kAny},
                                    .most_outputs = kAny};
const Operator kCustomOperator = {.declare = ImportCustom,
                                  .role = Role::kExact,
                                  .inputs = {0, kAny},
                                  .most_outputs = kAny,
                                  .needs_launch = true};

absl::Span<const Operator> ControlOperators() { return kControlOperators; }

}  // namespace fusegraph::onnx_import

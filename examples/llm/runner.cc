#include "fusegraph/examples/llm/runner.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "fusegraph/fusegraph.h"

namespace llm {
namespace {

using enum fg::DType;

int64_t PagesOfASequence(const RunnerOptions& options) {
  return (options.context + kPageSize - 1) / kPageSize;
}

fg::Tensor Choose(const fg::Tensor& logits, const RunnerOptions& options) {
  fg::SampleOptions sampling = {.temperature = options.temperature, .top_k = options.top_k};
  if (options.top_p) sampling.top_p.emplace(*options.top_p);
  return Sample(logits, sampling);
}

// Only the count of tokens varies. Rows that no sequence takes have none.
absl::StatusOr<fg::Graph> ExtendGraph(const Checkpoint& checkpoint, const RunnerOptions& options) {
  fg::GraphBuilder b;
  Transformer model(b, checkpoint, options.model);
  const fg::Tensor counts = b.Input("counts", kI32, {options.batch});
  const fg::Tensor states =
      model.Read({b.Input("tokens", kI32, {b.Dim("count", {.max = options.chunk})}),
                  b.Input("table", kI32, {options.batch, PagesOfASequence(options)}),
                  b.Input("lengths", kI32, {options.batch}), counts});
  const fg::Tensor last = Gather(states, CumSum(counts, 0) - 1);
  b.Output("choices", Choose(model.Logits(last), options));
  return model.Build();
}

absl::StatusOr<fg::Graph> DecodeGraph(const Checkpoint& checkpoint, const RunnerOptions& options) {
  fg::GraphBuilder b;
  Transformer model(b, checkpoint, options.model);
  const fg::Dim batch = b.Dim("batch", {.max = options.batch});
  const fg::Tensor step = b.Input("step", kI32, {});
  const fg::Tensor states = model.Read({b.Input("tokens", kI32, {batch}),
                                        b.Input("table", kI32, {batch, PagesOfASequence(options)}),
                                        b.Input("lengths", kI32, {batch}) + step});
  b.Output("choices", Choose(model.Logits(states), options));
  b.Assign(step, step + 1);
  return model.Build();
}

absl::StatusOr<fg::FamilyInstance> Instantiate(const fg::Device& device, const fg::Graph& graph,
                                               double tune_seconds, uint64_t seed) {
  fg::FamilyOptions options;
  if (tune_seconds > 0) {
    options.tune = [=](const fg::Plan& plan) {
      return fg::TunePlan(device, plan, {.time = std::chrono::duration<double>(tune_seconds)});
    };
  }
  ABSL_ASSIGN_OR_RETURN(const fg::Family family, device.CompileFamily(graph, options));
  return family.Instantiate({.seed = seed});
}

}  // namespace

absl::StatusOr<Runner> Runner::Create(const fg::Device& device, const Checkpoint& checkpoint,
                                      const RunnerOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const fg::Graph extending, ExtendGraph(checkpoint, options));
  ABSL_ASSIGN_OR_RETURN(const fg::Graph decoding, DecodeGraph(checkpoint, options));
  ABSL_ASSIGN_OR_RETURN(fg::FamilyInstance extend,
                        Instantiate(device, extending, options.tune_seconds, options.seed));
  ABSL_ASSIGN_OR_RETURN(fg::FamilyInstance decode,
                        Instantiate(device, decoding, options.tune_seconds, ~options.seed));
  Runner runner(device, options, std::move(extend), std::move(decode));

  // The pools need no clearing: attention ignores the slots that have not been written.
  std::map<std::string, int64_t> sizes = {{"step", sizeof(int32_t)}};
  ABSL_ASSIGN_OR_RETURN(const fg::Graph largest, extending.Specialize({{"count", options.chunk}}));
  for (const fg::Argument& argument : largest.arguments())
    sizes[argument.name] = argument.size_bytes();
  sizes["choices"] *= options.burst;
  for (const auto& [name, size] : sizes) {
    ABSL_ASSIGN_OR_RETURN(runner.buffers_[name], device.Allocate(size));
  }
  return runner;
}

Runner::Runner(fg::Device device, const RunnerOptions& options, fg::FamilyInstance extend,
               fg::FamilyInstance decode)
    : device_(std::move(device)),
      options_(options),
      extend_(std::move(extend)),
      decode_(std::move(decode)) {}

absl::StatusOr<std::vector<Token>> Runner::Extend(absl::Span<const Work> batch) {
  int64_t count = 0;
  for (const Work& work : batch) count += std::ssize(work.fresh);
  ABSL_RETURN_IF_ERROR(Describe(batch, options_.batch));
  ABSL_RETURN_IF_ERROR(extend_.Launch({{"count", count}}, BindingsOf(extend_, 0, options_.batch)));
  return ReadChoices(std::ssize(batch));
}

absl::StatusOr<std::vector<Token>> Runner::Decode(absl::Span<const Work> batch, int64_t steps) {
  const int64_t rows = std::ssize(batch);
  ABSL_RETURN_IF_ERROR(Describe(batch, rows));
  ABSL_RETURN_IF_ERROR(Write("step", {0}));
  for (int64_t step = 0; step < steps; ++step)
    ABSL_RETURN_IF_ERROR(decode_.Launch({{"batch", rows}}, BindingsOf(decode_, step, rows)));
  return ReadChoices(steps * rows);
}

absl::Status Runner::Describe(absl::Span<const Work> batch, int64_t rows) {
  std::vector<Token> tokens;
  std::vector<int32_t> counts(rows);
  std::vector<int32_t> lengths(rows);
  std::vector<int32_t> table(rows * PagesOfASequence(options_));
  for (int64_t row = 0; const auto& [fresh, cached, pages] : batch) {
    tokens.insert(tokens.end(), fresh.begin(), fresh.end());
    counts[row] = static_cast<int32_t>(fresh.size());
    lengths[row] = static_cast<int32_t>(cached + fresh.size());
    std::ranges::copy(pages, table.begin() + row++ * PagesOfASequence(options_));
  }
  ABSL_RETURN_IF_ERROR(Write("tokens", tokens));
  ABSL_RETURN_IF_ERROR(Write("counts", counts));
  ABSL_RETURN_IF_ERROR(Write("lengths", lengths));
  return Write("table", table);
}

absl::Status Runner::Write(const std::string& name, absl::Span<const int32_t> numbers) {
  return device_.Write(std::as_bytes(std::span(numbers)), buffers_.at(name));
}

absl::StatusOr<std::vector<Token>> Runner::ReadChoices(int64_t count) const {
  std::vector<Token> tokens(count);
  const std::span bytes = std::as_writable_bytes(std::span(tokens));
  ABSL_RETURN_IF_ERROR(device_.Read(buffers_.at("choices"), absl::MakeSpan(bytes)));
  return tokens;
}

// Each step writes the next row of "choices", and all but the first read the row before it.
std::vector<fg::Binding> Runner::BindingsOf(const fg::FamilyInstance& graph, int64_t step,
                                            int64_t rows) const {
  const auto choices = [&](int64_t row) {
    return fg::Memory(buffers_.at("choices")).At(row * rows * SizeOf(kI32));
  };
  std::vector<fg::Binding> bindings;
  for (const fg::Argument& argument : graph.family().graph().arguments()) {
    fg::Memory memory = buffers_.at(argument.name);
    if (argument.name == "choices") memory = choices(step);
    if (argument.name == "tokens" && step > 0) memory = choices(step - 1);
    bindings.push_back({argument.name, memory});
  }
  return bindings;
}

}  // namespace llm

#include "fusegraph/backend/negotiation.h"

#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/planner/fusion/link.h"
#include "fusegraph/planner/pipeline.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::backend {
namespace {

using planner::BufferId;
using planner::BufferInfo;
using planner::Constant;
using planner::LibraryCall;
using planner::Program;

BufferId AddBuffer(Program& program, const BufferInfo& buffer) {
  program.buffers.push_back(buffer);
  return static_cast<BufferId>(program.buffers.size() - 1);
}

BufferId AddConstantBuffer(Program& program, int constant, DType dtype) {
  return AddBuffer(program, {BufferInfo::Kind::kConstant, dtype,
                             program.constants[constant].size_bytes, constant});
}

std::vector<const LibraryCall*> LibraryCallsOf(const Program& program) {
  std::vector<const LibraryCall*> calls;
  calls.reserve(program.steps.size());
  for (const planner::Step& step : program.steps)
    calls.push_back(std::get_if<LibraryCall>(&step.work));
  return calls;
}

// Takes back what `Grant` gave.
void Revoke(LibraryCall& call, Program& program) {
  call.scratch.reset();
  planner::Strided* weights = call.weights();
  if (weights == nullptr) return;
  const BufferInfo buffer = program.buffers[weights->buffer];
  if (buffer.kind != BufferInfo::Kind::kConstant) return;
  if (const auto* packed = std::get_if<Constant::Packed>(&program.constants[buffer.index].origin)) {
    weights->buffer = AddConstantBuffer(program, packed->source, weights->dtype);
    weights->offset = packed->offset_bytes / SizeOf(weights->dtype);
  }
}

void Grant(const PreparedCall::Terms& terms, int step, Program& program) {
  auto& call = std::get<LibraryCall>(program.steps[step].work);
  call.engine = terms.engine;
  if (terms.scratch_bytes > 0) {
    call.scratch =
        AddBuffer(program, {BufferInfo::Kind::kWorkspace, DType::kU8, terms.scratch_bytes});
  }
  if (terms.packed_bytes == 0) return;
  planner::Strided& weights = *call.weights();
  const int64_t offset = std::exchange(weights.offset, 0) * SizeOf(weights.dtype);
  const Constant::Packed packed{step, program.buffers[weights.buffer].index, offset,
                                Constant::KeyOf(absl::StrCat(terms.form, " from ", offset))};
  const Constant::Key key = Constant::KeyOf(packed.form, {program.constants[packed.source].key});
  program.constants.push_back({packed, key, terms.packed_bytes});
  weights.buffer =
      AddConstantBuffer(program, static_cast<int>(program.constants.size() - 1), weights.dtype);
}

void Record(const LibraryCall& call, const absl::Status& refusal, planner::Refusals& refusals) {
  VLOG(1) << "refused: " << Describe(call) << ": " << refusal.message();
  const planner::Epilogue* epilogue = call.epilogue();
  const bool could_be_plainer =
      epilogue != nullptr &&
      (epilogue->residual || epilogue->activation != planner::Activation::kNone);
  // A refused convolution is better off in one kernel of ours.
  const bool could_be_wider =
      std::holds_alternative<planner::MatmulCall>(call.call) && call.RoundsBiasToHalf();
  auto& refused = could_be_plainer ? refusals.epilogues
                  : could_be_wider ? refusals.biases
                                   : refusals.contractions;
  refused.emplace(call.contraction, refusal.message());
}

}  // namespace

absl::StatusOr<Agreement> Negotiate(const Plan& plan, Backend& backend) {
  const auto is_call = [](const planner::Step& step) {
    return std::holds_alternative<LibraryCall>(step.work);
  };
  PreparedCalls calls(planner::ProgramOf(plan).steps.size());
  if (absl::c_none_of(planner::ProgramOf(plan).steps, is_call))
    return Agreement{plan, std::move(calls)};

  Program program = planner::ProgramOf(plan);
  for (planner::Step& step : program.steps) {
    if (is_call(step)) Revoke(std::get<LibraryCall>(step.work), program);
  }
  // Each round takes at least one contraction, bias or epilogue from the libraries, so the rounds
  // end.
  for (;;) {
    // The last round's calls still live here, so that the back end can share them.
    const auto answers = backend.Prepare(LibraryCallsOf(program), program.buffers);
    planner::Refusals refusals = program.refusals;
    calls.assign(answers.size(), nullptr);
    for (size_t step = 0; step < answers.size(); ++step) {
      const absl::Status& status = answers[step].status();
      if (absl::IsUnimplemented(status)) {
        Record(std::get<LibraryCall>(program.steps[step].work), status, refusals);
      } else {
        ABSL_ASSIGN_OR_RETURN(calls[step], answers[step]);
      }
    }
    if (absl::c_all_of(answers, [](const auto& answer) { return answer.ok(); })) break;
    ABSL_ASSIGN_OR_RETURN(
        program, planner::MakeProgram(program.graph, program.target, program.options, refusals));
  }
  for (int step = 0; step < std::ssize(calls); ++step) {
    if (calls[step] != nullptr) Grant(calls[step]->terms(), step, program);
  }
  ABSL_RETURN_IF_ERROR(planner::Link(program));
  return Agreement{planner::AsPlan(std::move(program)), std::move(calls)};
}

}  // namespace fusegraph::backend

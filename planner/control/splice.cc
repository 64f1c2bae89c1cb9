#include "fusegraph/planner/control/splice.h"

#include <iterator>
#include <string>
#include <utility>
#include <variant>

#include "fusegraph/planner/fusion/link.h"

namespace fusegraph::planner {
namespace {

using enum BufferInfo::Kind;

template <typename T>
int Append(std::vector<T> from, std::vector<T>& to) {
  const auto first = static_cast<int>(to.size());
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  return first;
}

class Splicer {
 public:
  Splicer(int shared_scalars, Program& program)
      : shared_scalars_(shared_scalars), program_(program) {}

  void Run(std::vector<PlannedConstruct> constructs) && {
    std::vector<int> places;
    for (Step& step : std::exchange(program_.steps, {})) {
      for (Cut& cut : step.cuts) cut.from = places[cut.from];
      const auto* opaque = std::get_if<OpaqueStep>(&step.work);
      if (opaque != nullptr && opaque->call.name == ir::Construct::kName) {
        AddConstruct(std::move(constructs[std::stoi(opaque->call.attributes)]), step);
      } else {
        program_.steps.push_back(std::move(step));
      }
      places.push_back(static_cast<int>(program_.steps.size()) - 1);
    }
  }

 private:
  BufferId AddBuffer(const BufferInfo& buffer) { return Append({buffer}, program_.buffers); }

  void AddConstruct(PlannedConstruct construct, const Step& step) {
    const auto& call = std::get<OpaqueStep>(step.work);
    std::vector<BufferId> arguments;
    for (const std::optional<Strided>& result : call.results) {
      const Argument& like = construct.bodies[0].arguments[arguments.size()];
      arguments.push_back(result ? result->buffer
                                 : AddBuffer({.kind = kWorkspace,
                                              .dtype = ir::Signed(like.dtype),
                                              .size_bytes = like.size_bytes(),
                                              .op = step.ops.back(),
                                              .dims = like.dims}));
    }
    for (const Strided& operand : call.operands) arguments.push_back(operand.buffer);

    const BufferId condition = construct.is_loop ? arguments[0] : call.operands[0].buffer;
    const auto add_control = [&](Control::Kind kind, std::vector<BufferId> kept = {}) {
      program_.steps.push_back({.work = Control{kind, condition, std::move(kept)},
                                .ops = step.ops,
                                .cost = {.seconds = step.cost.seconds}});
    };
    using enum Control::Kind;
    if (!construct.is_loop) add_control(kIf);
    AddBody(std::move(construct.bodies[0]), arguments);
    if (!construct.is_loop) add_control(kEnd);
    add_control(construct.is_loop ? kWhile : kUnless);
    AddBody(std::move(construct.bodies[1]), arguments);
    construct.is_loop ? add_control(kRepeat, arguments) : add_control(kEnd);
  }

  void AddBody(Program body, std::vector<BufferId> renamed) {
    for (Constant& constant : body.constants) {
      auto* derived = std::get_if<Constant::Derived>(&constant.origin);
      if (derived == nullptr) continue;
      for (int& source : derived->sources) source += static_cast<int>(program_.constants.size());
    }
    const int constants = Append(std::move(body.constants), program_.constants);
    const int checks = Append(std::move(body.checks), program_.checks);
    const int scalars =
        Append({body.scalars.begin() + shared_scalars_, body.scalars.end()}, program_.scalars);
    for (size_t id = renamed.size(); id < body.buffers.size(); ++id) {
      BufferInfo& buffer = body.buffers[id];
      if (buffer.kind == kConstant) buffer.index += constants;
      if (buffer.kind == kCheck) buffer.index += checks;
      if (buffer.kind == kScalar && buffer.index >= shared_scalars_)
        buffer.index += scalars - shared_scalars_;
      renamed.push_back(AddBuffer(buffer));
    }
    for (Step& step : body.steps) {
      ForEachBuffer(step, [&](BufferId& buffer, bool) { buffer = renamed[buffer]; });
      for (Cut& cut : step.cuts) cut.from += static_cast<int>(program_.steps.size());
    }
    Append(std::move(body.steps), program_.steps);
    program_.close_calls.merge(body.close_calls);
  }

  const int shared_scalars_;
  Program& program_;
};

}  // namespace

void Splice(std::vector<PlannedConstruct> constructs, int shared_scalars, Program& program) {
  Splicer(shared_scalars, program).Run(std::move(constructs));
}

}  // namespace fusegraph::planner

#ifndef FUSEGRAPH_PLANNER_PROGRAM_CONTROL_H_
#define FUSEGRAPH_PLANNER_PROGRAM_CONTROL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::planner {

// A step that opens or closes a block of steps. It waits for all before it in its block, and all
// after it wait for it.
struct Control {
  enum class Kind : uint8_t {
    kIf,      // Opens a block that runs if the condition holds.
    kUnless,  // The same if it does not.
    kEnd,     // Closes either.
    kWhile,   // Opens a block that runs while the condition holds.
    kRepeat,  // Closes that.
  };

  bool opens() const { return kind != Kind::kEnd && kind != Kind::kRepeat; }

  // The step to run after this one, which is `own`, given the condition's value.
  int Next(int own, bool holds) const {
    const bool jumps =
        kind == Kind::kIf || kind == Kind::kWhile ? !holds : holds && kind != Kind::kEnd;
    return (jumps ? partner : own) + 1;
  }

  Kind kind;
  BufferId condition;          // Of one bool.
  std::vector<BufferId> kept;  // What the next iteration reads.
  int partner = 0;             // The step at the block's other end.
};

// For people.
inline std::string Describe(const Control& control) {
  constexpr const char* kTexts[] = {
      "if the condition holds, up to step ", "unless the condition holds, up to step ",
      "end of the branch from step ", "while the condition holds, up to step ", "back to step "};
  return kTexts[static_cast<int>(control.kind)] + std::to_string(control.partner);
}

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_CONTROL_H_

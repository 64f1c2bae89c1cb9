#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_PHASE_VALUES_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_PHASE_VALUES_H_

// Where each of a phase's values lives in the generated code, and how it and its addresses are
// written there. A value is a plain local unless something outside its loops needs it; then it is
// an array, which unrolling turns into registers.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/backend/cuda/codegen/thread_map.h"

namespace fusegraph::cuda {

// What a phase's code needs from the kernel around it.
class PhaseContext {
 public:
  virtual ~PhaseContext() = default;

  // The name of a pointer to element 0.
  virtual std::string PointerTo(planner::BufferId buffer) = 0;

  // Settles how many elements of `buffer` one instruction will move, given that `most` could be.
  virtual int ChooseWidth(planner::BufferId buffer, int most) = 0;

  // Whether no step of the launch writes `buffer`.
  virtual bool IsFixed(planner::BufferId buffer) const = 0;

  // How many elements of `buffer` lie at or after element 0.
  virtual int64_t ElementsOf(planner::BufferId buffer) const = 0;

  // Whether a launch may leave out the last of the step's blocks. See `planner::StepCrop`.
  virtual bool is_cropped() const = 0;

  // An expression for what a launch leaves of `extent`.
  virtual std::string SpellCropped(int64_t extent) = 0;
};

class PhaseValues {
 public:
  // Lanes that are consecutive in memory, and are moved `width` at a time.
  struct Run {
    planner::IndexExpr first;
    int width;
    bool ragged;           // The guards may hold for some lanes only.
    bool shifted = false;  // Not aligned, but cut out of two vectors that are.
  };

  struct Value {
    bool by_lane = false;          // Differs between the lanes of a vector.
    bool outlives_lanes = false;   // Is needed outside its loop over lanes,
    bool outlives_unroll = false;  // or outside its loop over vectors.
    std::optional<Run> run;        // For a load.
  };

  PhaseValues(const Phase& phase, PhaseContext& context);

  Value& operator[](planner::ValueId id) { return values_[id]; }
  const Value& operator[](planner::ValueId id) const { return values_[id]; }

  bool ByLane(const planner::IndexExpr& expr) const;
  bool ByLane(const planner::Address& address) const;
  bool ByUnroll(planner::ValueId id) const;

  // `cached` is for a load of what many threads read.
  std::optional<Run> RunOf(const planner::Address& address, DType dtype, bool cached = false);

  static std::string Name(planner::ValueId id);

  // The value at the current vector and lane.
  std::string Ref(planner::ValueId id) const;

  std::string Spell(const planner::IndexExpr& expr) const;
  std::string SpellGuard(const planner::IndexExpr& guard) const;

  // A call that loads or stores, as `verb` says, one element or a run. `values` is a store's
  // further argument, with its comma.
  std::string Call(std::string_view verb, const planner::Address& address,
                   const std::optional<Run>& run, std::string_view values = "");

 private:
  bool UsesLaneValue(const planner::IndexExpr& expr) const;
  bool GuardedByLane(const planner::Address& address) const;

  const Phase& phase_;
  PhaseContext& context_;
  const int lanes_;
  std::vector<Value> values_;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_PHASE_VALUES_H_

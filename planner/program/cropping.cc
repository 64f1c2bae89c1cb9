#include "fusegraph/planner/program/cropping.h"

#include <optional>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::planner {
namespace {

using BufferKind = BufferInfo::Kind;

// At a stride s, element e of a buffer is in slice e / s % bound. Two more values stand for a
// buffer that nothing reads, and for one that is needed whole.
constexpr int64_t kUnread = -1;
constexpr int64_t kWhole = 0;

struct Touch {
  BufferId buffer;
  bool written;
  int64_t stride;  // At which slice i of the work touches slice i of the buffer, and no other.
};

// All that a nest or a call touches.
using Touches = std::vector<Touch>;

class Cropper {
 public:
  Cropper(const ir::Crop& crop, Program& program) : crop_(crop), program_(program) {
    for (const BufferInfo& buffer : program.buffers) {
      needs_.push_back(buffer.kind == BufferKind::kWorkspace ? kUnread : kWhole);
    }
    for (const BufferId result : crop.results) needs_[result] = OutermostStride(result);
  }

  void Run() && {
    const auto size = static_cast<BufferId>(program_.buffers.size());
    program_.buffers.push_back({BufferKind::kScalar, DType::kI64, sizeof(int64_t), crop_.size});
    for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
      const std::optional<int> axis =
          std::visit([&](auto& work) { return Visit(work); }, step->work);
      if (axis) step->crop = {size, crop_.bound, crop_.step(), *axis};
    }
  }

 private:
  bool IsResult(BufferId id) const { return absl::c_linear_search(crop_.results, id); }
  bool on_gpu() const { return program_.target.kind == DeviceKind::kCuda; }

  int64_t OutermostStride(BufferId id) const {
    const int64_t elements = program_.buffers[id].size_bytes / SizeOf(program_.buffers[id].dtype);
    return elements % crop_.bound == 0 ? elements / crop_.bound : kWhole;
  }

  // Variable `variable` of `extents` is the one that is cropped.
  int64_t StrideOf(const Address& address, const Dims& extents, int variable = 0) const {
    if (extents.empty() || extents[variable] % crop_.bound != 0) return kWhole;
    const int slice_variable = static_cast<int>(extents.size());
    const IndexExpr slice = IndexExpr::Variable(slice_variable, crop_.bound);
    const int64_t extent = extents[variable] / crop_.bound;
    Coordinates variables = VariablesOf(extents);
    variables[variable] = slice * extent + IndexExpr::Variable(variable, extent);

    // A result's values only move its rows from their padded places to their true ones.
    const auto in_slices = [&](const IndexExpr& expr) {
      return expr
          .Rewrite([&](const IndexAtom& leaf) {
            const auto id = static_cast<int>(leaf.parameter);
            if (leaf.kind == IndexAtom::Kind::kVariable) return variables[id];
            return IsResult(address.buffer) ? IndexExpr() : IndexExpr::Value(id, leaf.range);
          })
          .Recombined();
    };
    const IndexExpr offset = in_slices(address.offset);
    const int64_t stride = offset.StrideOf(slice_variable).value_or(kWhole);
    if (stride <= 0) return kWhole;
    if (offset / stride % crop_.bound == slice) return stride;
    // Guards that are the same for each slice keep the first and the last in the buffer, and so
    // each in itself.
    const auto is_same = [&](const IndexExpr& expr) {
      return !expr.has_values() && (expr.variables() & Only(slice_variable)) == 0;
    };
    const bool stays = stride == OutermostStride(address.buffer) && !IsResult(address.buffer) &&
                       !offset.has_values() &&
                       absl::c_all_of(address.guards, [&](const IndexExpr& guard) {
                         return is_same(in_slices(guard));
                       });
    return stays ? stride : kWhole;
  }

  Touches TouchesOf(const LoopNest& nest) const {
    // A ragged argument is shorter than it is declared, so only right indices are safe in it.
    std::vector<bool> is_index(nest.instructions.size());
    const auto note_index = [&](ValueId value) { is_index[value] = true; };
    const auto is_argument = [&](const Address& address) {
      return address.buffer >= 0 && program_.buffers[address.buffer].kind == BufferKind::kArgument;
    };
    Touches touches;
    for (const Store& store : nest.stores) {
      touches.push_back({store.address.buffer, true,
                         nest.num_parallel > 0 ? StrideOf(store.address, nest.extents) : kWhole});
      if (is_argument(store.address)) ForEachUse(Instruction{.address = store.address}, note_index);
    }
    for (size_t value = nest.instructions.size(); value-- > 0;) {
      const Instruction& instruction = nest.instructions[value];
      const Address& address = instruction.address;
      if (is_index[value] || is_argument(address)) ForEachUse(instruction, note_index);
      if (address.buffer < 0) continue;
      touches.push_back(
          {address.buffer, false, is_index[value] ? kWhole : StrideOf(address, nest.extents)});
    }
    return touches;
  }

  Touches TouchesOf(LibraryCall& call, int axis) const {
    std::vector<const Strided*> along;
    ForEachTensorAlong(call, axis, [&](Strided& tensor, bool) { along.push_back(&tensor); });
    Touches touches;
    ForEachTensor(call, [&](Strided& tensor, bool written) {
      const Address address{tensor.buffer,
                            Dot(VariablesOf(tensor.dims), tensor.strides) + tensor.offset};
      touches.push_back(
          {tensor.buffer, written,
           absl::c_linear_search(along, &tensor) ? StrideOf(address, tensor.dims, axis) : kWhole});
    });
    return touches;
  }

  bool IsSeparable(const Touches& touches) const {
    return absl::c_all_of(touches, [&](const Touch& touch) {
      const int64_t need = needs_[touch.buffer];
      return !touch.written ||
             (touch.stride != kWhole && (need == kUnread || need == touch.stride));
    });
  }

  // Notes what the work needs. Returns whether it may be cropped.
  bool Demand(const Touches& touches) {
    const bool is_separable = IsSeparable(touches);
    for (const Touch& touch : touches) {
      if (touch.written) continue;
      int64_t& need = needs_[touch.buffer];
      need = is_separable && (need == kUnread || need == touch.stride) ? touch.stride : kWhole;
    }
    return is_separable;
  }

  // Experts come in blocks of their own, and skip those that are not in use.
  static void NeedWhole(Touches& touches) {
    for (Touch& touch : touches) touch.stride = kWhole;
  }

  // Each of these gives the axis of a `StepCrop`, if the step gets one.
  static std::optional<int> If(bool crops, int axis = 0) {
    return crops ? std::optional(axis) : std::nullopt;
  }

  std::optional<int> Visit(const Kernel& kernel) {
    bool all = true;
    for (const Kernel::Part& part : kernel.parts) all &= Demand(TouchesOf(part.nest));
    // A GPU crops by launching fewer blocks, and the parts' blocks follow each other.
    return If(all && (kernel.parts.size() == 1 || !on_gpu()));
  }

  std::optional<int> Visit(const GemmKernel& gemm) {
    Touches touches = TouchesOf(gemm.epilogue);
    if (gemm.prologue) {
      for (const Instruction& load : gemm.prologue->instructions) {
        if (load.address.buffer >= 0) touches.push_back({load.address.buffer, false, kWhole});
      }
    } else {
      touches.push_back(
          {gemm.a.buffer, false, StrideOf(gemm.a, {gemm.rows, gemm.depth, gemm.groups})});
    }
    touches.push_back({gemm.b.buffer, false, kWhole});
    if (std::optional<Decoding> decoding = gemm.decoding) {
      ForEachTensor(*decoding, [&](Strided& tensor, bool) {
        touches.push_back({tensor.buffer, false, kWhole});
      });
      if (decoding->experts) NeedWhole(touches);
    }
    return If(Demand(touches));
  }

  std::optional<int> Visit(const FlashAttention& attention) {
    LibraryCall call{attention.call};
    return If(Demand(TouchesOf(call, 0)));
  }

  std::optional<int> Visit(LibraryCall& call) {
    const auto* matmul = std::get_if<MatmulCall>(&call.call);
    const int last = matmul != nullptr ? static_cast<int>(matmul->out.dims.size()) - 2 : 0;
    int axis = 0;
    while (axis < last && !IsSeparable(TouchesOf(call, axis))) ++axis;
    Touches touches = TouchesOf(call, axis);
    if (matmul != nullptr && matmul->decoding && matmul->decoding->experts) NeedWhole(touches);
    return If(Demand(touches) && !on_gpu(), axis);
  }

  // Bodies are spliced in later.
  static std::optional<int> Visit(const Control&) { return std::nullopt; }

  std::optional<int> Visit(const OpaqueStep& opaque) {
    for (const Strided& operand : opaque.operands) needs_[operand.buffer] = kWhole;
    return std::nullopt;
  }

  const ir::Crop& crop_;
  Program& program_;
  std::vector<int64_t>
      needs_;  // Of each buffer: the stride at which only its first slices are needed.
};

}  // namespace

void CropSteps(const ir::Crop& crop, Program& program) { Cropper(crop, program).Run(); }

double CroppedShare(const Program& program) {
  double cropped = 0;
  double all = 0;
  for (const Step& step : program.steps) {
    all += step.cost.seconds;
    if (step.crop) cropped += step.cost.seconds;
  }
  return all > 0 ? cropped / all : 0;
}

}  // namespace fusegraph::planner

#include "fusegraph/backend/cuda/libraries/recording.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"

namespace fusegraph::cuda {
namespace {

using Captures = std::array<std::vector<CapturedNode>, kLayoutOfSample.size()>;

// A kernel's launch on given operands.
class BoundKernel {
 public:
  BoundKernel(const CapturedNode::Kernel& kernel, absl::Span<const Relocation> relocations,
              const ByRole<void*>& operands)
      : parameters_(kernel.parameters.begin(), kernel.parameters.end()), launch_(kernel.launch) {
    Relocate(relocations, operands, absl::MakeSpan(parameters_));
    for (const size_t offset : kernel.offsets) pointers_.push_back(&parameters_[offset]);
    launch_.kernelParams = pointers_.data();
  }
  BoundKernel(const BoundKernel&) = delete;
  BoundKernel& operator=(const BoundKernel&) = delete;

  const CUDA_KERNEL_NODE_PARAMS& launch() const { return launch_; }

 private:
  absl::InlinedVector<std::byte, 4096> parameters_;
  absl::InlinedVector<void*, 64> pointers_;
  CUDA_KERNEL_NODE_PARAMS launch_;
};

// A library's plans share kernels, and each call sets the kernel's limit to its own need. So any
// later call, ours or the user's, may have lowered it.
absl::Status AllowSharedMemory(const CUDA_KERNEL_NODE_PARAMS& launch) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  const int needed = static_cast<int>(launch.sharedMemBytes);
  if (needed == 0) return absl::OkStatus();
  int limit = 0;
  ABSL_RETURN_IF_ERROR(Check(Cu().FuncGetAttribute(&limit, kLimit, launch.func)));
  if (needed <= limit) return absl::OkStatus();
  return Check(Cu().FuncSetAttribute(launch.func, kLimit, needed));
}

absl::Status EnqueueKernel(const CUDA_KERNEL_NODE_PARAMS& launch,
                           absl::Span<const CUlaunchAttribute> attributes, CUstream stream) {
  const CUlaunchConfig config{.gridDimX = launch.gridDimX,
                              .gridDimY = launch.gridDimY,
                              .gridDimZ = launch.gridDimZ,
                              .blockDimX = launch.blockDimX,
                              .blockDimY = launch.blockDimY,
                              .blockDimZ = launch.blockDimZ,
                              .sharedMemBytes = launch.sharedMemBytes,
                              .hStream = stream,
                              .attrs = const_cast<CUlaunchAttribute*>(attributes.data()),
                              .numAttrs = static_cast<unsigned>(attributes.size())};
  ABSL_RETURN_IF_ERROR(AllowSharedMemory(launch));
  return Check(Cu().LaunchKernelEx(&config, launch.func, launch.kernelParams, nullptr));
}

absl::Status EnqueueMemset(const CapturedNode::Memset& memset, CUstream stream) {
  const auto& [to, pitch, value, size, count, height] = memset;
  if (size == 1) return Check(Cu().MemsetD8Async(to, static_cast<uint8_t>(value), count, stream));
  if (size == 2) return Check(Cu().MemsetD16Async(to, static_cast<uint16_t>(value), count, stream));
  return Check(Cu().MemsetD32Async(to, value, count, stream));
}

CapturedNode::Memset InWorkspace(CapturedNode::Memset memset, const ByRole<void*>& operands) {
  memset.dst += AddressOf(operands[kWorkspace]);
  return memset;
}

absl::StatusOr<CUgraphNode> AddKernel(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS& launch,
                                      absl::Span<const CUlaunchAttribute> attributes) {
  ABSL_RETURN_IF_ERROR(AllowSharedMemory(launch));
  CUgraphNode node = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(&node, graph, nullptr, 0, &launch)));
  for (const CUlaunchAttribute& attribute : attributes) {
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphKernelNodeSetAttribute(node, attribute.id, &attribute.value)));
  }
  return node;
}

absl::StatusOr<CUgraphNode> AddMemset(CUgraph graph, const CapturedNode::Memset& memset) {
  CUcontext context = nullptr;
  CUgraphNode node = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().CtxGetCurrent(&context)));
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddMemsetNode(&node, graph, nullptr, 0, &memset, context)));
  return node;
}

// Where in the workspace all the captures' memset `node` is. Nothing if it is elsewhere.
std::optional<uint64_t> WorkspaceOffsetOf(size_t node, const Captures& captures,
                                          const Placeholders& placeholders) {
  const auto offset = [&](size_t sample) {
    return std::get<CapturedNode::Memset>(captures[sample][node].work).dst -
           placeholders.layouts[kLayoutOfSample[sample]][kWorkspace];
  };
  for (size_t sample = 1; sample < captures.size(); ++sample) {
    if (offset(sample) != offset(0)) return std::nullopt;
  }
  return offset(0);
}

std::optional<std::vector<Relocation>> RelocationsOf(size_t node, const Captures& captures,
                                                     const Placeholders& placeholders) {
  Samples samples;
  for (size_t sample = 0; sample < captures.size(); ++sample) {
    samples[sample] = std::get<CapturedNode::Kernel>(captures[sample][node].work).parameters;
  }
  return FindRelocations(samples, placeholders);
}

}  // namespace

absl::StatusOr<std::optional<Recording>> Recording::Make(const Routine::Caller& caller,
                                                         Placeholders placeholders) {
  // Addresses with no memory behind them, as a graph's own allocations have while it is captured.
  CUdeviceptr base = 0;
  const CUresult reserved = Cu().MemAddressReserve(&base, placeholders.size_bytes, 0, 0, 0);
  if (reserved == CUDA_ERROR_NOT_SUPPORTED) return std::nullopt;
  ABSL_RETURN_IF_ERROR(Check(reserved));
  const absl::Cleanup release = [&] {
    const absl::WriterMutexLock no_captures(CaptureMutex());
    Cu().MemAddressFree(base, placeholders.size_bytes);
  };
  placeholders.MoveTo(base);
  CUstream stream = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().StreamCreate(&stream, CU_STREAM_NON_BLOCKING)));
  const OwnedStream owned(stream);

  Recording recording;
  Captures captures;
  for (size_t sample = 0; sample < captures.size(); ++sample) {
    ByRole<void*> operands{};
    absl::c_transform(placeholders.layouts[kLayoutOfSample[sample]], operands.begin(), PointerTo);
    ABSL_ASSIGN_OR_RETURN(OwnedGraph graph,
                          CaptureGraph(stream, [&] { return caller(operands, stream); }));
    ABSL_ASSIGN_OR_RETURN(std::optional<std::vector<CapturedNode>> nodes, ReadNodes(graph.get()));
    if (!nodes) return std::nullopt;
    captures[sample] = *std::move(nodes);
    if (!std::ranges::equal(captures[sample], captures[0], &CapturedNode::HasFormOf)) {
      return std::nullopt;
    }
    if (sample == 0) recording.captured_ = std::move(graph);
  }

  for (size_t i = 0; i < captures[0].size(); ++i) {
    Node& node = recording.nodes_.emplace_back(Node{captures[0][i]});
    for (const CapturedNode::Edge& edge : node.edges) recording.nodes_[edge.from].is_last = false;
    if (auto* memset = std::get_if<CapturedNode::Memset>(&node.work)) {
      const std::optional<uint64_t> offset = WorkspaceOffsetOf(i, captures, placeholders);
      if (!offset) return std::nullopt;
      memset->dst = *offset;
    } else {
      auto relocations = RelocationsOf(i, captures, placeholders);
      if (!relocations) return std::nullopt;
      node.relocations = *std::move(relocations);
    }
  }
  return recording;
}

absl::Status Recording::Enqueue(const ByRole<void*>& operands, CUstream stream) const {
  for (const Node& node : nodes_) {
    const auto* kernel = std::get_if<Node::Kernel>(&node.work);
    ABSL_RETURN_IF_ERROR(
        kernel != nullptr
            ? EnqueueKernel(BoundKernel(*kernel, node.relocations, operands).launch(),
                            kernel->attributes, stream)
            : EnqueueMemset(InWorkspace(std::get<Node::Memset>(node.work), operands), stream));
  }
  return absl::OkStatus();
}

absl::StatusOr<Subgraph> Recording::AddTo(CUgraph graph, absl::Span<const Subgraph* const> after,
                                          const ByRole<void*>& operands) const {
  Subgraph subgraph;
  for (const Node& node : nodes_) {
    const auto* kernel = std::get_if<Node::Kernel>(&node.work);
    ABSL_ASSIGN_OR_RETURN(
        CUgraphNode added,
        kernel != nullptr
            ? AddKernel(graph, BoundKernel(*kernel, node.relocations, operands).launch(),
                        kernel->attributes)
            : AddMemset(graph, InWorkspace(std::get<Node::Memset>(node.work), operands)));
    for (const auto& [from, data] : node.edges) {
      ABSL_RETURN_IF_ERROR(AddEdges(graph, {subgraph.nodes[from]}, added, data));
    }
    if (node.edges.empty()) {
      for (const Subgraph* earlier : after) {
        ABSL_RETURN_IF_ERROR(AddEdges(graph, earlier->last, added));
      }
    }
    subgraph.nodes.push_back(added);
    if (node.is_last) subgraph.last.push_back(added);
  }
  return subgraph;
}

absl::Status Recording::Update(CUgraphExec graph, const Subgraph& subgraph,
                               const ByRole<void*>& operands) const {
  const auto stays = [](const Relocation& relocation) { return relocation.role == kWorkspace; };
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (absl::c_all_of(node.relocations, stays)) continue;
    const BoundKernel kernel(std::get<Node::Kernel>(node.work), node.relocations, operands);
    ABSL_RETURN_IF_ERROR(AllowSharedMemory(kernel.launch()));
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphExecKernelNodeSetParams(graph, subgraph.nodes[i], &kernel.launch())));
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::cuda

#include "fusegraph/backend/cuda/runtime/conditionals.h"

#include "absl/status/status_macros.h"
#include "fusegraph/backend/cuda/driver/per_gpu.h"
#include "fusegraph/backend/cuda/libraries/capture.h"

namespace fusegraph::cuda {
namespace {

using planner::Control;

// The driver compiles it, so a saved executable needs no NVRTC for it.
constexpr char kTestPtx[] = R"(
.version 8.3
.target sm_80
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry fg_test(.param .u64 p_handle, .param .u64 p_condition, .param .u32 p_negate) {
  .reg .b64 handle, condition;
  .reg .b32 value, negate;
  ld.param.u64 handle, [p_handle];
  ld.param.u64 condition, [p_condition];
  ld.param.u32 negate, [p_negate];
  ld.u8 value, [condition];
  min.u32 value, value, 1;
  xor.b32 value, value, negate;
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], handle;
    st.param.b32 [second], value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
})";

// The test's launch, which points into this.
class TestLaunch {
 public:
  TestLaunch(CUfunction test, const Control& control, backend::Addresses addresses,
             CUgraphConditionalHandle handle)
      : handle_(handle),
        condition_(addresses[control.condition]),
        negate_(control.kind == Control::Kind::kUnless),
        params_{test, 1, 1, 1, 1, 1, 1, 0, pointers_} {}
  TestLaunch(const TestLaunch&) = delete;

  const CUDA_KERNEL_NODE_PARAMS* params() const { return &params_; }

 private:
  CUgraphConditionalHandle handle_;
  void* condition_;
  unsigned negate_;
  void* pointers_[3] = {&handle_, static_cast<void*>(&condition_), &negate_};
  CUDA_KERNEL_NODE_PARAMS params_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Conditionals>> Conditionals::Load(const Gpu& gpu) {
  const ContextScope scope(gpu.context);
  std::unique_ptr<Conditionals> loaded(new Conditionals(gpu));
  ABSL_RETURN_IF_ERROR(Check(Cu().ModuleLoadData(&loaded->module_, kTestPtx)));
  ABSL_RETURN_IF_ERROR(Check(Cu().ModuleGetFunction(&loaded->test_, loaded->module_, "fg_test")));
  return loaded;
}

Conditionals::~Conditionals() {
  if (module_ == nullptr || IsForkedChild()) return;
  const ContextScope scope(gpu_.context);
  const absl::WriterMutexLock no_captures(CaptureMutex());
  Cu().ModuleUnload(module_);
}

absl::StatusOr<Subgraph> Conditionals::Open(const Control& control, backend::Addresses addresses,
                                            CUgraph graph, absl::Span<const Subgraph* const> after,
                                            Block& block) const {
  // With a default of false, a launch whose kernels are disabled skips the block.
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphConditionalHandleCreate(&block.handle, graph, gpu_.context,
                                                               0, CU_GRAPH_COND_ASSIGN_DEFAULT)));
  ABSL_ASSIGN_OR_RETURN(Subgraph added, AddTest(control, addresses, graph, after, block));
  CUgraphNodeParams params{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  params.conditional.handle = block.handle;
  params.conditional.type =
      control.kind == Control::Kind::kWhile ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF;
  params.conditional.size = 1;
  params.conditional.ctx = gpu_.context;
  ABSL_RETURN_IF_ERROR(
      Check(Cu().GraphAddNode(&block.node, graph, added.last.data(), nullptr, 1, &params)));
  block.body = params.conditional.phGraph_out[0];
  added.last.clear();
  return added;
}

absl::StatusOr<Subgraph> Conditionals::AddTest(const Control& control, backend::Addresses addresses,
                                               CUgraph graph,
                                               absl::Span<const Subgraph* const> after,
                                               const Block& block) const {
  const TestLaunch launch(test_, control, addresses, block.handle);
  CUgraphNode node = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(&node, graph, nullptr, 0, launch.params())));
  for (const Subgraph* earlier : after) ABSL_RETURN_IF_ERROR(AddEdges(graph, earlier->last, node));
  return Subgraph{.nodes = {node}, .last = {node}};
}

absl::Status Conditionals::UpdateTest(const Control& control, backend::Addresses addresses,
                                      CUgraphExec graph, const Subgraph& test,
                                      const Block& block) const {
  const TestLaunch launch(test_, control, addresses, block.handle);
  for (CUgraphNode node : test.nodes) {
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphExecKernelNodeSetParams(graph, node, launch.params())));
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::cuda

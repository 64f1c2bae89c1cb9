#ifndef FUSEGRAPH_C_GRAPH_H_
#define FUSEGRAPH_C_GRAPH_H_

// Finished graphs and their plans. Both are immutable, and safe to share between threads. Text and
// lists that they return live as long as they do.

#include "fusegraph/c/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fgGraph* fgGraph_t;

fgStatus_t fgDestroyGraph(fgGraph_t graph);

// A named dim, from `min` to `max`.
typedef struct {
  const char* name;
  int64_t min;
  int64_t max;
} fgNamedDim_t;

// As `OnnxOptions` in io/onnx/model.h.
typedef struct {
  size_t size;

  // For the model's symbolic dims. One whose bounds are equal has that size, and one that is not
  // listed may be from 0 to 2^24.
  const fgNamedDim_t* dims;
  size_t dim_count;

  fgDataType_t precision;
  bool narrow_arguments;
  bool allow_tf32;
  bool clamp_indices;
  int64_t cache_length;
  int64_t max_iterations;
} fgOnnxOptions_t;

// clang-format off
#define FG_ONNX_OPTIONS_INIT \
  {FG_SIZE_THROUGH_(fgOnnxOptions_t, max_iterations), NULL, 0, FG_DATA_DEFAULT, false, false, false, \
   0, 4096}
// clang-format on

fgStatus_t fgImportOnnx(const char* path, const fgOnnxOptions_t* options, fgGraph_t* graph);

// The same for the bytes of a model that has no external data.
fgStatus_t fgImportOnnxBytes(const void* data, size_t size_bytes, const fgOnnxOptions_t* options,
                             fgGraph_t* graph);

// Whether the file begins as a saved executable does; and the graph in one, with no need of a
// device.
fgStatus_t fgIsSavedExecutable(const char* path, bool* is_saved);
fgStatus_t fgLoadGraph(const char* path, fgGraph_t* graph);

fgStatus_t fgGetNamedDims(fgGraph_t graph, const fgNamedDim_t** dims, size_t* count);

typedef int32_t fgAccess_t;
enum { FG_ACCESS_READ = 1, FG_ACCESS_WRITE = 2, FG_ACCESS_READ_WRITE = 3 };

enum { FG_MAX_RANK = 16 };

// An input or output, and how it lies in the caller's memory.
typedef struct {
  size_t size;
  const char* name;
  fgAccess_t access;
  fgDataType_t dtype;
  int32_t rank;
  int64_t dims[FG_MAX_RANK];
  int64_t strides[FG_MAX_RANK];
  int64_t size_bytes;    // From its lowest element to the end of its highest.
  int64_t origin_bytes;  // Where element 0 lies in those: 0 unless a stride is negative.

  // For each dim that is no integer, its name or its expression in names; null for the others.
  const char* dim_names[FG_MAX_RANK];
} fgArgument_t;

// clang-format off
#define FG_ARGUMENT_INIT \
  {FG_SIZE_THROUGH_(fgArgument_t, dim_names), NULL, 0, 0, 0, {0}, {0}, 0, 0, {NULL}}
// clang-format on

// Arguments have slots from 0 on, in the order declared.
fgStatus_t fgGetArgumentCount(fgGraph_t graph, int32_t* count);
fgStatus_t fgFindSlot(fgGraph_t graph, const char* name, int32_t* slot);

// At these sizes of the named dims. With FG_NO_SIZES, a dim that depends on them is -1, and the
// strides and bytes of its argument are 0.
fgStatus_t fgGetArgument(fgGraph_t graph, int32_t slot, fgSizes_t sizes, fgArgument_t* argument);

// FG_STATUS_NOT_SUPPORTED, with the cause, unless requests may be stacked along every argument's
// first axis without affecting each other.
fgStatus_t fgCheckBatchable(fgGraph_t graph);

typedef struct fgPlan* fgPlan_t;

typedef int32_t fgFusion_t;
enum { FG_FUSION_NONE = 1, FG_FUSION_POINTWISE = 2, FG_FUSION_FULL = 3 };

// The sizes at which a named dim's buckets end, in ascending order.
typedef struct {
  const char* name;
  fgInts_t ends;
} fgBuckets_t;

// As `PlanOptions` in planner/plan.h.
typedef struct {
  size_t size;
  fgFusion_t fusion;
  const char* const* cuts;
  size_t cut_count;
  const char* const* disabled;  // Features by name, such as "libraries".
  size_t disabled_count;
  const fgBuckets_t* buckets;  // As in `FamilyOptions`. `fgMakePlan` has no use for them.
  size_t bucket_count;
} fgPlanOptions_t;

// clang-format off
#define FG_PLAN_OPTIONS_INIT \
  {FG_SIZE_THROUGH_(fgPlanOptions_t, bucket_count), FG_FUSION_FULL, NULL, 0, NULL, 0, NULL, 0}
// clang-format on

// How `graph` would run at these sizes on a `target` such as "cpu" or "sm_90", which need not be
// there.
fgStatus_t fgMakePlan(fgGraph_t graph, const char* target, fgSizes_t sizes,
                      const fgPlanOptions_t* options, fgPlan_t* plan);
fgStatus_t fgDestroyPlan(fgPlan_t plan);

// Each of the three may be null.
fgStatus_t fgGetPlanCosts(fgPlan_t plan, int32_t* kernels, int64_t* bytes_moved,
                          int64_t* workspace_bytes);

typedef int32_t fgReportFormat_t;
enum { FG_REPORT_TEXT = 1, FG_REPORT_JSON = 2, FG_REPORT_DOT = 3, FG_REPORT_HTML = 4 };

fgStatus_t fgGetPlanReport(fgPlan_t plan, fgReportFormat_t format, const char** report);

#ifdef __cplusplus
}
#endif

#endif  // FUSEGRAPH_C_GRAPH_H_

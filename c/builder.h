#ifndef FUSEGRAPH_C_BUILDER_H_
#define FUSEGRAPH_C_BUILDER_H_

// Declaring a graph, as `GraphBuilder` in graph/builder.h does. The ops are in c/ops.h. A builder
// serves one thread at a time, and can go on after a call that failed.

#include "fusegraph/c/graph.h"
#include "fusegraph/c/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fgBuilder* fgBuilder_t;

// A tensor, or a number that stands as an operand. It lives as long as its builder.
typedef struct fgTensor* fgTensor_t;

// FG_TENSORS(a, b).
typedef struct {
  const fgTensor_t* data;
  size_t count;
} fgTensors_t;

#define FG_TENSORS(...) FG_LIST_(fgTensors_t, fgTensor_t, __VA_ARGS__)

fgStatus_t fgCreateBuilder(fgBuilder_t* builder);
fgStatus_t fgDestroyBuilder(fgBuilder_t builder);

// A size from `min` to `max` that is known only at run time. `dim` gets a token, which stands for
// it in this builder's shapes and slices: FG_INTS(batch, 768).
fgStatus_t fgBuildDim(fgBuilder_t builder, const char* name, int64_t min, int64_t max,
                      int64_t* dim);

// Division and remainder are floored.
typedef int32_t fgDimOp_t;
enum {
  FG_DIM_ADD = 1,
  FG_DIM_SUB = 2,
  FG_DIM_MUL = 3,
  FG_DIM_DIV = 4,
  FG_DIM_MOD = 5,
  FG_DIM_MIN = 6,
  FG_DIM_MAX = 7,
};

// Arithmetic on sizes and tokens, which C's own operators cannot do.
fgStatus_t fgBuildDimOp(fgBuilder_t builder, fgDimOp_t op, int64_t a, int64_t b, int64_t* dim);

// The size that `dim` has at run time, as a tensor of rank 0.
fgStatus_t fgBuildValueOf(fgBuilder_t builder, int64_t dim, fgDataType_t dtype, fgTensor_t* result);

// `strides` count elements, and FG_NO_INTS means row-major.
fgStatus_t fgBuildInput(fgBuilder_t builder, const char* name, fgDataType_t dtype, fgInts_t shape,
                        fgInts_t strides, fgTensor_t* result);

// Copies row-major elements from host memory.
fgStatus_t fgBuildConstant(fgBuilder_t builder, fgDataType_t dtype, fgInts_t dims, const void* data,
                           size_t size_bytes, fgTensor_t* result);

// Literals, which take the dtype of the op that they are given to.
fgStatus_t fgBuildInteger(fgBuilder_t builder, int64_t value, fgTensor_t* result);
fgStatus_t fgBuildReal(fgBuilder_t builder, double value, fgTensor_t* result);

// The literal `value` in every element.
fgStatus_t fgBuildFull(fgBuilder_t builder, fgDataType_t dtype, fgInts_t shape, fgTensor_t value,
                       fgTensor_t* result);

// The instance's {seed, step}, as an i64[2].
fgStatus_t fgBuildRandomState(fgBuilder_t builder, fgTensor_t* result);

fgStatus_t fgBuildOutput(fgBuilder_t builder, const char* name, fgTensor_t value, fgInts_t strides);

// Updates `input` in place. Every read in the graph sees the old value.
fgStatus_t fgBuildAssign(fgBuilder_t builder, fgTensor_t input, fgTensor_t value);

// `value` under a name that plans and errors will use.
fgStatus_t fgBuildName(fgBuilder_t builder, const char* name, fgTensor_t value, fgTensor_t* result);

// `shape`, of sizes and tokens, lives as long as the builder.
fgStatus_t fgGetTensorType(fgBuilder_t builder, fgTensor_t tensor, fgDataType_t* dtype,
                           fgInts_t* shape);

// The graph as declared so far. It needs an output or an assignment.
fgStatus_t fgBuildGraph(fgBuilder_t builder, fgGraph_t* graph);

// The coordinates of attention's scores, as i32 tensors that broadcast to [B, H, Q, K].
typedef struct {
  fgTensor_t batch;
  fgTensor_t head;
  fgTensor_t query;
  fgTensor_t key;
} fgScoreIndices_t;

// Declares pointwise work on attention's scores.
typedef struct {
  fgStatus_t (*function)(void* context, fgBuilder_t builder, fgTensor_t scores,
                         const fgScoreIndices_t* at, fgTensor_t* result);
  void* context;
} fgScoreMod_t;

#ifdef __cplusplus
}
#endif

#endif  // FUSEGRAPH_C_BUILDER_H_

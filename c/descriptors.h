#ifndef FUSEGRAPH_C_DESCRIPTORS_H_
#define FUSEGRAPH_C_DESCRIPTORS_H_

// cuDNN's and MIOpen's calls on descriptors, with the same arguments in the same order. See
// docs/cudnn-miopen.md.
//
// A call compiles a graph the first time that a handle sees its descriptors, and only enqueues from
// then on. Factors such as `alpha` point to a float on the host, or to a double for double data. A
// destination may be a source too, if their descriptors are equal.

#include "fusegraph/c/ops.h"
#include "fusegraph/c/runtime.h"
#include "fusegraph/c/types.h"

#ifdef __cplusplus
extern "C" {
#endif

// A device, a stream and the calls compiled so far. It serves one thread at a time.
typedef struct fgHandle* fgHandle_t;

// On the calling thread's GPU, or on any device. The stream starts as CUDA's default one.
fgStatus_t fgCreate(fgHandle_t* handle);
fgStatus_t fgCreateOnDevice(fgHandle_t* handle, fgDevice_t device);
fgStatus_t fgDestroy(fgHandle_t handle);
fgStatus_t fgSetStream(fgHandle_t handle, void* stream);
fgStatus_t fgGetStream(fgHandle_t handle, void** stream);

// Tensor descriptors. Strides count elements from the address that a call is given.

typedef struct fgTensorDescriptor* fgTensorDescriptor_t;

typedef int32_t fgTensorFormat_t;
enum { FG_TENSOR_NCHW = 0, FG_TENSOR_NHWC = 1 };

fgStatus_t fgCreateTensorDescriptor(fgTensorDescriptor_t* desc);
fgStatus_t fgDestroyTensorDescriptor(fgTensorDescriptor_t desc);
fgStatus_t fgSetTensor4dDescriptor(fgTensorDescriptor_t desc, fgTensorFormat_t format,
                                   fgDataType_t dtype, int n, int c, int h, int w);
fgStatus_t fgSetTensor4dDescriptorEx(fgTensorDescriptor_t desc, fgDataType_t dtype, int n, int c,
                                     int h, int w, int n_stride, int c_stride, int h_stride,
                                     int w_stride);

// Null `strides` mean row-major.
fgStatus_t fgSetTensorNdDescriptor(fgTensorDescriptor_t desc, fgDataType_t dtype, int rank,
                                   const int* dims, const int* strides);

// Gives the true rank, and no more than `capacity` dims and strides.
fgStatus_t fgGetTensorNdDescriptor(fgTensorDescriptor_t desc, int capacity, fgDataType_t* dtype,
                                   int* rank, int* dims, int* strides);
fgStatus_t fgGetTensorSizeInBytes(fgTensorDescriptor_t desc, size_t* size_bytes);

// Tensor operations. They compute in floats, so integers round and saturate, and 64-bit ones are
// refused.

// y = alpha * x + beta * y. For the second, `x` broadcasts.
fgStatus_t fgTransformTensor(fgHandle_t handle, const void* alpha, fgTensorDescriptor_t x_desc,
                             const void* x, const void* beta, fgTensorDescriptor_t y_desc, void* y);
fgStatus_t fgAddTensor(fgHandle_t handle, const void* alpha, fgTensorDescriptor_t x_desc,
                       const void* x, const void* beta, fgTensorDescriptor_t y_desc, void* y);

// y = value, and y = alpha * y.
fgStatus_t fgSetTensor(fgHandle_t handle, fgTensorDescriptor_t y_desc, void* y, const void* value);
fgStatus_t fgScaleTensor(fgHandle_t handle, fgTensorDescriptor_t y_desc, void* y,
                         const void* alpha);

typedef int32_t fgNanPropagation_t;
enum { FG_NOT_PROPAGATE_NAN = 0, FG_PROPAGATE_NAN = 1 };

typedef struct fgOpTensorDescriptor* fgOpTensorDescriptor_t;

fgStatus_t fgCreateOpTensorDescriptor(fgOpTensorDescriptor_t* desc);
fgStatus_t fgDestroyOpTensorDescriptor(fgOpTensorDescriptor_t desc);
fgStatus_t fgSetOpTensorDescriptor(fgOpTensorDescriptor_t desc, fgOpTensorMode_t mode,
                                   fgDataType_t compute_dtype, fgNanPropagation_t nans);

// c = mode(alpha1 * a, alpha2 * b) + beta * c.
fgStatus_t fgOpTensor(fgHandle_t handle, fgOpTensorDescriptor_t desc, const void* alpha1,
                      fgTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                      fgTensorDescriptor_t b_desc, const void* b, const void* beta,
                      fgTensorDescriptor_t c_desc, void* c);
fgStatus_t fgMiopenOpTensor(fgHandle_t handle, fgOpTensorMode_t mode, const void* alpha1,
                            fgTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                            fgTensorDescriptor_t b_desc, const void* b, const void* beta,
                            fgTensorDescriptor_t c_desc, void* c);

typedef struct fgReduceTensorDescriptor* fgReduceTensorDescriptor_t;

typedef int32_t fgReduceTensorIndices_t;
enum { FG_REDUCE_TENSOR_NO_INDICES = 0, FG_REDUCE_TENSOR_FLATTENED_INDICES = 1 };

typedef int32_t fgIndicesType_t;
enum { FG_32BIT_INDICES = 0, FG_64BIT_INDICES = 1, FG_16BIT_INDICES = 2, FG_8BIT_INDICES = 3 };

fgStatus_t fgCreateReduceTensorDescriptor(fgReduceTensorDescriptor_t* desc);
fgStatus_t fgDestroyReduceTensorDescriptor(fgReduceTensorDescriptor_t desc);
fgStatus_t fgSetReduceTensorDescriptor(fgReduceTensorDescriptor_t desc, fgReduceTensorMode_t mode,
                                       fgDataType_t compute_dtype, fgNanPropagation_t nans,
                                       fgReduceTensorIndices_t indices, fgIndicesType_t index_type);
fgStatus_t fgGetReductionIndicesSize(fgHandle_t handle, fgReduceTensorDescriptor_t desc,
                                     fgTensorDescriptor_t a_desc, fgTensorDescriptor_t c_desc,
                                     size_t* size_bytes);

// Always 0: the handle has its own workspace.
fgStatus_t fgGetReductionWorkspaceSize(fgHandle_t handle, fgReduceTensorDescriptor_t desc,
                                       fgTensorDescriptor_t a_desc, fgTensorDescriptor_t c_desc,
                                       size_t* size_bytes);

// c = alpha * mode(a) + beta * c, over the axes on which `c` has size 1.
fgStatus_t fgReduceTensor(fgHandle_t handle, fgReduceTensorDescriptor_t desc, void* indices,
                          size_t indices_bytes, void* workspace, size_t workspace_bytes,
                          const void* alpha, fgTensorDescriptor_t a_desc, const void* a,
                          const void* beta, fgTensorDescriptor_t c_desc, void* c);

// The pointwise descriptor of cuDNN's graph API.

typedef struct fgPointwiseDescriptor* fgPointwiseDescriptor_t;

typedef int32_t fgPointwiseAttribute_t;
enum {
  FG_ATTR_POINTWISE_MODE = 1,             // An fgPointwiseMode_t.
  FG_ATTR_POINTWISE_MATH_PREC = 2,        // An fgDataType_t.
  FG_ATTR_POINTWISE_NAN_PROPAGATION = 3,  // An fgNanPropagation_t.
  FG_ATTR_POINTWISE_AXIS = 4,             // An int64_t. The rest are doubles.
  FG_ATTR_POINTWISE_RELU_LOWER_CLIP = 5,
  FG_ATTR_POINTWISE_RELU_UPPER_CLIP = 6,
  FG_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE = 7,
  FG_ATTR_POINTWISE_ELU_ALPHA = 8,
  FG_ATTR_POINTWISE_SOFTPLUS_BETA = 9,
  FG_ATTR_POINTWISE_SWISH_BETA = 10,
};

fgStatus_t fgCreatePointwiseDescriptor(fgPointwiseDescriptor_t* desc);
fgStatus_t fgDestroyPointwiseDescriptor(fgPointwiseDescriptor_t desc);

// `size_bytes` is that of what `value` points to.
fgStatus_t fgSetPointwiseAttribute(fgPointwiseDescriptor_t desc, fgPointwiseAttribute_t attribute,
                                   const void* value, size_t size_bytes);

// y = mode(x, b, t). Operands that the mode lacks have null descriptors. For a backward mode, `x`
// is the gradient and `b` the forward input.
fgStatus_t fgPointwise(fgHandle_t handle, fgPointwiseDescriptor_t desc, fgTensorDescriptor_t x_desc,
                       const void* x, fgTensorDescriptor_t b_desc, const void* b,
                       fgTensorDescriptor_t t_desc, const void* t, fgTensorDescriptor_t y_desc,
                       void* y);

// Dropout, with cuDNN's masks and reserve space bit for bit.

typedef struct fgDropoutDescriptor* fgDropoutDescriptor_t;

fgStatus_t fgCreateDropoutDescriptor(fgDropoutDescriptor_t* desc);
fgStatus_t fgDestroyDropoutDescriptor(fgDropoutDescriptor_t desc);
fgStatus_t fgDropoutGetStatesSize(fgHandle_t handle, size_t* size_bytes);
fgStatus_t fgDropoutGetReserveSpaceSize(fgTensorDescriptor_t x_desc, size_t* size_bytes);

// Seeds `states`, which are on the device. If they are null, the descriptor keeps those that it
// has.
fgStatus_t fgSetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                  void* states, size_t states_bytes, unsigned long long seed);

// The same, but leaves the states as they are.
fgStatus_t fgRestoreDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                      void* states, size_t states_bytes, unsigned long long seed);
fgStatus_t fgGetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float* ratio,
                                  void** states, unsigned long long* seed);

// Advances the states, and saves the mask in `reserve` for the backward call.
fgStatus_t fgDropoutForward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                            fgTensorDescriptor_t x_desc, const void* x, fgTensorDescriptor_t y_desc,
                            void* y, void* reserve, size_t reserve_bytes);
fgStatus_t fgDropoutBackward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                             fgTensorDescriptor_t dy_desc, const void* dy,
                             fgTensorDescriptor_t dx_desc, void* dx, void* reserve,
                             size_t reserve_bytes);

// Dropout with MIOpen's masks and reserve space.

typedef int32_t fgRngType_t;
enum { FG_RNG_PSEUDO_XORWOW = 0 };

fgStatus_t fgMiopenDropoutGetStatesSize(fgHandle_t handle, size_t* size_bytes);
fgStatus_t fgMiopenDropoutGetReserveSpaceSize(fgTensorDescriptor_t x_desc, size_t* size_bytes);

// With `use_mask`, the forward call reads its mask from the reserve space. With `state_evo`, it
// advances the states.
fgStatus_t fgMiopenSetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float ratio,
                                        void* states, size_t states_bytes, unsigned long long seed,
                                        bool use_mask, bool state_evo, fgRngType_t rng);
fgStatus_t fgMiopenRestoreDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle,
                                            float ratio, void* states, size_t states_bytes,
                                            unsigned long long seed, bool use_mask, bool state_evo,
                                            fgRngType_t rng);
fgStatus_t fgMiopenGetDropoutDescriptor(fgDropoutDescriptor_t desc, fgHandle_t handle, float* ratio,
                                        void** states, unsigned long long* seed, bool* use_mask,
                                        bool* state_evo, fgRngType_t* rng);

// The mask has the dims of `noise_shape`, which broadcast. With no reserve space, the backward call
// draws it again, which it cannot if the states have advanced.
fgStatus_t fgMiopenDropoutForward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                                  fgTensorDescriptor_t noise_shape, fgTensorDescriptor_t x_desc,
                                  const void* x, fgTensorDescriptor_t y_desc, void* y,
                                  void* reserve, size_t reserve_bytes);
fgStatus_t fgMiopenDropoutBackward(fgHandle_t handle, fgDropoutDescriptor_t desc,
                                   fgTensorDescriptor_t noise_shape, fgTensorDescriptor_t dy_desc,
                                   const void* dy, fgTensorDescriptor_t dx_desc, void* dx,
                                   void* reserve, size_t reserve_bytes);

#ifdef __cplusplus
}
#endif

#endif  // FUSEGRAPH_C_DESCRIPTORS_H_

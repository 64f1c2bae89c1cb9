#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_DEVICE_LIBRARY_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_DEVICE_LIBRARY_H_

// The files of device/ as text. The build makes the definitions.

#include <string_view>

namespace fusegraph::cuda {

extern const std::string_view kTypesSource;
extern const std::string_view kMemorySource;
extern const std::string_view kMathSource;
extern const std::string_view kRandomSource;
extern const std::string_view kCollectivesSource;
extern const std::string_view kCopiesSource;
extern const std::string_view kSortSource;
extern const std::string_view kScatterSource;
extern const std::string_view kSuppressSource;
extern const std::string_view kMmaSource;
extern const std::string_view kInboxSource;
extern const std::string_view kSoftmaxSource;
extern const std::string_view kHeadsSource;
extern const std::string_view kAttentionSource;
extern const std::string_view kWgmmaSource;
extern const std::string_view kAttention32Source;
extern const std::string_view kMultipliersSource;
extern const std::string_view kExchangeSource;
extern const std::string_view kGemmSource;
extern const std::string_view kPairsSource;
extern const std::string_view kDecodeSource;
extern const std::string_view kDecodedBoxSource;
extern const std::string_view kStreamingGemmSource;
extern const std::string_view kHaloSource;
extern const std::string_view kPipelineSource;
extern const std::string_view kTmaSource;
extern const std::string_view kPersistentGemmSource;
extern const std::string_view kPersistentAttentionSource;

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_DEVICE_LIBRARY_H_

load("//bazel:defs.bzl", "fg_library")

# Highway has each of these include itself once for every instruction set.
VECTOR_LOOPS = [
    "attention_loops.cc",
    "decoding_loops.cc",
    "grouped_loops.cc",
    "microkernel.cc",
]

# GEMM, convolution and attention: oneDNN's, and our own.
fg_library(
    name = "contraction",
    srcs = glob(
        ["*.cc"],
        exclude = VECTOR_LOOPS,
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backend/cpu/simd",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@highway//:hwy",
    ],
    srcs_apart = VECTOR_LOOPS,
    visibility = [
        "//backend/cpu:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//backend/runtime",
        "//base",
        "//graph",
        "//planner/program",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
        "@onednn",
    ],
)

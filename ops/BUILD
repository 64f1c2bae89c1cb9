load("//bazel:defs.bzl", "fg_library")

package(default_visibility = ["//:__subpackages__"])

PUBLIC_HEADERS = [
    "activations.h",
    "arithmetic.h",
    "attention.h",
    "axes.h",
    "concat.h",
    "convolution.h",
    "dropout.h",
    "elementary.h",
    "indexing.h",
    "logic.h",
    "math_options.h",
    "matmul.h",
    "normalization.h",
    "ops.h",
    "pointwise_op.h",
    "reductions.h",
    "tensor_ops.h",
    "views.h",
    "xorwow.h",
]

INTERNAL_HEADERS = [
    "arguments.h",
    "dropout_mask.h",
    "formula.h",
    "option_text.h",
    "products.h",
    "term_math.h",
    "term_reductions.h",
    "window.h",
]

fg_library(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = PUBLIC_HEADERS + INTERNAL_HEADERS,
    deps = [
        "//graph",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

load("//bazel:defs.bzl", "fg_library")

package(default_visibility = ["//:__subpackages__"])

PUBLIC_HEADERS = [
    "activations.h",
    "arithmetic.h",
    "axes.h",
    "concat.h",
    "dropout.h",
    "elementary.h",
    "indexing.h",
    "logic.h",
    "math_options.h",
    "normalization.h",
    "ops.h",
    "pointwise_op.h",
    "reductions.h",
    "tensor_ops.h",
    "views.h",
    "xorwow.h",
]

fg_library(
    name = "ops",
    srcs = glob(
        ["*.cc"],
        allow_empty = True,
    ),
    hdrs = PUBLIC_HEADERS,
    deps = [
        "//graph",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

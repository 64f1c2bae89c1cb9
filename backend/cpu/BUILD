load("//bazel:defs.bzl", "fg_library")

# Highway has each of these include itself once for every instruction set.
VECTOR_LOOPS = [
    "arithmetic.cc",
    "attention_loops.cc",
    "conversions.cc",
    "folds.cc",
    "microkernel.cc",
    "moves.cc",
    "pairs.cc",
    "philox.cc",
    "runs.cc",
    "transcendentals.cc",
    "uncached.cc",
    "xorwow.cc",
]

fg_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    implementation_deps = ["@highway//:hwy"],
    visibility = ["//backend:__pkg__"],
    deps = ["@abseil-cpp//absl/functional:function_ref"],
)

fg_library(
    name = "cpu",
    srcs = glob(
        ["*.cc"],
        exclude = VECTOR_LOOPS + ["thread_pool.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["thread_pool.h"],
    ),
    implementation_deps = [
        "@highway//:hwy",
        "@onednn",
    ],
    srcs_apart = VECTOR_LOOPS,
    visibility = [
        "//backend:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":thread_pool",
        "//backend:interface",
        "//graph",
        "//planner",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:status_macros",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

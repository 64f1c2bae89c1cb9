load("//bazel:defs.bzl", "fg_library")
load("//ops/table:generate.bzl", "generate_bindings")

generate_bindings(
    name = "generate",
    outs = [
        "ops.cc",
        "ops.h",
    ],
    script = "write_c_ops.py",
)

filegroup(
    name = "headers",
    srcs = glob(["*.h"]) + ["ops.h"],
    visibility = ["//:__subpackages__"],
)

# The C API. //:fusegraph_c adds the header that users include.
fg_library(
    name = "c",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]) + ["ops.h"],
    # It only passes arguments on, so optimising it further gains nothing.
    copts = ["-O1"],
    implementation_deps = [
        "//:fusegraph",
        "//backend",
        "//backend/runtime",
        "@dlpack",
    ],
    srcs_apart = ["ops.cc"],
    visibility = ["//:__subpackages__"],
)

load("//bazel:defs.bzl", "fg_library")
load("//ops/table:generate.bzl", "generate_bindings")

generate_bindings(
    name = "generate",
    outs = ["ops.cc"],
    script = "write_python_ops.py",
)

# The extension module `fusegraph._native`, which //packaging:python links.
fg_library(
    name = "native",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = [
        "-O1",
        # As nanobind requires.
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
    ],
    srcs_apart = ["ops.cc"],
    # Only the wheel needs it, and with it a Python environment.
    tags = ["manual"],
    visibility = ["//packaging:__pkg__"],
    deps = [
        "//:fusegraph",
        "//backend/runtime",
        "//graph",
        "@dlpack",
        "@nanobind",
    ],
)

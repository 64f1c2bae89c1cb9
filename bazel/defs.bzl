"""The project's C++ rules: cc_library, cc_binary and cc_test with its compiler options."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Werror",
    # Option structs are filled in part, with designated initialisers.
    "-Wno-missing-field-initializers",
    # An implicit FMA would make results depend on what was fused.
    "-ffp-contract=off",
]

# A test's own code runs for less time than it would take to optimise.
TEST_COPTS = COPTS + ["-O0", "-U_FORTIFY_SOURCE"]

def _if_precompiling(values):
    return select({Label("//bazel:precompiling"): values, "//conditions:default": []})

def _using(header, copts, **deps):
    """The attributes that give a rule `copts`, its one list of `deps` and a precompiled header."""
    headers = _if_precompiling([Label(header)])
    return {name: labels + headers for name, labels in deps.items()} | {
        "copts": copts + _if_precompiling(["--include=$(PRECOMPILED_HEADER)"]),
        "toolchains": headers,
    }

def fg_library(name, copts = [], implementation_deps = [], **kwargs):
    """A library whose `hdrs` are included as "fusegraph/<package>/<file>"."""
    cc_library(
        name = name,
        include_prefix = ("fusegraph/" + native.package_name()).rstrip("/"),
        **(_using("//bazel:common", COPTS + copts, implementation_deps = implementation_deps) | kwargs)
    )

def fg_binary(name, copts = [], deps = [], **kwargs):
    """A program."""
    cc_binary(name = name, **(_using("//bazel:common", COPTS + copts, deps = deps) | kwargs))

def fg_test(name, copts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest program; GoogleMock and main() come with it."""
    deps = deps + ["@googletest//:gtest_main"]
    cc_test(name = name, size = size, **(_using("//bazel:testing", TEST_COPTS + copts, deps = deps) | kwargs))

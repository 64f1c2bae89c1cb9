"""The project's C++ rules: cc_library, cc_binary and cc_test with its compiler options."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":unity.bzl", "in_units")

# In another project's build the compiler is not ours, and nor are its warnings that project's.
_WARNINGS = [] if Label("//bazel").workspace_name else ["-Wall", "-Wextra", "-Werror"]

COPTS = ["-std=c++20"] + _WARNINGS + [
    # Option structs are filled in part, with designated initialisers.
    "-Wno-missing-field-initializers",
    # Takes a source that a unit includes for a header.
    "-Wno-subobject-linkage",
    # An implicit FMA would make results depend on what was fused.
    "-ffp-contract=off",
]

# A test's own code runs for less time than it would take to optimise.
TEST_COPTS = COPTS + ["-O0", "-U_FORTIFY_SOURCE"]

def _if_precompiling(values):
    return select({Label("//bazel:precompiling"): values, "//conditions:default": []})

def _attributes(name, srcs, testonly, header, copts, **deps):
    """Gives a rule `srcs` in units, a precompiled `header`, `copts` and its one list of `deps`."""
    srcs, included = in_units(name, srcs, testonly)
    headers = _if_precompiling([Label(header)])
    return {kind: labels + included + headers for kind, labels in deps.items()} | {
        "copts": copts + _if_precompiling(["--include=$(PRECOMPILED_HEADER)"]),
        "name": name,
        "srcs": srcs,
        "testonly": testonly,
        "toolchains": headers,
    }

def fg_library(name, srcs = [], srcs_apart = [], testonly = None, copts = [], implementation_deps = [], **kwargs):
    """A library whose `hdrs` are included as "fusegraph/<package>/<file>".

    Args:
      name: As for cc_library.
      srcs: Compiled several to a translation unit.
      srcs_apart: Each compiled on its own.
      testonly: As for cc_library.
      copts: Added to the project's.
      implementation_deps: As for cc_library.
      **kwargs: Passed on.
    """
    attributes = _attributes(name, srcs, testonly, "//bazel:common", COPTS + copts, implementation_deps = implementation_deps)
    attributes["srcs"] = attributes["srcs"] + srcs_apart
    cc_library(include_prefix = ("fusegraph/" + native.package_name()).rstrip("/"), **(attributes | kwargs))

def fg_binary(name, srcs = [], testonly = None, copts = [], deps = [], **kwargs):
    """A program."""
    cc_binary(**(_attributes(name, srcs, testonly, "//bazel:common", COPTS + copts, deps = deps) | kwargs))

def fg_test(name, srcs = [], copts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest program; GoogleMock and main() come with it."""
    deps = deps + ["@googletest//:gtest_main"]
    cc_test(size = size, **(_attributes(name, srcs, True, "//bazel:testing", TEST_COPTS + copts, deps = deps) | kwargs))

"""The project's C++ rules: cc_library, cc_binary and cc_test with its compiler options."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Werror",
    # Option structs are filled in part, with designated initialisers.
    "-Wno-missing-field-initializers",
    # An implicit FMA would make results depend on what was fused.
    "-ffp-contract=off",
]

def fg_library(name, copts = [], **kwargs):
    """A library whose `hdrs` are included as "fusegraph/<package>/<file>"."""
    cc_library(
        name = name,
        copts = _COPTS + copts,
        include_prefix = ("fusegraph/" + native.package_name()).rstrip("/"),
        **kwargs
    )

def fg_binary(name, copts = [], **kwargs):
    """A program."""
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def fg_test(name, copts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest program; GoogleMock and main() come with it."""
    cc_test(
        name = name,
        size = size,
        copts = _COPTS + copts,
        deps = deps + ["@googletest//:gtest_main"],
        **kwargs
    )

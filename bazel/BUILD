load(":defs.bzl", "COPTS", "TEST_COPTS")
load(":precompiled_header.bzl", "precompiled_header")

package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "precompiling",
    define_values = {"fusegraph_precompiled_headers": "1"},
)

config_setting(
    name = "files_apart",
    define_values = {"fusegraph_unity": "0"},
)

COMMON_INCLUDES = [
    "<algorithm>",
    "<cmath>",
    "<filesystem>",
    "<map>",
    "<memory>",
    "<mutex>",
    "<optional>",
    "<ranges>",
    "<string>",
    "<variant>",
    "<vector>",
    "<absl/algorithm/container.h>",
    "<absl/container/flat_hash_map.h>",
    "<absl/container/flat_hash_set.h>",
    "<absl/container/inlined_vector.h>",
    "<absl/functional/function_ref.h>",
    "<absl/status/status_macros.h>",
    "<absl/status/statusor.h>",
    "<absl/strings/str_cat.h>",
    "<absl/strings/str_format.h>",
    "<absl/strings/str_join.h>",
]

precompiled_header(
    name = "common",
    copts = COPTS,
    includes = COMMON_INCLUDES,
    tags = ["manual"],
    deps = ["@abseil-cpp//absl/base"],
)

precompiled_header(
    name = "testing",
    testonly = True,
    copts = TEST_COPTS,
    includes = COMMON_INCLUDES + [
        "<absl/status/status_matchers.h>",
        "<gmock/gmock.h>",
        "<gtest/gtest.h>",
        "<random>",
    ],
    tags = ["manual"],
    deps = [
        "@abseil-cpp//absl/base",
        "@googletest//:gtest",
    ],
)

load("//bazel:defs.bzl", "fg_test")

fg_test(
    name = "planner_test",
    srcs = [
        "attention_plan_test.cc",
        "contraction_plan_test.cc",
        "index_expr_test.cc",
        "opaque_plan_test.cc",
        "operand_plan_test.cc",
        "plan_fixture.h",
        "plan_test.cc",
        "ranges_test.cc",
        "shed_libraries_test.cc",
    ],
    deps = [
        "//:fusegraph",
        "//bench/suite:workloads",
        "//graph",
        "//planner",
        "//planner/index",
        "//planner/memory",
        "//planner/program",
        "@abseil-cpp//absl/status:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)

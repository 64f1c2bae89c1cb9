load("//bazel:defs.bzl", "fg_library", "fg_test")

fg_test(
    name = "bench_test",
    srcs = [
        "compare_test.cc",
        "estimates_test.cc",
        "judgement_test.cc",
        "register_test.cc",
        "sweep_test.cc",
        "tune_test.cc",
        "variants_test.cc",
    ],
    shard_count = 2,
    deps = [
        ":fixture",
        "//:fusegraph",
        "//backend",
        "//backend/cuda",
        "//bench",
        "//bench:register",
        "//bench/autotune",
        "//bench/measure",
        "//bench/suite:workloads",
        "//bench/sweep:cases",
        "//planner",
        "//planner/program",
        "//tests/io:scratch_folder",
        "//tests/support",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
        "@nlohmann_json//:json",
    ],
)

fg_library(
    name = "fixture",
    testonly = True,
    hdrs = ["fixture.h"],
    deps = [
        "//:fusegraph",
        "//bench",
        "//bench/measure",
        "//planner",
        "//planner/program",
        "//tests/support",
    ],
)

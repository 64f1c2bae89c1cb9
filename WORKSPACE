workspace(name = "fusegraph")

load("//bazel:deps.bzl", "fusegraph_deps", "fusegraph_rule_stand_ins")
load("//bazel:nanobind.bzl", "nanobind_repository")

fusegraph_rule_stand_ins()

fusegraph_deps()

nanobind_repository(name = "nanobind")

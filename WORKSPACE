workspace(name = "fusegraph")

load("//bazel:deps.bzl", "fusegraph_deps", "fusegraph_rule_stand_ins")

fusegraph_rule_stand_ins()

fusegraph_deps()

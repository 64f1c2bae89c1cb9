# What `./dev package` links, from the objects of the ordinary build. tools/package.py does the rest.

load(":link.bzl", "link")

link(
    name = "fusegraph",
    code = "//:fusegraph",
    shared = True,
    tags = ["manual"],
)

link(
    name = "fusegraph_benchmark",
    against = ":fusegraph",
    code = "//bench:register",
    shared = True,
    tags = ["manual"],
)

link(
    name = "command",
    against = ":fusegraph",
    code = "//cli:main",
    tags = ["manual"],
)

link(
    name = "fusegraph_c",
    against = ":fusegraph",
    code = "//:fusegraph_c",
    shared = True,
    tags = ["manual"],
    exports = "c_exports.lds",
)

link(
    name = "python",
    against = ":fusegraph",
    code = "//python/native",
    plugin = True,
    shared = True,
    tags = ["manual"],
    exports = "python_exports.lds",
)

link(
    name = "triton_fusegraph",
    against = ":fusegraph",
    code = "//serving/triton",
    plugin = True,
    shared = True,
    tags = ["manual"],
    exports = "triton_exports.lds",
)

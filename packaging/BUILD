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

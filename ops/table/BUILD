exports_files(
    ["op_table.py"],
    visibility = [
        "//c:__pkg__",
        "//python/native:__pkg__",
    ],
)

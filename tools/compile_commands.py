"""Writes compile_commands.json: how clang compiles each file as Bazel does.

The linters read it, and so does clangd.
"""

import json
import re
import subprocess

from workspace import ROOT, ask_bazel, conda_prefix

DATABASE = ROOT / "compile_commands.json"
TARGETS = ["//...", "//python/native"]  # The second is tagged manual.
TRIPLE = "x86_64-conda-linux-gnu"
GCC_ONLY_FLAGS = {"-fno-canonical-system-headers", "-Werror"}
PRECOMPILED = "--include="
LIBRARY_DEFINE = re.compile("-D(?!_|NDEBUG)")  # Only some users of a precompiled header have it.


def without_files(flags: list[str]) -> list[str]:
    """Less those that name the source and the outputs."""
    flags = [flag for flag in flags if flag != "-MD"]
    for option in ("-c", "-o", "-MF"):
        del flags[flags.index(option) : flags.index(option) + 2]
    return flags


def precompile(header: str, flags: list[str]) -> str:
    """Clang's form of a header that the build precompiles, under the flags of one of its users."""
    output = f"{ROOT / header}.pch"
    flags = [flag for flag in without_files(flags) if not LIBRARY_DEFINE.match(flag)]
    command = ["clang-22", *flags, "-fpch-instantiate-templates", "-xc++-header", header]
    subprocess.run([*command, "-o", output], cwd=ROOT, check=True)
    return output


def members_of(unit: str) -> list[str]:
    """The sources in a translation unit; see bazel/unity.bzl."""
    if not re.search(r"\.unit\d+\.cc$", unit):
        return [unit]
    return re.findall('"(.+)"', (ROOT / unit).read_text())


def write_commands() -> None:
    """The database has commands both for the translation units and for their sources."""
    # Lays out headers and generates sources, but compiles nothing. A broken package is reported,
    # and does not keep the others from being checked.
    headers_only = ["--output_groups=compilation_prerequisites_INTERNAL_", "--show_result=0"]
    headers_only += ["--remote_download_all"]  # Also those that a cache has.
    ask_bazel("build", "--keep_going", *headers_only, *TARGETS, check=False)
    output_base = ask_bazel("info", "output_base").strip()
    query = f"mnemonic(CppCompile, {' + '.join(TARGETS)})"
    graph = json.loads(
        ask_bazel("aquery", "--keep_going", "--output=jsonproto", query, check=False)
    )
    prefix = conda_prefix()
    clang_flags = [
        f"--target={TRIPLE}",
        f"--sysroot={prefix}/{TRIPLE}/sysroot",
        f"--gcc-toolchain={prefix}",
        "-Wno-unknown-warning-option",
    ]
    commands = {}
    precompiled: dict[str, str] = {}
    for action in graph.get("actions", []):
        compiler, *flags = (
            f"{output_base}/{argument}" if argument.startswith("external/") else argument
            for argument in action["arguments"]
            if argument not in GCC_ONLY_FLAGS
        )
        unit = flags[flags.index("-c") + 1]
        header = next((flag for flag in flags if flag.startswith(PRECOMPILED)), None)
        flags = [*clang_flags, *(flag for flag in flags if flag != header)]
        if header:
            # A precompiled header suits only files of its own optimisation level.
            flags += ["-O0", "-U_FORTIFY_SOURCE"]
            if header not in precompiled:
                precompiled[header] = precompile(header.removeprefix(PRECOMPILED), flags)
            flags += ["-include-pch", precompiled[header]]
        for source in (unit, *members_of(unit)):
            arguments = [compiler, *(source if flag == unit else flag for flag in flags)]
            commands[source] = {"directory": str(ROOT), "file": source, "arguments": arguments}
    DATABASE.write_text(json.dumps(list(commands.values()), indent=1))


def read_commands() -> dict[str, list[str]]:
    return {entry["file"]: entry["arguments"] for entry in json.loads(DATABASE.read_text())}


def read_units() -> dict[str, list[str]]:
    """The translation units, each with its sources."""
    units = {file: members_of(file) for file in read_commands()}
    included = {source for unit, members in units.items() for source in members if source != unit}
    return {unit: members for unit, members in units.items() if unit not in included}


if __name__ == "__main__":
    write_commands()

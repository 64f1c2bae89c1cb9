"""Runs clang-tidy on the given files, compiled as Bazel compiles them.

Writes compile_commands.json on the way, which clangd reads too.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from workspace import ROOT, ask_bazel, conda_prefix

TRIPLE = "x86_64-conda-linux-gnu"
GCC_ONLY_FLAGS = {"-fno-canonical-system-headers", "-Werror"}
PRECOMPILED = "--include="
LIBRARY_DEFINE = re.compile("-D(?!_|NDEBUG)")  # Only some users of a precompiled header have it.


def precompile(header: str, flags: list[str]) -> str:
    """Clang's form of a header that the build precompiles, under the flags of one of its users."""
    output = f"{ROOT / header}.pch"
    flags = [flag for flag in flags if not LIBRARY_DEFINE.match(flag)]
    for option in ("-c", "-o", "-MF"):
        del flags[flags.index(option) : flags.index(option) + 2]
    command = ["clang-22", *flags, "-fpch-instantiate-templates", "-xc++-header", header]
    subprocess.run([*command, "-o", output], cwd=ROOT, check=True)
    return output


def members_of(unit: str) -> list[str]:
    """The sources in a translation unit; see bazel/unity.bzl."""
    if not re.search(r"\.unit\d+\.cc$", unit):
        return [unit]
    return re.findall('"(.+)"', (ROOT / unit).read_text())


def write_compile_commands() -> dict[str, list[str]]:
    """Returns the translation units with their sources. The database has commands for both."""
    # Lays out headers and generates sources, but compiles nothing. A broken package is reported,
    # and does not keep the others from being checked.
    headers_only = ["--output_groups=compilation_prerequisites_INTERNAL_", "--show_result=0"]
    headers_only += ["--remote_download_all"]  # Also those that a cache has.
    ask_bazel("build", "--keep_going", *headers_only, "//...", check=False)
    output_base = ask_bazel("info", "output_base").strip()
    query = "mnemonic(CppCompile, //...)"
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
    units = {}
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
        units[unit] = members_of(unit)
        for source in (unit, *units[unit]):
            arguments = [compiler, *(source if flag == unit else flag for flag in flags)]
            commands[source] = {"directory": str(ROOT), "file": source, "arguments": arguments}
    (ROOT / "compile_commands.json").write_text(json.dumps(list(commands.values()), indent=1))
    return units


def sources_to_check(files: list[str], sources: list[str]) -> set[str]:
    """A header is checked through a source that includes it, one of `files` if possible."""
    chosen = set(files) & set(sources)
    for file in sorted({file for file in files if file.endswith(".cc")} - chosen):
        print(f"{file}: not checked by clang-tidy, since this configuration does not compile it")
    texts = {source: (ROOT / source).read_text() for source in sources}
    for header in (file for file in files if file.endswith(".h")):
        includers = [source for source in sources if f'{header}"' in texts[source]]
        if chosen.isdisjoint(includers):
            chosen.update(includers[:1])
    return chosen


def cheapest_cover(sources: set[str], units: dict[str, list[str]]) -> Iterator[str]:
    """Most of a check's time goes on the libraries' headers, so a unit costs about two sources."""
    for unit, members in units.items():
        wanted = sources.intersection(members)
        yield from [unit] if len(wanted) > 1 else wanted


def findings_in(source: str) -> list[str]:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", "-p", ".", source]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode == 0:
        return []
    # Names a header by its place in the checkout, not by Bazel's link to it.
    report = re.sub(r"\S*/_virtual_includes/\S+?/fusegraph/", "", result.stdout)
    findings = re.split(r"^(?=\S+ error: )", report, flags=re.MULTILINE)
    return list(filter(None, findings)) or [f"{source}: clang-tidy failed\n{result.stderr}"]


def main() -> int:
    units = write_compile_commands()
    sources = sources_to_check(sys.argv[1:], list(chain.from_iterable(units.values())))
    seen = set()  # Every source that includes a header repeats its findings.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for finding in chain.from_iterable(pool.map(findings_in, cheapest_cover(sources, units))):
            if finding not in seen:
                seen.add(finding)
                print(finding, end="", flush=True)
    return 1 if seen else 0


if __name__ == "__main__":
    sys.exit(main())

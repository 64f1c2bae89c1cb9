"""Takes programs and libraries out of the conda environment, to run on a machine without it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from workspace import conda_prefix, output_of

# A process holds one library of a name, and its own libstdc++ may be older than ours or newer. So
# GCC's run-time libraries go by other names, and are loaded after the system's. Every symbol that
# the system's have then comes from there, and ours only supply what those lack.
GCC_RUNTIME = {
    "libstdc++.so.6": "libfusegraph_stdc++.so.6",
    "libgcc_s.so.1": "libfusegraph_gcc_s.so.1",
}

# In the package and the wheel. Triton looks for a folder of the back end's name.
TRITON_BACKEND = Path("backends/fusegraph/libtriton_fusegraph.so")


def libraries_loaded_by(binary: Path) -> set[Path]:
    """Those of the environment, directly or not, under the names that the loader asks for."""
    loaded = map(Path, re.findall(r"=> (.+) \(0x", output_of("ldd", binary)))
    return {library for library in loaded if library.is_relative_to(conda_prefix())}


def copy_stripped(binary: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    output_of(conda_prefix() / "bin/strip", "-o", destination, binary)
    destination.chmod(0o755)


def patchelf(*arguments: str | Path) -> str:
    return output_of(conda_prefix() / "bin/patchelf", *arguments)


def search_only(folder: str, binary: Path) -> None:
    """Has `binary` look for its libraries in `folder`, even before $LD_LIBRARY_PATH."""
    patchelf("--force-rpath", "--set-rpath", folder, binary)


def relocate(binary: Path, copy: Path, folder: str, new_name: Callable[[str], str]) -> None:
    """Makes a copy that finds its libraries in `folder`, under their new names."""
    copy_stripped(binary, copy)
    search_only(folder, copy)
    needed = patchelf("--print-needed", copy).split()
    renamed = [name for name in needed if new_name(name) != name]
    if renamed:
        patchelf(*(w for name in renamed for w in ("--replace-needed", name, new_name(name))), copy)
    for name in needed:
        if name in GCC_RUNTIME:
            patchelf("--add-needed", name, copy)  # It goes to the front.
    if copy.name == new_name(binary.name) != binary.name:
        patchelf("--set-soname", copy.name, copy)

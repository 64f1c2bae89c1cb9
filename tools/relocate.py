"""Takes programs and libraries out of the conda environment, to run on a machine without it."""

from __future__ import annotations

import re
from pathlib import Path

from workspace import conda_prefix, output_of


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

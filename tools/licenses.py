"""Gathers the licences of what the package and the wheel hold."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

from workspace import ROOT, conda_prefix

# Conda packages whose code is compiled in, and so has no file of its own.
HEADER_ONLY = {"cli11", "dlpack", "nlohmann_json"}


def add_licenses(libraries: set[Path], licenses: Path) -> None:
    """Conda keeps a package's licences in its download cache, or installs them with it."""
    (licenses / "fusegraph").mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", licenses / "fusegraph/LICENSE")
    prefix = conda_prefix()
    shipped = {str(library.resolve().relative_to(prefix.resolve())) for library in libraries}
    records = [json.loads(file.read_text()) for file in sorted(prefix.glob("conda-meta/*.json"))]
    downloads = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    summary = ""
    for record in records:
        name = record["name"]
        if name not in HEADER_ONLY and shipped.isdisjoint(record["files"]):
            continue
        texts = [file for file in downloads[name].glob("*/licenses/**/*") if file.is_file()]
        if not texts:
            sys.exit(f"{downloads[name]} has no licence. Delete {prefix} to install it afresh.")
        if record["license"].startswith("GPL-3.0"):  # GCC's packages hold only the exception to it.
            texts.append(downloads["ld_impl_linux-64"] / "info/licenses/COPYING3")
        (licenses / name).mkdir()
        for text in texts:
            shutil.copyfile(text, licenses / name / text.name)
        summary += f"{name} {record['version']}, as built by conda-forge: {record['license']}\n"
    (licenses / "README").write_text(summary)

"""Runs tests/serving against a wheel, and Triton with the back end of a package.

Usage: check_serving.py WHEEL PACKAGE JUNIT_XML
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from user import ROOT, environment_of, install, pip_install, run, run_cases, run_pytest

# Only its server is used, so its bound on NumPy, which Ray Data cannot meet, does not matter.
TRITON = ["--no-deps", "--no-compile", "nvidia-pytriton==0.7.0"]


class Checks:
    def __init__(self, wheel: Path, package: Path, results: Path, scratch: Path) -> None:
        self.package, self.results, self.scratch = package, results, scratch
        servers = environment_of("tests/serving/environment.yml") / "bin/python"
        self.python = install(wheel, servers, scratch / "servers", "--system-site-packages")
        pip_install(servers, self.python, *TRITON)

    def the_wheel_serves(self) -> None:
        folder = self.scratch / "wheel"
        run_pytest(
            self.python, f"--junit-xml={self.results}", ROOT / "tests/serving", folder=folder
        )

    def the_package_serves_through_a_link(self) -> None:
        folder = self.scratch / "package"
        run("tar", "-xzf", self.package, folder=folder)
        (folder / "backends").mkdir()
        (folder / "backends/fusegraph").symlink_to(folder / "fusegraph/backends/fusegraph")
        flags = [f"--triton-backends={folder / 'backends'}", "-k", "ragged or saved"]
        run_pytest(self.python, ROOT / "tests/serving/test_triton.py", *flags, folder=folder)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(*(Path(path).resolve() for path in (*sys.argv[1:], scratch)))
        return run_cases([checks.the_wheel_serves, checks.the_package_serves_through_a_link])


if __name__ == "__main__":
    sys.exit(main())

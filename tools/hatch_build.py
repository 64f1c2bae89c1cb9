"""Has Hatch put what tools/wheel_contents.py builds into the wheel."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        # pip isolates this build through PYTHONPATH, which would empty the other Pythons too.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [sys.executable, f"{self.root}/tools/wheel_contents.py", self.scratch.name]
        subprocess.run(command, env=environment, check=True)
        build_data["force_include"][str(Path(self.scratch.name, "fusegraph"))] = "fusegraph"
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-manylinux_2_28_x86_64"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

"""Starts Triton Inference Server with fusegraph's back end, on the loopback address."""

import argparse
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

BACKENDS = Path(__file__).parent / "backends"

# A later flag overrides an earlier one, so the user's come after these.
DEFAULTS = [
    f"--backend-directory={BACKENDS}",
    "--backend-config=default-max-batch-size=32",
    "--http-address=127.0.0.1",
    "--grpc-address=127.0.0.1",
    "--metrics-address=127.0.0.1",
]


def find_server() -> Path:
    """The one on PATH, or else that of the extra `triton`."""
    if found := shutil.which("tritonserver"):
        return Path(found)
    if (spec := find_spec("pytriton")) and spec.origin:
        return Path(spec.origin).parent / "tritonserver/bin/tritonserver"
    sys.exit("there is no tritonserver on PATH; `pip install 'fusegraph[triton]'` brings one")


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="fusegraph-triton", description=__doc__)
    parser.add_argument("repository", help="a folder of models, as Triton lays them out")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="any of tritonserver's")
    arguments = parser.parse_args()
    server = find_server()
    os.execv(
        server, [server, f"--model-repository={arguments.repository}", *DEFAULTS, *arguments.flags]
    )


if __name__ == "__main__":
    main()

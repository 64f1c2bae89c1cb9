"""These tests are of the installed wheel. docs/contributing.md says how to run them."""

import os

import pytest

# Or else JAX takes most of a GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def require_gpu():
    import torch

    if not torch.cuda.is_available():
        (pytest.fail if os.environ.get("FUSEGRAPH_REQUIRE_GPU") else pytest.skip)("there is no GPU")


@pytest.fixture
def gpu():
    require_gpu()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        require_gpu()
    return request.param

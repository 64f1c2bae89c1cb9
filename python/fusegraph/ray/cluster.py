"""Joins a Ray cluster, or starts one that this machine alone can reach."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

# Despite its name, this keeps any node on the loopback address. Ray reads it when it is imported.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

# Without the second, a cluster reports that its reports are off.
NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes that start within this talk to nothing but each other. Import Ray only then.

    Even with its reports off, a head node asks the clouds' metadata services where it is, unless
    its home describes the cluster. So they get a home that does, and otherwise links to the user's.
    """
    own = Path.home()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir()  # For the cluster's token.
        for entry in own.glob("*"):
            with suppress(FileExistsError):
                Path(home, entry.name).symlink_to(entry)
        os.environ.update(ON_LOOPBACK | NO_REPORTS, HOME=home)
        try:
            yield
        finally:
            os.environ["HOME"] = str(own)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Nothing may have imported Ray yet."""
    if address and address.startswith(("127.0.0.1:", "localhost:")):
        os.environ.update(ON_LOOPBACK)
    with nullcontext() if address else private_nodes():
        import ray

        with ray.init(address or "local", include_dashboard=False):
            yield


def check_room(cores: float, gpus: float) -> None:
    """Ray waits for ever for resources, and a private cluster never grows."""
    import ray

    for name, wanted in {"CPU": cores, "GPU": gpus}.items():
        if wanted > (there := ray.cluster_resources().get(name, 0)):
            raise ValueError(f"the replicas need {wanted:g} {name}s, but there are {there:g}")

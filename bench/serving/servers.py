"""Triton and Ray on the loopback address, for the benchmarks here and for tests/serving."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from tritonclient.grpc import InferenceServerClient

from fusegraph.ray.cluster import private_nodes


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Process:
    handle: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def tree(self) -> list[psutil.Process]:
        root = psutil.Process(self.handle.pid)
        return [root, *root.children(recursive=True)]

    def listens_on(self) -> set[str]:
        sockets = (each for process in self.tree() for each in process.net_connections("tcp"))
        hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        return {host.removeprefix("::ffff:") for host in hosts}

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + 300
        while not is_ready():
            if self.handle.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.handle.args!r} did not start:\n{self.log()[-6000:]}")
            time.sleep(0.05)


@contextmanager
def running(*command: str | Path, env: Mapping[str, str] | None = None) -> Iterator[Process]:
    with tempfile.NamedTemporaryFile() as log:
        environment = os.environ | dict(env or {})
        handle = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        try:
            yield Process(handle, Path(log.name))
        finally:
            handle.terminate()
            try:
                handle.wait(60)
            finally:
                handle.kill()


@dataclass
class Triton:
    process: Process
    repository: Path
    grpc: str
    http: str
    client: InferenceServerClient

    def add(self, name: str, files: Mapping[str, Path], config: str, version: int = 1) -> None:
        """Puts a model in the repository, and loads it."""
        folder = self.repository / name / str(version)
        folder.mkdir(parents=True, exist_ok=True)
        for file, source in files.items():
            (folder / file).unlink(missing_ok=True)
            (folder / file).symlink_to(source.resolve())
        (folder.parent / "config.pbtxt").write_text(config)
        self.client.load_model(name)


@contextmanager
def triton(*flags: str, env: Mapping[str, str] | None = None) -> Iterator[Triton]:
    ports = {kind: free_port() for kind in ("grpc", "http", "metrics")}
    grpc, http = (f"127.0.0.1:{ports[kind]}" for kind in ("grpc", "http"))
    with (
        tempfile.TemporaryDirectory() as repository,
        running(
            *(sys.executable, "-m", "fusegraph.triton", repository),
            *(f"--{kind}-port={port}" for kind, port in ports.items()),
            *("--model-control-mode=explicit", "--allow-gpu-metrics=false", *flags),
            env=env,
        ) as process,
    ):
        process.wait_until(lambda: "Started Metrics Service" in process.log())
        with InferenceServerClient(grpc) as client:
            yield Triton(process, Path(repository), grpc, http, client)


def config(*lines: str, backend: str = "fusegraph", **parameters: object) -> str:
    pairs = (
        f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
        for key, value in parameters.items()
    )
    return "\n".join([f'backend: "{backend}"', *lines, *pairs])


@contextmanager
def two_ray_nodes(cores_each: int) -> Iterator[str]:
    """Gives the cluster's address, and joins this process to it."""
    with private_nodes():
        import ray
        from ray.cluster_utils import Cluster

        node = {"num_cpus": cores_each, "object_store_memory": 1 << 29}
        nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            nodes.add_node(**node)
            with ray.init(nodes.address):
                yield nodes.address
        finally:
            nodes.shutdown()


@contextmanager
def ray_serve(*flags: str | Path) -> Iterator[tuple[Process, str]]:
    """Gives the URL too."""
    port = free_port()
    with running(
        sys.executable, "-m", "fusegraph.ray", "serve", f"--port={port}", *flags
    ) as process:
        process.wait_until(lambda: "Serving on" in process.log())
        yield process, f"http://127.0.0.1:{port}"


def ray_replicas() -> list[psutil.Process]:
    """Those of the nodes that this process started."""
    return [
        child
        for child in psutil.Process().children(recursive=True)
        if child.status() != psutil.STATUS_ZOMBIE and child.name().startswith("ray::ServeRepl")
    ]

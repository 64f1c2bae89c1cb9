"""Embeddings over HTTP with Ray Serve. Each replica loads the model by its path or name."""

import asyncio
import signal
from collections.abc import Callable

import numpy as np
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

from fusegraph.ray.embedder import Embedder

# Ray can lose a request that it is routing while a replica dies. This turns that into an error.
TIMEOUT_SECONDS = 30


def listen_on_the_nodes_address() -> None:
    """A replica opens a port for its peers on every interface, and Ray has no setting for that."""
    from ray.serve._private import replica

    add_port, host = replica.add_port_to_grpc_server, ray.util.get_node_ip_address()
    address = f"[{host}]:0" if ":" in host else f"{host}:0"
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, address)


class Embeddings:
    def __init__(self, make_embedder: Callable[[], Embedder], max_batch: int) -> None:
        listen_on_the_nodes_address()
        self.embedder = make_embedder()
        if ray.get_gpu_ids():
            self.embedder.use_gpu()
        self.embed.set_max_batch_size(max_batch)

    # With no wait, a batch is whatever came during the one before.
    @serve.batch(batch_wait_timeout_s=0)
    async def embed(self, texts: list[list[int]]) -> list[np.ndarray]:
        return await asyncio.to_thread(self.embedder, texts)  # A call releases the GIL.

    async def __call__(self, request: Request) -> JSONResponse:
        # All that can be wrong with a request is found before it joins a batch.
        try:
            body = await request.json()
            if not isinstance(body, dict) or not isinstance(body.get("text"), str):
                raise ValueError('the body must be {"text": STRING}')
            body["text"].encode()  # JSON can hold half of a surrogate pair.
        except ValueError as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        embedding = await self.embed(self.embedder.tokenize(body["text"]))
        return JSONResponse({"embedding": embedding.tolist()})


def run(
    make_embedder: Callable[[], Embedder],
    max_batch: int,
    replicas: int,
    resources: dict[str, float],
    host: str,
    port: int,
) -> None:
    serve.start(
        http_options={"host": host, "port": port, "request_timeout_s": TIMEOUT_SECONDS},
        logging_config={"enable_access_log": False},
    )
    deployment = serve.deployment(
        num_replicas=replicas,
        ray_actor_options=resources,
        max_ongoing_requests=2 * max_batch,  # One batch fills while another runs.
        logging_config={"enable_access_log": False},
    )(Embeddings)
    serve.run(deployment.bind(make_embedder, max_batch), name="fusegraph")
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Serving on http://{host}:{port}", flush=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        serve.delete("fusegraph")

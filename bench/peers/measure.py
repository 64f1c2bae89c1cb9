"""Times one peer on the fusion workloads, and prints {"NAME/SIZE": {way: microseconds}} as JSON.

Each peer needs a process of its own, since each takes most of the GPU's memory.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

from workloads import Shape, input_specs, jax_functions, torch_functions

Specs = list[tuple[Shape, str]]


def median_us(call: Callable[[], Any], wait: Callable[[Any], Any], batch: int, count: int) -> float:
    """The wall time of one call, out of `batch` calls and a wait, after a warm-up."""
    times = []
    for _ in range(count + 3):
        start = time.perf_counter()
        for _ in range(batch):
            result = call()
        wait(result)
        times.append((time.perf_counter() - start) * 1e6 / batch)
    return statistics.median(times[3:])


def measure_torch(name: str, specs: Specs, size: str, device: str) -> dict[str, float]:
    import torch

    def wait(_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()

    def captured(function: Callable[..., Any], times: int) -> Any:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(times):
                function(*inputs)
        return graph.replay

    def timed(function: Callable[..., Any]) -> float:
        wait(function(*inputs))
        if device == "cuda" and size == "large":  # Captured, so that Python's time is left out.
            return median_us(captured(function, 10), wait, 3, 7) / 10
        return median_us(lambda: function(*inputs), wait, 1, 7 if size == "large" else 300)

    torch.compiler.reset()
    inputs = [torch.randn(shape, device=device).to(getattr(torch, t)) for shape, t in specs]
    eager = torch_functions()[name]
    compiled = torch.compile(eager, dynamic=False, fullgraph=True)
    row = {"eager": timed(eager), "torch.compile": timed(compiled)}
    if size == "small":
        row["captured"] = median_us(captured(compiled, 1), wait, 1, 300)
    return row


def measure_jax(name: str, specs: Specs, size: str, _: str) -> dict[str, float]:
    import jax

    inputs = [jax.random.normal(jax.random.key(i), s, t) for i, (s, t) in enumerate(specs)]
    key = jax.random.key(0)
    compiled = jax.jit(jax_functions()[name]).lower(key, *inputs).compile()
    batch, count = (40, 7) if size == "large" else (1, 300)
    return {"XLA": median_us(lambda: compiled(key, *inputs), jax.block_until_ready, batch, count)}


def main() -> None:
    peers = {"torch": measure_torch, "jax": measure_jax}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("device", choices=["cuda", "cpu"])
    args = parser.parse_args()
    rows = {
        f"{name}/{size}": peers[args.peer](name, specs, size, args.device)
        for size in (["large", "small"] if args.device == "cuda" else ["large"])
        for name, specs in input_specs(size, args.device).items()
    }
    print(json.dumps(rows))


if __name__ == "__main__":
    main()

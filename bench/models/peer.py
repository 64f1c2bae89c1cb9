"""Times one model in f16 under PyTorch, for compare_models.py.

It compiles and reports, times on a first line of input and reports, and ends on a second. So many
can compile at once, and each still has the machine to itself while it is timed.
"""

import argparse
import gc
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import networks
import torch
from protocol import CACHE_SLOTS, CACHED_TOKENS, DECODE, Model, report

MODES = {"compile": "default", "max-autotune": "max-autotune-no-cudagraphs"}


class DecodingStep(torch.nn.Module):
    """From a token to the next, over a static cache: transformers' layers less its bookkeeping."""

    def __init__(self, model: Any, prompt: torch.Tensor) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("position", torch.tensor([prompt.shape[1]], device=prompt.device))
        room = (0, 0, 0, CACHE_SLOTS - prompt.shape[1])
        for index, layer in enumerate(model(prompt, use_cache=True).past_key_values.layers):
            attention = model.transformer.h[index].attn
            for name, entries in (("keys", layer.keys), ("values", layer.values)):
                attention.register_buffer(name, torch.nn.functional.pad(entries, room).contiguous())

    def forward(self, token: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        body = self.model.transformer
        x = body.wte(token) + body.wpe(self.position)
        mask = (torch.arange(CACHE_SLOTS, device=token.device) <= self.position).view(1, 1, 1, -1)
        for block in body.h:
            attention = block.attn
            qkv = attention.c_attn(block.ln_1(x)).view(3, 1, attention.num_heads, 1, -1)
            attention.keys[:, :, self.position] = qkv[1]
            attention.values[:, :, self.position] = qkv[2]
            y = torch.nn.functional.scaled_dot_product_attention(
                qkv[0], attention.keys, attention.values, mask
            )
            x = x + attention.c_proj(y.reshape(x.shape))
            x = x + block.mlp(block.ln_2(x))
        logits = self.model.lm_head(body.ln_f(x))
        return logits, logits.argmax(-1)


def set_up(model: Model, batch: int) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    """The network, its input, and the result to hold the compiled one against."""
    if model.name != DECODE:
        network = networks.build(model.name, model.layers).half().to(model.device)
        x = networks.example_input(model.name, batch, torch.float16).to(model.device)
        return network, x, network(x)
    decoder = networks.build_decoder(model.layers).half().to(model.device)
    ids = torch.randint(1000, (1, CACHED_TOKENS + 1), device=model.device)
    expected = decoder(ids, logits_to_keep=1).logits
    return DecodingStep(decoder, ids[:, :-1]), ids[:, -1:].clone(), expected


def wall_us(call: Callable[[], object], wait: Callable[[], object], repeats: int) -> float:
    """The median time of one call and its wait, after a warm-up."""
    times = []
    for _ in range(repeats + repeats // 4 + 1):
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return round(1e6 * statistics.median(times[-repeats:]), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--mode", choices=MODES, required=True)
    parser.add_argument("--repeats", type=int, required=True)
    model, args = Model.parse(parser)
    on_gpu = model.device == "cuda"
    wait = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize
    torch.set_grad_enabled(False)

    network, x, expected = set_up(model, args.batch)
    compiled = torch.compile(network, dynamic=False, mode=MODES[args.mode])
    start = time.perf_counter()
    result = compiled(x)
    wait()
    compile_s = time.perf_counter() - start

    call: Callable[[], object] = lambda: compiled(x)  # noqa: E731
    if on_gpu:
        call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = compiled(x)
        call = graph.replay
        call()
    got = (result[0] if model.name == DECODE else result).float()
    error = float((got - expected).norm() / expected.float().norm())
    if not error < 0.02:
        sys.exit(f"the compiled result is off by {error:.2g}")
    report(compile_s=round(compile_s, 1), torch=torch.__version__)

    sys.stdin.readline()
    figures = {"us": wall_us(call, wait, args.repeats)}
    if args.mode == "compile":
        figures["eager_us"] = wall_us(lambda: network(x), wait, args.repeats // 8 + 1)
    if on_gpu:
        del got, expected
        gc.collect()
        torch.cuda.empty_cache()
        figures["allocator_mb"] = round(torch.cuda.memory_reserved() / 1e6)
    report(**figures)

    sys.stdin.readline()
    os._exit(0)  # Tidying up would keep the next one waiting for seconds.


if __name__ == "__main__":
    main()

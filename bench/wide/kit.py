"""Builders for the cases of wide.py. A case gives a module with one output, and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from architectures import DiffusionBlock
from torch import nn


@dataclass
class Case:
    build: Callable[[], tuple[nn.Module, tuple[torch.Tensor, ...]]]
    dtype: str = "float16"
    opset: int | None = None  # The exporter's default.
    channels_last: bool = False  # For the peer. Ours takes the export's row-major input.
    compile: bool = True
    weight_bytes: int | None = None  # Those that a call reads, if not all.
    added: bool = False  # Not among the first 44, whose mean is also given on its own.


def added(cases: dict[str, Case]) -> dict[str, Case]:
    return {name: replace(case, added=True) for name, case in cases.items()}


class Function(nn.Module):
    """f(*inputs, *parts), where the parts are modules or weights."""

    def __init__(self, f: Callable[..., torch.Tensor], *parts: Any) -> None:
        super().__init__()
        self.f, self.count = f, len(parts)
        for i, part in enumerate(parts):
            setattr(self, f"part{i}", part if isinstance(part, nn.Module) else nn.Parameter(part))

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.f(*inputs, *(getattr(self, f"part{i}") for i in range(self.count)))


def function(f: Callable[..., torch.Tensor], *shapes: tuple[int, ...], **options: Any) -> Case:
    return Case(lambda: (Function(f), tuple(torch.randn(s) for s in shapes)), **options)


def layer(make: Callable[[], nn.Module], *shape: int, **options: Any) -> Case:
    return Case(lambda: (make(), (torch.randn(shape),)), **options)


def linear(m: int, k: int, n: int, gelu: bool = False, **options: Any) -> Case:
    return layer(
        lambda: nn.Sequential(nn.Linear(k, n), nn.GELU() if gelu else nn.Identity()),
        m,
        k,
        compile=gelu,
        **options,
    )


def residual_linear(m: int, k: int, n: int, **options: Any) -> Case:
    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        module = Function(lambda x, residual, part: residual + part(x), nn.Linear(k, n))
        return module, (torch.randn(m, k), torch.randn(m, n))

    return Case(build, **options)


def then(
    make: Callable[[], nn.Module], f: Callable[..., torch.Tensor], *shape: int, **options: Any
) -> Case:
    """f(x, layer)."""
    return layer(lambda: Function(f, make()), *shape, **options)


def gated_mlp(m: int, hidden: int, inner: int, **options: Any) -> Case:
    def make() -> nn.Module:
        sizes = ((hidden, inner), (hidden, inner), (inner, hidden))
        return Function(
            lambda x, norm, gate, up, down: x + down(F.silu(gate(h := norm(x))) * up(h)),
            nn.RMSNorm(hidden, eps=1e-5),
            *(nn.Linear(*size, bias=False) for size in sizes),
        )

    return layer(make, m, hidden, opset=23, **options)


def attention(
    b: int, h: int, g: int, q: int, k: int, d: int, causal: bool = False, **options: Any
) -> Case:
    def f(queries: torch.Tensor, *kv: torch.Tensor) -> torch.Tensor:
        if queries.dtype == torch.float32:  # PyTorch stores all the scores of grouped heads in f32.
            return F.scaled_dot_product_attention(
                queries,
                *(x.repeat_interleave(h // g, 1) if h != g else x for x in kv),
                is_causal=causal,
            )
        return F.scaled_dot_product_attention(queries, *kv, is_causal=causal, enable_gqa=h != g)

    return function(f, (b, h, q, d), (b, g, k, d), (b, g, k, d), compile=False, **options)


def windowed_attention(b: int, h: int, tokens: int, d: int, window: int, **options: Any) -> Case:
    def f(*qkv: torch.Tensor) -> torch.Tensor:
        position = torch.arange(tokens, device=qkv[0].device)
        back = position[:, None] - position
        return F.scaled_dot_product_attention(*qkv, attn_mask=(back >= 0) & (back < window))

    return function(f, *[(b, h, tokens, d)] * 3, **options)


def padding_mask(batch: int, tokens: int) -> torch.Tensor:
    """True at the real tokens of sequences from full length down to half."""
    return torch.arange(tokens) < torch.linspace(tokens, tokens // 2, batch)[:, None]


def padded_attention(b: int, h: int, tokens: int, d: int, **options: Any) -> Case:
    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        module = Function(
            lambda q, k, v, seen: F.scaled_dot_product_attention(
                q, k, v, attn_mask=seen[:, None, None]
            )
        )
        return module, (*(torch.randn(b, h, tokens, d) for _ in range(3)), padding_mask(b, tokens))

    return Case(build, compile=False, **options)


def capped_attention(b: int, h: int, tokens: int, d: int, cap: float, **options: Any) -> Case:
    def f(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return (cap * torch.tanh(q @ k.mT * d**-0.5 / cap)).softmax(-1) @ v

    return function(f, *[(b, h, tokens, d)] * 3, **options)


def recommender(batch: int, tables: int, rows: int, width: int, bag: int) -> Case:
    """DLRM: embedding bags and a bottom MLP, their pairwise dot products, and a top MLP."""

    def mlp(*sizes: int) -> nn.Module:
        return nn.Sequential(
            *(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU()))
        )

    def f(
        dense: torch.Tensor,
        ids: torch.Tensor,
        bottom: nn.Module,
        top: nn.Module,
        *embeddings: nn.Module,
    ) -> torch.Tensor:
        x = bottom(dense)
        features = torch.stack(
            [x, *(table(ids[:, i]).sum(1) for i, table in enumerate(embeddings))], 1
        )
        products = (features @ features.mT).flatten(1)
        below = [i * (tables + 1) + j for i in range(tables + 1) for j in range(i)]
        return top(torch.cat([x, products[:, below]], 1)).sigmoid()

    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        top = nn.Sequential(mlp(width + tables * (tables + 1) // 2, 512, 256), nn.Linear(256, 1))
        module = Function(
            f, mlp(13, 512, 256, width), top, *(nn.Embedding(rows, width) for _ in range(tables))
        )
        return module, (torch.randn(batch, 13), torch.randint(rows, (batch, tables, bag)))

    return Case(build)


def embedding_sum(rows: int, width: int, batch: int, bag: int, element_bytes: int) -> Case:
    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        module = Function(lambda ids, table: table(ids).sum(1), nn.Embedding(rows, width))
        return module, (torch.randint(rows, (batch, bag)),)

    return Case(build, weight_bytes=batch * bag * width * element_bytes)


def preprocess(batch: int, side: int) -> Case:
    """From channels-last u8 pixels to normalised planes."""

    def f(image: torch.Tensor, mean: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return ((image.to(mean.dtype) / 255 - mean) * spread).permute(0, 3, 1, 2).contiguous()

    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        module = Function(f, torch.rand(3), torch.rand(3))
        return module, (torch.randint(256, (batch, side, side, 3), dtype=torch.uint8),)

    return Case(build)


def upsample(x: torch.Tensor) -> torch.Tensor:
    """Nearest-neighbour, by 2, spelled without ONNX's Resize."""
    n, c, h, w = x.shape
    return x[:, :, :, None, :, None].expand(n, c, h, 2, w, 2).reshape(n, c, 2 * h, 2 * w)


def pixel_unshuffle(x: torch.Tensor, r: int) -> torch.Tensor:
    """PyTorch's own is exported as SpaceToDepth, which orders the channels differently."""
    n, c, h, w = x.shape
    return x.reshape(n, c, h // r, r, w // r, r).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)


def vision(name: str, batch: int, side: int = 224, **options: Any) -> Case:
    def make() -> nn.Module:
        import timm

        with torch.device("cpu"):
            model = timm.create_model(name)
        for part in model.modules():  # Some start as zeros, which would switch their branches off.
            if isinstance(part, nn.BatchNorm2d):
                part.weight.data.uniform_(0.5, 1)
                part.momentum = 1.0
        model.to(torch.get_default_device()).train()(torch.randn(4, 3, side, side))
        return model

    return layer(make, batch, 3, side, side, channels_last=True, **options)


def diffusion_block(batch: int, width: int, side: int) -> Case:
    shapes = (batch, width, side, side), (batch, 1280), (batch, 77, 2048)
    return Case(
        lambda: (DiffusionBlock(width), tuple(map(torch.randn, shapes))), channels_last=True
    )


def lstm(steps: int, batch: int, width: int, layers: int) -> Case:
    """`torch.compile` leaves it to cuDNN, as eager mode does."""
    return then(
        lambda: nn.LSTM(width, width, layers),
        lambda x, network: network(x)[0],
        steps,
        batch,
        width,
        compile=False,
    )


def text(
    kind: str, batch: int, tokens: int, masked: bool = False, part: str = "", **sizes: Any
) -> Case:
    """A transformers model, from token ids (and a padding mask) to its last hidden state."""

    def build() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
        import transformers

        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(kind, use_cache=False, **sizes)
        )
        model = getattr(model, part) if part else model
        ids = torch.randint(5, 1000, (batch, tokens))
        if not masked:
            return Function(lambda x, m: m(input_ids=x).last_hidden_state, model), (ids,)
        mask = padding_mask(batch, tokens).long()
        return Function(
            lambda x, seen, m: m(input_ids=x, attention_mask=seen).last_hidden_state, model
        ), (ids, mask)

    return Case(build)


def llm(
    kind: str,
    batch: int,
    tokens: int,
    layers: int,
    hidden: int,
    inner: int,
    heads: int,
    groups: int,
    **more: Any,
) -> Case:
    return text(
        kind,
        batch,
        tokens,
        num_hidden_layers=layers,
        hidden_size=hidden,
        intermediate_size=inner,
        num_attention_heads=heads,
        num_key_value_heads=groups,
        vocab_size=8192,
        pad_token_id=0,
        **more,
    )


def audio(kind: str, shape: tuple[int, ...], part: str = "", **sizes: Any) -> Case:
    def make() -> nn.Module:
        import transformers

        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
        return Function(
            lambda x, m: m(x).last_hidden_state, getattr(model, part) if part else model
        )

    return layer(make, *shape)


def whisper_encoder(layers: int, width: int) -> Case:
    """On 30 seconds of sound. Whisper's heads have 64 channels at every width."""
    return audio(
        "whisper",
        (1, 80, 3000),
        "encoder",
        d_model=width,
        encoder_layers=layers,
        encoder_attention_heads=width // 64,
        encoder_ffn_dim=4 * width,
        decoder_layers=1,
        decoder_attention_heads=width // 64,
    )

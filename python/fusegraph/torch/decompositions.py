"""What AOTAutograd takes apart before we see it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from fusegraph.torch.lowerings import LOWERINGS

aten = torch.ops.aten

# Of core ATen or beside it, and made of what we lower.
ALSO = [
    aten._adaptive_avg_pool2d,
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._upsample_nearest_exact1d,
    aten._upsample_nearest_exact2d,
    aten._upsample_nearest_exact3d,
    aten.addmv,
    aten.batch_norm_backward,
    aten.fmax,
    aten.fmin,
    aten.grid_sampler_2d,
    aten.linalg_vector_norm,
    aten.native_batch_norm,
    aten.silu_backward,
    aten.upsample_bicubic2d,
    aten.upsample_bilinear2d,
    aten.upsample_nearest1d,
    aten.upsample_nearest2d,
    aten.upsample_nearest3d,
    aten.upsample_trilinear3d,
]

# Their parts would go back to PyTorch too, as slow scatters, or would draw other random numbers.
NEVER = {
    aten.bernoulli,
    aten.col2im,
    aten.embedding_dense_backward,
    aten.index_add,
    aten.max_unpool2d,
    aten.max_unpool3d,
    aten.rrelu_with_noise,
    aten.unfold_backward,
}


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {**dict(core_aten_decompositions().items()), **get_decompositions(ALSO)}
    return {
        op: decompose
        for op, decompose in table.items()
        if op not in LOWERINGS and op.overloadpacket not in NEVER
    }

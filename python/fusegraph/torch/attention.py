"""Keeps attention whole where no gradient is needed.

PyTorch would pick among its own kernels first. For some masks and dtypes none suits, and it then
spells attention out in f32, with the scores stored.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from fusegraph.torch.symbols import dense_order


def empty_result(queries: Tensor, values: Tensor, order: Sequence[int]) -> Tensor:
    shape = (*queries.shape[:-1], values.shape[-1])
    return torch.empty_permuted(shape, order, dtype=queries.dtype, device=queries.device)


@torch.library.custom_op("fusegraph::attention", mutates_args=())
def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    order: Sequence[int],
) -> Tensor:
    """`order` is that of the result's axes in memory. This body runs if the lowering refuses."""
    grouped = bool(queries.shape[1] != keys.shape[1])
    y = F.scaled_dot_product_attention(
        queries, keys, values, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=grouped
    )
    return empty_result(queries, values, order).copy_(y)


@attention.register_fake
def _(queries: Tensor, keys: Tensor, values: Tensor, *options: Any) -> Tensor:
    return empty_result(queries, values, options[-1])


def whole_attention(
    dtype: torch.dtype,
    order: list[int],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Autocast knows nothing of our operator, so `dtype` is what it chose for PyTorch's."""
    operands = (x.to(dtype) for x in (query, key, value))
    return attention(*operands, attn_mask, is_causal, scale, order)


def keep_attention_whole(module: fx.GraphModule) -> None:
    """In a graph of Dynamo's."""
    for node in module.graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention):
        given = dict(
            zip(("query", "key", "value", "attn_mask", "dropout_p"), node.args, strict=False)
        )
        given |= node.kwargs
        result = node.meta["example_value"]
        queries = given["query"].meta["example_value"]
        order = dense_order(result)
        is_plain = result.ndim == 4 and str(result.shape[:-1]) == str(queries.shape[:-1])
        if is_plain and order and not result.requires_grad and not given.get("dropout_p"):
            node.target, node.args = whole_attention, (result.dtype, order, *node.args)
    module.recompile()

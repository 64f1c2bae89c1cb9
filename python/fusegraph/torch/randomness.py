"""Random numbers come from PyTorch's generator, so that a seed gives what it does in eager mode.

A draw needs only its operand's layout. Given a blank in its place it can run ahead of a region,
which would otherwise have to end there.
"""

from operator import getitem
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten

DRAWS_BY_LAYOUT = {
    aten.bernoulli.p,
    aten.exponential.default,
    aten.native_dropout.default,
    aten.normal_functional.default,
    aten.rand_like.default,
    aten.randint_like.default,
    aten.randn_like.default,
    aten.uniform.default,
}


def blank_like(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)


def add_node(graph: fx.Graph, like: fx.Node, target: Any, *args: Any) -> fx.Node:
    node = graph.call_function(target, args)
    node.meta = dict(like.meta)
    return node


def apply_mask_apart(dropout: fx.Node, x: fx.Node) -> None:
    """Keeps only the mask that `dropout` draws. Applying it is what the backward op does."""
    graph = dropout.graph
    ratio: Any = dropout.args[1]
    scale = 0.0 if ratio == 1 else 1 / (1 - ratio)
    for result in [user for user in dropout.users if user.args[1] == 0]:
        with graph.inserting_before(result):
            mask = add_node(graph, result, getitem, dropout, 1)
            mask.meta["val"] = dropout.meta["val"][1]
            y = add_node(graph, result, aten.native_dropout_backward.default, x, mask, scale)
        result.replace_all_uses_with(y)
        graph.erase_node(result)


def draw_ahead(graph: fx.Graph) -> None:
    for node in [node for node in graph.nodes if node.target in DRAWS_BY_LAYOUT]:
        x = node.args[0]
        if node.target == aten.native_dropout.default:
            if node.args[2] is False or isinstance(node.args[1], fx.Node):
                continue
            apply_mask_apart(node, x)
        with graph.inserting_before(node):
            node.update_arg(0, add_node(graph, x, blank_like, x))

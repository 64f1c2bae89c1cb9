"""Which nodes we lower. The way to know is to try."""

import re
from itertools import chain
from operator import getitem
from typing import Any

import sympy
import torch
from torch import fx

from fusegraph.torch.lowerings.call import LOWERINGS, aten
from fusegraph.torch.region import Translation, can_declare_layout
from fusegraph.torch.symbols import Unsupported, symbols_of


def tensors_in(*nodes: fx.Node) -> list[torch.Tensor]:
    values = (node.meta.get("val") for node in nodes)
    parts = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [part for part in chain.from_iterable(parts) if isinstance(part, torch.Tensor)]


def is_view(node: fx.Node) -> bool:
    if node.target is getitem:
        return is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False) or node.target == aten._unsafe_view.default


def described(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return value.dtype, value.device, value.shape, value.stride(), value.storage_offset()
    return list(map(described, value)) if isinstance(value, list | tuple) else value


class Support:
    def __init__(self, graph: fx.Graph) -> None:
        tensors = tensors_in(*graph.nodes)
        self.sizes: set[sympy.Symbol] = symbols_of(*(n for tensor in tensors for n in tensor.shape))
        self.has_gpu = any(tensor.is_cuda for tensor in tensors)
        self.verdicts: dict[str, str | None] = {}

    def objection_to(self, node: fx.Node) -> str | None:
        """A model's layers repeat, so each kind of call is tried once."""
        if node.target not in LOWERINGS and node.target != aten.copy_.default:
            draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            return "it draws from PyTorch's generator" if draws else "it has no lowering"
        arguments = fx.map_arg((node.args, node.kwargs), lambda n: described(n.meta.get("val")))
        used = [user.args[1] for user in node.users if user.target is getitem]
        key = repr((node.target, arguments, used))
        if key not in self.verdicts or node.target == aten.as_strided.default:
            self.verdicts[key] = self.try_out(node)
        return self.verdicts[key]

    def try_out(self, node: fx.Node) -> str | None:
        try:
            self.check_tensors(node)
            trial = Translation(lambda _: False, self.sizes)
            trial.declare(node)
            if not is_view(node) and node.target != aten.copy_.default:
                for result in [user for user in node.users if user.target is getitem] or [node]:
                    if result is not node:
                        trial.declare(result)
                    trial.output(result)
        except Unsupported as objection:
            return str(objection)
        except (ValueError, IndexError) as refusal:
            return re.sub(r"^.*?\.py:\d+: ", "", str(refusal))
        except TypeError as mismatch:  # Such as an option that is known only at run time.
            return f"its lowering does not take these arguments ({str(mismatch).split(':')[0]})"
        return None

    def check_tensors(self, node: fx.Node) -> None:
        results = tensors_in(node)
        if not results:
            raise Unsupported("it gives no tensor")
        device = results[0].device
        if device.type != ("cuda" if self.has_gpu else "cpu"):
            raise Unsupported(f"it runs on {device}" + ", in a graph for a GPU" * self.has_gpu)
        if node.kwargs.get("pin_memory"):
            raise Unsupported("it allocates pinned memory")
        for tensor in tensors_in(node, *node.all_input_nodes):
            if tensor.layout != torch.strided or tensor.is_neg() or tensor._is_zerotensor():
                raise Unsupported("it takes or gives a tensor that is not plain memory")
        for tensor in tensors_in(*node.all_input_nodes):
            if tensor.device != device and not (tensor.is_cpu and tensor.ndim == 0):
                raise Unsupported("it copies between devices")
        if not is_view(node) and not can_declare_layout(results[0]):
            raise Unsupported("its result has gaps whose size is known only at run time")

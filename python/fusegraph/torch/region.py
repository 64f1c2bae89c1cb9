"""A run of ATen's nodes as one graph of ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import getitem
from typing import Any

import sympy
import torch
from torch import fx

import fusegraph as fg
from fusegraph.torch import records
from fusegraph.torch.lowerings import LOWERINGS
from fusegraph.torch.lowerings.call import Call, aten, dtype_of
from fusegraph.torch.symbols import (
    SYMBOLIC,
    Dims,
    Unsupported,
    dense_order,
    expression_of,
    inverse,
    symbols_of,
)

NUMBER_DTYPES = {int: torch.int64, float: torch.float64, bool: torch.bool}


def is_static(tensor: torch.Tensor) -> bool:
    return not symbols_of(*tensor.shape, *tensor.stride())


def can_declare_layout(tensor: torch.Tensor) -> bool:
    return is_static(tensor) or dense_order(tensor) is not None


def permutation_for(tensor: torch.Tensor) -> list[int] | None:
    """Strides can only be declared as numbers. With named dims, axes go in their memory's order."""
    order = None if is_static(tensor) else dense_order(tensor)
    return None if order == list(range(tensor.ndim)) else order


def strides_for(tensor: torch.Tensor) -> list[int]:
    return [int(stride) for stride in tensor.stride()] if is_static(tensor) else []


@dataclass
class Check:
    """All of a region's checks on values that have the same complaint."""

    kind: type[Exception]
    complaint: str
    holds: fg.Tensor
    ops: set[str] = field(default_factory=set)

    @property
    def message(self) -> str:
        return f"{self.complaint} in {' or '.join(sorted(self.ops))}"


class Translation:
    """Declares nodes in a builder. Whatever else they use becomes an input."""

    def __init__(self, is_inlined: Callable[[fx.Node], bool], sizes: set[sympy.Symbol]) -> None:
        """`is_inlined` picks the views to declare too. `sizes` are the symbols in any shape."""
        self.builder = fg.GraphBuilder()
        self.dims = Dims(self.builder)
        self.is_inlined = is_inlined
        self.sizes = sizes
        self.values: dict[fx.Node, Any] = {}
        self.inputs: dict[fx.Node, fg.Tensor] = {}
        self.cuts: list[str] = []
        self.checks: dict[str, Check] = {}

    def declare(self, node: fx.Node) -> Any:
        if node.target is getitem:
            value = self.value_of(node.args[0])[node.args[1]]
        elif node.target == aten.copy_.default:
            value = self.assign(node)
        else:
            value = self.lower(node)
        self.values[node] = value
        return value

    def output(self, node: fx.Node) -> None:
        like, value = node.meta["val"], self.values[node]
        if order := permutation_for(like):
            value = fg.transpose(value, order)
        self.builder.output(node.name, value, strides=strides_for(like))

    def value_of(self, node: Any) -> Any:
        if node not in self.values:
            self.values[node] = self.declare(node) if self.is_inlined(node) else self.input(node)
        return self.values[node]

    def input(self, node: fx.Node) -> Any:
        like = node.meta.get("val")
        if isinstance(like, SYMBOLIC):
            dtype = dtype_of(NUMBER_DTYPES[like.node.pytype])
            self.inputs[node] = self.builder.input(node.name, dtype, ())
            return self.inputs[node]
        if not isinstance(like, torch.Tensor) or like.layout != torch.strided:
            raise Unsupported("it takes something other than dense tensors and numbers")
        order = permutation_for(like)
        shape = [self.dims.size_of(like.shape[axis]) for axis in order or range(like.ndim)]
        tensor = self.inputs[node] = self.builder.input(
            node.name, dtype_of(like.dtype), shape, strides=strides_for(like)
        )
        return fg.transpose(tensor, inverse(order)) if order else tensor

    def argument(self, node: fx.Node, is_size: bool) -> Any:
        like = node.meta.get("val")
        if isinstance(like, int | float):
            return like
        if isinstance(like, SYMBOLIC) and not symbols_of(like):
            return like.node.pytype(expression_of(like))
        if isinstance(like, torch.SymInt) and is_size:
            return self.dims.size_of(like)
        if isinstance(like, torch.SymInt) and symbols_of(like) <= self.sizes:
            return self.builder.value_of(self.dims.size_of(like))
        return self.value_of(node)

    def lower(self, node: fx.Node) -> Any:
        parameters = node.target._schema.arguments
        takes_sizes = {p.name: "int" in str(p.type) for p in parameters}

        def convert(name: str, given: Any) -> Any:
            return fx.map_arg(given, lambda part: self.argument(part, takes_sizes[name]))

        call = Call(node, self.dims)
        result = LOWERINGS[node.target](
            call,
            *(convert(p.name, given) for p, given in zip(parameters, node.args, strict=False)),
            **{name: convert(name, given) for name, given in node.kwargs.items()},
        )
        self.cuts += call.cuts
        for holds, kind, complaint in call.checks:
            check = self.checks.setdefault(complaint, Check(kind, complaint, holds))
            check.holds &= holds
            check.ops.add(str(node.target))
        like = node.meta["val"]
        if isinstance(like, torch.Tensor):
            return self.fitted(call, result, like)
        pairs = zip(result, like, strict=False)
        return [None if value is None else self.fitted(call, value, part) for value, part in pairs]

    def fitted(self, call: Call, value: fg.Tensor, like: torch.Tensor) -> fg.Tensor:
        """With the dtype of `like`, and its shape as PyTorch spells that."""
        shape = tuple(map(call.size, like.shape))
        if value.shape != shape:
            if value.ndim != like.ndim or all(isinstance(n, int) for n in value.shape + shape):
                raise Unsupported(f"fusegraph gives the shape {value.shape}, and PyTorch {shape}")
            value = fg.reshape(value, shape)
        return call.tensor(value, dtype_of(like.dtype))

    def assign(self, node: fx.Node) -> fg.Tensor:
        target: Any = node.args[0]
        self.value_of(target)
        value = Call(node, self.dims).full(self.value_of(node.args[1]))
        order = permutation_for(target.meta["val"])
        self.builder.assign(self.inputs[target], fg.transpose(value, order) if order else value)
        self.values[target] = value
        return value


# The user's CUDA Graphs run their kernels, and may outlive Dynamo's cache.
CAPTURED: set["Region"] = set()


class Region:
    """What PyTorch's graph calls, with tensors and then the sizes by name."""

    __name__ = "region"

    def __init__(self, graph: fg.Graph, options: Mapping[str, Any]) -> None:
        self.function = fg.compile(graph, threads=torch.get_num_threads(), **options)
        self.sizes: dict[str, int] | None = None
        records.REGIONS[self] = None

    def __call__(self, /, *tensors: torch.Tensor, **sizes: int) -> dict[str, torch.Tensor]:
        results = self.function(*tensors, **sizes)
        self.sizes = sizes
        if tensors[0].is_cuda and torch.cuda.is_current_stream_capturing():
            CAPTURED.add(self)
        return results

    def last_plan(self) -> fg.Plan | None:
        return None if self.sizes is None else self.function.plan(None, **self.sizes)

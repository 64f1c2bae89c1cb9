"""PyTorch's symbolic sizes as our named dims, and the layouts of its fake tensors."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions
from torch.utils._sympy.printers import PythonPrinter

import fusegraph as fg
from fusegraph.typing import Size

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
LARGEST_SIZE = 2**40

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Max: fg.Dim.max,
    sympy.Min: fg.Dim.min,
    functions.Max: fg.Dim.max,
    functions.Min: fg.Dim.min,
    functions.FloorDiv: operator.floordiv,
    functions.CleanDiv: operator.floordiv,
    functions.Mod: operator.mod,
    functions.PythonMod: operator.mod,
}


class Unsupported(Exception):
    """Why a node is left to PyTorch."""


def expression_of(number: Any) -> sympy.Expr:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def symbols_of(*numbers: Any) -> set[sympy.Symbol]:
    symbolic = (number for number in numbers if isinstance(number, SYMBOLIC))
    return {symbol for number in symbolic for symbol in number.node.expr.free_symbols}


def evaluator_of(term: sympy.Expr, symbols: list[sympy.Symbol]) -> Callable[..., int]:
    """Computes `term` from the values of `symbols`, as Dynamo's guards do."""
    scope: dict[str, Any] = {"math": math, "torch": torch, "__name__": __name__}
    parameters = ", ".join(map(str, symbols))
    exec(f"def size({parameters}): return {PythonPrinter().doprint(term)}", scope)
    return scope["size"]


class Dims:
    """Gives a builder a named dim for each symbol, and for each term that a dim cannot express."""

    def __init__(self, builder: fg.GraphBuilder) -> None:
        self.builder = builder
        self.names: dict[sympy.Expr, str] = {}

    def size_of(self, number: Any) -> Size:
        is_symbolic = isinstance(number, torch.SymInt)
        return self.convert(number.node.expr, number.node.shape_env) if is_symbolic else number

    def convert(self, term: sympy.Expr, environment: ShapeEnv) -> Any:
        if term.is_Integer:
            return int(term)
        if type(term) in OPERATORS:
            parts = (self.convert(part, environment) for part in term.args)
            return reduce(OPERATORS[type(term)], parts)
        if term.is_Pow and term.exp.is_Integer and term.exp > 0:
            return math.prod([self.convert(term.base, environment)] * int(term.exp))
        # PyTorch's upper bounds do not always hold.
        least = environment.bound_sympy(term).lower
        if least < 0 or not term.is_integer:
            raise Unsupported("it takes a size that might be negative")
        name = self.names.setdefault(term, str(term) if term.is_Symbol else f"t{len(self.names)}")
        return self.builder.dim(name, min=int(least), max=LARGEST_SIZE)


def dense_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, if the elements fill their memory without overlap."""

    def simplified(number: Any) -> sympy.Expr:  # A stride counts a size of 0 as 1.
        def is_floor(term: sympy.Expr) -> bool:
            return isinstance(term, functions.Max) and len(term.args) == 2 and term.args[0] == 1

        return sympy.expand(expression_of(number).replace(is_floor, lambda term: term.args[1]))

    sizes, strides = list(map(simplified, tensor.shape)), list(map(simplified, tensor.stride()))
    if 0 in sizes:
        return list(range(tensor.ndim))
    long_axes = [axis for axis, size in enumerate(sizes) if size != 1]
    order: list[int] = []
    step = sympy.Integer(1)
    while len(order) < len(long_axes):
        axis = next((a for a in long_axes if strides[a] == step and a not in order), None)
        if axis is None:
            return None
        order.insert(0, axis)
        step = sympy.expand(step * sizes[axis])
    places = iter(order)
    return [next(places) if axis in long_axes else axis for axis in range(tensor.ndim)]


def inverse(permutation: list[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)

"""Splits an ATen graph into regions that we run, and the rest, which PyTorch does."""

from collections.abc import Callable, Mapping
from operator import getitem
from typing import Any

import sympy
import torch
from torch import fx
from torch.multiprocessing.reductions import StorageWeakRef

from fusegraph.torch import records
from fusegraph.torch.lowerings.call import aten
from fusegraph.torch.randomness import blank_like
from fusegraph.torch.region import NUMBER_DTYPES, Check, Region, Translation, permutation_for
from fusegraph.torch.support import Support, is_view, tensors_in
from fusegraph.torch.symbols import SYMBOLIC, evaluator_of, expression_of, inverse, symbols_of

LAYOUT_QUERIES = {
    aten.sym_numel.default,
    aten.sym_size.int,
    aten.sym_storage_offset.default,
    aten.sym_stride.int,
    blank_like,
}


def enforcer(check: Check) -> Callable[[torch.Tensor], None]:
    kind, message = check.kind, check.message

    def enforce(holds: torch.Tensor) -> None:
        """As in eager mode: the CPU raises, and a GPU asserts without a wait."""
        if holds.is_cuda:
            torch._assert_async(holds, message)
        elif not holds:
            raise kind(message)

    return enforce


def symbols_in(node: fx.Node) -> set[sympy.Symbol]:
    nodes = [node, *node.all_input_nodes]
    numbers = [n for tensor in tensors_in(*nodes) for n in (*tensor.shape, *tensor.stride())]
    return symbols_of(*numbers, *(other.meta.get("val") for other in nodes))


def is_pure(node: fx.Node) -> bool:
    """Whether it may run ahead of what came before it."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target is getitem or not tensors_in(node, *node.all_input_nodes)
    return node.target.namespace in ("aten", "prims") and not node.target._schema.is_mutable


class Partitioner:
    """Goes through the nodes in order, and adds each that it can to the open region.

    That ends only when PyTorch needs one of its results. Views belong to neither side: each makes
    those that it needs from their base, so they are never copied and alias as in eager mode.
    """

    def __init__(self, source: fx.Graph, options: Mapping[str, Any]) -> None:
        self.options = options
        self.support = Support(source)
        self.outer = fx.Graph()
        self.made: dict[fx.Node, fx.Node] = {}
        self.symbols: dict[sympy.Symbol, fx.Node] = {}
        self.region: dict[fx.Node, None] = {}
        self.device = torch.device("cpu")
        self.views = {
            node
            for node in source.nodes
            if is_view(node)
            and not self.support.objection_to(
                node.all_input_nodes[0] if node.target is getitem else node
            )
        }

    def visit(self, node: fx.Node) -> None:
        if node in self.views or node in self.region:
            return
        if node.target in LAYOUT_QUERIES and self.knows_symbols_in(node):
            self.made[node] = self.answer(node)
        elif node.op != "call_function" or node.target is getitem or self.is_arithmetic(node):
            self.leave_to_pytorch(node)
        elif objection := self.objection_to(node):
            records.note_fallback(node, objection)
            self.leave_to_pytorch(node)
        else:
            device = tensors_in(node)[0].device
            if device != self.device:
                self.close_region()
            self.device = device
            self.region |= dict.fromkeys([node, *(u for u in node.users if u.target is getitem)])

    @staticmethod
    def is_arithmetic(node: fx.Node) -> bool:
        """On sizes and other numbers, or an assertion about them."""
        return node.target in LAYOUT_QUERIES or not tensors_in(node, *node.all_input_nodes)

    def knows_symbols_in(self, node: fx.Node) -> bool:
        return symbols_in(node) <= self.symbols.keys()

    def objection_to(self, node: fx.Node) -> str | None:
        if objection := self.support.objection_to(node):
            return objection
        if not all(map(self.knows_symbols_in, [node, *map(self.base_of, node.all_input_nodes)])):
            return "it takes a size that cannot be recovered from the inputs"
        if node.target == aten.copy_.default and not self.can_assign(node.all_input_nodes[0]):
            return "it writes to a view, or to a tensor that is also read under another name"
        return None

    def can_assign(self, target: fx.Node) -> bool:
        def storage(node: fx.Node) -> set[StorageWeakRef]:
            return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors_in(node)}

        return target.op == "placeholder" and not any(
            node is not target and storage(node) == storage(target) for node in self.made
        )

    def base_of(self, node: fx.Node) -> fx.Node:
        while node in self.views:
            node = node.all_input_nodes[0]
        return node

    def leave_to_pytorch(self, node: fx.Node) -> None:
        waits = any(self.base_of(source) in self.region for source in node.all_input_nodes)
        if waits or node.op == "output" or (node.op == "call_function" and not is_pure(node)):
            self.close_region()
        self.learn_symbols(node.meta.get("val"), self.in_pytorch(node))

    def in_pytorch(self, node: fx.Node) -> fx.Node:
        if node not in self.made:
            self.made[node] = self.outer.node_copy(node, self.in_pytorch)
        return self.made[node]

    def learn_symbols(self, value: Any, made: fx.Node) -> None:
        def is_new(number: Any) -> bool:
            term = expression_of(number) if isinstance(number, SYMBOLIC) else None
            return isinstance(term, sympy.Symbol) and term not in self.symbols

        if is_new(value):
            self.symbols[expression_of(value)] = made
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
            for query, numbers in (("size", value.shape), ("stride", value.stride())):
                for axis, number in enumerate(numbers):
                    if is_new(number):
                        answer = self.outer.call_method(query, (made, axis))
                        self.symbols[expression_of(number)] = answer

    def evaluate(self, term: sympy.Expr) -> Any:
        """A number, or the node that computes it from the symbols."""
        symbols = list(term.free_symbols)
        if not symbols:
            return int(term)
        if term.is_Symbol:
            return self.symbols[term]
        return self.call(evaluator_of(term, symbols), *map(self.symbols.get, symbols))

    def answer(self, query: fx.Node) -> Any:
        like = query.meta["val"]
        if query.target is not blank_like:
            return self.evaluate(expression_of(like))
        layout = [
            [self.evaluate(expression_of(n)) for n in ns] for ns in (like.shape, like.stride())
        ]
        return self.call(torch.empty_strided, *layout, dtype=like.dtype, device=like.device)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> fx.Node:
        return self.outer.call_function(function, args, kwargs)

    def escapes(self, node: fx.Node) -> bool:
        return any(
            self.escapes(user) if user in self.views else user not in self.region
            for user in node.users
            if not (user.target in LAYOUT_QUERIES and self.knows_symbols_in(user))
        )

    def as_input(self, node: fx.Node) -> fx.Node:
        like, given = node.meta["val"], self.in_pytorch(node)
        if isinstance(like, SYMBOLIC):
            dtype = NUMBER_DTYPES[like.node.pytype]
            return self.call(torch.full, (), given, dtype=dtype, device=self.device)
        if like.device != self.device:  # A copy would wait, where a kernel's argument does not.
            number = self.outer.call_method("item", (given,))
            return self.call(torch.full, (), number, dtype=like.dtype, device=self.device)
        order = permutation_for(like)
        return self.call(torch.permute, given, order) if order else given

    def close_region(self) -> None:
        translation = Translation(self.views.__contains__, self.support.sizes)
        for node in self.region:
            translation.declare(node)
        updates = [node for node in self.region if node.target == aten.copy_.default]
        results = [node for node in self.region if node not in updates and self.escapes(node)]
        if updates or results:
            self.call_region(translation, results)
        for update in updates:
            self.made[update] = self.made[update.all_input_nodes[0]]
        self.region = {}

    def call_region(self, translation: Translation, results: list[fx.Node]) -> None:
        builder = translation.builder
        for node in results:
            translation.output(node)
        for check in translation.checks.values():
            builder.output(check.message, check.holds)
        inputs = list(map(self.as_input, translation.inputs))
        if not inputs:  # Then nothing else would say where it is to run.
            builder.input("device of", "u8", [0])
            inputs = [self.call(torch.empty, 0, dtype=torch.uint8, device=self.device)]

        sizes = {name: self.evaluate(term) for term, name in translation.dims.names.items()}
        outputs = self.call(
            Region(builder.build(), {**self.options, "cuts": translation.cuts}), *inputs, **sizes
        )
        for check in translation.checks.values():
            self.call(enforcer(check), self.call(getitem, outputs, check.message))
        for node in results:
            made = self.call(getitem, outputs, node.name)
            order = permutation_for(node.meta["val"])
            self.made[node] = self.call(torch.permute, made, inverse(order)) if order else made


def partition(module: fx.GraphModule, options: Mapping[str, Any]) -> fx.GraphModule:
    partitioner = Partitioner(module.graph, options)
    for node in module.graph.nodes:
        partitioner.visit(node)
    return fx.GraphModule(module, partitioner.outer)

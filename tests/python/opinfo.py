"""Checks the torch.compile back end against PyTorch's own operator samples (OpInfo).

Each sample is traced with our decompositions and partitioned. It counts if that makes a region. A
result must be close to eager mode's by PyTorch's default tolerances, or else be at most three
times as far from the f64 result as eager mode's is.
"""

import argparse
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from fusegraph.torch import fallbacks
from fusegraph.torch.decompositions import decompositions
from fusegraph.torch.lowerings import LOWERINGS
from fusegraph.torch.partition import partition
from fusegraph.torch.randomness import draw_ahead
from fusegraph.torch.region import Region

ERROR_FACTOR = 3
# Parts of the names of ops whose elements may be anything, or that launch kernels on fake tensors.
UNCHECKABLE = ("empty", "resize", "jiterator")


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    reached: set = field(default_factory=set)
    reasons: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)


def seeded(function, *args):
    torch.manual_seed(0)
    return tree_leaves(function(*tree_map_only(torch.Tensor, torch.clone, args)))


def widened(leaves):
    """In f64, as are the dtypes that a sample asks for."""
    leaves = tree_map_only(
        torch.dtype, lambda t: torch.double if t.is_floating_point else t, leaves
    )
    return tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, leaves)


def compare(actual, expected, exact):
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        for ours, theirs, truth in zip(actual, expected, exact(), strict=True):
            if not (isinstance(theirs, torch.Tensor) and theirs.is_floating_point()):
                torch.testing.assert_close(ours, theirs)
            elif theirs.numel():
                own_error = (theirs - truth).nan_to_num(0, 0, 0).abs().max().item()
                rounding = torch.finfo(theirs.dtype).eps
                is_close = torch.isclose(ours, theirs, equal_nan=True) | torch.isclose(
                    ours.double(), truth.double(), rounding, ERROR_FACTOR * own_error
                )
                if ours.dtype != theirs.dtype or ours.shape != theirs.shape or not is_close.all():
                    raise


def gradients_of(function):
    def gradients(*given):
        inputs = [x.detach().requires_grad_() if x.is_floating_point() else x for x in given]
        results = [y for y in function(*inputs) if getattr(y, "requires_grad", False)]
        loss = sum(y.flatten() @ torch.arange(y.numel()).cos().to(y) for y in results)
        return torch.autograd.grad(loss, [x for x in inputs if x.requires_grad], allow_unused=True)

    return gradients


def trace_of(function, tensors, options):
    mode = "symbolic" if options.dynamic else "fake"
    with enable_python_dispatcher():
        if options.backward:
            function = make_fx(function, tracing_mode=mode)(*tensors)
        functional = torch.func.functionalize(function)
        trace = make_fx(functional, decompositions(), mode)(*map(torch.clone, tensors))
    trace.graph.eliminate_dead_code()
    trace.recompile()
    return trace


def check(op, sample, options, tally, copies=False):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def forward(leaves, *given):
        rest = iter(given)
        filled = [next(rest) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, structure)
        results = tree_leaves(op(first, *args, **kwargs))
        return tree_map_only(torch.Tensor, torch.clone, results) if copies else results

    checked = gradients_of if options.backward else lambda function: function
    function = checked(lambda *given: forward(leaves, *given))

    def exact():
        return seeded(checked(partial(forward, widened(leaves))), *widened(tensors))

    try:
        expected = seeded(function, *tensors)
        trace = trace_of(function, tensors, options)
        compare(seeded(trace, *tensors), expected, exact)
    except Exception:
        return "PyTorch cannot trace it faithfully"

    draw_ahead(trace.graph)
    fallbacks(clear=True)
    ours = partition(trace, {})
    compare(seeded(ours, *tensors), expected, exact)
    left = {fallback.op for fallback in fallbacks()}
    tally.reasons.update((fallback.op, fallback.reason) for fallback in fallbacks())
    if not any(isinstance(node.target, Region) for node in ours.graph.nodes):
        if left or copies:
            return "left to PyTorch"
        return check(op, sample, options, tally, copies=True)  # A view alone makes no region.
    tally.reached |= {node.target for node in trace.graph.nodes if str(node.target) not in left}
    return "passed, partly in PyTorch" if left else "passed"


def sweep(ops, dtype, options, tally):
    device, most = options.device, options.samples
    for op in ops:
        if not op.supports_dtype(dtype, device) or any(part in op.name for part in UNCHECKABLE):
            continue
        torch.manual_seed(0)
        samples = list(op.sample_inputs(device, dtype))
        for sample in samples[::-1][:: max(len(samples) // most, 1)][:most]:
            try:
                tally.outcomes[check(op, sample, options, tally)] += 1
            except Exception as error:
                tally.outcomes["FAILED"] += 1
                tally.failures.append(
                    f"{op.full_name} {dtype} {error!r:.400} {sample.summary():.400}"
                )


def packet_names(ops):
    return {str(op.overloadpacket) for op in ops if op in LOWERINGS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float16", "int64", "bool"])
    parser.add_argument("--dynamic", action="store_true", help="with symbolic sizes")
    parser.add_argument("--backward", action="store_true", help="check the gradients")
    parser.add_argument("--verbose", action="store_true", help="list what was left to PyTorch")
    parser.add_argument("--samples", type=int, default=1000, help="the most of each op and dtype")
    parser.add_argument("--only", nargs="+", help="names of OpInfos")
    parser.add_argument("--shard", nargs=2, type=int, default=(0, 1), metavar=("INDEX", "COUNT"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if not args.only or op.name in args.only]
    tally = Tally()
    for dtype in args.dtypes:
        share = ops[args.shard[0] :: args.shard[1]]
        sweep(share, getattr(torch, dtype), args, tally)
    for (op, reason), count in sorted(tally.reasons.items()) if args.verbose else ():
        print(f"{op}: {reason} ({count})")
    print(*tally.failures, sep="\n")
    print("Never reached:", *sorted(packet_names(LOWERINGS) - packet_names(tally.reached)))
    print(f"Of {len(packet_names(LOWERINGS))} operators, {len(packet_names(tally.reached))} were.")
    print(dict(tally.outcomes))
    sys.exit(bool(tally.failures))


if __name__ == "__main__":
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        main()

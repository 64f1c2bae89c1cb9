"""The back end of `torch.compile(model, backend="fusegraph")`. See docs/pytorch.md."""

from collections.abc import Callable, Sequence
from typing import Any

from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from fusegraph.torch.attention import keep_attention_whole
from fusegraph.torch.decompositions import decompositions
from fusegraph.torch.partition import partition
from fusegraph.torch.randomness import draw_ahead
from fusegraph.torch.records import Fallback, fallbacks, plans

__all__ = ["Fallback", "backend", "fallbacks", "plans"]

OPTIONS = {"fusion", "disabled", "max_bytes"}


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may have `fusion`, `disabled` and `max_bytes`, as for `fusegraph.compile`.

    A `mode` changes nothing: on a GPU every plan is a CUDA Graph already.
    """
    chosen = options or {}
    if unknown := chosen.keys() - OPTIONS:
        raise ValueError(f"fusegraph has the options {sorted(OPTIONS)}, not {sorted(unknown)}")

    def compile_aten(aten_module: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        draw_ahead(aten_module.graph)
        return make_boxed_func(partition(aten_module, chosen).forward)

    keep_attention_whole(module)
    return aot_autograd(
        fw_compiler=compile_aten,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(module, example_inputs)

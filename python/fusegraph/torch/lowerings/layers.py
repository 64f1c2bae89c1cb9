"""Matmuls, convolution, pooling, norms and attention."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import fusegraph as fg
from fusegraph import Tensor
from fusegraph.torch.attention import attention as whole_attention
from fusegraph.torch.lowerings.call import Call, aten, compute_type, lowers
from fusegraph.torch.lowerings.reductions import moments
from fusegraph.torch.symbols import Unsupported
from fusegraph.typing import Operand

Ints = Sequence[int]
Results = tuple[Tensor | None, ...]


def allows_tf32(c: Call, library: Any) -> bool:
    return c.result.is_cuda and library.fp32_precision == "tf32"


def matmul_options(c: Call) -> dict[str, Any]:
    return {"allow_tf32": allows_tf32(c, torch.backends.cuda.matmul), "output_dtype": c.dtype}


@lowers(aten.mm, aten.bmm)
def matmul(c: Call, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return fg.matmul(a, b, **matmul_options(c))


@lowers(aten.addmm.default)
def addmm(
    c: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: Operand = 1, alpha: Operand = 1
) -> Tensor:
    factors = [None if isinstance(factor, Tensor) else factor for factor in (alpha, beta)]
    if factors == [1, 1] and bias.shape == b.shape[1:]:
        return fg.linear(a, b.T, bias=bias, **matmul_options(c))
    product = fg.matmul(a, b, **matmul_options(c) | {"output_dtype": c.wide}) * c.widened(alpha)
    return product if factors[1] == 0 else product + c.widened(bias) * c.widened(beta)


@lowers(aten.convolution)
def convolution(
    c: Call,
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Ints,
    padding: Ints,
    dilations: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    if transposed:
        raise Unsupported("fusegraph has no transposed convolution")
    return fg.conv(
        x,
        filters,
        bias=bias,
        strides=strides,
        dilations=dilations,
        padding=padding,
        groups=groups,
        allow_tf32=allows_tf32(c, torch.backends.cudnn.conv),
    )


def pool(c: Call, op: Callable[..., Tensor], x: Tensor, *args: Any, **options: Any) -> Tensor:
    """PyTorch lets the batch axis be left out."""
    rank = 4 if "2d" in str(c.node.target) else 5
    return op(x, *args, **options) if x.ndim == rank else op(x[None], *args, **options)[0]


@lowers(aten.max_pool2d_with_indices, aten.max_pool3d_with_indices)
def max_pool(
    c: Call,
    x: Tensor,
    window: Ints,
    strides: Ints = (),
    padding: Ints = (),
    dilations: Ints = (),
    ceil_mode: bool = False,
) -> Results:
    options = dict(strides=strides, padding=padding, dilations=dilations, ceil_mode=ceil_mode)
    indices = pool(c, fg.max_pool_indices, x, window, **options) if c.uses(1) else None
    return pool(c, fg.max_pool, x, window, **options), indices


@lowers(aten.avg_pool2d, aten.avg_pool3d)
def average_pool(
    c: Call,
    x: Tensor,
    window: Ints,
    strides: Ints = (),
    padding: Ints = (),
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    if divisor is not None:
        raise Unsupported("fusegraph's average pool takes no divisor")
    options = dict(strides=strides, padding=padding, ceil_mode=ceil_mode)
    return pool(c, fg.average_pool, x, window, count_padding=count_padding, **options)


def statistics(c: Call, x: Tensor, axes: list[int], epsilon: float) -> Results:
    """The mean and the reciprocal deviation, which a backward pass needs."""
    if not (c.uses(1) or c.uses(2)):
        return None, None
    mean, variance = moments(c.tensor(x, compute_type(x.dtype)), axes)
    shape = [c.size(size) for size in c.node.meta["val"][1].shape]
    return fg.reshape(mean, shape), fg.reshape(fg.rsqrt(variance + epsilon), shape)


@lowers(aten.native_layer_norm)
def layer_norm(
    c: Call, x: Tensor, shape: Ints, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> Results:
    axes = list(range(-len(shape), 0))
    y = fg.layer_norm(x, axes, scale=scale, bias=bias, epsilon=epsilon, **c.rounding)
    return y, *statistics(c, x, axes, epsilon)


@lowers(aten._fused_rms_norm)
def rms_norm(
    c: Call, x: Tensor, shape: Ints, scale: Tensor | None, epsilon: float | None
) -> Results:
    axes = list(range(-len(shape), 0))
    if epsilon is None:
        epsilon = torch.finfo(torch.float64 if c.wide == "f64" else torch.float32).eps
    squares = fg.mean(fg.square(c.tensor(x, c.wide)), axes, keep_dims=True)
    return fg.rms_norm(x, axes, scale=scale, epsilon=epsilon, **c.rounding), fg.rsqrt(
        squares + epsilon
    )


@lowers(aten.native_group_norm)
def group_norm(
    c: Call, x: Tensor, scale: Tensor | None, bias: Tensor | None, *numbers: Any
) -> Results:
    batch, channels, area, groups, epsilon = numbers
    y = fg.group_norm(x, groups, scale=scale, bias=bias, epsilon=epsilon, **c.rounding)
    return y, *statistics(
        c, fg.reshape(x, [batch, groups, channels // groups * area]), [2], epsilon
    )


@lowers(aten._native_batch_norm_legit_no_training)
def batch_norm(
    c: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> Results:
    # The statistics are inputs, so all that can be done once for each channel is.
    reciprocal = fg.rsqrt(c.tensor(variance, c.wide) + epsilon)
    factor = reciprocal if scale is None else reciprocal * c.tensor(scale, c.wide)
    shift = c.tensor(0.0 if bias is None else bias, c.wide) - c.tensor(mean, c.wide) * factor
    factor, shift = (fg.unsqueeze(c.stored(part), range(1, x.ndim - 1)) for part in (factor, shift))
    y = c.tensor(x, c.wide) * factor + shift
    if c.node.meta["val"][1].numel() == 0:  # As on the CPU.
        return y, *[c.builder.full("f32", [0], 0)] * 2
    return y, mean, reciprocal


@lowers(
    whole_attention._opoverload,
    aten._scaled_dot_product_cudnn_attention,
    aten._scaled_dot_product_efficient_attention,
    aten._scaled_dot_product_flash_attention,
    aten._scaled_dot_product_flash_attention_for_cpu,
)
def attention(
    c: Call, queries: Tensor, keys: Tensor, values: Tensor, *args: Any, **named: Any
) -> Tensor | Results:
    # Each orders its options differently.
    names = [argument.name for argument in c.node.target._schema.arguments[3:]]
    options = dict(zip(names, args, strict=False)) | named
    has_one_result = isinstance(c.node.meta["val"], torch.Tensor)
    if options.get("dropout_p") or not (
        has_one_result or all(u.args[1] == 0 for u in c.node.users)
    ):
        raise Unsupported("fusegraph's attention has no dropout and no backward pass")
    is_causal = options.get("is_causal", False)
    y = fg.attention(
        queries,
        keys,
        values,
        scale=options.get("scale"),
        mask=options.get("attn_mask", options.get("attn_bias")),
        causal=is_causal,
        query_offset=0 if is_causal else None,
    )
    return y if has_one_result else (y,)

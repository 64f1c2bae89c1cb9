"""Operators that work element by element."""

import math
from collections.abc import Callable
from typing import Any

import torch

import fusegraph as fg
from fusegraph import Tensor
from fusegraph.torch.lowerings.call import FLOATS, Call, aten, compute_type, dtype_of, lowers
from fusegraph.torch.symbols import SYMBOLIC, Unsupported
from fusegraph.typing import Operand

Op = Callable[..., Tensor]


def directly(op: Op) -> Op:
    return lambda c, *operands: op(*map(c.promoted, operands), **c.rounding)


for name in (
    *("abs", "atan", "atan2", "ceil", "cos", "erf", "exp", "expm1", "floor", "log", "log1p"),
    *("maximum", "minimum", "mul", "neg", "reciprocal", "relu", "rsqrt", "sigmoid", "sin", "sqrt"),
    *("tan", "tanh"),
):
    lowers(getattr(aten, name))(directly(getattr(fg, name)))
lowers(aten.round.default)(directly(fg.round))
lowers(aten.silu)(directly(fg.swish))
lowers(aten.silu_backward)(directly(fg.swish_backward))
lowers(aten.div.Tensor, aten.div.Scalar, aten.true_divide)(directly(fg.div))


def formula(*ops: Any) -> Callable[[Op], Op]:
    """Registers a function of tensors in the compute type."""

    def register(function: Op) -> Op:
        lowers(*ops)(lambda c, *operands: function(*map(c.widened, operands)))
        return function

    return register


def scaled(c: Call, x: Operand, alpha: Operand) -> Operand:
    is_one = not isinstance(alpha, Tensor) and alpha == 1
    return c.promoted(x) if is_one else c.widened(x) * c.widened(alpha)


@lowers(aten.add)
def add(c: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Tensor:
    return fg.add(c.promoted(a), scaled(c, b, alpha), **c.rounding)


@lowers(aten.sub)
def sub(c: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Tensor:
    return fg.sub(c.promoted(a), scaled(c, b, alpha), **c.rounding)


def division(c: Call, a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """PyTorch refuses an integer divisor of 0 on the CPU alone."""
    might_be_zero = isinstance(b, Tensor) or b == 0
    divisor = c.widened(b)
    if c.dtype not in FLOATS and c.result.is_cpu and might_be_zero:
        c.check(c.full(divisor != 0), RuntimeError, "ZeroDivisionError")
    return c.widened(a), divisor


@lowers(aten.fmod)
def fmod(c: Call, a: Operand, b: Operand) -> Tensor:
    return fg.fmod(*division(c, a, b))


@lowers(aten.remainder)
def remainder(c: Call, a: Operand, b: Operand) -> Tensor:
    return fg.mod(*division(c, a, b))


@formula(aten.trunc)
def trunc(x: Tensor) -> Tensor:
    return fg.where(x < 0, fg.ceil(x), fg.floor(x))


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def divide(c: Call, x: Operand, y: Operand, *, rounding_mode: str | None) -> Tensor:
    a, b = division(c, x, y)
    if rounding_mode != "floor":
        quotient = c.tensor(fg.div(a, b))
        return trunc(quotient) if rounding_mode else quotient
    rest = fg.fmod(a, b)
    exact = fg.round(fg.div(a - rest, b))
    floored = fg.where((rest != 0) & ((rest < 0) != (b < 0)), exact - 1, exact)
    return fg.where(b == 0, fg.div(a, b), floored)


POWERS: dict[float, Op] = {
    -2: lambda x: 1 / (x * x),
    -1: fg.reciprocal,
    -0.5: fg.rsqrt,
    0.5: fg.sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


@lowers(aten.pow)
def power(c: Call, base: Operand, exponent: Operand) -> Tensor:
    if not isinstance(exponent, Tensor) and exponent in POWERS:
        return POWERS[exponent](c.widened(base))
    return fg.pow(c.widened(base), c.widened(exponent))


@formula(aten.sign)
def sign(x: Tensor) -> Tensor:
    return fg.where(x == x, fg.sign(x), 0)


@formula(aten.log2)
def log2(x: Tensor) -> Tensor:
    return exact_at_powers(x, 2)


@formula(aten.log10)
def log10(x: Tensor) -> Tensor:
    return exact_at_powers(x, 10)


def exact_at_powers(x: Tensor, base: int) -> Tensor:
    """A logarithm, which callers often round: log2(8) must not be just under 3."""
    wide = fg.cast(x, "f64")
    estimate = fg.log(wide) / math.log(base)
    whole = fg.round(estimate)
    return fg.where(fg.pow(base, whole) == wide, whole, estimate)


@formula(aten.exp2)
def exp2(x: Tensor) -> Tensor:
    return fg.pow(2, x)


@formula(aten.asin)
def asin(x: Tensor) -> Tensor:
    return fg.atan2(x, fg.sqrt((1 - x) * (1 + x)))


@formula(aten.acos)
def acos(x: Tensor) -> Tensor:
    return fg.atan2(fg.sqrt((1 - x) * (1 + x)), x)


@formula(aten.cosh)
def cosh(x: Tensor) -> Tensor:
    root = fg.exp(abs(x) / 2)  # Its square would overflow before the result does.
    return root / 2 * root + 0.5 / root / root


@formula(aten.sinh)
def sinh(x: Tensor) -> Tensor:
    return fg.tanh(x) * cosh(x)


def is_huge(x: Tensor) -> Tensor:
    """Whether 1 is lost beside its square, which may overflow."""
    return x > 2**28


@formula(aten.asinh)
def asinh(x: Tensor) -> Tensor:
    a = abs(x)
    usual = fg.log1p(a + a * a / (1 + fg.sqrt(1 + a * a)))
    return fg.sign(x) * fg.where(is_huge(a), fg.log(a) + math.log(2), usual)


@formula(aten.acosh)
def acosh(x: Tensor) -> Tensor:
    usual = fg.log1p(x - 1 + fg.sqrt(x - 1) * fg.sqrt(x + 1))
    return fg.where(is_huge(x), fg.log(x) + math.log(2), usual)


@formula(aten.atanh)
def atanh(x: Tensor) -> Tensor:
    return (fg.log1p(x) - fg.log1p(-x)) / 2


@lowers(aten.clamp, aten.hardtanh)
def clamp(c: Call, x: Tensor, *bounds: Operand | None) -> Tensor:
    defaults = (-1, 1) if c.node.target == aten.hardtanh.default else (None, None)
    lower, upper = [*bounds, *defaults[len(bounds) :]][:2]
    x = c.tensor(x)
    if lower is not None:
        x = fg.maximum(x, c.promoted(lower), **c.rounding)
    return x if upper is None else fg.minimum(x, c.promoted(upper), **c.rounding)


@lowers(aten.gelu)
def gelu(c: Call, x: Tensor, approximate: str = "none") -> Tensor:
    return fg.gelu(x) if approximate == "none" else fg.gelu_tanh(x)


@lowers(aten.gelu_backward)
def gelu_backward(c: Call, dy: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    op = fg.gelu_backward if approximate == "none" else fg.gelu_tanh_backward
    return op(dy, x, **c.rounding)


@lowers(aten.leaky_relu)
def leaky_relu(c: Call, x: Tensor, slope: Operand = 0.01) -> Tensor:
    return fg.where(x > 0, x, c.tensor(c.widened(x) * c.widened(slope)))


@formula(aten.elu)
def elu(x: Tensor, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Tensor:
    return fg.where(x > 0, x, fg.expm1(x * input_scale) * alpha) * scale


@formula(aten.native_dropout_backward)
def masked(x: Tensor, mask: Tensor, scale: Tensor) -> Tensor:
    return x * mask * scale


@lowers(aten.where.self)
def where(c: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return fg.where(c.tensor(condition, "bool"), c.tensor(a), c.tensor(b))


@lowers(aten.isnan)
def isnan(c: Call, x: Tensor) -> Tensor:
    return fg.isnan(x) if x.dtype in FLOATS else c.full(False)


@lowers(aten.isinf)
def isinf(c: Call, x: Tensor) -> Tensor:
    return fg.isinf(x) if x.dtype in FLOATS else c.full(False)


def comparison(op: Op) -> Op:
    def lower(c: Call, a: Tensor, b: Operand) -> Tensor:
        other = c.given(1)
        if isinstance(other, SYMBOLIC):
            other = other.node.pytype(0)
        dtype = dtype_of(torch.result_type(c.given(0), other))
        if dtype in FLOATS or isinstance(b, Tensor):
            b = c.tensor(b, dtype)
        return op(c.tensor(a, dtype), b, compute_dtype=compute_type(dtype))

    return lower


lowers(aten.eq)(comparison(fg.equal))
lowers(aten.ne)(comparison(fg.not_equal))
lowers(aten.lt)(comparison(fg.less))
lowers(aten.le)(comparison(fg.less_equal))
lowers(aten.gt)(comparison(fg.greater))
lowers(aten.ge)(comparison(fg.greater_equal))


def logic(op: Op) -> Op:
    def lower(c: Call, *operands: Operand) -> Tensor:
        if c.dtype != "bool":
            raise Unsupported("fusegraph has no bit operations on integers")
        return op(*map(c.tensor, operands))

    return lower


lowers(aten.logical_and, aten.bitwise_and)(logic(fg.logical_and))
lowers(aten.logical_or, aten.bitwise_or)(logic(fg.logical_or))
lowers(aten.logical_xor, aten.bitwise_xor)(logic(fg.logical_xor))
lowers(aten.logical_not, aten.bitwise_not)(logic(fg.logical_not))

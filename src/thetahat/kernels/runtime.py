"""What compiled kernels call. libm's functions would keep a loop scalar; these have no branches and vectorise."""

import math
from typing import Any

import numba
from llvmlite import ir
from numba import float64, int64, types
from numba.core import cgutils
from numba.extending import intrinsic

abs, atan, sqrt, inf, nan = math.fabs, math.atan, math.sqrt, math.inf, math.nan

# Of the fast-math flags only `contract`: reassociation would undo range reduction and the stable formulas.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
INLINE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inline = numba.njit(**INLINE, **OPTIONS)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    return float64(types.boolean, float64, float64), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def accumulate(typing: Any, total: Any, term: Any) -> Any:
    """total + term. This addition alone may be reordered, which lets a sum be spread over vector lanes."""
    flags = ("reassoc", "contract", "nsz")
    return float64(float64, float64), lambda context, builder, _, args: builder.fadd(*args, flags=flags)


@intrinsic
def multiply(typing: Any, product: Any, factor: Any) -> Any:
    """The same for a product."""
    return float64(float64, float64), lambda context, builder, _, args: builder.fmul(*args, flags=("reassoc", "nsz"))


def _extreme(name: str) -> Any:
    """The lesser or greater of two numbers. To vectorise it assumes that neither is NaN: the caller must check."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        function = builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    return intrinsic(lambda typing, a, b: (float64(float64, float64), build))


lesser, greater = _extreme("llvm.minnum"), _extreme("llvm.maxnum")


def address(kernel: Any) -> int:
    """Where a loaded kernel's machine code is, for `call`."""
    (compiled,) = kernel.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call(typing: Any, place: Any, arguments: Any) -> Any:
    """Run the kernel at an address, which must take these arguments and return an integer. It is not compiled again."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], context.call_conv.get_function_type(int64, arguments.types).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        return context.call_conv.call_function(builder, function, int64, arguments.types, values)[1]

    return int64(int64, arguments), build


def _on_stack(kind: Any) -> Any:
    """Numbers on the stack. The compiler knows that they overlap no array, which it needs to know to vectorise."""

    def reserve(typing: Any, size: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            with builder.goto_entry_block():
                pointer = builder.alloca(context.get_value_type(kind), size.literal_value)
            pointer.align = 64
            return pointer

        return types.CPointer(kind)(size), build

    return intrinsic(prefer_literal=True)(reserve)


scratch, integers = _on_stack(float64), _on_stack(int64)


def _reinterpret(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def _bits(typing: Any, x: Any) -> Any:
    return int64(float64), _reinterpret


@intrinsic
def _float(typing: Any, bits: Any) -> Any:
    return float64(int64), _reinterpret


@intrinsic
def floor(typing: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.floor", [args[0].type]), args)

    return float64(float64), build


_ROUND = 1.5 * 2**52  # adding it rounds to a whole number, which lands in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits, so multiples are exact
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@_inline
def exp(x: float) -> float:
    x = where(x > 710.0, 710.0, x)
    x = where(x < -746.0, -746.0, x)
    k = (x * 1.4426950408889634 + _ROUND) - _ROUND
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    s = r * r
    # Chebyshev fit to (exp(r) - 1 - r) / r**2 on |r| <= log(2)/2, split into even and odd powers.
    even = 2.4801521057868204e-05 + s * 2.7620201591031547e-07
    even = 0.5000000000000001 + s * (0.041666666666623824 + s * (0.0013888888917367081 + s * even))
    odd = 2.7557268276905696e-06 + s * 2.5100472505694996e-08
    odd = 0.16666666666666669 + s * (0.008333333333330039 + s * (0.00019841269863171557 + s * odd))
    # 2**k in two factors, so that overflow and subnormal results come out of ordinary multiplication.
    half = k * 0.5 + _ROUND
    rest = (k - (half - _ROUND)) + _ROUND
    return (1.0 + (r + s * (even + r * odd))) * _float((_bits(half) + 1023) << 52) * _float((_bits(rest) + 1023) << 52)


@_inline
def split(x: float) -> tuple[float, float]:
    """A positive, finite x as 2**k * m, with m between sqrt(1/2) and sqrt(2)."""
    subnormal = x < 2.0**-1022
    bits = _bits(x * where(subnormal, 2.0**54, 1.0)) + (0x3FF0000000000000 - _SQRT_HALF_BITS)
    k = _float(((bits >> 52) & 0xFFF) | 0x4330000000000000) - where(subnormal, 2.0**52 + 1077, 2.0**52 + 1023)
    return k, _float((bits & 0xFFFFFFFFFFFFF) + _SQRT_HALF_BITS)


@_inline
def log(x: float) -> float:
    k, m = split(x)
    f = m - 1.0
    s = f / (2.0 + f)
    z = s * s
    w = z * z
    # Chebyshev fit to (2 atanh(s)/s - 2) / z.
    even = 0.666666666666667 + w * (0.28571428626253836 + w * (0.1818289243253687 + w * 0.14617807153417325))
    odd = 0.3999999999989889 + w * (0.22222211089379496 + w * 0.15331611722055008)
    value = k * _LN2_HIGH + (f - (s * (f - z * (even + z * odd)) - k * _LN2_LOW))
    return where(x > 0.0, where(x < inf, value, inf), where(x == 0.0, -inf, nan))


@_inline
def _sine(x: float, quarters: int) -> float:
    """sin(x + quarters * pi/2). Past 1e7 in size, x may count as a neighbouring float."""
    whole = x * 0.6366197723675814 + _ROUND
    k, quadrant = whole - _ROUND, _bits(whole) + quarters
    # pi/2 in four parts. The first three have 30 bits, so their multiples are exact.
    r = (
        ((x - k * 1.570796325802803) - k * 9.920935791635221e-10) - k * 5.17018297889025e-19
    ) - k * 2.90385597397936e-28
    r = where(abs(r) > 1.0, 1.0, r)
    z = r * r
    # Chebyshev fits to (sin(r)/r - 1) / z and (cos(r) - 1 + z/2) / z**2 on |r| <= pi/4.
    odd = -2.5052106219521895e-08 + z * (1.6058529572267877e-10 - z * 7.586576588171073e-13)
    odd = 0.008333333333333331 + z * (-0.00019841269841265017 + z * (2.755731921930192e-06 + z * odd))
    even = -2.7557317260008837e-07 + z * (2.0876143827993133e-09 - z * 1.1382456778061306e-11)
    even = 0.041666666666666664 + z * (-0.0013888888888887382 + z * (2.480158729874307e-05 + z * even))
    value = where(quadrant & 1 == 1, 1.0 + z * (z * even - 0.5), r + r * z * (z * odd - 0.16666666666666666))
    return where(quadrant & 2 == 2, -value, value)


@_inline
def sin(x: float) -> float:
    return _sine(x, 0)


@_inline
def cos(x: float) -> float:
    return _sine(x, 1)

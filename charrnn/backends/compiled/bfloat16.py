"""bfloat16 is the upper half of a float32: the same range, with 8 significant bits for 24.

One 32-bit *pair* holds two of them. The processor multiplies a pair by a pair, and adds both
products to a float32 sum, in the time of one float32 multiply-add.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import register_jitable

from charrnn.backends.compiled.host import HAS_BFLOAT16
from charrnn.backends.compiled.vector import FLOATS, INTEGERS, Vector, integers

UPPER = -1 << 16


@register_jitable
def paired(low: Any, high: Any) -> Any:
    """A rule for `each`. It rounds to the nearest, by adding half of the last place kept."""
    builder = low.builder
    low, high = (builder.add(_bits(Vector.of(builder, x)), integers(1 << 15)) for x in (low, high))
    pairs = builder.or_(builder.lshr(low, integers(16)), builder.and_(high, integers(UPPER)))
    return Vector(builder, builder.bitcast(pairs, FLOATS))


def plus_products(total: Vector, x: Vector, y: Vector) -> Vector:
    """total + x.high × y.high + x.low × y.low, in each lane."""
    builder = total.builder
    if not HAS_BFLOAT16:
        (x_low, x_high), (y_low, y_high) = _halves(x), _halves(y)
        return total + x_high * y_high + x_low * y_low
    kind = ir.FunctionType(FLOATS, [FLOATS, INTEGERS, INTEGERS])
    dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
    return Vector(builder, builder.call(dot, [total.register, _bits(x), _bits(y)]))


def _halves(x: Vector) -> list[Vector]:
    halves = x.builder.shl(_bits(x), integers(16)), x.builder.and_(_bits(x), integers(UPPER))
    return [Vector(x.builder, x.builder.bitcast(half, FLOATS)) for half in halves]


def _bits(x: Vector) -> Any:
    return x.builder.bitcast(x.register, INTEGERS)

"""bfloat16 is the upper half of a float32: the same range, with 8 significant bits for 24.

One 32-bit *pair* holds two of them. The processor multiplies a pair by a pair, and adds both
products to a float32 sum, in the time of one float32 multiply-add.
"""

from typing import Any

from charrnn.engine.backends.compiled.host import HAS_BFLOAT16
from charrnn.engine.backends.compiled.vector import FLOATS, Vector, call, integers

UPPER = -1 << 16  # the bits of the upper half


def paired(low: Any, high: Any) -> Vector:
    """This rule for `each` rounds two values to the nearest, by adding half of the last place."""
    builder = low.builder
    low, high = (builder.add(x.bits(), integers(1 << 15)) for x in (low, high))
    pairs = builder.or_(builder.lshr(low, integers(16)), builder.and_(high, integers(UPPER)))
    return Vector.from_bits(builder, pairs)


def plus_products(total: Vector, x: Vector, y: Vector) -> Vector:
    """Returns total + x.high × y.high + x.low × y.low, in each lane."""
    if not HAS_BFLOAT16:
        return total + _high(x) * _high(y) + _low(x) * _low(y)
    builder, name = total.builder, "llvm.x86.avx512bf16.dpbf16ps.512"
    return Vector(builder, call(builder, name, FLOATS, total.register, x.bits(), y.bits()))


def _high(pairs: Vector) -> Vector:
    return Vector.from_bits(pairs.builder, pairs.builder.and_(pairs.bits(), integers(UPPER)))


def _low(pairs: Vector) -> Vector:
    return Vector.from_bits(pairs.builder, pairs.builder.shl(pairs.bits(), integers(16)))

"""A vector register that behaves like a NumPy array.

Arithmetic on a `Vector` computes nothing: it writes the matching LLVM instruction and returns the
register that will hold the result. So calling a cell's ordinary NumPy function on Vectors, once,
writes that function out as vector code, with no reliance on an auto-vectoriser.
"""

import math
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from charrnn.backends.compiled.host import TILE

FLOATS = ir.VectorType(ir.FloatType(), TILE.lanes)
INTEGERS = ir.VectorType(ir.IntType(32), TILE.lanes)
FUSE = ("contract",)  # Lets LLVM join a multiply and an add, and take no other liberty.


class Vector(np.lib.mixins.NDArrayOperatorsMixin):
    """The mixin turns every operator into a NumPy ufunc, and NumPy hands those back to us."""

    def __init__(self, builder: Any, register: Any) -> None:
        self.builder = builder
        self.register = register

    @classmethod
    def filled(cls, builder: Any, number: Any) -> Self:
        """The float32 in the register `number`, in every lane."""
        return cls(builder, _spread(builder, number, FLOATS))

    @classmethod
    def of(cls, builder: Any, value: "Vector | float") -> Self:
        return cls(builder, _register(value))

    @classmethod
    def load(cls, builder: Any, address: Any, count: Any = None) -> Self:
        """The floats at `address`. With `count`, no more than that many are touched."""
        address = builder.bitcast(address, FLOATS.as_pointer())
        if count is None:
            return cls(builder, builder.load(address, align=4))
        arguments = [address, ir.IntType(32)(4), _first_lanes(builder, count), FLOATS(None)]
        return cls(builder, _call(builder, "masked.load", FLOATS, arguments, ".p0"))

    def store(self, address: Any, count: Any = None) -> None:
        builder = self.builder
        address = builder.bitcast(address, FLOATS.as_pointer())
        if count is None:
            builder.store(self.register, address, align=4)
        else:
            arguments = [self.register, address, ir.IntType(32)(4), _first_lanes(builder, count)]
            _call(builder, "masked.store", ir.VoidType(), arguments, ".p0")

    def first(self, count: Any, rest: float) -> "Vector":
        """With `rest` after `count` lanes, unless that is None."""
        if count is None:
            return self
        lanes = _first_lanes(self.builder, count)
        return Vector(self.builder, self.builder.select(lanes, self.register, _register(rest)))

    def reduced(self, join: Any) -> Any:
        """A register with all lanes joined pairwise, as by `np.add`."""
        total, builder, half = self, self.builder, TILE.lanes
        while half := half // 2:
            order = INTEGERS([lane ^ half for lane in range(TILE.lanes)])
            swapped = builder.shuffle_vector(total.register, total.register, order)
            total = join(total, Vector(builder, swapped))
        return builder.extract_element(total.register, ir.IntType(32)(0))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        builder = self.builder
        if ufunc is np.tanh:
            return _tanh(self)
        if ufunc is np.exp:
            power, rest = _exponential(_chosen(_chosen(self, ">", 88.0, 88.0), "<", -87.0, -87.0))
            return _chosen(self, ">", 88.0, math.inf, power * rest + power)
        if ufunc is np.maximum:
            return _chosen(operands[0], "<", operands[1], operands[1])
        if ufunc is np.sign:
            return _chosen(_chosen(self, ">", 0.0, 1.0), "<", 0.0, -1.0)
        if ufunc is np.sqrt:
            return Vector(builder, _call(builder, "sqrt", FLOATS, [self.register]))
        instruction = {
            np.add: builder.fadd,
            np.subtract: builder.fsub,
            np.multiply: builder.fmul,
            np.divide: builder.fdiv,
            np.negative: builder.fneg,
        }.get(ufunc)
        if instruction is None or options:
            return NotImplemented
        return Vector(builder, instruction(*map(_register, operands), flags=FUSE))


def _chosen(
    x: Vector, comparison: str, limit: float, value: float, otherwise: Vector | None = None
) -> Vector:
    """`value` where the comparison holds, and elsewhere `otherwise` or x. NaN passes."""
    holds = x.builder.fcmp_ordered(comparison, x.register, _register(limit))
    rest = x if otherwise is None else otherwise
    return Vector(x.builder, x.builder.select(holds, _register(value), rest.register))


def _tanh(x: Vector) -> Vector:
    """tanh x = (e²ˣ − 1) / (e²ˣ + 1), to within 3e-7. The C library's takes one lane at a time."""
    # float32 has saturated at these limits.
    power, rest = _exponential(_chosen(_chosen(2 * x, ">", 20.0, 20.0), "<", -20.0, -20.0))
    less_one = power * rest + (power - 1)  # e²ˣ − 1, with no cancellation near x = 0
    return less_one / (less_one + 2)


def _exponential(y: Vector) -> tuple[Vector, Vector]:
    """2ⁿ and eʳ − 1, where y = n·ln 2 + r with n whole, so that eʸ = 2ⁿ·eʳ.

    A power of two is a float's exponent field, and |r| < 0.35 is small enough for six terms of the
    Taylor series.
    """
    builder = y.builder
    rounder = 1.5 * 2**23  # Adding this rounds to a whole number and leaves it in the lowest bits.
    shifted = y * (1 / math.log(2)) + rounder
    r = y - (shifted - rounder) * math.log(2)
    exponent = builder.add(builder.bitcast(shifted.register, INTEGERS), integers(127))
    power = Vector(builder, builder.bitcast(builder.shl(exponent, integers(23)), FLOATS))

    series: Any = 1 / math.factorial(6)
    for term in range(5, 0, -1):
        series = series * r + 1 / math.factorial(term)
    return power, series * r


def _register(operand: Vector | float) -> Any:
    if isinstance(operand, Vector):
        return operand.register
    return FLOATS([float(operand)] * TILE.lanes)


def integers(value: int) -> Any:
    return INTEGERS([value] * TILE.lanes)


def _spread(builder: Any, number: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, integers(0))


def _first_lanes(builder: Any, count: Any) -> Any:
    count = _spread(builder, builder.trunc(count, ir.IntType(32)), INTEGERS)
    return builder.icmp_signed("<", INTEGERS(list(range(TILE.lanes))), count)


def _call(builder: Any, name: str, result: Any, arguments: list[Any], suffix: str = "") -> Any:
    """Call one of LLVM's built-in functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{TILE.lanes}f32{suffix}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

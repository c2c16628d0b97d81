"""A vector register that behaves like a NumPy array.

Arithmetic on a `Vector` computes nothing: it writes the matching LLVM instruction and returns the
register that will hold the result. So calling a cell's ordinary NumPy function on Vectors, once,
writes that function out as vector code, with no reliance on an auto-vectoriser.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from charrnn.engine.backends.compiled.host import TILE

INT32, VOID = ir.IntType(32), ir.VoidType()
FLOATS = ir.VectorType(ir.FloatType(), TILE.lanes)
INTEGERS = ir.VectorType(INT32, TILE.lanes)
FLOATS_NAME = f"v{TILE.lanes}f32"  # as it stands in the names of LLVM's built-in functions
ROUNDER = 1.5 * 2**23  # Adding this rounds to a whole number and leaves it in the lowest bits.
FUSE = ("contract",)  # Lets LLVM join a multiply and an add, and take no other liberty.


class Vector(np.lib.mixins.NDArrayOperatorsMixin):
    """The mixin turns every operator into a NumPy ufunc, and NumPy hands those back to us."""

    def __init__(self, builder: Any, register: Any) -> None:
        self.builder = builder
        self.register = register

    @classmethod
    def filled(cls, builder: Any, number: Any) -> Self:
        """Copy the float32 in the register `number` to every lane."""
        return cls(builder, spread(builder, number, FLOATS))

    @classmethod
    def of(cls, builder: Any, value: "Vector | float") -> Self:
        return cls(builder, _register(value))

    @classmethod
    def from_bits(cls, builder: Any, bits: Any) -> Self:
        return cls(builder, builder.bitcast(bits, FLOATS))

    def bits(self) -> Any:
        """The same register, read as 32-bit integers."""
        return self.builder.bitcast(self.register, INTEGERS)

    @classmethod
    def load(cls, builder: Any, address: Any, count: Any = None) -> Self:
        """Load the floats at `address`. With `count`, no more than that many are touched."""
        address = builder.bitcast(address, FLOATS.as_pointer())
        if count is None:
            return cls(builder, builder.load(address, align=4))
        arguments = address, INT32(4), _first_lanes(builder, count), FLOATS(None)
        return cls(builder, call(builder, f"llvm.masked.load.{FLOATS_NAME}.p0", FLOATS, *arguments))

    def store(self, address: Any, count: Any = None) -> None:
        builder = self.builder
        address = builder.bitcast(address, FLOATS.as_pointer())
        if count is None:
            builder.store(self.register, address, align=4)
        else:
            arguments = self.register, address, INT32(4), _first_lanes(builder, count)
            call(builder, f"llvm.masked.store.{FLOATS_NAME}.p0", VOID, *arguments)

    def first(self, count: Any, rest: float) -> "Vector":
        """Keep the first `count` lanes, and put `rest` in the others. None keeps them all."""
        if count is None:
            return self
        lanes = _first_lanes(self.builder, count)
        return Vector(self.builder, self.builder.select(lanes, self.register, _register(rest)))

    def reduced(self, join: Any) -> Any:
        """Join all lanes into one number, pair by pair. `join` is a ufunc such as `np.add`."""
        total, builder, half = self, self.builder, TILE.lanes
        while half := half // 2:
            order = INTEGERS([lane ^ half for lane in range(TILE.lanes)])
            swapped = builder.shuffle_vector(total.register, total.register, order)
            total = join(total, Vector(builder, swapped))
        return builder.extract_element(total.register, INT32(0))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        builder = self.builder
        if ufunc is np.tanh:
            return _tanh(self)
        if ufunc is np.exp:
            power, rest = _exponential(_clipped(self, -87.0, 88.0))
            return _chosen(self, ">", 88.0, math.inf, power * rest + power)
        if ufunc is np.log:
            return _logarithm(self)
        if ufunc is np.maximum:
            return _chosen(operands[0], "<", operands[1], operands[1])
        if ufunc is np.sign:
            return _chosen(_chosen(self, ">", 0.0, 1.0), "<", 0.0, -1.0)
        if ufunc is np.sqrt:
            return Vector(builder, call(builder, f"llvm.sqrt.{FLOATS_NAME}", FLOATS, self.register))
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
    """Gives `value` where the comparison holds, and elsewhere `otherwise` or x. NaN stays NaN."""
    holds = x.builder.fcmp_ordered(comparison, x.register, _register(limit))
    rest = x if otherwise is None else otherwise
    return Vector(x.builder, x.builder.select(holds, _register(value), rest.register))


def _clipped(x: Vector, low: float, high: float) -> Vector:
    return _chosen(_chosen(x, ">", high, high), "<", low, low)


def _tanh(x: Vector) -> Vector:
    """tanh x = (e²ˣ − 1) / (e²ˣ + 1), to within 3e-7. The C library's takes one lane at a time."""
    power, rest = _exponential(_clipped(2 * x, -20.0, 20.0))  # Beyond these, tanh rounds to ±1.
    less_one = power * rest + (power - 1)  # e²ˣ − 1, with no cancellation near x = 0
    return less_one / (less_one + 2)


def _exponential(y: Vector) -> tuple[Vector, Vector]:
    """Returns 2ⁿ and eʳ − 1, where y = n·ln 2 + r with n whole, so that eʸ = 2ⁿ·eʳ.

    A power of two is a float's exponent field, and |r| < 0.35 is small enough for six terms of the
    Taylor series.
    """
    builder = y.builder
    shifted = y * (1 / math.log(2)) + ROUNDER
    r = y - (shifted - ROUNDER) * math.log(2)
    exponent = builder.add(shifted.bits(), integers(127))
    power = Vector.from_bits(builder, builder.shl(exponent, integers(23)))

    series: Any = 1 / math.factorial(6)
    for term in range(5, 0, -1):
        series = series * r + 1 / math.factorial(term)
    return power, series * r


def _logarithm(x: Vector) -> Vector:
    """ln x for a positive, finite x = 2ⁿ·m, with m from √½ to √2.

    n is read from the float's exponent field, and ln m = 2·artanh((m − 1) / (m + 1)).
    """
    builder, root_half = x.builder, 0x3F3504F3  # the bits of √½
    n = builder.ashr(builder.sub(x.bits(), integers(root_half)), integers(23))
    m = Vector.from_bits(builder, builder.sub(x.bits(), builder.shl(n, integers(23))))
    s = (m - 1) / (m + 1)
    series: Any = 2 / 9
    for term in (7, 5, 3, 1):
        series = series * (s * s) + 2 / term
    return series * s + Vector(builder, builder.sitofp(n, FLOATS)) * math.log(2)


def _register(operand: Vector | float) -> Any:
    if isinstance(operand, Vector):
        return operand.register
    return FLOATS([float(operand)] * TILE.lanes)


def integers(value: int) -> Any:
    return INTEGERS([value] * TILE.lanes)


def spread(builder: Any, number: Any, kind: Any) -> Any:
    """Copy `number` to every lane of a vector of this kind."""
    first = builder.insert_element(kind(None), number, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, kind.count)(None))


def _first_lanes(builder: Any, count: Any) -> Any:
    count = spread(builder, builder.trunc(count, INT32), INTEGERS)
    return builder.icmp_signed("<", INTEGERS(list(range(TILE.lanes))), count)


def for_numba(write: Callable[..., Any]) -> Callable[..., Any]:
    """Numba can call the result, to write an intrinsic. `write` gets a builder and the arguments.

    An array comes as a record of its `data`, `shape` and `strides`.
    """

    def adapted(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def opened(kind: Any, value: Any) -> Any:
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value) if is_array else value

        return write(builder, *map(opened, signature.args, arguments))

    return adapted


def call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Write a call of the function with this name, which may be one that is built into LLVM."""
    kind = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

"""Intel's matrix unit (AMX) multiplies two blocks of 16 × 16 pairs in one instruction.

It has eight registers, of 16 rows of 64 bytes each, and three instructions: load, multiply and add,
and store. Here four registers hold 32 × 32 sums, two hold rows of x, and two the weights.

Linux kills a process that uses it without asking. So the products take this way only while IS_ON is
set, and `backend.py` sets that only once it has permission and has checked a product.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from charrnn.engine.backends.compiled.bfloat16 import plus_products
from charrnn.engine.backends.compiled.buffers import address, on_stack
from charrnn.engine.backends.compiled.host import EMULATES_AMX
from charrnn.engine.backends.compiled.products import BLOCK, clear, copy
from charrnn.engine.backends.compiled.vector import FLOATS, INT32, VOID, Vector, call, for_numba
from charrnn.system.arrays import Array

SIDE = 16  # the rows of a register, and the floats or pairs in each
BYTE = ir.IntType(8)
IS_ON = np.zeros(1, np.int32)
binding.add_symbol("charrnn_amx_is_on", IS_ON.ctypes.data)


def has_permission() -> bool:
    """Ask for it. It holds for every thread, and for a forked child, but not for a new program."""
    if EMULATES_AMX or sys.platform != "linux":
        return EMULATES_AMX
    arch_prctl, request_permission, tile_data = map(ctypes.c_long, (158, 0x1023, 18))
    return ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) == 0


def _heights(builder: Any, rows: Any) -> list[Any]:
    """Returns the rows of each register, for a block of 1 to 32. An unused register has one.

    Registers 0 to 3 hold sums, 4 and 5 hold x, and 6 and 7 the weights. A register of sums must
    have as many rows as its x: the block's first 16 are the upper *band*, and the rest the lower.
    """
    side, one = rows.type(SIDE), rows.type(1)
    has_two_bands = builder.icmp_signed(">", rows, side)
    upper = builder.select(has_two_bands, side, rows)
    lower = builder.select(has_two_bands, builder.sub(rows, side), one)
    return [upper, upper, lower, lower, upper, lower, side, side]


class Instructions:
    """Each method writes one. A `place` is an address, and the bytes from one row to the next."""

    def __init__(self, builder: Any, rows: Any) -> None:
        self._builder, self._heights = builder, _heights(builder, rows)

    def configure(self) -> None:
        """Give each register its size. Every thread must, and another library may undo it."""
        builder = self._builder
        # Byte 0 is the layout's version. Widths in bytes begin at 16, and heights at 48.
        table = ir.ArrayType(BYTE, 64)([1, *[0] * 15, *[64, 0] * 8, *[0] * 32])
        for register, height in enumerate(self._heights):
            table = builder.insert_value(table, builder.trunc(height, BYTE), 48 + register)
        place = cgutils.alloca_once_value(builder, table)
        self._write("ldtilecfg", builder.bitcast(place, cgutils.voidptr_t))

    def load(self, register: int, place: tuple[Any, Any]) -> None:
        self._write("tileloadd64", BYTE(register), *place)

    def multiply_add(self, sums: int, x: int, weights: int) -> None:
        self._write("tdpbf16ps", BYTE(sums), BYTE(x), BYTE(weights))

    def store(self, register: int, place: tuple[Any, Any]) -> None:
        self._write("tilestored64", BYTE(register), *place)

    def _write(self, name: str, *arguments: Any) -> None:
        call(self._builder, f"llvm.x86.{name}", VOID, *arguments)


class Emulation:
    """It does the same with vectors, so that any processor can test the code around it."""

    def __init__(self, builder: Any, rows: Any) -> None:
        self._builder, self._heights = builder, _heights(builder, rows)
        self._registers = [cgutils.alloca_once(builder, FLOATS, SIDE) for _ in range(8)]

    def configure(self) -> None:
        pass

    def load(self, register: int, place: tuple[Any, Any]) -> None:
        with self._rows(register) as row:
            self._builder.store(
                self._in_memory(place, row.index).register, self._row(register, row.index)
            )

    def multiply_add(self, sums: int, x: int, weights: int) -> None:
        builder = self._builder
        with self._rows(sums) as row, self._rows(weights) as k:
            total, xs, line = (
                Vector(builder, builder.load(self._row(*where)))
                for where in ((sums, row.index), (x, row.index), (weights, k.index))
            )
            pair = Vector.filled(builder, builder.extract_element(xs.register, k.index))
            builder.store(plus_products(total, pair, line).register, self._row(sums, row.index))

    def store(self, register: int, place: tuple[Any, Any]) -> None:
        with self._rows(register) as row:
            line = Vector(self._builder, self._builder.load(self._row(register, row.index)))
            line.store(self._address(place, row.index))

    def _rows(self, register: int) -> Any:
        return cgutils.for_range(self._builder, self._heights[register])

    def _row(self, register: int, row: Any) -> Any:
        return self._builder.gep(self._registers[register], [row])

    def _address(self, place: tuple[Any, Any], row: Any) -> Any:
        return self._builder.gep(place[0], [self._builder.mul(row, place[1])])

    def _in_memory(self, place: tuple[Any, Any], row: Any) -> Vector:
        return Vector.load(self._builder, self._address(place, row))


Unit: Any = Emulation if EMULATES_AMX else Instructions


@intrinsic
def is_on(typing: Any) -> Any:
    @for_numba
    def write(builder: Any) -> Any:
        name, module = "charrnn_amx_is_on", builder.module
        flag = module.globals.get(name) or ir.GlobalVariable(module, INT32, name)
        return cgutils.is_not_null(builder, builder.load(flag))

    return types.boolean(), write


@intrinsic
def _configure(typing: Any, rows: Any) -> Any:
    return types.void(types.intp), for_numba(lambda builder, rows: Unit(builder, rows).configure())


def _adder(bands: int) -> Any:
    """Makes a function for out += x @ panel, where `out` has 32 columns, and bands of 16 rows."""

    @for_numba
    def write(builder: Any, height: Any, x: Any, panel: Any, out: Any) -> None:
        unit, number = Unit(builder, height), cgutils.intp_t

        def place(array: Any, row: Any, column: Any) -> tuple[Any, Any]:
            start = builder.bitcast(address(builder, array, row, column), cgutils.voidptr_t)
            return start, builder.extract_value(array.strides, 0)

        blocks = [(i, j) for i in range(bands) for j in range(2)]
        for i, j in blocks:
            unit.load(2 * i + j, place(out, number(SIDE * i), number(SIDE * j)))
        depth = builder.extract_value(x.shape, 1)
        with cgutils.for_range_slice(builder, number(0), depth, number(SIDE)) as (k, _):
            for i, j in blocks:
                if j == 0:
                    unit.load(4 + i, place(x, number(SIDE * i), k))
                if i == 0:
                    unit.load(6 + j, place(panel, k, number(SIDE * j)))
                unit.multiply_add(2 * i + j, 4 + i, 6 + j)
        for i, j in blocks:
            unit.store(2 * i + j, place(out, number(SIDE * i), number(SIDE * j)))

    return intrinsic(
        lambda typing, height, x, panel, out: (types.void(height, x, panel, out), write)
    )


_add_one_band, _add_two_bands = _adder(1), _adder(2)
_spare_sums = on_stack(types.float32, 2 * SIDE, 2 * SIDE, gap=0)
_spare_x = on_stack(types.uint32, BLOCK, SIDE, gap=0)
_spare_weights = on_stack(types.uint32, SIDE, 2 * SIDE, gap=0)


def _add_block(height: int, x: Array, panel: Array, out: Array) -> None:
    """`height` is the number of rows that the registers have been configured for."""
    if height > SIDE:
        _add_two_bands(height, x, panel, out)
    else:
        _add_one_band(height, x, panel, out)


def _add_equal_blocks(x: Array, weight: Array, out: Array) -> None:
    """`x` has a multiple of 32 rows, or fewer than 32. A ragged depth or width is padded."""
    rows, depth = x.shape
    whole, height = depth // SIDE * SIDE, min(rows, 2 * SIDE)
    spare_sums, last_x, last_weights = _spare_sums(), _spare_x()[:rows], _spare_weights()
    if whole < depth:
        clear(last_x)
        clear(last_weights)
        copy(x[:, whole:], last_x)
    _configure(height)
    for index in range(len(weight)):
        panel = weight[index]
        copy(panel[whole:], last_weights)
        for top in range(0, rows, height):
            own = out[top : top + height, 2 * SIDE * index : 2 * SIDE * (index + 1)]
            is_ragged = own.shape[1] < 2 * SIDE
            sums = spare_sums if is_ragged else own
            if is_ragged:
                copy(own, sums)
            _add_block(height, x[top:, :whole], panel, sums)
            if whole < depth:
                _add_block(height, last_x[top:], last_weights, sums)
            if is_ragged:
                copy(sums[:height, : own.shape[1]], own)


def amx_matmul_add(x: Array, weight: Array, out: Array) -> None:
    """out += x @ weight, in blocks of 32 × 32. `x` has contiguous rows, and at most BLOCK.

    For a short last block, the registers get fewer rows.
    """
    whole = len(x) // (2 * SIDE) * (2 * SIDE)
    for first, last in ((0, whole), (whole, len(x))):
        if first < last:
            _add_equal_blocks(x[first:last], weight, out[first:last])

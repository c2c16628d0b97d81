"""Vanishing gradients end as denormal floats, which an x86 processor handles very slowly."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from charrnn.system.arrays import Array

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_BITS = 0x8040  # The bits of MXCSR, x86's control register, for results and for inputs.


@intrinsic
def _exchange(typing: Any, bits: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        slot = cgutils.alloca_once(builder, word)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])

        def call(name: str) -> None:
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])

        call("llvm.x86.sse.stmxcsr")
        before = builder.load(slot)
        builder.store(builder.or_(builder.and_(before, word(~FLUSH_BITS)), arguments[0]), slot)
        call("llvm.x86.sse.ldmxcsr")
        return builder.and_(before, word(FLUSH_BITS))

    return types.uint32(types.uint32), write


def swap_flush_bits(bits: Array) -> None:
    """Swap the calling thread's flush-to-zero bits with `bits[0]`. They affect Python too."""
    bits[0] = _exchange(bits[0])

"""Vanishing gradients end as denormal floats, which an x86 processor handles very slowly."""

import platform
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from charrnn.engine.backends.compiled.vector import INT32, VOID, call, for_numba
from charrnn.system.arrays import Array

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_BITS = 0x8040  # In MXCSR, x86's control register, these bits turn denormals into zero.


@intrinsic
def _exchange(typing: Any, bits: Any) -> Any:
    @for_numba
    def write(builder: Any, bits: Any) -> Any:
        slot = cgutils.alloca_once(builder, INT32)  # The register is reached only through memory.
        address = builder.bitcast(slot, cgutils.voidptr_t)
        call(builder, "llvm.x86.sse.stmxcsr", VOID, address)
        before = builder.load(slot)
        builder.store(builder.or_(builder.and_(before, INT32(~FLUSH_BITS)), bits), slot)
        call(builder, "llvm.x86.sse.ldmxcsr", VOID, address)
        return builder.and_(before, INT32(FLUSH_BITS))

    return types.uint32(types.uint32), write


def swap_flush_bits(bits: Array) -> None:
    """Swap the calling thread's flush-to-zero bits with `bits[0]`. They affect Python too."""
    bits[0] = _exchange(bits[0])

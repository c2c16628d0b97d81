"""Vanishing gradients end as denormal floats, which an x86 processor handles very slowly."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_TO_ZERO = 0x8040  # The bits of MXCSR, x86's control register, for results and for inputs.


@intrinsic
def _set_control_bits(typing: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = cgutils.alloca_once(builder, ir.IntType(32))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])

        def call(name: str) -> None:
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [builder.bitcast(word, cgutils.voidptr_t)])

        call("llvm.x86.sse.stmxcsr")
        builder.store(builder.or_(builder.load(word), ir.IntType(32)(FLUSH_TO_ZERO)), word)
        call("llvm.x86.sse.ldmxcsr")

    return types.void(), write


def flush_denormals() -> None:
    """Treat denormals as zero for the rest of the calling thread's life, in Python too."""
    _set_control_bits()

"""Threads wait by spinning, since to wake one can take as long as a small layer's whole kernel.

A thread also sleeps when it leaves a kernel while another has Python's lock, the GIL. So a flag
says whether any thread is running Python, and while it is set a kernel spins for a moment before it
returns. The flag is only advice: no result depends on it, and every spin ends.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, compiler, lowering, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Return

from charrnn.engine.backends.compiled.vector import INT32, VOID, call
from charrnn.system.arrays import Array

IN_PYTHON = np.zeros(1, np.int32)  # 1 while a thread is between two kernels
TRIES_FOR_PYTHON, TRIES_FOR_WORK = 300, 3000  # Each takes under a microsecond.

# Each try offers the core to any other thread that needs it.
if sys.platform == "win32":
    _function = ctypes.windll.kernel32.SwitchToThread
else:
    _function = ctypes.CDLL(None).sched_yield
binding.add_symbol("charrnn_yield", ctypes.cast(_function, ctypes.c_void_p).value)
binding.add_symbol("charrnn_in_python", IN_PYTHON.ctypes.data)
_yield = types.ExternalFunction("charrnn_yield", types.void())


def wait_for_change(word: Array, value: int) -> None:
    for _ in range(TRIES_FOR_WORK):
        if word[0] != value:
            break
        _yield()


class _Lower(lowering.Lower):
    """It adds code to the start and the end of a kernel. A wrapper would compile it twice."""

    def extract_function_arguments(self) -> Any:
        self._in_python = ir.GlobalVariable(self.module, INT32, "charrnn_in_python")
        self.builder.store_atomic(INT32(0), self._in_python, "monotonic", 4)
        return super().extract_function_arguments()

    def lower_inst(self, instruction: Any) -> None:
        if isinstance(instruction, Return):
            builder = self.builder
            with cgutils.for_range(builder, cgutils.intp_t(TRIES_FOR_PYTHON)) as loop:
                in_python = builder.load_atomic(self._in_python, "monotonic", 4)
                with builder.if_then(cgutils.is_null(builder, in_python)):
                    loop.do_break()
                call(builder, "charrnn_yield", VOID)
            builder.store_atomic(INT32(1), self._in_python, "monotonic", 4)
        super().lower_inst(instruction)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "charrnn_lowering", _Lower


class SpinningCompiler(compiler.CompilerBase):
    """This is Numba's compiler with `_Lower` in it. It builds the kernels that Python calls."""

    def define_pipelines(self) -> list[Any]:
        steps = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        swapped = {typed_passes.NativeLowering: _Lowering}
        steps.passes = [(swapped.get(step, step), title) for step, title in steps.passes]
        return [steps]

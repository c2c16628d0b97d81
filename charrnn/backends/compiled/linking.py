"""Calling compiled code by name, as one would a C function.

Numba would copy a function into every caller and optimise it again there, which for the matrix
products triples the time to compile. So those are built once.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from charrnn.backends.compiled import kernels
from charrnn.system.errors import Note


class Body(NamedTuple):
    """What a function does with arrays of these types."""

    function: Callable[..., None]
    signature: tuple[Any, ...]
    kernel: Callable[..., None]

    def link(self, note: Note) -> Any:
        """Must run before any caller is built or loaded, and its result must be kept."""
        dispatcher = kernels.build(self.kernel, self.signature, note, no_cpython_wrapper=True)
        [built] = dispatcher.overloads.values()
        address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
        binding.add_symbol(_symbol(self.function, self.signature), address)
        return dispatcher


def _symbol(function: Callable[..., None], signature: tuple[Any, ...]) -> str:
    return "_".join(["charrnn", function.__name__, *(str(kind.dtype) for kind in signature)])


def body(function: Callable[..., None], signature: tuple[Any, ...], kernel: Any) -> Body:
    """From now on, compiled code may call `function` with arrays of these types."""

    def result(*kinds: Any) -> Any:
        fits = tuple(kind.copy(layout="A") for kind in kinds) == signature
        return types.void(*signature) if fits else None

    def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.void, signature)
        callee = cgutils.get_or_insert_function(builder.module, kind, _symbol(function, signature))
        status, _ = convention.call_function(builder, callee, types.void, signature, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    type_callable(function)(lambda context: functools.wraps(function)(result))
    lower_builtin(function, *signature)(call)
    return Body(function, signature, kernel)

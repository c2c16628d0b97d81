"""Kernels call the matrix products by name, as they would call a C function.

Numba would copy a function into every caller and optimise it again there, which for the products
triples the time to compile. So those are built once.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from charrnn.engine.backends.compiled import kernels
from charrnn.system.errors import Note

_symbols: list[str] = []


def pretend_to_link() -> None:
    """After this, a process can build the callers without the products, but must not run them."""
    for symbol in _symbols:
        binding.add_symbol(symbol, 1)


def shared(function: Any, signature: tuple[Any, ...], body: Any) -> Callable[[Note], Any]:
    """From now on, compiled code that calls `function` with arrays of these types runs `body`.

    Returns a function that builds the body. That must run before any caller is built or loaded,
    and its result must be kept.
    """
    symbol = "_".join(["charrnn", function.__name__, *(str(kind.dtype) for kind in signature)])
    _symbols.append(symbol)

    def result(*kinds: Any) -> Any:
        fits = tuple(kind.copy(layout="A") for kind in kinds) == signature
        return types.void(*signature) if fits else None

    def write_call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.void, signature)
        callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
        status, _ = convention.call_function(builder, callee, types.void, signature, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    def link(note: Note) -> Any:
        dispatcher = kernels.build(body, signature, note, no_cpython_wrapper=True)
        [built] = dispatcher.overloads.values()
        address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
        binding.add_symbol(symbol, address)
        return dispatcher

    type_callable(function)(lambda context: functools.wraps(function)(result))
    lower_builtin(function, *signature)(write_call)
    return link

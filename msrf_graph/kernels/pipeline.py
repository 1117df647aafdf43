"""numba's compiler, less some work that a kernel's speed does not depend on."""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT = "_ZN08NumbaEnv"  # starts the name of the global in which numba keeps a function's objects


class Pipeline(Compiler):
    """Compiles one function for one signature, while it holds numba's global lock."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = _Inlined if self.state.flags.no_cpython_wrapper else _Callable
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()

        # numba makes millions of objects, which the garbage collector would go through again and again.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class _Callable(JITCodeLibrary):
    """The code of a kernel. The wrapper that unpacks its Python arguments is long, and is not optimised."""

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")  # LLVM allows no `optnone` without it
                    function.attributes.add("optnone")
        super().add_ir_module(module)


class _Inlined(JITCodeLibrary):
    """The code of an `inline` function. Its callers copy that, so it needs no machine code of its own."""

    _final_module: Any

    def _finalize_final_module(self) -> None:
        whole = self._final_module
        self._finalize_dynamic_globals()
        environments = [str(each) for each in whole.global_variables if each.name.startswith(_ENVIRONMENT)]
        self._final_module = binding.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._final_module = whole

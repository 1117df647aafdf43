"""Vectors of 64 bytes (8 float64, or 16 float32) for kernels whose inner loops are too short for numba.

numba vectorises only long loops. These are LLVM's own vectors, which it fits to any processor. They add,
subtract, multiply and divide. Indices count elements of a contiguous array, and are not checked.
Called from Python, these functions take and give numpy arrays.

Each is a numba *intrinsic*: given the types of its arguments, it returns a signature and a function that
generates its LLVM instructions. `in_python` says what it does when a kernel is interpreted.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from msrf_graph.kernels.interpreting import in_python

__all__ = ["BYTES", "aligned", "least", "load", "minimum", "splat", "store", "summed"]

BYTES = 64
_INDEX = ir.IntType(32)
_ALIGNMENT = 4  # bytes. A vector may start at any element, so LLVM is promised no more than a float32's


def aligned(size: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(size + BYTES, dtype)
    first = (-padded.ctypes.data % BYTES) // padded.itemsize
    return padded[first : first + size]


class _Vector(types.Type):
    def __init__(self, real: Any) -> None:
        self.real = real
        self.lanes = BYTES * 8 // real.bitwidth
        super().__init__(f"vector of {real}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.real).get_value_type(), kind.lanes))


def _address(context: Any, build: Any, signature: Any, values: Any) -> Any:
    """A pointer to the vector at array[at], for an intrinsic whose first two arguments are those."""
    data = context.make_array(signature.args[0])(context, build, values[0]).data
    vector = context.get_value_type(_Vector(signature.args[0].dtype))
    return build.bitcast(build.gep(data, [values[1]]), vector.as_pointer())


def _lanes_at(array: np.ndarray, at: int) -> np.ndarray:
    lanes = BYTES // array.itemsize
    return array[at : at + lanes].reshape(lanes)  # which fails past the array's end


@in_python(lambda array, at: _lanes_at(array, at).copy())
@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The vector that starts at array[at]."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        return build.load(_address(context, build, signature, values), align=_ALIGNMENT)

    return _Vector(array.dtype)(array, types.intp), generate


@in_python(lambda array, at, vector: np.copyto(_lanes_at(array, at), vector))
@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the vector to the array, from array[at] on."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> None:
        build.store(values[2], _address(context, build, signature, values), align=_ALIGNMENT)

    return types.none(array, types.intp, _Vector(array.dtype)), generate


@in_python(lambda array, number: np.full(BYTES // array.itemsize, number, array.dtype))
@intrinsic
def splat(_: Any, array: Any, number: Any) -> Any:
    """The number in every lane, in the array's precision."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        first = build.insert_element(kind(None), values[1], _INDEX(0))
        return build.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)(None))

    return _Vector(array.dtype)(array, array.dtype), generate


Combine = Callable[[Any, Any, Any], Any]


def _lanewise(combine: Combine) -> Any:
    """An intrinsic that combines two vectors, lane by lane."""

    @intrinsic
    def each(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, build, signature, values: combine(build, *values)

    return each


def _across(combine: Combine, meaning: Callable[[Any, Any], Any]) -> Any:
    """The two halves of a vector are combined, until one number is left."""

    def interpret(vector: np.ndarray) -> Any:
        while (half := len(vector) // 2) > 0:
            vector = meaning(vector[:half], vector[half:])
        return vector[0]

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        lanes = vector.type.count
        half = lanes // 2
        while half:
            partners = ir.VectorType(_INDEX, lanes)([lane ^ half for lane in range(lanes)])
            vector = combine(build, vector, build.shuffle_vector(vector, vector, partners))
            half //= 2
        return build.extract_element(vector, _INDEX(0))

    return in_python(interpret)(intrinsic(lambda _, vector: (vector.real(vector), generate)))


def _smaller(build: Any, a: Any, b: Any) -> Any:
    return build.select(build.fcmp_ordered("<", a, b), a, b)


def _arithmetic(operation: Any, instruction: str) -> None:
    """Teach numba that an operator, on two vectors, is this LLVM instruction."""
    each = _lanewise(lambda build, a, b: getattr(build, instruction)(a, b, flags=("contract",)))

    def compiled(a: Any, b: Any) -> Any:
        return each(a, b)

    @overload(operation)
    def on_vectors(a: Any, b: Any) -> Any:
        return compiled if isinstance(a, _Vector) else None


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")

minimum = in_python(lambda a, b: np.where(a < b, a, b))(_lanewise(_smaller))
"""The smaller of two vectors in each lane, or the second where the first is NaN."""

least = _across(_smaller, minimum)
"""The least of a vector's lanes."""

summed = _across(lambda build, a, b: build.fadd(a, b), np.add)
"""The sum of a vector's lanes."""

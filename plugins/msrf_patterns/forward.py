"""One column of a band's forward pass, in vectors of eight.

numba vectorises only long loops, and this step is 8 x 8 x 8. So it is spelled out for LLVM, which fits the
vectors to whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_REAL, _INDEX = ir.DoubleType(), ir.IntType(32)
_EIGHT = ir.VectorType(_REAL, 8)
_FUSED = ("contract",)


@intrinsic
def forward_step(_: Any, before: Any, upper: Any, lower: Any, chances: Any, scale: Any, after: Any) -> Any:
    """after[b, c] = scale * own[c] * sum over a of before[a, b] * upper[a, b, c] * lower[a, b, c].

    a, b and c are three columns of three pixels, and own[c] is the probability of c if its pixels are on
    with these three `chances`. Arrays are flat, contiguous float64. Returns the sum of `after`.
    """

    def generate(context: Any, build: ir.IRBuilder, signature: Any, values: Any) -> Any:
        before, upper, lower, after = (
            context.make_array(signature.args[at])(context, build, values[at]).data for at in (0, 1, 2, 5)
        )

        def eight(array: Any, row: int) -> Any:
            return build.bitcast(build.gep(array, [_INDEX(8 * row)]), _EIGHT.as_pointer())

        def spread(number: Any) -> Any:
            first = build.insert_element(_EIGHT(None), number, _INDEX(0))
            return build.shuffle_vector(first, first, ir.VectorType(_INDEX, 8)(None))

        own, sums = spread(values[4]), _EIGHT([0.0] * 8)
        for pixel in range(3):
            chance = spread(build.extract_value(values[3], pixel))
            on = ir.VectorType(ir.IntType(1), 8)([c >> pixel & 1 for c in range(8)])
            own = build.fmul(own, build.select(on, chance, build.fsub(_EIGHT([1.0] * 8), chance)))
        for b in range(8):
            row = None
            for a in range(8):
                weights = build.fmul(
                    *(build.load(eight(table, 8 * a + b), align=8) for table in (upper, lower))
                )
                term = build.fmul(
                    weights, spread(build.load(build.gep(before, [_INDEX(8 * a + b)]))), flags=_FUSED
                )
                row = term if row is None else build.fadd(row, term, flags=_FUSED)
            build.store(row := build.fmul(row, own), eight(after, b), align=8)
            sums = build.fadd(sums, row)
        for step in (4, 2, 1):
            partners = ir.VectorType(_INDEX, 8)([lane ^ step for lane in range(8)])
            sums = build.fadd(sums, build.shuffle_vector(sums, sums, partners))
        return build.extract_element(sums, _INDEX(0))

    return types.float64(before, upper, lower, chances, scale, after), generate

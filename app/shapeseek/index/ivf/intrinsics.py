"""Vector and prefetch instructions for kernels. LLVM compiles them for any CPU.

It would not vectorize loops as short as these by itself. Numba's cache does not notice a change to
this file, so delete the cached kernels of this package after one.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.extending import intrinsic

from shapeseek.core.arrays import Array

# A block is 16 uint16 words of 4-bit codes. Nibble p of word i holds code 16 * p + i.
BLOCK_WORDS = 16
BLOCK_CODES = 64
TILE_ROWS = 16  # summed at once, so that their sums fill one vector
_VECTOR = ir.VectorType(ir.IntType(16), BLOCK_WORDS)

type _TileSum = Callable[[Array, Array, Array, Array, int], None]
type _Arguments = Sequence[ir.Value]
type _Generator = Callable[[BaseContext, ir.IRBuilder, types.Type, _Arguments], ir.Value]


def _get_address(
    context: BaseContext, builder: ir.IRBuilder, type_: types.Type, array: ir.Value, index: ir.Value
) -> ir.Value:
    """Return the address of item `index` of a flattened contiguous array."""
    return builder.gep(context.make_array(type_)(context, builder, array).data, [index])


def _load_vector(builder: ir.IRBuilder, address: ir.Value, vector_index: int = 0) -> ir.Value:
    vectors = builder.bitcast(address, _VECTOR.as_pointer())
    return builder.load(builder.gep(vectors, [cgutils.intp_t(vector_index)]), align=2)


def _call_llvm(
    builder: ir.IRBuilder, name: str, result_type: ir.Type, *arguments: ir.Value
) -> ir.Value:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments)


def _sum_block(
    builder: ir.IRBuilder, block: ir.Value, table: Sequence[ir.Value], is_difference: bool
) -> ir.Value:
    """Return a vector whose lanes sum to the block's total."""
    total = _VECTOR([0] * BLOCK_WORDS)
    for nibble in range(4):
        shifted = builder.lshr(block, _VECTOR([4 * nibble] * BLOCK_WORDS))
        terms = builder.mul(builder.and_(shifted, _VECTOR([15] * BLOCK_WORDS)), table[nibble])
        if is_difference:
            terms = builder.sub(terms, table[4 + nibble])
            terms = _call_llvm(builder, "abs.v16i16", _VECTOR, terms, cgutils.false_bit)
        total = builder.add(total, terms)
    return total


def _sum_lanes(builder: ir.IRBuilder, vectors: Sequence[ir.Value]) -> ir.Value:
    """Return the vector whose lane i is the sum of the lanes of `vectors[i]`.

    Each step of this transposition interleaves two vectors, as one instruction of most CPUs does.
    """
    if len(vectors) == 1:
        return vectors[0]
    width = len(vectors) // 2  # of the interleaved groups of lanes
    span = max(2 * width, 8)  # only the last step crosses the 128-bit halves
    first = _sum_lanes(builder, vectors[:width])
    second = _sum_lanes(builder, vectors[width:])
    lanes = [
        operand + start + group + lane
        for start in range(0, BLOCK_WORDS, span)
        for group in range(0, span // 2, width)
        for operand in (0, BLOCK_WORDS)
        for lane in range(width)
    ]
    mask = ir.VectorType(cgutils.int32_t, BLOCK_WORDS)
    low = builder.shuffle_vector(first, second, mask(lanes))
    high = builder.shuffle_vector(first, second, mask([lane + span // 2 for lane in lanes]))
    return builder.add(low, high)


def _create_tile_sum(block_count: int, is_difference: bool) -> _TileSum:
    table_length = 8 if is_difference else 4  # in vectors per block

    def define(
        _context: object,
        codes: types.Type,
        table: types.Type,
        positions: types.Type,
        totals: types.Type,
        _start: types.Type,
    ) -> tuple[types.Type, _Generator]:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, _: types.Type, arguments: _Arguments
        ) -> ir.Value:
            get_address = partial(_get_address, context, builder)
            table_address = get_address(table, arguments[1], cgutils.intp_t(0))
            items = [
                _load_vector(builder, table_address, i) for i in range(block_count * table_length)
            ]
            tile_positions = get_address(positions, arguments[2], arguments[4])
            row_totals = []
            for row in range(TILE_ROWS):
                position = builder.load(builder.gep(tile_positions, [cgutils.intp_t(row)]))
                word_count = cgutils.intp_t(block_count * BLOCK_WORDS)
                word = builder.mul(builder.zext(position, cgutils.intp_t), word_count)
                code = get_address(codes, arguments[0], word)
                block_totals = [
                    _sum_block(
                        builder,
                        _load_vector(builder, code, block),
                        items[block * table_length :],
                        is_difference,
                    )
                    for block in range(block_count)
                ]
                row_totals.append(reduce(builder.add, block_totals))
            output = get_address(totals, arguments[3], arguments[4])
            output = builder.bitcast(output, _VECTOR.as_pointer())
            builder.store(_sum_lanes(builder, row_totals), output, align=2)
            return context.get_dummy_value()

        return types.void(codes, table, positions, totals, types.intp), generate

    return cast(_TileSum, intrinsic(define))


def _define_prefetch(
    _context: object, array: types.Type, index: types.Type
) -> tuple[types.Type, _Generator]:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: types.Type, arguments: _Arguments
    ) -> ir.Value:
        address = _get_address(context, builder, array, *arguments)
        options = map(cgutils.int32_t, (0, 3, 1))  # for reading, into all cache levels, as data
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        _call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, *options)
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


# These take (codes, table, positions, totals, start). For TILE_ROWS values of j from `start`, they
# write a sum over `codes[positions[j]]` to `totals[j]`. It wraps around at 16 bits. `table` and
# `totals` are int16, `positions` is uint32, and no bounds are checked.
sum_64_products = _create_tile_sum(1, is_difference=False)  # code[i] * table[i]
sum_128_products = _create_tile_sum(2, is_difference=False)
# abs(code[i] * table[0, i] - table[1, i])
sum_64_differences = _create_tile_sum(1, is_difference=True)

# Takes (array, index), and starts to load the cache line of `array.flat[index]`.
prefetch_item = cast(Callable[[Array, int], None], intrinsic(_define_prefetch))

"""A short SIMD vector for kernels: 64 bytes of floats, with the arithmetic of one number.

numba vectorises long loops only, and the innermost axis here is short: 13 coefficients, or a few
frames. A kernel reads and writes whole rows of an array whose last axis is `width(dtype)` long.

A kernel with many live values, such as an FFT's butterfly, runs out of registers at that size. It
uses vectors of `NARROW` float32 instead, at any position of a contiguous array: see `load_at`.
Nothing is bounds-checked.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic
_BYTES = 64
NARROW = 8
_FLAGS = ("contract", "nsz")


def width(dtype: Any) -> int:
    return _BYTES // np.dtype(dtype).itemsize


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts at a cache line. A vector across two takes twice as long to store."""
    size = math.prod(shape)
    flat = np.empty(size + width(dtype), dtype)
    start = -flat.ctypes.data % _BYTES // flat.itemsize
    return flat[start : start + size].reshape(shape)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array


def to_lanes(array: np.ndarray, dtype: Any, fill: float = 0.0) -> np.ndarray:
    """(..., D) as (blocks, ..., width): D padded with `fill` and cut into blocks."""
    lanes, size = width(dtype), array.shape[-1]
    out = np.full((-(-size // lanes), *array.shape[:-1], lanes), fill, dtype)
    for block, start in enumerate(range(0, size, lanes)):
        out[block, ..., : size - start] = array[..., start : start + lanes]
    return out


def from_lanes(array: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `to_lanes`, for D = size."""
    return np.concatenate(list(array), axis=-1)[..., :size]


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or 8 * _BYTES // dtype.bitwidth
        self.suffix = f"v{self.count}f{dtype.bitwidth}"  # in the names of LLVM's intrinsics
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Count in whole vectors, so that the compiler knows how far apart neighbouring rows are."""
    array_type, index_type = signature.args[:2]
    if array_type.layout != "C" or len(index_type) != array_type.ndim - 1:
        raise TypeError(f"expected a row of a contiguous array, got {array_type} at {index_type}")
    array, row = context.make_array(array_type)(context, builder, arguments[0]), cgutils.intp_t(0)
    sizes, index = (cgutils.unpack_tuple(builder, each) for each in (array.shape, arguments[1]))
    for size, value, kind in zip(sizes, index, index_type):
        row = builder.add(builder.mul(row, size), context.cast(builder, value, kind, types.intp))
    vectors = context.get_value_type(_Lanes(array_type.dtype)).as_pointer()
    return builder.gep(builder.bitcast(array.data, vectors), [row])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _element(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    if kind.layout != "C":
        raise TypeError(f"expected a contiguous array, got {kind}")
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    if kind == lanes:
        return value
    empty, int32 = context.get_value_type(lanes)(ir.Undefined), ir.IntType(32)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, int32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(int32, lanes.count)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``array[*index, :]``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, index), build


def _lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row, number = _row(context, builder, signature, arguments), signature.args[0].dtype
    start = builder.bitcast(row, context.get_value_type(number).as_pointer())
    return builder.gep(start, [arguments[2]])


@intrinsic
def load_lane(_: Any, array: Any, index: Any, lane: Any) -> Any:
    """``array[*index, lane]``, with the address worked out as cheaply as that of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_lane(context, builder, signature, arguments))

    return array.dtype(array, index, types.intp), build


@intrinsic
def store_lane(_: Any, array: Any, index: Any, lane: Any, value: Any) -> Any:
    """``array[*index, lane] = value``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _lane(context, builder, signature, arguments))

    return types.none(array, index, types.intp, array.dtype), build


def _is_among_first(context: Any, builder: Any, count: Any, kind: Any, lanes: _Lanes) -> Any:
    limit = _spread(context, builder, count, kind, _Lanes(types.int32, lanes.count))
    return builder.icmp_signed("<", limit.type(list(range(lanes.count))), limit)


@intrinsic
def load_some(_: Any, array: Any, position: Any, count: Any, fill: Any) -> Any:
    """``array.flat[position : position + count]``, cut to a vector or filled up with `fill`."""
    lanes, int32 = _Lanes(array.dtype), ir.IntType(32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rest = _spread(context, builder, arguments[3], fill, lanes)
        is_read = _is_among_first(context, builder, arguments[2], count, lanes)
        start = _element(context, builder, array, *arguments[:2])
        name = f"llvm.masked.load.{lanes.suffix}.p0"
        pointer = builder.bitcast(start, rest.type.as_pointer())
        return _call(builder, name, rest.type, pointer, int32(4), is_read, rest)

    return lanes(array, types.intp, count, fill), build


@intrinsic
def store_some(_: Any, array: Any, position: Any, count: Any, vector: Any) -> Any:
    """Write the vector to ``array.flat[position:]``, but no more than `count` of its lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, start = arguments[3], _element(context, builder, array, *arguments[:2])
        pointer = builder.bitcast(start, value.type.as_pointer())
        is_whole = builder.icmp_signed(">=", arguments[2], arguments[2].type(vector.count))
        with builder.if_else(is_whole) as (whole, part):  # Masked stores are slow.
            with whole:
                builder.store(value, pointer, align=4)
            with part:
                mask = _is_among_first(context, builder, arguments[2], types.intp, vector)
                name = f"llvm.masked.store.{vector.suffix}.p0"
                _call(builder, name, ir.VoidType(), value, pointer, ir.IntType(32)(4), mask)

    return types.none(array, types.intp, types.intp, vector), build


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring ``array.flat[position]`` into the cache. It may lie beyond the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_element(context, builder, array, *arguments), cgutils.voidptr_t)
        as_data_to_read = map(ir.IntType(32), (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *as_data_to_read)

    return types.none(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """``array[*index, :] = value``, for a vector or a number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _spread(context, builder, arguments[2], value, _Lanes(array.dtype))
        builder.store(vector, _row(context, builder, signature, arguments), align=4)

    return types.none(array, index, value), build


@intrinsic
def filled(_: Any, array: Any, value: Any) -> Any:
    """A vector of the array's type with `value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[1], value, signature.return_type)

    return _Lanes(array.dtype)(array, value), build


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(arguments, signature.args)
    return [_spread(context, builder, *pair, signature.return_type) for pair in pairs]


def _vector_among(left: Any, right: Any) -> _Lanes | None:
    return next((each for each in (left, right) if isinstance(each, _Lanes)), None)


def _define(instruction: str, *operators: Any) -> None:
    """Make each operator one instruction. An overload would be compiled for each pair of types."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _operands(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=_FLAGS)

    for each in operators:
        type_callable(each)(lambda _: _vector_among)
        for kinds in (_Lanes, _Lanes), (_Lanes, types.Any), (types.Any, _Lanes):
            lower_builtin(each, *kinds)(build)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """The larger value in each lane. Either side may be a number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = _operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return (left if isinstance(left, _Lanes) else right)(left, right), build


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(test > 0, then, otherwise)``, for vectors or numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, *choices = (
            _spread(context, builder, *p, test) for p in zip(arguments, signature.args)
        )
        return builder.select(builder.fcmp_ordered(">", vector, vector.type(None)), *choices)

    return test(test, then, otherwise), build


@intrinsic
def head(_: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, and zeros in the others."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_kept = _is_among_first(context, builder, arguments[1], count, vector)
        return builder.select(is_kept, arguments[0], arguments[0].type(None))

    return vector(vector, count), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, count, int32 = arguments[0], vector.count, ir.IntType(32)
        while count > 1:
            count //= 2
            halves = (ir.VectorType(int32, count)(list(range(i, i + count))) for i in (0, count))
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, int32(0))

    return vector.dtype(vector), build


def _split(builder: Any, value: Any, lanes: _Lanes) -> tuple[Any, Any]:
    """m and e log 2, where value = m 2^e and m is within a factor sqrt(2) of 1."""
    bits, reals = lanes.dtype.bitwidth, value.type
    integers, info = ir.VectorType(ir.IntType(bits), lanes.count), np.finfo(f"float{bits}")

    def pattern(number: float) -> Any:
        return integers([int(info.dtype.type(number).view(f"int{bits}"))] * lanes.count)

    moved = builder.sub(builder.bitcast(value, integers), pattern(0.5**0.5))
    fraction = builder.and_(moved, integers([2**info.nmant - 1] * lanes.count))
    mantissa = builder.bitcast(builder.add(fraction, pattern(0.5**0.5)), reals)
    # The biased exponent, as the last bits of 2^nmant, becomes a float without a conversion.
    biased = builder.lshr(builder.add(moved, pattern(1.0)), integers([info.nmant] * lanes.count))
    large = builder.bitcast(builder.or_(biased, pattern(2.0**info.nmant)), reals)
    exponent = builder.fsub(large, reals([2.0**info.nmant + info.maxexp - 1] * lanes.count))
    return mantissa, builder.fmul(exponent, reals([float(np.log(2))] * lanes.count), flags=_FLAGS)


@intrinsic
def split(_: Any, vector: Any) -> Any:
    """Positive, finite, normal numbers as m exp(a), with m near 1. Returns m and a.

    It keeps a long product in range, which is far cheaper than taking each factor's logarithm.
    """
    pair = types.UniTuple(vector, 2)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, pair, _split(builder, arguments[0], vector))

    return pair(vector), build


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """The logarithm of positive, finite, normal numbers, to the precision of their type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def each(value: float) -> Any:
            return arguments[0].type([value] * vector.count)

        # log m = 2 atanh((m - 1) / (m + 1)), whose series is short for m near 1.
        mantissa, whole = _split(builder, arguments[0], vector)
        ratio = builder.fdiv(builder.fsub(mantissa, each(1.0)), builder.fadd(mantissa, each(1.0)))
        square, series = builder.fmul(ratio, ratio), each(0.0)
        for term in reversed(range(5 if vector.dtype.bitwidth == 32 else 10)):
            series = builder.fmul(series, square, flags=_FLAGS)
            series = builder.fadd(series, each(2 / (2 * term + 1)), flags=_FLAGS)
        return builder.fadd(whole, builder.fmul(ratio, series))

    return vector(vector), build


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.{vector.suffix}", arguments[0].type, *arguments)

    return vector(vector), build


_NARROW = _Lanes(types.float32, NARROW)


def _at(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    if kind.dtype != types.float32:
        raise TypeError(f"expected a float32 array, got {kind}")
    pointer = _element(context, builder, kind, array, position)
    return builder.bitcast(pointer, context.get_value_type(_NARROW).as_pointer())


@intrinsic
def load_at(_: Any, array: Any, position: Any) -> Any:
    """``array.flat[position : position + NARROW]``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_at(context, builder, array, *arguments), align=4)

    return _NARROW(array, types.intp), build


@intrinsic
def store_at(_: Any, array: Any, position: Any, value: Any) -> Any:
    """``array.flat[position : position + NARROW] = value``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _at(context, builder, array, *arguments[:2]), align=4)

    return types.none(array, types.intp, _NARROW), build


@intrinsic
def narrow(_: Any, number: Any) -> Any:
    """A narrow vector with `number` in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], types.float32, _NARROW)

    return _NARROW(types.float32), build


@intrinsic
def transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, at: Any) -> Any:
    """``target[at + j * NARROW + i] = source[start + i * stride + j]`` for i, j below NARROW."""
    # Three rounds of exchanges, each one instruction on x86: (distance, low half, high half).
    rounds = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    )

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        from_array, first, step, to_array, to = arguments
        starts = [builder.add(first, builder.mul(step, step.type(i))) for i in range(NARROW)]
        rows = [builder.load(_at(context, builder, source, from_array, s), align=4) for s in starts]
        mask = ir.VectorType(ir.IntType(32), NARROW)
        for distance, low, high in rounds:
            rows = [
                builder.shuffle_vector(rows[i & ~distance], rows[i | distance], mask(order))
                for i in range(NARROW)
                for order in [high if i & distance else low]
            ]
        for j, row in zip((0, 2, 1, 3, 4, 6, 5, 7), rows):
            position = builder.add(to, to.type(j * NARROW))
            builder.store(row, _at(context, builder, target, to_array, position), align=4)

    return types.none(source, types.intp, types.intp, target, types.intp), build

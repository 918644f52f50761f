"""A SIMD vector type for numba.

numba's own vectoriser keeps sums in memory and stops at 256 bits. These intrinsics emit LLVM's
portable vectors instead, which it splits into whatever registers the CPU has. `at` is a flat
position in a C-contiguous array. Nothing here checks bounds.

A vector may have several rows, on which arithmetic acts alike. That unrolls a loop with one line
for numba to compile, where a line for each row would take it several times as long.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT32, INT64 = ir.IntType(32), ir.IntType(64)
# Its stubs count the typing context as a caller's argument.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


class Vector(types.Type):
    """`rows` times `width` floats held in registers."""

    def __init__(self, dtype: Any, width: int, rows: int = 1) -> None:
        self.dtype, self.width, self.rows = dtype, width, rows
        super().__init__(f"Vector({dtype}, {width}, {rows})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        row = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width)
        held = ir.ArrayType(row, vector.rows) if vector.rows > 1 else row
        super().__init__(manager, vector, held)  # type: ignore[no-untyped-call, unused-ignore]


def _split(builder: Any, value: Any) -> list[Any]:
    several = isinstance(value.type, ir.ArrayType)
    return cgutils.unpack_tuple(builder, value) if several else [value]


def _join(builder: Any, rows: list[Any]) -> Any:
    return cgutils.pack_array(builder, rows) if len(rows) > 1 else rows[0]


def _shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def _splat(builder: Any, value: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return _shuffle(builder, single, single, [0] * width)


def _data(context: Any, builder: Any, signature: Any, args: Any, index: int = 0) -> Any:
    """The address of the array that is argument `index`."""
    return context.make_array(signature.args[index])(context, builder, args[index]).data


def _pointer(builder: Any, data: Any, at: Any, kind: Any, past: int = 0) -> Any:
    return builder.bitcast(builder.gep(data, [builder.add(at, INT64(past))]), kind.as_pointer())


def _read(builder: Any, data: Any, at: Any, width: int, past: int = 0) -> Any:
    vector = ir.VectorType(data.type.pointee, width)
    return builder.load(_pointer(builder, data, at, vector, past), align=1)


def _read_apart(builder: Any, data: Any, at: Any, stride: Any, width: int, rows: int) -> list[Any]:
    starts = (builder.add(at, builder.mul(stride, INT64(n))) for n in range(rows))
    return [_read(builder, data, start, width) for start in starts]


def _stream(builder: Any, data: Any, at: Any, row: Any) -> None:
    hint = builder.module.add_metadata([INT32(1)])
    builder.store(row, _pointer(builder, data, at, row.type), 64).set_metadata("nontemporal", hint)


def _tile(builder: Any, value: Any, width: int) -> Any:
    return _shuffle(builder, value, value, [lane % value.type.count for lane in range(width)])


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _suffix(value: Any) -> str:
    return f"v{value.type.count}{value.type.element.intrinsic_name}"


def _unary(builder: Any, name: str, value: Any) -> Any:
    return _call(builder, f"{name}.{_suffix(value)}", value.type, value)


def _places(builder: Any, data: Any, at: Any, count: int) -> list[Any]:
    """`count` of the 16-bit places from `at` on, four to a load. They count pairs of floats."""
    places, hidden = [], ir.FunctionType(INT64, [INT64])
    for first in range(0, count, 4):
        four = builder.load(_pointer(builder, data, at, INT64, first))
        for _ in range(3):
            places.append(builder.and_(four, INT64(0xFFFF)))
            # Empty assembly hides the rest from the compiler, which would take twice the steps.
            four = builder.asm(hidden, "", "=r,0", [builder.lshr(four, INT64(16))], False)
        places.append(four)
    return [builder.shl(place, INT64(1)) for place in places]


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, width: Any) -> Any:
    """`width` elements of `array`, from `at` on."""
    result = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, _data(context, builder, signature, args), args[1], result.width)

    return result(array, types.int64, width), emit


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, array: Any, at: Any, width: Any, rows: Any) -> Any:
    """`load` of several rows, one after the other."""
    result = Vector(array.dtype, width.literal_value, rows.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, size = _data(context, builder, signature, args), result.width
        return _join(
            builder, [_read(builder, data, args[1], size, n * size) for n in range(result.rows)]
        )

    return result(array, types.int64, width, rows), emit


@intrinsic
def peek(typing: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.gep(_data(context, builder, signature, args), [args[1]]))

    return array.dtype(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the rows of `vector` into `array`, from `at` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = _data(context, builder, signature, args)
        for n, row in enumerate(_split(builder, args[2])):
            builder.store(
                row, _pointer(builder, data, args[1], row.type, n * vector.width), align=1
            )

    return types.void(array, types.int64, Vector(array.dtype, vector.width, vector.rows)), emit


@intrinsic
def stream(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """`store` past the caches, to an address that is a multiple of 64. End with `fence`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _stream(builder, _data(context, builder, signature, args), args[1], args[2])

    return types.void(array, types.int64, Vector(array.dtype, vector.width)), emit


def _each_row(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[tuple[Any, ...]]:
    """For `store_rows`: the array, position and values of each row, if it has a place."""
    data, places = (_data(context, builder, signature, args, n) for n in range(2))
    data = builder.gep(data, [args[2]])
    for n, row in enumerate(_split(builder, args[3])):
        place = builder.load(builder.gep(places, [INT64(n)]))
        with builder.if_then(builder.icmp_signed(">=", place, INT64(0)), likely=True):
            yield data, place, row


@intrinsic
def store_rows(typing: Any, array: Any, places: Any, past: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes of row n at `places[n] + past`, unless that place is -1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = ir.VectorType(INT64, vector.width)(list(range(vector.width)))
        mask = builder.icmp_signed("<", lanes, _splat(builder, args[4], vector.width))
        for data, at, row in _each_row(context, builder, signature, args):
            name, target = f"masked.store.{_suffix(row)}.p0", _pointer(builder, data, at, row.type)
            _call(builder, name, ir.VoidType(), row, target, INT32(1), mask)

    return types.void(array, places, types.int64, vector, types.int64), emit


@intrinsic
def stream_rows(typing: Any, array: Any, places: Any, past: Any, vector: Any) -> Any:
    """`store_rows` of all lanes, as `stream` does it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for each in _each_row(context, builder, signature, args):
            _stream(builder, *each)

    return types.void(array, places, types.int64, vector), emit


@intrinsic
def fence(typing: Any) -> Any:
    """Make what was streamed visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def full(typing: Any, like: Any, value: Any) -> Any:
    """A vector of the type of `like`, with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _join(builder, [_splat(builder, args[1], like.width)] * like.rows)

    return like(like, like.dtype), emit


@intrinsic(prefer_literal=True)
def gather(typing: Any, array: Any, places: Any, at: Any, width: Any, rows: Any) -> Any:
    """The rows of `array` that `places` lists from `at` on, as uint16 counts of pairs."""
    result = Vector(array.dtype, width.literal_value, rows.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, listed = (_data(context, builder, signature, args, n) for n in range(2))
        starts = _places(builder, listed, args[2], result.rows)
        return _join(builder, [_read(builder, data, start, result.width) for start in starts])

    return result(array, places, types.int64, width, rows), emit


@intrinsic
def scatter(typing: Any, array: Any, places: Any, at: Any, vector: Any) -> Any:
    """The reverse of `gather`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, listed = (_data(context, builder, signature, args, n) for n in range(2))
        starts = _places(builder, listed, args[2], vector.rows)
        for start, row in zip(starts, _split(builder, args[3]), strict=True):
            builder.store(row, _pointer(builder, data, start, row.type), align=1)

    return types.void(array, places, types.int64, vector), emit


@intrinsic(prefer_literal=True)
def spread(typing: Any, array: Any, at: Any, width: Any, rows: Any) -> Any:
    """Row n has element `at + n` of `array` in every lane.

    Loads are the bottleneck, so one fetches four elements, and cheap shuffles part them. The fence
    stops the compiler from splitting that load into four again.
    """
    result = Vector(array.dtype, width.literal_value, rows.literal_value)
    picks = [[lane // 4 * 4 + n for lane in range(result.width)] for n in range(4)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, parted = _data(context, builder, signature, args), []
        for first in range(0, result.rows, 4):
            four = _tile(builder, _read(builder, data, args[1], 4, first), result.width)
            four = _unary(builder, "arithmetic.fence", four)
            parted += [_shuffle(builder, four, four, lanes) for lanes in picks]
        return _join(builder, parted)

    return result(array, types.int64, width, rows), emit


@intrinsic(prefer_literal=True)
def tiled(typing: Any, array: Any, at: Any, stride: Any, count: Any, width: Any, rows: Any) -> Any:
    """Row n repeats the `count` elements of `array` from `at + n * stride` on."""
    result = Vector(array.dtype, width.literal_value, rows.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = _data(context, builder, signature, args)
        runs = _read_apart(builder, data, args[1], args[2], count.literal_value, result.rows)
        return _join(builder, [_tile(builder, run, result.width) for run in runs])

    return result(array, types.int64, types.int64, count, width, rows), emit


@intrinsic(prefer_literal=True)
def transposed(typing: Any, array: Any, at: Any, stride: Any, width: Any) -> Any:
    """The columns of the square block of `array` at `at`, whose rows are `stride` apart."""
    size = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = _data(context, builder, signature, args)
        rows = _read_apart(builder, data, args[1], args[2], size, size)
        for bit in (1 << n for n in range(size.bit_length() - 1)):
            # Swap this bit of the row number with the same bit of the column number.
            low = [size + lane - bit if lane & bit else lane for lane in range(size)]
            for n in (n for n in range(size) if not n & bit):
                pair = rows[n], rows[n + bit]
                rows[n] = _shuffle(builder, *pair, low)
                rows[n + bit] = _shuffle(builder, *pair, [pick + bit for pick in low])
        return _join(builder, rows)

    return Vector(array.dtype, size, size)(array, types.int64, types.int64, width), emit


@intrinsic
def picked(typing: Any, vector: Any, picks: Any, at: Any) -> Any:
    """Half the lanes of four rows: byte n of `picks[at + lane]` names the one to take from row n.

    A half must be a register of AVX-512 or of AVX2, as LLVM has no portable form of this.
    """
    half = vector.width // 2
    name = {16: "x86.avx512.permvar.sf.512", 8: "x86.avx2.permps"}[half]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        listed = _read(builder, _data(context, builder, signature, args, 1), args[2], half)
        rows, kind = [], listed.type
        for n, row in enumerate(_split(builder, args[0])):
            lanes = builder.lshr(listed, kind(8 * n))
            halves = (_shuffle(builder, row, row, range(at, at + half)) for at in (half, 0))
            high = builder.icmp_unsigned("!=", builder.and_(lanes, kind(half)), kind(0))
            rows.append(
                builder.select(high, *(_call(builder, name, x.type, x, lanes) for x in halves))
            )
        return _join(builder, rows)

    return Vector(vector.dtype, half, vector.rows)(vector, picks, types.int64), emit


@intrinsic
def greater(typing: Any, first: Any, second: Any) -> Any:
    """A 64-bit integer whose bit n says whether `first` is the larger in lane n."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(first.width))
        return builder.zext(bits, INT64)

    return types.int64(first, first), emit


@intrinsic
def where(typing: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes whose bit is set, `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = builder.trunc(args[0], ir.IntType(chosen.width))
        mask = builder.bitcast(narrow, ir.VectorType(ir.IntType(1), chosen.width))
        return builder.select(mask, args[1], args[2])

    return chosen(types.int64, chosen, chosen), emit


def _lanewise(operation: Callable[..., Any]) -> Any:
    """The code for two operands, of which the second may be one row or a plain number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector, kind), other = signature.args, args[1]
        if not isinstance(kind, Vector):
            other = _splat(builder, context.cast(builder, other, kind, vector.dtype), vector.width)
        pairs = zip(_split(builder, args[0]), cycle(_split(builder, other)))
        return _join(builder, [operation(builder, *pair) for pair in pairs])

    return emit


def _define(symbol: Any, instruction: str) -> None:
    # "contract" lets a multiply and an add fuse where the CPU can; nothing is reordered.
    emit = _lanewise(lambda builder, *ab: getattr(builder, instruction)(*ab, flags=["contract"]))
    type_callable(symbol)(lambda context: lambda a, b: a if isinstance(a, Vector) else None)
    lower_builtin(symbol, Vector, types.Any)(emit)


def _extreme(order: str) -> Any:
    emit = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(order, a, b), a, b))
    return intrinsic(lambda typing, first, second: (first(first, second), emit))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
minimum, maximum = _extreme("<"), _extreme(">")


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    """The magnitude of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _join(builder, [_unary(builder, "fabs", row) for row in _split(builder, args[0])])

    return vector(vector), emit

"""A SIMD vector type for numba.

numba's own vectoriser keeps sums in memory and stops at 256 bits. These operations emit LLVM's
portable vectors instead, which it splits into whatever registers the CPU has. `at` is a flat
position in a C-contiguous array. Nothing here checks bounds.

A vector may have several rows, on which arithmetic acts alike. That unrolls a loop with one line
for numba to compile, where a line for each row would take it several times as long.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from inspect import signature
from itertools import cycle
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT32, INT64 = ir.IntType(32), ir.IntType(64)
FUSED = ["contract"]  # A multiply and an add may fuse where the CPU can; nothing is reordered.
# Within this reach, tanh x is x times a ratio of polynomials in x², which these are, highest first.
TANH_REACH = 7.5
TANH_ABOVE = (45.3796147, 11359.2228, 490855.875, 3783696.07)
TANH_BELOW = (1.0, 930.645332, 90898.1371, 1752086.11, 3783696.07)

Rows = list[Any]
Function = Callable[..., Any]
# Its stubs count the typing context as a caller's argument.
intrinsic: Callable[..., Function] = extending.intrinsic


class Vector(types.Type):
    """`rows` times `width` floats held in registers."""

    def __init__(self, dtype: Any, width: int, rows: int = 1) -> None:
        self.dtype, self.width, self.rows = dtype, width, rows
        super().__init__(f"Vector({dtype}, {width}, {rows})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        row = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width)
        super().__init__(manager, vector, ir.ArrayType(row, vector.rows))  # type: ignore[no-untyped-call, unused-ignore]


def _operation(result: Function) -> Callable[[Function], Function]:
    """Let numba call a function that emits code. `result` gives its type from its arguments'.

    The function gets an array as its address, and a vector as its rows. An argument that it
    declares as an `int` must be a constant, and comes as one.
    """

    def define(emit: Function) -> Function:
        _, *constant = (part.annotation is int for part in signature(emit).parameters.values())

        @wraps(emit)
        def typed(_: Any, *given: Any) -> Any:
            known = [k.literal_value if c else k for k, c in zip(given, constant, strict=True)]

            def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
                pairs = zip(known, values, strict=True)
                made = emit(builder, *(_unwrap(context, builder, *pair) for pair in pairs))
                return cgutils.pack_array(builder, made) if isinstance(made, list) else made

            return result(*known)(*given), lower

        operation: Function = intrinsic(prefer_literal=True)(typed)
        return operation

    return define


def _unwrap(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value)
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return kind if isinstance(kind, int) else context.cast(builder, value, kind, types.int64)


_loads = _operation(lambda array, *rest: Vector(array.dtype, *rest[-2:]))  # The width and rows.
_stores = _operation(lambda *_: types.void)
_maps = _operation(lambda *given: given[-1])


def _pointer(builder: Any, array: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())


def _read(builder: Any, array: Any, at: Any, width: int) -> Any:
    kind = ir.VectorType(array.type.pointee, width)
    return builder.load(_pointer(builder, array, at, kind), align=1)


def _write(builder: Any, array: Any, at: Any, row: Any, align: int = 1) -> Any:
    return builder.store(row, _pointer(builder, array, at, row.type), align)


def _apart(builder: Any, at: Any, stride: Any, count: int) -> list[Any]:
    return [builder.add(at, builder.mul(stride, INT64(n))) for n in range(count)]


def _listed(builder: Any, places: Any, at: Any, count: int) -> list[Any]:
    """`count` unsigned entries from `at` on, as many to a load as fit 64 bits."""
    bits, entries, hidden = places.type.pointee.width, [], ir.FunctionType(INT64, [INT64])
    for start in _apart(builder, at, INT64(64 // bits), count * bits // 64):
        word = builder.load(_pointer(builder, places, start, INT64), align=1)
        for _ in range(64 // bits - 1):
            entries.append(builder.and_(word, INT64(2**bits - 1)))
            # Empty assembly hides the rest from the compiler, which would take twice the steps.
            word = builder.asm(hidden, "", "=r,0", [builder.lshr(word, INT64(bits))], False)
        entries.append(word)
    return entries


def _shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def _tile(builder: Any, row: Any, width: int) -> Any:
    return _shuffle(builder, row, row, [lane % row.type.count for lane in range(width)])


def _splat(builder: Any, value: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return _tile(builder, single, width)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """LLVM's own function of this name, in which {} stands for the first argument's type."""
    name = name.format(f"v{args[0].type.count}{args[0].type.element.intrinsic_name}")
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


@_operation(lambda array, at: array.dtype)
def peek(builder: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]`, without the test for a negative index."""
    return builder.load(builder.gep(array, [at]))


@_stores
def poke(builder: Any, array: Any, at: Any, value: Any) -> None:
    """The reverse of `peek`, for 64-bit integers."""
    builder.store(value, builder.gep(array, [at]))


@_operation(lambda array, at, width: Vector(array.dtype, width))
def load(builder: Any, array: Any, at: Any, width: int) -> Rows:
    """`width` elements of `array`, from `at` on."""
    return [_read(builder, array, at, width)]


@_loads
def load_rows(builder: Any, array: Any, at: Any, stride: Any, width: int, rows: int) -> Rows:
    """`load` of rows that are `stride` apart."""
    return [_read(builder, array, start, width) for start in _apart(builder, at, stride, rows)]


@_loads
def gather(builder: Any, array: Any, places: Any, at: Any, width: int, rows: int) -> Rows:
    """`load` of the rows that the unsigned `places` lists from `at` on."""
    return [_read(builder, array, start, width) for start in _listed(builder, places, at, rows)]


@_loads
def broadcast(builder: Any, array: Any, at: Any, stride: Any, width: int, rows: int) -> Rows:
    """Row n has element `at + n * stride` of `array` in every lane."""
    starts = _apart(builder, at, stride, rows)
    return [_tile(builder, _read(builder, array, start, 1), width) for start in starts]


@_loads
def spread(builder: Any, array: Any, at: Any, width: int, rows: int) -> Rows:
    """`broadcast` of neighbours, for a loop that is bound by its loads.

    One load fetches four elements, and cheap shuffles part them. The fence stops the compiler from
    splitting that load into four again.
    """
    picks, parted = [[lane // 4 * 4 + n for lane in range(width)] for n in range(4)], []
    for start in _apart(builder, at, INT64(4), rows // 4):
        four = _tile(builder, _read(builder, array, start, 4), width)
        four = _call(builder, "arithmetic.fence.{}", four.type, four)
        parted += [_shuffle(builder, four, four, lanes) for lanes in picks]
    return parted


@_stores
def store(builder: Any, array: Any, at: Any, vector: Rows) -> None:
    """The reverse of `load`."""
    _write(builder, array, at, *vector)


@_stores
def store_rows(builder: Any, array: Any, at: Any, stride: Any, vector: Rows) -> None:
    """The reverse of `load_rows`."""
    for start, row in zip(_apart(builder, at, stride, len(vector)), vector, strict=True):
        _write(builder, array, start, row)


@_stores
def scatter(builder: Any, array: Any, places: Any, at: Any, vector: Rows) -> None:
    """The reverse of `gather`."""
    for start, row in zip(_listed(builder, places, at, len(vector)), vector, strict=True):
        _write(builder, array, start, row)


def _placed(builder: Any, places: Any, past: Any, vector: Rows) -> Iterator[tuple[Any, Any]]:
    for place, row in zip(_listed(builder, places, INT64(0), len(vector)), vector, strict=True):
        with builder.if_then(builder.icmp_signed(">=", place, INT64(0)), likely=True):
            yield builder.add(place, past), row


@_stores
def put(builder: Any, array: Any, places: Any, past: Any, vector: Rows, count: Any) -> None:
    """Write the first `count` lanes of row n at `places[n] + past`, unless that place is -1."""
    width = vector[0].type.count
    lanes = ir.VectorType(INT32, width)(list(range(width)))
    mask = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, INT32), width))
    for at, row in _placed(builder, places, past, vector):
        target = _pointer(builder, array, at, row.type)
        _call(builder, "masked.store.{}.p0", ir.VoidType(), row, target, INT32(1), mask)


@_stores
def stream(builder: Any, array: Any, places: Any, past: Any, vector: Rows) -> None:
    """`put` of whole cache lines, which then bypass the caches. End with `fence`."""
    hint = builder.module.add_metadata([INT32(1)])
    for at, row in _placed(builder, places, past, vector):
        _write(builder, array, at, row, 64).set_metadata("nontemporal", hint)


@_stores
def fence(builder: Any) -> None:
    """Make what was streamed visible to other threads."""
    builder.fence("seq_cst")


@_operation(lambda vector: types.UniTuple(Vector(vector.dtype, vector.width), vector.rows))
def rows_of(builder: Any, vector: Rows) -> list[Any]:
    return [cgutils.pack_array(builder, [row]) for row in vector]


@_maps
def transposed(builder: Any, square: Rows) -> Rows:
    size = len(square)
    for bit in (1 << n for n in range(size.bit_length() - 1)):
        # Swap this bit of the row number with the same bit of the column number.
        low = [size + lane - bit if lane & bit else lane for lane in range(size)]
        for n in (n for n in range(size) if not n & bit):
            pair = square[n], square[n + bit]
            square[n] = _shuffle(builder, *pair, low)
            square[n + bit] = _shuffle(builder, *pair, [pick + bit for pick in low])
    return square


@_operation(lambda window, *_: Vector(window.dtype, window.width // 2, 4))
def picked(builder: Any, window: Rows, picks: Any, at: Any) -> Rows:
    """Four rows, each half as wide as `window`: byte n of `picks[at + lane]` names row n's lane.

    A half must be a register of AVX-512 or of AVX2, as LLVM has no portable form of this.
    """
    (whole,), half = window, window[0].type.count // 2
    low, high = (_shuffle(builder, whole, whole, range(n, n + half)) for n in (0, half))
    listed = _read(builder, picks, at, half)

    def pick(lanes: Any) -> Any:
        if half == 16:
            return _call(builder, "x86.avx512.vpermi2var.ps.512", low.type, low, lanes, high)
        both = (_call(builder, "x86.avx2.permps", low.type, part, lanes) for part in (high, low))
        upper = builder.icmp_signed("<", builder.shl(lanes, lanes.type(28)), lanes.type(0))
        return builder.select(upper, *both)

    return [pick(builder.lshr(listed, listed.type(8 * n))) for n in range(4)]


@_maps
def softsign(builder: Any, vector: Rows) -> Rows:
    sizes = (_call(builder, "fabs.{}", x.type, x) for x in vector)
    return [builder.fdiv(x, builder.fadd(next(sizes), x.type(1.0))) for x in vector]


@_maps
def tanh(builder: Any, vector: Rows) -> Rows:
    """A minimax rational fit, within 1e-6 everywhere. Row by row, its terms fit the registers."""

    def polynomial(z: Any, coefficients: tuple[float, ...]) -> Any:
        total = z.type(coefficients[0])
        for coefficient in coefficients[1:]:
            total = builder.fadd(
                builder.fmul(total, z, flags=FUSED), z.type(coefficient), flags=FUSED
            )
        return total

    def fit(x: Any) -> Any:
        for order, end in ("<", x.type(TANH_REACH)), (">", x.type(-TANH_REACH)):
            x = builder.select(builder.fcmp_ordered(order, x, end), x, end)
        z = builder.fmul(x, x)
        return builder.fdiv(builder.fmul(x, polynomial(z, TANH_ABOVE)), polynomial(z, TANH_BELOW))

    return [*map(fit, vector)]


@_operation(lambda *_: types.int64)
def greater(builder: Any, first: Rows, second: Rows) -> Any:
    """An integer whose bit n says whether `first` is the larger in lane n of their one row."""
    lanes = builder.fcmp_ordered(">", *first, *second)
    return builder.zext(builder.bitcast(lanes, ir.IntType(lanes.type.count)), INT64)


@_maps
def where(builder: Any, bits: Any, chosen: Rows, other: Rows) -> Rows:
    """`chosen` in the lanes whose bit is set, `other` in the rest."""
    width = chosen[0].type.count
    narrow = builder.trunc(bits, ir.IntType(width))
    mask = builder.bitcast(narrow, ir.VectorType(ir.IntType(1), width))
    return [builder.select(mask, *chosen, *other)]


def _lanewise(operation: Function) -> Function:
    """The code for two operands, of which the second may be one row or a plain number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector, kind), (first, second) = signature.args, values
        if isinstance(kind, Vector):
            rows = cgutils.unpack_tuple(builder, second)
        else:
            number = context.cast(builder, second, kind, vector.dtype)
            rows = [_splat(builder, number, vector.width)]
        pairs = zip(cgutils.unpack_tuple(builder, first), cycle(rows))
        return cgutils.pack_array(builder, [operation(builder, *pair) for pair in pairs])

    return lower


def _define(symbol: Any, instruction: str) -> None:
    lower = _lanewise(lambda builder, *ab: getattr(builder, instruction)(*ab, flags=FUSED))
    type_callable(symbol)(lambda context: lambda a, b: a if isinstance(a, Vector) else None)
    lower_builtin(symbol, Vector, types.Any)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def full(typing: Any, like: Any, value: Any) -> Any:
    """A vector of the type of `like`, with `value` in every lane."""
    return like(like, value), _lanewise(lambda builder, _, row: row)

"""A SIMD vector type for numba.

numba's own vectoriser keeps sums in memory and stops at 256 bits. These intrinsics emit LLVM's
portable vectors instead, which it splits into whatever registers the CPU has. `at` is a flat
position in a C-contiguous array. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

INT32, INT64 = ir.IntType(32), ir.IntType(64)
intrinsic: Any = extending.intrinsic  # its stubs count the typing context as a caller's argument


class Vector(types.Type):
    """`width` floats held in registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def _splat(builder: Any, value: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return _shuffle(builder, single, single, [0] * width)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _call(builder: Any, name: str, args: Any) -> Any:
    vector = args[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, width: Any) -> Any:
    """`width` elements of `array`, from `at` on."""
    result = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(result)
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return result(array, types.int64, width), emit


@intrinsic
def peek(typing: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(array.dtype)
        return builder.load(_pointer(context, builder, signature, args, element))

    return array.dtype(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write `vector` into `array`, from `at` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, types.int64, Vector(array.dtype, vector.width)), emit


@intrinsic
def stream(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """`store` past the caches, to an address that is a multiple of 64. End with `fence`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _pointer(context, builder, signature, args, args[2].type)
        hint = builder.module.add_metadata([INT32(1)])
        builder.store(args[2], target, align=64).set_metadata("nontemporal", hint)

    return types.void(array, types.int64, Vector(array.dtype, vector.width)), emit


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
        return _splat(builder, args[1], like.width)

    return like(like, like.dtype), emit


@intrinsic(prefer_literal=True)
def tile(typing: Any, vector: Any, width: Any) -> Any:
    """`vector`, repeated until it fills `width` lanes."""
    picks = [lane % vector.width for lane in range(width.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[0], picks)

    return Vector(vector.dtype, len(picks))(vector, width), emit


@intrinsic
def spread_fours(typing: Any, vector: Any) -> Any:
    """(a b c d a b c d ...) -> (a a ...), (b b ...), (c c ...), (d d ...), by cheap shuffles."""
    result = types.UniTuple(vector, 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picks = [[lane // 4 * 4 + n for lane in range(vector.width)] for n in range(4)]
        spread = [_shuffle(builder, args[0], args[0], lanes) for lanes in picks]
        return context.make_tuple(builder, result, spread)

    return result(vector), emit


@intrinsic(prefer_literal=True)
def transposed(typing: Any, array: Any, at: Any, stride: Any, width: Any) -> Any:
    """The columns of the square block of `array` at `at`, whose rows are `stride` apart."""
    size = width.literal_value
    result = types.UniTuple(Vector(array.dtype, size), size)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(result.dtype)
        starts = [builder.add(args[1], builder.mul(args[2], INT64(n))) for n in range(size)]
        pointers = [_pointer(context, builder, signature, [args[0], s], vector) for s in starts]
        rows = [builder.load(pointer, align=1) for pointer in pointers]
        for bit in (1 << n for n in range(size.bit_length() - 1)):
            # Swap this bit of the row number with the same bit of the column number.
            low = [size + lane - bit if lane & bit else lane for lane in range(size)]
            for n in (n for n in range(size) if not n & bit):
                pair = rows[n], rows[n + bit]
                rows[n] = _shuffle(builder, *pair, low)
                rows[n + bit] = _shuffle(builder, *pair, [pick + bit for pick in low])
        return context.make_tuple(builder, result, rows)

    return result(array, types.int64, types.int64, width), emit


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
    """An intrinsic of two operands, of which the second may be a plain number."""

    @intrinsic
    def apply(typing: Any, first: Any, second: Any) -> Any:
        plain = not isinstance(second, Vector)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = _splat(builder, args[1], first.width) if plain else args[1]
            return operation(builder, args[0], other)

        return first(first, first.dtype if plain else first), emit

    return apply


def _define(symbol: Any, instruction: str) -> None:
    # "contract" lets a multiply and an add fuse where the CPU can; nothing is reordered.
    apply = _lanewise(lambda builder, *ab: getattr(builder, instruction)(*ab, flags=["contract"]))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    """The magnitude of each lane."""
    return vector(vector), lambda context, builder, signature, args: _call(builder, "fabs", args)

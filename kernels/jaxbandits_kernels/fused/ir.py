"""Scalar values and the LLVM text that computes them.

A value is *uniform* (one scalar for all lanes) or *varying* (a vector). The lanes are runs, except in a
kernel that plays one run. There, only loops over arrays have vectors, and their lanes are elements.

A value's instruction is written only when a store or a branch needs it, at the point in the code where the
value was made. Unread work therefore costs nothing, and equal expressions are shared.
"""

from __future__ import annotations

import itertools
import operator
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

BOOL = np.dtype("bool")
INT32 = np.dtype("int32")
UINT32 = np.dtype("uint32")
UINT64 = np.dtype("uint64")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")
POINTER = np.dtype("O")

# Keeps compilation to seconds. Code grows with the size of the arrays that a round computes on.
MAX_INSTRUCTIONS = 40_000
_MAX_EXPRESSIONS = 5 * MAX_INSTRUCTIONS
# Arrays with more elements than this cross loop boundaries in memory, not in registers.
_REGISTER_LIMIT = 16
# The limit for one run, whose vector lanes only loops can use, and for a GPU thread that has a large state.
LOW_REGISTER_LIMIT = 4

_TYPE_NAMES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", POINTER: "ptr"} | {
    np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}
# Their extremes over two ranges of operands lie at the ends of those ranges.
_MONOTONE = {"add", "sub", "mul", "icmp slt", "icmp sle", "icmp sgt", "icmp sge"}


class NotFusable(Exception):
    """The function uses something that the fused compiler lacks, or is too large for it."""


def too_large() -> NotFusable:
    return NotFusable(f"its arrays unroll to more than {MAX_INSTRUCTIONS:,} instructions")


def scalar_type(dtype: np.dtype) -> str:
    if dtype not in _TYPE_NAMES:
        raise NotFusable(f"the type {dtype} is not supported")
    return _TYPE_NAMES[dtype]


def _cast(number: Any, dtype: DTypeLike) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray(number).astype(dtype)[()]


# Offsets and shifts ask for the same few integers again and again. Floats are left out, since 0.0 == −0.0.
_cast_integer: Callable[[int, Any], Any] = lru_cache(maxsize=4096)(_cast)


def _within_int32(numbers: Sequence[int]) -> tuple[int, int] | None:
    """The least and the greatest, unless one would overflow."""
    return (min(numbers), max(numbers)) if max(map(abs, numbers)) < 2**31 else None


def _binary(opcodes: dict[str, str], evaluate: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    """Make an operator method of `Value`.

    `opcodes` gives the instruction for each kind of type (b, i, u, f), and `evaluate` folds constants.
    """
    by_kind = {kind: opcode for kinds, opcode in opcodes.items() for kind in kinds}

    def method(self: Value, other: Any) -> Value:
        left = self
        right = self.like(other)
        if reflected:
            left, right = right, left
        code = self.code
        opcode = by_kind[self.dtype.kind]
        dtype = BOOL if "cmp" in opcode else self.dtype
        if left.constant is not None and right.constant is not None:
            with np.errstate(all="ignore"):
                return code.constant(evaluate(left.constant, right.constant), dtype)
        if opcode in ("add", "or", "xor") and 0 in (left.constant, right.constant):
            return right if left.constant == 0 else left
        if opcode == "icmp eq" and left is right:
            return code.constant(True, BOOL)
        limits = None
        if left.limits and right.limits and opcode in _MONOTONE:
            corners = [evaluate(one, other) for one in left.limits for other in right.limits]
            if dtype == BOOL and len(set(corners)) == 1:
                return code.constant(corners[0], BOOL)
            limits = _within_int32(corners) if dtype == INT32 else None
        left, right = code.align(left, right)
        result = code.pure(dtype, left.varying, f"{opcode} {left.type} {{0}}, {{1}}", left, right)
        result.limits = limits
        return result

    return method


def _comparison(name: str) -> Any:
    return _binary(
        {"f": f"fcmp o{name}", "i": f"icmp s{name}", "ub": f"icmp u{name}"}, getattr(operator, name)
    )


class Value:
    """One element of an array, in every lane. Operators are the bare machine instructions."""

    __slots__ = (
        "code",
        "constant",
        "dtype",
        "lanes",
        "limits",
        "name",
        "operands",
        "segment",
        "template",
        "varying",
    )
    __array_ufunc__ = None

    def __init__(self, code: Code, dtype: np.dtype, varying: bool, name: str | None = None) -> None:
        self.code = code
        self.dtype = dtype
        self.varying = varying
        self.lanes = code.width
        # None until its instruction has been written.
        self.name = name
        self.constant: Any = None
        # The range of an integer that comes from constants and loop counters. It spares an index its clamp.
        self.limits: tuple[int, int] | None = None
        self.template = ""
        self.operands: tuple[Value, ...] = ()
        # The lines of code to which its instruction will be added.
        self.segment: list[str] = []

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {scalar_type(self.dtype)}>" if self.varying else scalar_type(self.dtype)

    def like(self, other: Any) -> Value:
        """`other` as a value: a Python number becomes a constant of this type."""
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype)

    __add__ = __radd__ = _binary({"f": "fadd", "iu": "add"}, operator.add)
    __mul__ = __rmul__ = _binary({"f": "fmul", "iu": "mul"}, operator.mul)
    __sub__ = _binary({"f": "fsub", "iu": "sub"}, operator.sub)
    __rsub__ = _binary({"f": "fsub", "iu": "sub"}, operator.sub, reflected=True)
    __truediv__ = _binary({"f": "fdiv"}, operator.truediv)
    __rtruediv__ = _binary({"f": "fdiv"}, operator.truediv, reflected=True)
    __and__ = _binary({"biu": "and"}, operator.and_)
    __or__ = _binary({"biu": "or"}, operator.or_)
    __xor__ = _binary({"biu": "xor"}, operator.xor)
    __lshift__ = _binary({"iu": "shl"}, operator.lshift)
    __rshift__ = _binary({"i": "ashr", "u": "lshr"}, operator.rshift)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    equals = _binary({"f": "fcmp oeq", "biu": "icmp eq"}, operator.eq)
    differs = _binary({"f": "fcmp une", "biu": "icmp ne"}, operator.ne)

    def __invert__(self) -> Value:
        return self ^ ~np.zeros((), self.dtype)

    def __neg__(self) -> Value:
        if self.dtype.kind != "f":
            return 0 - self
        return self.code.pure(self.dtype, self.varying, f"fneg {self.type} {{0}}", self)

    def cast(self, opcode: str, dtype: np.dtype) -> Value:
        target = self.code.type(dtype, self.varying)
        return self.code.pure(dtype, self.varying, f"{opcode} {self.type} {{0}} to {target}", self)

    def bitcast(self, dtype: DTypeLike) -> Value:
        if self.constant is not None:
            return self.code.constant(self.constant.view(dtype), dtype)
        return self if self.dtype == dtype else self.cast("bitcast", np.dtype(dtype))


class Progression(Value):
    """An index that is `first` in lane 0, and grows by `step` a lane. `Code.progression` makes it.

    Its arithmetic keeps that form, so that an array read at it needs no gather.
    """

    __slots__ = ("first", "step")
    first: Value
    step: int

    def __add__(self, other: Any) -> Value:
        other = self.like(other)
        if isinstance(other, Progression):
            return self.code.progression(self.first + other.first, self.step + other.step)
        if other.varying:
            return super().__add__(other)
        return self.code.progression(self.first + other, self.step)

    def __radd__(self, other: Any) -> Value:
        return self + other

    def __rsub__(self, other: Any) -> Value:
        return self * -1 + other

    def __mul__(self, other: Any) -> Value:
        other = self.like(other)
        if other.constant is None:
            return super().__mul__(other)
        return self.code.progression(self.first * other, self.step * int(other.constant))


def select(condition: Value, if_true: Any, if_false: Any) -> Value:
    """`if_true` where `condition` holds, else `if_false`. One of the two may be a Python number."""
    typed = if_true if isinstance(if_true, Value) else if_false
    if_true = typed.like(if_true)
    if_false = typed.like(if_false)
    code = condition.code
    if condition.constant is not None or if_true is if_false:
        return if_true if condition.constant else if_false
    condition, if_true, if_false = code.align(condition, if_true, if_false)
    template = f"select {condition.type} {{0}}, {if_true.type} {{1}}, {if_true.type} {{2}}"
    return code.pure(typed.dtype, condition.varying, template, condition, if_true, if_false)


class Variable:
    """A mutable scalar that lives across blocks. LLVM turns it into a register."""

    def __init__(self, code: Code, dtype: np.dtype, varying: bool) -> None:
        self.code = code
        self.dtype = dtype
        self.varying = varying and code.has_lanes
        self.slot = code.fresh_name("%slot")
        code.prologue.append(f"{self.slot} = alloca {code.type(dtype, self.varying)}")

    def get(self) -> Value:
        return self.code.read(
            self.dtype, self.varying, f"load {self.code.type(self.dtype, self.varying)}, ptr {self.slot}"
        )

    def set(self, value: Value) -> None:
        value = self.code.splat(value) if self.varying else value
        self.code.effect(f"store {value.type} {{0}}, ptr {self.slot}", value)


class Code:
    """The body of one LLVM function under construction.

    A tile is played by `threads` threads of `width` lanes. Each has `local_bytes` of its own memory left.
    If `register_bits` is given, the code plays one run, and may fill registers of that size with elements.
    """

    def __init__(self, width: int, threads: int = 1, local_bytes: int = 0, register_bits: int = 0) -> None:
        self.width = width
        self.register_bits = register_bits
        self.register_limit = LOW_REGISTER_LIMIT if register_bits else _REGISTER_LIMIT
        self.threads = threads
        self.local_bytes = local_bytes
        self.prologue: list[str] = []
        self.declarations: dict[str, str] = {}
        self.scratch_bytes = 0
        # The lanes that are running, or None for all. Writes to shared storage must respect it.
        self.mask: Value | None = None
        self._segments: list[list[str]] = [self.prologue, []]
        # The expressions that are available here, in the order in which they were made.
        self.memo: dict[tuple[Any, ...], Value] = {}
        self._constants: dict[tuple[np.dtype, bytes, int], Value] = {}
        self._counter = itertools.count()
        self._instructions = 0
        self._expressions = 0

    @property
    def plays_one_run(self) -> bool:
        return self.register_bits > 0

    @property
    def has_lanes(self) -> bool:
        """Whether a value can be varying here."""
        return self.width > 1 or not self.plays_one_run

    @contextmanager
    def lanes(self, count: int) -> Iterator[None]:
        """Make vectors of `count` lanes in the enclosed code."""
        outer_width = self.width
        self.width = count
        yield
        self.width = outer_width

    def fresh_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._counter)}"

    def type(self, dtype: np.dtype, varying: bool) -> str:
        return f"<{self.width} x {scalar_type(dtype)}>" if varying else scalar_type(dtype)

    def suffix(self, dtype: np.dtype, varying: bool) -> str:
        """How the name of an overloaded intrinsic spells a type."""
        scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else scalar_type(dtype)
        return f"v{self.width}{scalar}" if varying else scalar

    def constant(self, number: Any, dtype: DTypeLike, varying: bool = False) -> Value:
        scalar = _cast_integer(number, dtype) if isinstance(number, int) else _cast(number, dtype)
        key = (scalar.dtype, scalar.tobytes(), self.width if varying else 0)
        if key not in self._constants:
            text = "0x" + struct.pack(">d", scalar).hex() if scalar.dtype.kind == "f" else str(int(scalar))
            if varying:
                text = f"splat ({scalar_type(scalar.dtype)} {text})"
            self._constants[key] = Value(self, scalar.dtype, varying, text)
            self._constants[key].constant = scalar
            if scalar.dtype.kind == "i":
                self._constants[key].limits = int(scalar), int(scalar)
        return self._constants[key]

    def _integers(self, numbers: Iterable[int]) -> Value:
        return Value(self, INT32, True, "<" + ", ".join(f"i32 {number}" for number in numbers) + ">")

    def lane_numbers(self) -> Value:
        return self._integers(range(self.width))

    def progression(self, first: Value, step: int = 1) -> Value:
        """`first + step * lane`."""
        if self.width == 1 or not step:
            return first
        key = (Progression, first, step, self.width)
        if key not in self.memo:
            value = Progression(self, INT32, True)
            value.first = first
            value.step = step
            if first.limits:
                value.limits = _within_int32(
                    [end + step * lane for end in first.limits for lane in (0, self.width - 1)]
                )
            value.template = f"add {value.type} {{0}}, {{1}}"
            value.operands = self.splat(first), self._integers(step * lane for lane in range(self.width))
            value.segment = self._segments[-1]
            self.memo[key] = value
        return self.memo[key]

    def lane(self, value: Value, lane: int) -> Value:
        """One lane of a value, as a scalar."""
        if isinstance(value, Progression):
            return value.first + value.step * lane
        if not value.varying:
            return value
        return self.pure(value.dtype, False, f"extractelement {value.type} {{0}}, i32 {lane}", value)

    def from_lanes(self, scalars: Sequence[Value]) -> Value:
        """The vector with a scalar in each lane."""
        vector = self.splat(scalars[0])
        for lane, scalar in enumerate(scalars[1:], 1):
            template = f"insertelement {vector.type} {{0}}, {scalar.type} {{1}}, i32 {lane}"
            vector = self.pure(vector.dtype, True, template, vector, scalar)
        return vector

    def lanes_from(self, value: Value, first: int) -> Value:
        """As many lanes as the code has here, from lane `first` of a value of any width. Its last repeats."""
        if self.width == 1 or not value.varying:
            return self.lane(value, first)
        if isinstance(value, Progression):
            return self.progression(self.lane(value, first), value.step)
        places = self._integers(min(first + lane, value.lanes - 1) for lane in range(self.width))
        template = f"shufflevector {value.type} {{0}}, {value.type} poison, {places.type} {places.name}"
        return self.pure(value.dtype, True, template, value)

    def read(self, dtype: np.dtype, varying: bool, template: str, *operands: Value) -> Value:
        """An instruction that reads memory, ordered after the effects so far and before later ones."""
        self._expressions += 1
        if self._expressions > _MAX_EXPRESSIONS:
            raise too_large()
        value = Value(self, dtype, varying)
        value.template = template
        value.operands = operands
        value.segment = self._segments[-1]
        return value

    def pure(self, dtype: np.dtype, varying: bool, template: str, *operands: Value) -> Value:
        """An instruction that depends on its operands alone; `{0}`, `{1}`, ... stand for them."""
        key = (dtype, template, *operands)
        value = self.memo.get(key)
        if value is None:
            value = self.read(dtype, varying, template, *operands)
            self.memo[key] = value
        return value

    def call_text(self, result_type: str, function: str, *arguments: Value) -> str:
        types = ", ".join(argument.type for argument in arguments)
        self.declarations[function] = f"declare {result_type} @{function}({types})"
        listed = ", ".join(f"{argument.type} {{{place}}}" for place, argument in enumerate(arguments))
        return f"call {result_type} @{function}({listed})"

    def intrinsic(self, name: str, *operands: Value) -> Value:
        """An LLVM intrinsic whose operands and result share one type."""
        operands = self.align(*operands)
        first = operands[0]
        function = f"llvm.{name}.{self.suffix(first.dtype, first.varying)}"
        return self.pure(
            first.dtype, first.varying, self.call_text(first.type, function, *operands), *operands
        )

    def splat(self, value: Value) -> Value:
        """`value` in every lane of a vector."""
        if value.varying:
            return value
        if value.constant is not None:
            return self.constant(value.constant, value.dtype, varying=True)
        vector = self.type(value.dtype, True)
        first = self.pure(
            value.dtype, True, f"insertelement {vector} poison, {value.type} {{0}}, i32 0", value
        )
        template = f"shufflevector {vector} {{0}}, {vector} poison, {self.type(INT32, True)} zeroinitializer"
        return self.pure(value.dtype, True, template, first)

    def align(self, *values: Value) -> tuple[Value, ...]:
        """Make all the values varying if one is."""
        for value in values:
            if value.varying:
                return tuple(map(self.splat, values))
        return values

    def any_lane(self, condition: Value) -> Value:
        if not condition.varying:
            return condition
        function = f"llvm.vector.reduce.or.{self.suffix(BOOL, True)}"
        return self.pure(BOOL, False, self.call_text("i1", function, condition), condition)

    def effect(self, template: str, *operands: Value) -> None:
        """An instruction that must run here: a store, a branch or a label."""
        for operand in operands:
            self._write_out(operand)
        self._segments += [[], []]
        self._append(self._segments[-2], template.format(*(operand.name for operand in operands)))

    def _append(self, segment: list[str], line: str) -> None:
        self._instructions += 1
        if self._instructions > MAX_INSTRUCTIONS:
            raise too_large()
        segment.append(line)

    def _write_out(self, root: Value) -> None:
        """Write the instructions that `root` needs and that are not written yet."""
        # Depth first, so that one element's chain of work stays together and needs few registers.
        stack = [root]
        while stack:
            value = stack[-1]
            missing = [operand for operand in value.operands if operand.name is None]
            if missing and value.name is None:
                stack += reversed(missing)
                continue
            stack.pop()
            if value.name is None:
                value.name = self.fresh_name("%v")
                names = (operand.name for operand in value.operands)
                self._append(value.segment, f"{value.name} = {value.template.format(*names)}")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What the enclosed code computes is not available after it."""
        available = len(self.memo)
        yield
        while len(self.memo) > available:
            self.memo.popitem()

    @contextmanager
    def branch(self, condition: Value, then_jump_to: str | None = None) -> Iterator[None]:
        """Run the enclosed code in the lanes where `condition` holds; skip it if there are none."""
        outer_mask = self.mask
        if condition.varying:
            if outer_mask is not None:
                condition &= outer_mask
            self.mask = condition
        inside = self.fresh_name("inside")
        after = self.fresh_name("after")
        self.effect(f"br i1 {{0}}, label %{inside}, label %{after}\n{inside}:", self.any_lane(condition))
        with self.scope():
            yield
        self.mask = outer_mask
        self.effect(f"br label %{then_jump_to or after}\n{after}:")

    def loop_head(self) -> str:
        """Start a loop. Its body is a `branch` that jumps back to the label returned."""
        label = self.fresh_name("loop")
        self.effect(f"br label %{label}\n{label}:")
        return label

    @contextmanager
    def counted_loop(self, trips: Value) -> Iterator[Value]:
        counter = Variable(self, INT32, False)
        counter.set(self.constant(0, INT32))
        head = self.loop_head()
        index = counter.get()
        with self.branch(index < trips, then_jump_to=head):
            if trips.limits:
                index.limits = 0, trips.limits[1] - 1
            yield index
            counter.set(index + 1)

    def text(self) -> str:
        return "\n".join(line for segment in self._segments for line in segment)

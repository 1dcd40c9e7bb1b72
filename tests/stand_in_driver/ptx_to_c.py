"""Translates the PTX that LLVM emits for one kernel into a C function that runs one thread.

Whatever it does not know is an error.
"""

import math
import re
import struct
from typing import NamedTuple

from tests.stand_in_driver.instructions import MEANINGS, bits_of

_HEADER = re.compile(
    r"""\s* \.version\ \d+\.\d+ \s+ \.target\ sm_\d+ \s+ \.address_size\ 64
    \s+ \.visible\ \.entry\ (?P<name>\w+) \( (?P<parameters>[^)]*) \)
    (?:\s* \.maxntid\ (?P<max_threads>\d+) (?:,\ 1,\ 1)?)? (?:\s* \.minnctapersm\ \d+)? \s* \{""",
    re.VERBOSE,
)
_PARAMETER = re.compile(r"\s*\.param \.[ub]64 (?:\.ptr (?:\.global )?\.align \d+ )?(\w+)\s*")
# A brace, a label, or anything up to a semicolon.
_STATEMENT = re.compile(r"\s*([{}]|[$\w]+:|[^;]+;?)")
_INSTRUCTION = re.compile(r"(?:@(!?)(\S+) )?(\S+) ?(.*)")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_ACCESS = re.compile(r"(ld|st)(?:\.(global|local|param))?(?:\.v([24]))?\.([bsu](?:8|16|32|64)|f32|f64)")
_ADDRESS = re.compile(r"\[([%\w]+)(?:\+(-?\d+))?\]")
_INTEGER = re.compile(r"(-?(?:0x[0-9A-Fa-f]+|0|[1-9]\d*))U?")
_FLOAT = re.compile(r"0f[0-9A-Fa-f]{8}|0d[0-9A-Fa-f]{16}")
_SPECIAL_REGISTERS = {f"%{name}.x": f"thread->{name}" for name in ("tid", "ntid", "ctaid", "nctaid")}
_MAX_PARAMETERS, _MAX_THREADS, _MAX_FRAME_BYTES = 4096 // 8, 1024, 2**19


class InvalidPtx(Exception):
    pass


class Kernel(NamedTuple):
    name: str
    c_text: str
    parameter_count: int
    max_threads: int
    frame_address: int
    frame_bytes: int


def translate(ptx):
    text = re.sub(r"//.*", "", ptx).rstrip()
    header = _HEADER.match(text)
    if not header or not text.endswith("}"):
        raise InvalidPtx("the text is not a module with one entry and nothing else")
    declared = header["parameters"].split(",") if header["parameters"].strip() else []
    parameters = [_match(_PARAMETER, each, "a 64-bit parameter")[1] for each in declared]
    if len(parameters) > _MAX_PARAMETERS:
        raise InvalidPtx("the parameters take more than 4 KiB")
    body = _Body(parameters)
    position, line = 0, 1
    for statement in _STATEMENT.finditer(text[:-1].rstrip(), header.end()):
        line += text.count("\n", position, statement.start(1))
        position = statement.start(1)
        words = " ".join(statement[1].split())
        try:
            body.add(words, line)
        except InvalidPtx as error:
            raise InvalidPtx(f"line {line}: {error}, in `{words}`") from None
    max_threads = int(header["max_threads"] or _MAX_THREADS)
    return Kernel(header["name"], body.c_text(), len(parameters), max_threads, *body.frame)


def _match(pattern, text, what):
    if not (match := re.fullmatch(pattern, text)):
        raise InvalidPtx(f"`{text.strip()}` is not {what}")
    return match


def _c_type(type_):
    return type_.replace("b", "u")


def _constant(text, type_):
    if _FLOAT.fullmatch(text):
        raw = bytes.fromhex(text[2:])
        if type_ == f"b{8 * len(raw)}":
            return f"({_c_type(type_)})0x{text[2:]}ull"
        if type_ != f"f{8 * len(raw)}":
            raise InvalidPtx(f"{text} is not of type {type_}")
        (number,) = struct.unpack(">f" if type_ == "f32" else ">d", raw)
        if math.isfinite(number):
            return f"({type_}){number.hex()}"
        return f"(Register){{.u{8 * len(raw)} = 0x{text[2:]}ull}}.{type_}"
    number = int(_match(_INTEGER, text, "a declared register or a number")[1], 0)
    if type_[0] == "f":
        raise InvalidPtx(f"{text} is not of type {type_}")
    return f"{number != 0:d}" if type_ == "pred" else f"({_c_type(type_)}){number % 2**64}ull"


def _elements(text, count):
    if count == 1:
        return [text]
    elements = _match(r"\{(.*)\}", text, "a vector")[1].split(",")
    return [element.strip() for element in _exactly(count, elements)]


def _exactly(count, operands):
    if len(operands) != count:
        raise InvalidPtx(f"there are {len(operands)} operands, not {count}")
    return operands


class _Body:
    """The statements of a kernel so far, and what they have declared."""

    def __init__(self, parameters):
        self.frame = (0, 0)
        self._parameters, self._frame_name = parameters, None
        # A register's name gives its place in one C array, and its bits.
        self._registers, self._register_count, self._open_scopes = {}, 0, []
        self._labels, self._last_label, self._targets, self._jump_tables = set(), None, set(), {}
        self._lines = []

    def c_text(self):
        if missing := self._targets - self._labels:
            raise InvalidPtx(f"there is no label {min(missing)}")
        if self._open_scopes:
            raise InvalidPtx("a brace is not closed")
        opening = f"Register r[{self._register_count + 1}]; void *bytes; poison(r, sizeof r);"
        lines = ['#include "machine.h"', "void run_thread(Thread *thread) {", opening, *self._lines, "}"]
        return "\n".join(lines)

    def add(self, statement, line):
        if statement == "{":
            self._open_scopes.append([])
        elif statement == "}" and self._open_scopes:
            for name in self._open_scopes.pop():
                del self._registers[name]
        elif statement.endswith(":"):
            self._label(statement[:-1])
        elif not statement.endswith(";"):
            raise InvalidPtx("a semicolon is missing")
        elif statement.startswith("."):
            self._directive(statement[:-1].strip())
        else:
            negation, guard, opcode, rest = _match(_INSTRUCTION, statement[:-1], "an instruction").groups()
            code = self._instruction(opcode, [each.strip() for each in _OPERAND.findall(rest)], line)
            self._lines.append(f"if ({negation}{self._read(guard, 'pred')}) {{ {code} }}" if guard else code)

    def _label(self, name):
        if name in self._labels:
            raise InvalidPtx("the label is repeated")
        self._labels.add(name)
        self._last_label = name
        self._lines.append(f"label_{name}:;")

    def _directive(self, text):
        if match := re.fullmatch(r"\.reg \.(pred|[bf](?:16|32|64)) ([%\w]+)(?:<(\d+)>)?", text):
            type_, stem, count = match.groups()
            for name in [f"{stem}{number}" for number in range(int(count))] if count else [stem]:
                self._declare(name, bits_of(type_))
        elif (match := re.fullmatch(r"\.local \.align (\d+) \.b8 (\w+)\[(\d+)\]", text)) and not self.frame[
            1
        ]:
            if int(match[3]) > _MAX_FRAME_BYTES:
                raise InvalidPtx("a thread has at most 512 KiB of local memory")
            # An odd multiple, so that the frame is no better aligned than it asked to be.
            self._frame_name, self.frame = match[2], (4097 * int(match[1]), int(match[3]))
        elif text.startswith(".branchtargets ") and self._labels:
            self._jump_tables[self._last_label] = re.findall(r"[$\w]+", text)[1:]
        elif text != '.pragma "nounroll"':
            raise InvalidPtx("the directive is unknown")

    def _declare(self, name, bits):
        if name in self._registers:
            raise InvalidPtx(f"{name} is declared twice")
        self._registers[name] = (self._register_count, bits)
        self._register_count += 1
        if self._open_scopes:
            self._open_scopes[-1].append(name)

    def _register(self, name, type_, may_be_wider):
        if name not in self._registers:
            raise InvalidPtx(f"{name} is not a declared register")
        place, bits = self._registers[name]
        if bits != bits_of(type_) and not (may_be_wider and type_[0] in "bsu" and bits > bits_of(type_)):
            raise InvalidPtx(f"{name} does not hold type {type_}")
        return f"r[{place}]", bits

    def _read(self, text, type_, may_be_wider=False):
        if text in self._registers:
            return f"{self._register(text, type_, may_be_wider)[0]}.{_c_type(type_)}"
        if text in _SPECIAL_REGISTERS and type_ == "b32":
            return _SPECIAL_REGISTERS[text]
        if text == self._frame_name and type_ in ("b64", "u64"):
            return f"{self.frame[0]}ull"
        return f"({_constant(text, type_)})"

    def _write(self, name, type_, expression, may_be_wider=False):
        register, bits = self._register(name, type_, may_be_wider)
        if bits > bits_of(type_):
            return f"{register}.u{bits} = ({_c_type(type_)})({expression});"
        return f"{register}.{_c_type(type_)} = {expression};"

    def _goto(self, label):
        self._targets.add(label)
        return f"goto label_{label};"

    def _instruction(self, opcode, operands, line):
        if opcode in ("mov.b32", "mov.b64") and any(each.startswith("{") for each in operands):
            return self._repack(opcode[4:], *_exactly(2, operands))
        if meaning := MEANINGS.get(opcode):
            target, *sources = _exactly(1 + len(meaning.operands), operands)
            # Only conversions, loads and stores may use part of a register.
            is_loose = opcode.startswith("cvt.")
            values = [self._read(*pair, is_loose) for pair in zip(sources, meaning.operands, strict=True)]
            return self._write(target, meaning.result, meaning.expression.format(*values), is_loose)
        if access := _ACCESS.fullmatch(opcode):
            return self._access(*access.groups(), _exactly(2, operands), line)
        if opcode in ("bra", "bra.uni"):
            return self._goto(*_exactly(1, operands))
        if opcode == "brx.idx":
            return self._jump(*_exactly(2, operands), line)
        if opcode in ("ret", "exit", "trap") and not operands:
            return f"trap(thread, {line});" if opcode == "trap" else "return;"
        raise InvalidPtx(f"the instruction {opcode} is unknown")

    def _jump(self, index, table, line):
        if table not in self._jump_tables:
            raise InvalidPtx(f"{table} is not a list of targets")
        cases = " ".join(f"case {at}: {self._goto(to)}" for at, to in enumerate(self._jump_tables[table]))
        return f"switch ({self._read(index, 'u32')}) {{ {cases} default: trap(thread, {line}); }}"

    def _repack(self, type_, target, source):
        """A move between a register and its two halves."""
        bits = bits_of(type_) // 2
        if source.startswith("{"):
            low, high = (self._read(each, f"b{bits}") for each in _elements(source, 2))
            return self._write(target, type_, f"(u64){high} << {bits} | {low}")
        return " ".join(
            self._write(name, f"b{bits}", f"{self._read(source, type_)} >> {place * bits}")
            for place, name in enumerate(_elements(target, 2))
            if name != "_"
        )

    def _access(self, direction, space, count, type_, operands, line):
        is_store, count, type_ = direction == "st", int(count or 1), type_.replace("f", "b")
        address, values = operands if is_store else operands[::-1]
        base, offset = _match(_ADDRESS, address, "an address").groups("0")
        size = count * bits_of(type_) // 8
        if size > 16:
            raise InvalidPtx("an access has at most 16 bytes")
        if space != "param":
            at = self._read(base, "u64") + (f" + {offset}ll" if int(offset) else "")
            start = f"{space or 'generic'}_bytes(thread, {at}, {size}, {is_store:d}, {line})"
        elif is_store or base not in self._parameters or int(offset) not in range(0, 9 - size, size):
            raise InvalidPtx("this is not an aligned load from a parameter")
        else:
            start = f"(u8 *)&thread->parameters[{self._parameters.index(base)}] + {offset}"
        code = [f"bytes = {start};"]
        for place, value in enumerate(_elements(values, count)):
            element = f"(({_c_type(type_)} *)bytes)[{place}]"
            if is_store:
                code.append(f"{element} = {self._read(value, type_, True)};")
            else:
                code.append(self._write(value, type_, element, True))
        return " ".join(code)

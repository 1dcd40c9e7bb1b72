"""What each PTX instruction that computes one register from others means, as a C expression.

Approximate instructions, and float arithmetic with no rounding mode, are left out on purpose: ptxas may
contract or reorder them, so a kernel that had them would not match the CPU on a card.
"""

from typing import NamedTuple

SIGNED, UNSIGNED, BITS = ([f"{kind}{bits}" for bits in (16, 32, 64)] for kind in "sub")
INTEGERS, FLOATS = SIGNED + UNSIGNED, ["f32", "f64"]
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"ltu": ">=", "leu": ">", "gtu": "<=", "geu": "<"}
_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


class Meaning(NamedTuple):
    result: str
    operands: list[str]
    expression: str


def bits_of(type_):
    return 1 if type_ == "pred" else int(type_[1:])


def _logic():
    for type_ in [*BITS, "pred"]:
        for name, sign in {"and": "&", "or": "|", "xor": "^"}.items():
            yield f"{name}.{type_}", type_, [type_] * 2, f"{{0}} {sign} {{1}}"
        yield f"not.{type_}", type_, [type_], "!{0}" if type_ == "pred" else "~{0}"
    yield "mov.pred", "pred", ["pred"], "{0}"
    for type_ in BITS + INTEGERS + FLOATS:
        # As bits, so that a NaN is copied exactly.
        raw = f"b{bits_of(type_)}"
        yield f"mov.{type_}", raw, [raw], "{0}"
        yield f"selp.{type_}", raw, [raw, raw, "pred"], "{2} ? {0} : {1}"


def _bit_fields():
    for type_ in BITS:
        yield f"shl.{type_}", type_, [type_, "u32"], "shift_left({0}, {1})"
    for type_ in BITS + INTEGERS:
        yield f"shr.{type_}", type_, [type_, "u32"], "shift_right({0}, {1})"
    for side in "lr":
        for mode in ("wrap", "clamp"):
            flags = f"{side == 'l':d}, {mode == 'wrap':d}"
            yield f"shf.{side}.{mode}.b32", "b32", ["b32"] * 3, f"funnel_shift({{0}}, {{1}}, {{2}}, {flags})"
    yield "prmt.b32", "b32", ["b32"] * 3, "permute_bytes({0}, {1}, {2})"
    for bits in (32, 64):
        raw = f"b{bits}"
        yield f"popc.{raw}", "u32", [raw], "__builtin_popcountll({0})"
        yield f"clz.{raw}", "u32", [raw], f"leading_zeros({{0}}, {bits})"
        yield f"brev.{raw}", raw, [raw], f"reverse_bits({{0}}, {bits})"
        yield f"bfi.{raw}", raw, [raw, raw, "u32", "u32"], "insert_bits({0}, {1}, {2}, {3})"
        for kind in "su":
            expression = f"extract_bits({{0}}, {{1}}, {{2}}, {bits}, {kind == 's':d})"
            yield f"bfe.{kind}{bits}", raw, [raw, "u32", "u32"], expression


def _integer_arithmetic():
    for type_ in INTEGERS:
        bits, pair = bits_of(type_), [type_] * 2
        double = f"{type_[0]}{2 * bits}"
        yield f"add.{type_}", type_, pair, "{0} + {1}"
        yield f"sub.{type_}", type_, pair, "{0} - {1}"
        yield f"div.{type_}", type_, pair, "divide({0}, {1})"
        yield f"rem.{type_}", type_, pair, "modulo({0}, {1})"
        yield f"min.{type_}", type_, pair, "{0} < {1} ? {0} : {1}"
        yield f"max.{type_}", type_, pair, "{0} > {1} ? {0} : {1}"
        products = {"lo": (type_, "{0} * {1}"), "hi": (type_, f"({double}){{0}} * {{1}} >> {bits}")}
        if bits < 64:
            products["wide"] = double, f"({double}){{0}} * {{1}}"
        for part, (result, product) in products.items():
            yield f"mul.{part}.{type_}", result, pair, product
            yield f"mad.{part}.{type_}", result, [*pair, result], f"({product}) + {{2}}"
    for type_ in SIGNED:
        yield f"neg.{type_}", type_, [type_], "-{0}"
        yield f"abs.{type_}", type_, [type_], "{0} < 0 ? -{0} : {0}"


def _float_arithmetic():
    for type_, suffix in (("f32", "f"), ("f64", "")):
        rounded = {
            "add.rn": (2, "{0} + {1}"),
            "sub.rn": (2, "{0} - {1}"),
            "mul.rn": (2, "{0} * {1}"),
            "div.rn": (2, "{0} / {1}"),
            "rcp.rn": (1, "1 / {0}"),
            "sqrt.rn": (1, f"__builtin_sqrt{suffix}({{0}})"),
            "fma.rn": (3, f"__builtin_fma{suffix}({{0}}, {{1}}, {{2}})"),
            "min": (2, "float_min({0}, {1})"),
            "max": (2, "float_max({0}, {1})"),
        }
        for name, (count, expression) in rounded.items():
            expression = f"card_nan({expression})" if type_ == "f32" else expression
            yield f"{name}.{type_}", type_, [type_] * count, expression
        yield f"neg.{type_}", type_, [type_], "-{0}"
        yield f"abs.{type_}", type_, [type_], f"__builtin_fabs{suffix}({{0}})"
        # The sign comes first, unlike in C.
        yield f"copysign.{type_}", type_, [type_] * 2, f"__builtin_copysign{suffix}({{1}}, {{0}})"


def _comparisons():
    equality = {"eq": "{0} == {1}", "ne": "{0} != {1}"}
    ordered = equality | {name: f"{{0}} {sign} {{1}}" for name, sign in _RELATIONS.items()}
    of_floats = ordered | {name: f"!({{0}} {sign} {{1}})" for name, sign in _OPPOSITES.items()}
    of_floats |= {
        "ne": "__builtin_islessgreater({0}, {1})",
        "neu": "{0} != {1}",
        "equ": "!__builtin_islessgreater({0}, {1})",
        "nan": "__builtin_isunordered({0}, {1})",
        "num": "!__builtin_isunordered({0}, {1})",
    }
    for types, tests in ((BITS, equality), (INTEGERS, ordered), (FLOATS, of_floats)):
        for type_ in types:
            for name, expression in tests.items():
                yield f"setp.{name}.{type_}", "pred", [type_] * 2, expression


def _conversions():
    for integer in ["s8", "u8", *INTEGERS]:
        for source in ["s8", "u8", *INTEGERS]:
            yield f"cvt.{integer}.{source}", integer, [source], "{0}"
        for real in FLOATS:
            yield f"cvt.rn.{real}.{integer}", real, [integer], "{0}"
            limits = f"{bits_of(integer)}, {integer[0] == 's':d}, {bits_of(real)}"
            for mode, function in _ROUNDINGS.items():
                expression = f"saturate(__builtin_{function}({{0}}), {limits})"
                yield f"cvt.{mode}.{integer}.{real}", integer, [real], expression
    for real in FLOATS:
        for mode, function in _ROUNDINGS.items():
            yield f"cvt.{mode}.{real}.{real}", real, [real], f"__builtin_{function}({{0}})"
    yield "cvt.f64.f32", "f64", ["f32"], "{0}"
    yield "cvt.rn.f32.f64", "f32", ["f64"], "{0}"
    yield "cvta.global.u64", "u64", ["u64"], "{0}"
    yield "cvta.to.global.u64", "u64", ["u64"], "{0}"
    yield "cvta.local.u64", "u64", ["u64"], "{0} + LOCAL_WINDOW"
    yield "cvta.to.local.u64", "u64", ["u64"], "{0} - LOCAL_WINDOW"


MEANINGS = {
    opcode: Meaning(*meaning)
    for family in (_logic, _bit_fields, _integer_arithmetic, _float_arithmetic, _comparisons, _conversions)
    for opcode, *meaning in family()
}

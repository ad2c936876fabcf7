"""Writes random programs twice over: with the graph macros, and as the C that those replace."""

import random
from typing import NamedTuple

TYPES = [
    "int8_t",
    "uint8_t",
    "int16_t",
    "uint16_t",
    "int",
    "unsigned",
    "int64_t",
    "uint64_t",
    "bool",
]
CONSTANTS = ["0", "1", "2", "-1", "-7", "200", "70000", "3U", "0xffffffffU", "-5L", "(1UL << 63)"]
RESULTS = {"mix": "uint64_t", "mix_int": "int", "mix_small": "int8_t"}
LENGTH = 4

_PROLOGUE = f"""\
#include "harness.h"
struct state {{ {" ".join(f"{ctype} of_{ctype}[{LENGTH}];" for ctype in TYPES)} uint64_t digest; }};
static struct state s, expected;
static struct hotcall_report report;
static uint64_t calls;

static void reset(int seed)
{{
    srand(seed);
    memset(&s, 0, sizeof s);
    for (int i = 0; i < {LENGTH}; i++) {{
        {" ".join(f"s.of_{ctype}[i] = (rand() - RAND_MAX / 2) >> rand() % 31;" for ctype in TYPES)}
    }}
}}

static void compare(int number, void (*plain)(void), void (*bundled)(void))
{{
    for (int seed = 0; seed < 50; seed++) {{
        reset(seed);
        calls = 0;
        plain();
        OK(take_digest(eid, &s.digest));
        memcpy(&expected, &s, sizeof s);
        reset(seed);
        bundled();
        OK(take_digest(eid, &s.digest));
        if (report.status || report.calls != calls || memcmp(&expected, &s, sizeof s)) {{
            printf("program %d differs with seed %d: status %d\\n", number, seed, report.status);
            return;
        }}
    }}
}}
"""


class Code(NamedTuple):
    plain: str
    graph: str


def source(seed, n_programs):
    """A C or C++ file with the case `programs`, which prints any that differ."""
    writer = _Writer(random.Random(seed))
    parts = [_PROLOGUE]
    for number in range(n_programs):
        body = writer.block([], depth=0, in_loop=False)
        parts.append(f"static void plain_{number}(void)\n{body.plain}")
        parts.append(
            f"static void graph_{number}(void)\n{{ HOTCALL_BUNDLE(runtime, &report) {body.graph} }}"
        )
    runs = " ".join(f"compare({n}, plain_{n}, graph_{n});" for n in range(n_programs))
    parts.append(f"static void programs(void) {{ {runs} }}")
    parts.append("const struct named_case cases[] = {CASE(programs), {NULL, NULL}};\n")
    return "\n".join(parts)


class _Writer:
    def __init__(self, chance):
        self._pick = chance.choice
        self._names = 0

    def block(self, names, *, depth, in_loop):
        names = list(names)
        count = self._pick([1, 2, 3]) if depth else 4
        lines = [self._statement(names, depth, in_loop) for _ in range(count)]
        return Code(*("{\n" + "\n".join(side) + "\n}" for side in zip(*lines, strict=True)))

    def _fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _statement(self, names, depth, in_loop):
        kinds = ["let", "set", "put", "call", "map"]
        kinds += ["if", "if", "for", "each", "while"] * (depth < 2) + ["leave"] * 2 * in_loop
        kind, x = self._pick(kinds), self._expression(names, 2)
        array, other = (f"s.of_{self._pick(TYPES)}" for _ in range(2))
        name = self._fresh("v" if kind == "let" else "i")
        variables = [each for each in names if each.startswith("v")]

        def body(*more, loops=True):
            return self.block([*names, *more], depth=depth + 1, in_loop=in_loop or loops)

        if kind == "let":
            names.append(name)
            return Code(f"HOTCALL_AUTO_ {name} = {x.plain};", f"HOTCALL_LET({name}, {x.graph});")
        if kind == "set" and variables:
            name = self._pick(variables)
            return Code(f"{name} = {x.plain};", f"HOTCALL_SET({name}, {x.graph});")
        if kind in ("put", "set"):
            at = self._index(names)
            return Code(
                f"{{ HOTCALL_AUTO_ {name} = {x.plain}; {array}[{at.plain}] = {name}; }}",
                f"HOTCALL_PUT({array}, {LENGTH}, {at.graph}, {x.graph});",
            )
        if kind == "call":
            return Code(*(f"{side};" for side in self._call(names, 2)))
        if kind == "leave":
            word = self._pick(["break", "continue"])
            return Code(
                f"if ({x.plain}) {{ {word}; }}",
                f"HOTCALL_IF({x.graph}) {{ HOTCALL_{word.upper()}; }}",
            )
        if kind == "if":
            then, otherwise = body(loops=False), self._pick([body(loops=False), Code("{}", "{}")])
            return Code(
                f"if ({x.plain}) {then.plain} else {otherwise.plain}",
                f"HOTCALL_IF({x.graph}) {then.graph} else {otherwise.graph}",
            )
        if kind == "for":
            inner, count = body(name), self._index(names)
            return Code(
                f"for (int {name} = 0, n = {count.plain} - 1; {name} < n; {name}++) {inner.plain}",
                f"HOTCALL_FOR({name}, HOTCALL_OP({count.graph}, -, 1)) {inner.graph}",
            )
        if kind == "while":
            inner = body(name)
            return Code(
                f"for (int {name} = 0; {name} < 3 && {x.plain};) {{ {name}++; {inner.plain} }}",
                f"HOTCALL_LET({name}, 0); "
                f"HOTCALL_WHILE(HOTCALL_AND(HOTCALL_IS({name}, <, 3), {x.graph})) "
                f"{{ HOTCALL_SET({name}, HOTCALL_OP({name}, +, 1)); {inner.graph} }}",
            )
        each = f"for (int k = 0; k < {LENGTH}; k++) {{ HOTCALL_AUTO_ {name} = {array}[k];"
        if kind == "each":
            inner = body(name)
            return Code(
                f"{each} {inner.plain} }}",
                f"HOTCALL_FOR_EACH({name}, {array}, {LENGTH}) {inner.graph}",
            )
        x = self._call([name], self._pick([0, 0, 1]))
        return Code(
            f"{each} {other}[k] = {x.plain}; }}",
            f"HOTCALL_MAP({other}, {name}, {array}, {LENGTH}, {x.graph});",
        )

    def _index(self, names):
        x = self._pick(names or CONSTANTS)
        return Code(f"((int){x} & 3)", f"HOTCALL_OP(HOTCALL_CAST(int, {x}), &, 3)")

    def _call(self, names, depth):
        function = self._pick(list(RESULTS))
        a, b = self._expression(names, depth - 1), self._expression(names, 0)
        made = f"{RESULTS[function]} r; OK({function}(eid, &r, {a.plain}, {b.plain})); calls++; r;"
        return Code(f"({{ {made} }})", f"HOTCALL({function}, {a.graph}, {b.graph})")

    def _expression(self, names, depth):
        """Only one operand of each operator makes calls, as C leaves their order open."""
        if depth <= 0:
            leaf = self._pick(names if names and self._pick([0, 1, 1]) else CONSTANTS)
            return Code(leaf, leaf)
        kind = self._pick(["call", "call", "get", "get", "is", "is", "op", "logic", "not", "cast"])
        a = self._expression(names, depth - 1)
        if kind == "call":
            return self._call(names, depth)
        if kind == "get":
            array, at = f"s.of_{self._pick(TYPES)}", self._index(names)
            return Code(f"{array}[{at.plain}]", f"HOTCALL_GET({array}, {LENGTH}, {at.graph})")
        if kind == "not":
            return Code(f"(int)!{a.plain}", f"HOTCALL_NOT({a.graph})")
        if kind == "cast":
            ctype = self._pick(TYPES)
            return Code(f"({ctype}){a.plain}", f"HOTCALL_CAST({ctype}, {a.graph})")
        if kind == "logic":
            b = self._expression(names, depth - 1)
            operator, macro = self._pick([("&&", "AND"), ("||", "OR")])
            return Code(
                f"(int)({a.plain} {operator} {b.plain})", f"HOTCALL_{macro}({a.graph}, {b.graph})"
            )
        b = self._expression(names, 0)
        a, b = self._pick([(a, b), (b, a)])
        operator = self._pick(["==", "!=", "<", "<=", ">", ">="] if kind == "is" else "+-*&|^")
        return Code(
            f"{'(int)' * (kind == 'is')}({a.plain} {operator} {b.plain})",
            f"HOTCALL_{kind.upper()}({a.graph}, {operator}, {b.graph})",
        )

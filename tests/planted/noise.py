"""The ways in which a program can dress up its calls without changing them."""

import re
from random import Random
from textwrap import dedent, indent
from typing import NamedTuple

OPTIMISATION = ["-O0", "-O2", "-O3"]
INLINING = [
    "static",
    "static inline __attribute__((always_inline))",
    "static __attribute__((noinline))",
]
UNROLLING = ["", "", *(f'_Pragma("GCC unroll {n}")' for n in (2, 4, 16))]
WORK = ["", "work();", "if (below(2)) { work(); }"]


class Signature(NamedTuple):
    result: str
    name: str
    parameters: str

    @classmethod
    def of(cls, edl_declaration: str) -> "Signature":
        plain = re.sub(r"\[.*?\] *", "", edl_declaration)
        return cls(*re.fullmatch(r"(.+) (\w+)\((.*)\)", plain).groups())

    @property
    def arguments(self) -> str:
        return ", ".join(re.findall(r"(\w+)(?:,|$)", self.parameters))

    def define(self, body: str) -> str:
        body = indent(dedent(body).strip(), "    ")
        return f"{self.result} {self.name}({self.parameters})\n{{\n{body}\n}}\n"


def wrapped(ecall: Signature, random: Random) -> str:
    """Defines call_NAME: a macro, or up to three functions deep, or a pointer to one of them."""
    name, arguments, is_void = ecall.name, ecall.arguments, ecall.result == "void"
    if is_void:  # an unchecked status lets the proxy be a tail call
        call = f"{random.choice(['OK', '(void)'])}({name}(eid, {arguments}))"
    else:
        call = f"({{ {ecall.result} result_; OK({name}(eid, &result_, {arguments})); result_; }})"
    code, depth = "", random.choice([0, 0, 1, 1, 2, 3])
    for level in range(depth):
        wrapper = ecall._replace(name=f"wrap{level}_{name}")
        code += (
            f"{random.choice(INLINING)} {wrapper.define('return ' * (not is_void) + call + ';')}"
        )
        call = f"{wrapper.name}({arguments})"
    if depth and random.random() < 0.25:
        pointer = f"(*volatile call_{name})({ecall.parameters})"
        return f"{code}static {ecall.result} {pointer} = {wrapper.name};\n"
    return f"{code}#define call_{name}({arguments}) {call}\n"

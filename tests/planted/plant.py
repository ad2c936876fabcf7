"""One piece of a generated program, and what is true of its source.

A shape fills in a plant. In its C, `$name` is a name of the plant's own; in the app, `$name(...)`
calls that ECall, through whatever wrappers the seed chose. The driver calls `void $run(int n)`
many times, with n from 1 to 12. `// @mark` names a line. These words become noise:

    HELPER    before a function: inlined by force, never, or as the compiler likes
    UNROLL    before a loop: unrolled in part or in full, or not
    WORK;     a little untrusted work, or none
    MAYBE;    a call of `$note` that is made at random, or nothing; see `Plant.notes`

prelude.h has what else the app can use. The enclave has `mix(x)`, a hash; `sink(x)`, an effect;
and `long_work(x)`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from textwrap import dedent

from planted.noise import INLINING, UNROLLING, WORK, Signature, wrapped


@dataclass(frozen=True)
class Truth:
    kind: str
    mark: str
    calls: frozenset[str]
    facts: Mapping[str, object]  # the formula, or keys of a pattern's details
    required: bool


class Plant:
    def __init__(self, shape: str, prefix: str, random: Random) -> None:
        self.shape, self.prefix, self.random = shape, prefix, random
        self.threads = random.choice([1, 1, 2, 3])  # set it to 1 if the enclave keeps state
        self.notes = random.random() < 0.4  # whether MAYBE makes a call
        self.trusted: list[str] = []
        self.untrusted: list[str] = []
        self.enclave_code: list[str] = []
        self.app_code: list[str] = []
        self.truths: list[Truth] = []
        self.long_calls: set[str] = set()
        self._ecalls: set[str] = set()

    def named(self, text: str) -> str:
        return text.replace("$", self.prefix)

    def state(self, code: str) -> None:
        """Variables of the enclave. One thread then runs the plant, so the seed decides all."""
        self.threads = 1
        self.enclave_code.append(self.named(code))

    def ecall(self, declaration: str, body: str, *, is_long=False) -> None:
        signature = Signature.of(self.named(declaration))
        self._ecalls.add(signature.name)
        self.long_calls |= {signature.name} if is_long else set()
        self.trusted.append(f"public {self.named(declaration)};")
        self.enclave_code.append(signature.define(self.named(body)))
        self.app_code.append(wrapped(signature, self.random))

    def ocall(self, declaration: str, body: str = "") -> None:
        self.untrusted.append(f"{self.named(declaration)};")
        self.app_code.append(Signature.of(self.named(declaration)).define(self.named(body)))

    def actions(self, names: str) -> None:
        """ECalls that take a number and return nothing."""
        for name in names.split():
            self.ecall(f"void ${name}(int key)", "sink(key);")

    def getters(self, names: str, result: str = "mix(key)") -> None:
        for name in names.split():
            self.ecall(f"int ${name}(int key)", f"return {result};")

    def app(self, code: str) -> None:
        if "MAYBE" in code and self.notes:
            self.actions("note")
        words = {
            "HELPER": INLINING,
            "UNROLL": UNROLLING,
            "WORK;": WORK,
            "MAYBE;": ["if (below(3) == 0) { $note(fresh()); }" * self.notes],
        }
        code = re.sub("|".join(words), lambda word: self.random.choice(words[word[0]]), code)
        code = self.named(dedent(code).replace("// @", "// @$"))
        self.app_code.append(
            re.sub(r"@?\w+", lambda name: "call_" * (name[0] in self._ecalls) + name[0], code)
        )

    def expect(self, kind: str, mark: str, calls: str, **facts: object) -> None:
        """A pattern that must be found, at the marked line and in the function around it.

        The facts are `formula` and keys of the pattern's details. A set lists equal spellings.
        """
        self._add(kind, mark, calls, facts, required=True)

    def allow(self, kind: str, mark: str, calls: str) -> None:
        """A pattern that is true of the source, but only as a part of what was planted."""
        self._add(kind, mark, calls, {}, required=False)

    def _add(self, kind, mark, calls, facts, required):
        names = frozenset(self.prefix + name for name in calls.split())
        self.truths.append(Truth(kind, self.prefix + mark, names, facts, required))

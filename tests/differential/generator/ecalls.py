"""ECalls: random ones over the enclave's state, and those that a feature writes out."""

import re
from dataclasses import dataclass, field

from differential.generator import parameters
from differential.generator.parameters import Parameter, name_in
from differential.generator.state import FLOATS, INTEGERS
from differential.generator.text import function


@dataclass
class Ecall:
    """A random ECall mixes its arguments and the places that it reads into `uint64_t value`. Then
    come the `checks`, which features add to, and the `actions`: its writes and its `return`."""

    name: str
    result: str
    parameters: list[Parameter]
    places: list[str] | None = None  # None if the actions are the whole body
    role: str = ""  # of a random one
    checks: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    hints: dict = field(default_factory=dict)  # must be true: clear it when in doubt
    enclave_id: str = "eid"

    @property
    def declarations(self):
        return [each for parameter in self.parameters for each in parameter.declarations]

    @property
    def give_up(self):
        """A statement that returns an error."""
        return "return;" if self.result == "void" else f"return ({self.result})-1;"

    def edl(self):
        listed = ", ".join(parameter.edl for parameter in self.parameters if parameter.edl)
        return f"public {self.result} {self.name}({listed or 'void'});"

    def definition(self):
        opening = []
        if self.places is not None:
            seen = [parameter.seen for parameter in self.parameters if parameter.seen]
            opening = [f"uint64_t value = {len(self.name)};"]
            opening += [f"value = mix(value, {each});" for each in seen + self.places]
        stores = [parameter.store for parameter in self.parameters if parameter.store]
        signature = f"{self.result} {self.name}({', '.join(self.declarations) or 'void'})"
        return function(signature, opening + self.checks + stores + self.actions)


def written_ecall(declaration, body):
    """From a line of EDL. Whoever calls it gives each pointer argument by name."""
    result, name, listed = re.fullmatch(r"(.+) (\w+)\((.*)\)", declaration).groups()
    each_edl = [] if listed == "void" else re.split(r", (?![^[]*\])", listed)
    taken = [Parameter(name_in(edl), edl) for edl in each_edl]
    return Ecall(name, result, taken, actions=[body])


def random_ecall(random, name, role, states, *, result=None, only_key=False, has_buffers=True):
    """A "getter" only reads, a "setter" writes and has nothing to tell, an "updater" does both.

    With `only_key`, its one parameter is the integer `key`.
    """
    read = [] if role == "setter" else random.sample(states, random.randint(1, min(2, len(states))))
    written = [] if role == "getter" else [random.choice(states)]
    taken = _parameters(random, role, read + written, only_key, has_buffers)
    ecall = Ecall(name, "void", taken, [random.choice(state.places) for state in read], role)
    ecall.hints = {"reads": [s.hint for s in read], "writes": [s.hint for s in written]}
    for state in written:
        operator = random.choice(["=", "=", "+=", "^="])
        ecall.actions.append(f"{random.choice(state.places)} {operator} value;")
        if operator != "=":
            ecall.hints["reads"].append(state.hint)
        elif role == "setter" and random.random() < 0.5:
            ecall.hints["idempotent"] = True

    has_output = any(parameter.store for parameter in taken)
    if role == "setter":
        if result or random.random() < 0.35:
            ecall.result, ecall.hints["returns"] = result or "int", 0
            ecall.actions.append("return 0;")
    elif result or not has_output or random.random() < 0.6:
        ecall.result = result or random.choice(INTEGERS + FLOATS)
        ecall.actions.append(f"return {_returned(random, ecall.result)};")
    return ecall


def _parameters(random, role, states, only_key, has_buffers):
    taken = []
    if any(state.has_exact_key for state in states):
        taken.append(parameters.integer("key", "uint8_t"))
    elif only_key or any(state.has_key for state in states) or random.random() < 0.5:
        taken.append(parameters.integer("key", random.choice(INTEGERS)))
    if only_key:
        return taken
    count = random.choice([0, 0, 0, 1] if role == "getter" else [0, 1, 1, 2])
    kinds = parameters.NUMBERS + parameters.INPUT_BUFFERS if has_buffers else parameters.NUMBERS
    taken += [make(random) for make in random.sample(kinds, count)]
    if role != "setter" and random.random() < (0.5 if has_buffers else 0.1):
        taken.append(random.choice(parameters.OUTPUT_BUFFERS)(random))
    return taken


def _returned(random, result):
    if result in FLOATS:
        return "(int)(value % 800) / 4.0 - 100"
    return random.choice(["value", "value", "value % 2", "value % 5", "(int)(value % 9) - 3"])

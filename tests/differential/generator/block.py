"""A block of host code, and the integers that are in scope there.

Every host function mixes all that it learns from the enclave into its `uint64_t sum`, which is
printed in the end. So one wrong answer anywhere changes the output.
"""

from contextlib import contextmanager

from differential.generator.calls import call_statements
from differential.generator.state import FLOATS, SIGNED
from differential.generator.text import code, function, indented

# In each, `continue` still moves on. Each is (before the loop, its head, its tail).
_LOOPS = [
    *[("", "for ($type $i = 0; $i < ($type)$count; $i++) {", "}")] * 8,
    ("", "for ($type $i = $count; $i > 0; $i--) {", "}"),
    ("", "for ($type $i = 1; $i <= 2 * ($type)$count; $i += 2) {", "}"),
    ("$type $i = 0;", "while ($i++ < ($type)$count) {", "}"),
    ("$type $i = 0;", "do {", "} while (++$i < ($type)$count);"),
]


class Block:
    def __init__(self, part, index="input_rounds"):
        self.part, self.program, self.random = part, part.program, part.random
        self.lines = []
        self.index = index  # the variable of the innermost loop
        self.results = {}  # the integer results in scope, with their types
        self.in_loop = False  # whether `break` may stand here
        self.key_mask = None  # a small one makes the same questions come again
        self.may_print = not part.is_isolated

    def add(self, text, **values):
        self.lines.append(code(text, **values))

    def value(self):
        """Some integer. Its type is any, so only bit operations on it are sure to be defined."""
        index, random = self.index, self.random
        choices = [index, index, f"({index} * 3 + 1)", f"({index} / 4)"]
        choices += [str(random.randrange(100)), "input_salt"]
        if not self.part.is_isolated:
            choices += [f"keys[{index} % KEY_COUNT]"] * 2
        if self.results and random.random() < 0.25:
            result = random.choice(list(self.results))
            choices = [result, f"({result} ^ {index})", f"((uint64_t){result} + 1)"]
        chosen = random.choice(choices)
        return f"({chosen} & {self.key_mask})" if self.key_mask else chosen

    def condition(self):
        """A test of the latest result, or of the host's own data."""
        if not self.results or self.random.random() < 0.3:
            return (
                f"{self.index} % {self.random.randint(2, 4)} {self.random.choice(['==', '!='])} 1"
            )
        result, result_type = list(self.results.items())[-1]
        tests = [f"{result} != 0", f"{result} > 2", f"{result} & 1", f"!({result} & 6)"]
        if result_type in SIGNED:
            tests += [f"{result} >= 0", f"{result} < -1"]
        return self.random.choice(tests)

    def call(self, ecall, *, enclave_id=None, **given):
        """Makes the call with the `given` arguments and any others. Returns the result's name."""
        self.part.called.add(ecall.name)
        arguments, outcomes = [], []
        for parameter in ecall.parameters:
            value = given.get(parameter.name) or self.value()
            names = {"value": value, "local": self.program.fresh(parameter.name)}
            if parameter.prepare:
                self.add(parameter.prepare, **names)
            if parameter.edl:
                arguments.append(code(parameter.argument, **names))
            if parameter.outcome:
                outcomes.append(code(parameter.outcome, **names))
        result = None if ecall.result == "void" else self.program.fresh("result")
        self.lines += call_statements(
            self.part, ecall, result, arguments, enclave_id, may_print=self.may_print
        )
        if ecall.result in FLOATS:
            outcomes.append(f"(int64_t)({result} * 4)")
        elif result:
            outcomes.append(result)
            self.results[result] = ecall.result
        self.lines += [f"sum = mix(sum, {outcome});" for outcome in outcomes]
        return result

    def pause(self):
        """A place between two calls, where an interlude may go."""
        if self.part.interludes and self.random.random() < 0.4:
            self.part.interludes.pop()(self)

    def write_interludes(self):
        while self.part.interludes:
            self.part.interludes.pop()(self)

    @contextmanager
    def nested(self, head, tail="}"):
        inner = Block(self.part, self.index)
        inner.results, inner.in_loop = dict(self.results), self.in_loop
        inner.key_mask, inner.may_print = self.key_mask, self.may_print
        yield inner
        self.lines += [head, indented(inner.lines), tail]

    def branch(self, condition=None):
        return self.nested(f"if ({condition or self.condition()}) {{")

    def every(self, rounds):
        return self.branch(f"{self.index} % {rounds} == {self.random.randrange(rounds)}")

    @contextmanager
    def loop(self, count="rounds"):
        """The scene's main loop, unless it has another `count`. It takes the interludes."""
        names = {"i": self.program.fresh("i"), "count": count}
        names["type"] = self.random.choice(["int", "int", "unsigned", "size_t", "long"])
        before, head, tail = (code(each, **names) for each in self.random.choice(_LOOPS))
        if before:
            self.lines.append(before)
        with self.nested(head, tail) as inner:
            inner.index, inner.in_loop = names["i"], True
            yield inner
            if count == "rounds":
                inner.write_interludes()

    @contextmanager
    def perhaps_in_function(self):
        """This block, or the body of a new function that it calls with its loop's variable."""
        if self.random.random() < 0.65:
            yield self
            return
        inner = Block(self.part, "turn")
        inner.key_mask, inner.may_print = self.key_mask, self.may_print
        yield inner
        name = self.program.fresh("step")
        body = ["uint64_t sum = turn;", *inner.lines, "return sum;"]
        self.part.host_code.append(function(f"static uint64_t {name}(int turn)", body))
        self.lines.append(f"sum = mix(sum, {name}({self.index}));")

"""A part of a program: one scene with its own state, ECalls and twists.

Its entry function runs `before`, the scene, and `after`. It may run many times and in any context,
so it sets up what it needs and leaves no thread behind.
"""

import re
from random import Random

from differential.generator.block import Block
from differential.generator.parameters import integer
from differential.generator.text import code, function


class Part:
    def __init__(self, program, name, *, is_isolated=False):
        """An isolated part prints nothing and shares no variable, so any thread may run it."""
        self.program, self.name, self.is_isolated = program, name, is_isolated
        self.enclave = program.enclave
        self.random = Random(f"{program.seed} part {name}")
        self.states = [
            self.enclave.add_state(self.random) for _ in range(self.random.randint(1, 2))
        ]
        if not is_isolated and self.random.random() < 0.5:
            self.states.append(self.enclave.states[0])  # the common ECalls use it too
        # A buffer that a loop fills keeps its calls out of a bundle, so many parts have none.
        self.has_buffers = self.random.random() < 0.5
        self.ecall_twists = []
        self.interludes = []  # those that are still to be written
        self.called = set()  # the names of the ECalls that it makes
        self.threads = 1  # how many may be in the enclave at once
        self.host_code = []
        self.before, self.after = Block(self), Block(self)
        self._done = set()
        program.parts.append(self)

    def ecall(self, role, **options):
        """A getter, setter or updater: a new one with this part's twists, or a common one."""
        may_share = not (options or self.is_isolated or self.ecall_twists)
        if may_share and self.random.random() < 0.25:
            return self.enclave.common[role]
        made = self.plain_ecall(role, **options)
        for twist in self.ecall_twists:
            if self.first_time(twist) or self.random.random() < 0.6:
                twist(self, made)
        return made

    def plain_ecall(self, role, **options):
        options["has_buffers"] = self.has_buffers
        return self.enclave.add_random(self.random, role, self.states, **options)

    def ocall(self, declaration, body, attributes="", **values):
        self.enclave.ocalls.append(f"{declaration} {attributes}".strip() + ";")
        in_c = re.sub(r"\[.*?\] ", "", declaration)
        self.host_code.append(function(in_c, [code(body, **values)]))

    def host(self, text, **values):
        self.host_code.append(code(text, **values))

    def first_time(self, key):
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def rarely(self, ecall, name, *, one_in=3, ends_program=False):
        """A condition for a random ECall's checks, which only the switch `name` lets come true."""
        switch = self.program.switch(name, ends_program=ends_program)
        if self.random.random() < 0.5:
            ecall.parameters.append(integer(name, "int", argument=switch))
            return f"{name} && value % {one_in} == 0"
        if self.first_time(f"{name} mode"):
            self.enclave.declarations.append(f"static int {name}_mode;")
            setter = self.enclave.add_written(
                "void set_$name(int on)", "${name}_mode = on;", name=name
            )
            self.before.call(setter, on=switch)
        if ecall.hints:
            ecall.hints["reads"].append(f"{name}_mode")
        return f"{name}_mode && value % {one_in} == 0"

    def write_scene(self, scene):
        """Returns the name of a function `uint64_t NAME(int rounds)`."""
        block = Block(self, index="rounds")
        scene(block)
        block.write_interludes()
        name = self.program.fresh(scene.__name__)
        body = ["uint64_t sum = rounds;", *block.lines, "return sum;"]
        self.host_code.append(function(f"static uint64_t {name}(int rounds)", body))
        return name

    def write_entry(self, scene):
        name = self.write_scene(scene)
        runs = []
        for extra in range(self.random.randint(1, 3)):
            runs.append(f"sum = mix(sum, {name}((int)input_rounds + {3 * extra}));")
            if not self.is_isolated:
                runs.append(f'show("{self.name}", sum);')
        body = ["uint64_t sum = 0;", *self.before.lines, *runs, *self.after.lines, "return sum;"]
        self.host_code.append(function(f"uint64_t run_{self.name}(void)", body))

    @property
    def run(self):
        """The call of its entry function."""
        return f"run_{self.name}()"

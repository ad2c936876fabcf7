"""One enclave: its state and calls, and the EDL, C and hints that follow from them."""

import json

from differential.generator import cxx_state, state
from differential.generator.ecalls import random_ecall, written_ecall
from differential.generator.text import code, indented, paragraphs

_INCLUDES = ["<errno.h>", "<stdlib.h>", "<string.h>", '"sgx_spinlock.h"']
_PREFIXES = {"getter": "get", "setter": "set", "updater": "update"}


class Enclave:
    def __init__(self, name, id_variable, fresh):
        self.name, self.id_variable, self._fresh = name, id_variable, fresh
        self.states = []
        self.shapes = state.SHAPES
        self.ecalls = []
        self.common = {}  # by role: ECalls without a twist, which any part may call
        self.ocalls = []  # lines of EDL
        self.declarations = []  # C that stands before the ECalls
        self.handle_hints = ""

    def add_state(self, random, shape=None):
        shape = shape or random.choice(self.shapes)
        made = shape(self._fresh(shape.__name__), random.choice(state.INTEGERS))
        self.states.append(made)
        return made

    def add_random(self, random, role, states, **options):
        name = self._fresh(_PREFIXES[role])
        return self._add(random_ecall(random, name, role, states, **options))

    def add_written(self, declaration, body, **values):
        return self._add(written_ecall(code(declaration, **values), code(body, **values)))

    def add_common(self, random):
        states = [self.add_state(random) for _ in range(2)]
        self.common = {role: self.add_random(random, role, states) for role in _PREFIXES}

    def add_checksum(self):
        """An ECall that reads every place, so that no lost write goes unseen."""
        places = [place for each in self.states for place in each.places]
        return self.add_written(
            "uint64_t ${name}_checksum(void)",
            """
            uint64_t value = 0;
            for (int key = 0; key < 256; key++) {
            $reads
            }
            return value;
            """,
            name=self.name,
            reads=indented(f"value = mix(value, {place});" for place in places),
        )

    def _add(self, ecall):
        ecall.enclave_id = self.id_variable
        self.ecalls.append(ecall)
        return ecall

    def edl(self):
        sections = ['include "shared.h"']
        sections += ["trusted {", indented(ecall.edl() for ecall in self.ecalls), "};"]
        if self.ocalls:
            sections += ["untrusted {", indented(dict.fromkeys(self.ocalls)), "};"]
        return f"enclave {{\n{indented(sections)}\n}};\n"

    def source(self):
        includes = "\n".join(f"#include {each}" for each in [*_INCLUDES, f'"{self.name}_t.h"'])
        variables = "\n".join(each.declaration for each in self.states)
        definitions = [ecall.definition() for ecall in self.ecalls]
        return paragraphs([includes, variables, *self.declarations, *definitions])

    def cxx_source(self):
        """Returns the C++ file that holds some of its state, or "" if it needs none."""
        objects = [each.cxx_code for each in self.states if each.cxx_code]
        includes = "\n".join(f"#include {each}" for each in cxx_state.HEADERS)
        return paragraphs([includes, *objects]) if objects else ""

    def hints(self):
        tables = [self.handle_hints]
        for ecall in self.ecalls:
            if ecall.hints:
                lines = [f"{key} = {json.dumps(value)}" for key, value in ecall.hints.items()]
                tables.append("\n".join([f"[calls.{ecall.name}]", *lines]))
            if roles := [f"{each.name} = {each.role}" for each in ecall.parameters if each.role]:
                tables.append("\n".join([f"[calls.{ecall.name}.pointers]", *roles]))
        return paragraphs(tables)

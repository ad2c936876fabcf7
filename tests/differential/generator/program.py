"""A program while it is being generated: all that its features have said so far."""

from collections import Counter
from random import Random

from differential.generator import inputs
from differential.generator.enclave import Enclave


class Program:
    def __init__(self, seed):
        self.seed = seed
        self.random = Random(f"{seed} program")
        self._names = Counter()
        self.enclave = Enclave("store", "eid", self.fresh)
        self.enclave.add_common(self.random)
        self.second_enclave = None
        self.switches = {}
        self.features = []  # the names of those that took effect

        self.parts = []  # the first holds what `main` itself needs
        self.main = None  # its Block
        self.globals = []  # declarations without a value, which every host file sees
        self.start = []  # statements of `main`, before it creates the enclave
        self.finish = []  # statements of `main`, before its ending
        self.wrappers = {}  # by ECall name
        self.extra_files = {}  # host files that a feature writes whole
        self.early_headers = []  # those of them that come before the enclaves' headers
        self.builds_without_sgx = []  # those of them that also compile with no flags

        self.uses_wrappers = False
        self.has_several_files = False
        self.is_cxx = False
        self.has_hints = False
        self.line_end = "\n"
        self.library = None  # a Library, if the wrappers are in one
        self.defines = []
        self.optimisation = "-O1"
        self.heap_mib = 8
        self.has_spare_tcs = True
        self.revision = None  # (old, new): an edit to the enclave, made after the plan

    def fresh(self, stem):
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    def switch(self, name, *, ends_program=False, may_be_traced=True):
        """A host variable that is nearly always 0 on the traced input, and 1 on some others."""
        may_be_traced = may_be_traced and not ends_program
        self.switches[name] = inputs.Switch(name, ends_program, may_be_traced)
        return inputs.variable(name)

    @property
    def enclaves(self):
        return [each for each in (self.enclave, self.second_enclave) if each]

    @property
    def tcs_count(self):
        """The parts run one after another, so the busiest decides."""
        return max(part.threads for part in self.parts) if not self.has_spare_tcs else 16

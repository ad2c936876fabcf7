"""Looks for a volatile or atomic access to memory whose address the enclave might know."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from callfold.suggest.source.host.ir_lines import FunctionText, IrLine, is_users, place_of
from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.tree import SourceTree

_MAY_SYNCHRONISE = re.compile(
    r" (?:volatile|atomic|atomicrmw|cmpxchg|fence|asm) |"
    r"@__(?:atomic|sync)_|_spin_|@llvm\.x86|i1 true\)"
)
_SPIN_LOCK = re.compile(r"(pthread|sgx)_spin_\w+")  # An enclave can take part in one.
_SYNCHRONISING_CALL = re.compile(
    rf"__(atomic|sync)_\w+|llvm\.x86\..*(fence|pause|mwait).*|{_SPIN_LOCK.pattern}"
)
_MEMBER_OF_ATOMIC = re.compile(r"_ZNV?K?St(6atomicI|13__atomic_baseI|11atomic_flag)\w+")
# The atomics in these guard only the library's own counts and flags.
_INTERNAL = re.compile(
    r"_ZN?K?(St|9__gnu_cxx)L?\d+(_Sp_counted|__shared_count|__weak_count|__exchange_and_add"
    r"|__atomic_add|__is_single_threaded|locale|__cxx1112basic_string)\w*|_ZNK?Ss\w+"
)
_INSTRUCTIONS = ("atomicrmw", "cmpxchg", "fence")
_READS_REGISTERS = re.compile(r"\s*(cpuid|rdtscp?|bswap[lq]? \S+)\s*")


class WatchedMemory:
    def __init__(self, modules: Sequence[IrModule], tree: SourceTree) -> None:
        self._modules, self._tree = modules, tree
        self._text = cache(FunctionText)

    def reason(self) -> str:
        return next((why for module in self._modules for why in self._reasons(module)), "")

    def _reasons(self, module: IrModule) -> Iterator[str]:
        functions = [each for each in module.entities.values() if each.body]
        own = [each for each in functions if is_users(each, self._tree)]
        synchronising = self._synchronising(set(functions) - set(own))
        what = "it has a volatile or atomic access to memory that the enclave may know"
        for function in own:
            text = self._text(function)
            for line in text.lines:
                is_access = _synchronises(line) or line.callee in synchronising
                is_handed_on = any(unquoted(value) in synchronising for value in line.values)
                if is_handed_on or (is_access and not self._is_private(_accessed(line), line)):
                    yield f"{line.place(self._tree)}: {what}"
        # A virtual function of a library's template is named only by a table.
        for variable in (each for each in module.entities.values() if each.kind != "function"):
            if any(unquoted(each.name) in synchronising for each in variable.mentions()):
                yield f"{place_of(variable, self._tree)}: {what}"

    def _synchronising(self, of_libraries: set[Entity]) -> set[str]:
        """Returns the names of the functions in libraries' headers that lead to such an access."""
        left = {each for each in of_libraries if not _INTERNAL.fullmatch(unquoted(each.name))}
        found = {
            each
            for each in left
            if each.body and _MAY_SYNCHRONISE.search(each.module.text[each.body])
            if any(map(_synchronises, self._text(each).lines))
        }
        named = {each: set(each.mentions()) for each in left} if found else {}
        while callers := {each for each in named.keys() - found if named[each] & found}:
            found |= callers
        return {unquoted(each.name) for each in found}

    def _is_private(self, address: str, line: IrLine) -> bool:
        """Whether the address is that of a variable, and is used only to load and to store."""
        text, module = self._text(line.function), line.function.module
        root = text.root(address)
        if root in text.locals:
            return _stays_inside(root, text)
        if root not in module.entities:
            return False
        found = filter(None, (each.entities.get(root) for each in self._modules))
        exported = [each for each in found if not each.is_private]
        namesakes = [module.entities[root]] if module.entities[root].is_private else exported
        if not any(each.is_defined and each.kind != "alias" for each in namesakes):
            return False
        return all(
            bool(user.body) and _stays_inside(root, self._text(user))
            for each in namesakes
            for user in each.module.entities.values()
            if root in (each.module.text[user.body] if user.body else user.after)
            if each in user.mentions()
        )


def _synchronises(line: IrLine) -> bool:
    if line.assembly:
        return not _READS_REGISTERS.fullmatch(line.assembly[0]) or "memory" in line.assembly[1]
    if line.opcode in ("load", "store"):
        is_guard = line.address.startswith("@_ZGV")  # It guards a static local's initialisation.
        return line.text.startswith(("volatile ", "atomic ")) and not is_guard
    if line.callee.startswith("llvm.mem"):
        return "true" in line.arguments[-1].split()  # The last argument says that it is volatile.
    return line.opcode in _INSTRUCTIONS or bool(_SYNCHRONISING_CALL.fullmatch(line.callee))


def _accessed(line: IrLine) -> str:
    is_of_first = _MEMBER_OF_ATOMIC.fullmatch(line.callee) or _SPIN_LOCK.fullmatch(line.callee)
    return line.value_of(0) if is_of_first else line.address


def _stays_inside(root: str, text: FunctionText) -> bool:
    return all(pointers == [_accessed(line)] for line, pointers in text.uses(root))

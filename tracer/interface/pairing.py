"""Decides which EDL describes the calls between a program and an enclave, and names the calls.

This happens before their first call is recorded. An EDL is accepted if nothing in the files
contradicts it and a symbol names one of its ECalls. Without such a symbol, it is accepted for now
if no other EDL fits too; `why_edl_is_rejected` checks it again when the recording ends.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from callfold.edl import Layout
from callfold.edl.model import ENTRY_ECALL
from callfold.paths import file_digest
from callfold.tracer.elf.binary import Binary, mentions
from callfold.tracer.interface import edl_fit
from callfold.tracer.interface.bridges import ecall_names, ocall_names, ocall_tables
from callfold.tracer.interface.proxy_names import proxy_names
from callfold.tracer.process.held_files import HeldFiles
from callfold.tracer.record_options import RecordOptions


@dataclass(frozen=True)
class Pairing:
    """What is known of the calls between one OCall table of a program and one enclave file."""

    interface: int = 0  # the EDL that fits, counted from 1; 0 for none
    names: dict[tuple[str, int], str] = field(default_factory=dict)  # by kind and id
    digest: str = ""  # the digest of the enclave's file
    problem: str = ""  # why no EDL fits
    # This is set if the EDL was accepted only by its number of OCalls. It is the pairing to use if
    # that EDL is rejected later.
    fallback: "Pairing | None" = None
    enclave: str = ""  # the path of the enclave's file
    table: tuple[str, int] = ("", 0)  # the module that has the OCall table, and its address there

    def name(self, kind: str, number: int) -> str:
        return self.names.get((kind, number), f"{kind}_{number}")

    @property
    def runtime_ecall(self) -> int | None:
        """The id of the HotCall runtime's ECall, or None if the enclave is not known to have
        one."""
        return next((key[1] for key, name in self.names.items() if name == ENTRY_ECALL), None)


class Pairer:
    """Makes the `Pairing` for a program and an enclave. It caches what it reads by path."""

    def __init__(
        self, options: RecordOptions, files: HeldFiles, note: Callable[[str], None]
    ) -> None:
        self._options = options
        self._files = files
        self._note = cache(note)
        self._proxy_names = cache(_proxy_names)
        self._mismatch = cache(edl_fit.mismatch)

    def pair(self, program: str, table: int, n_ocalls: int | None, enclave: str) -> Pairing:
        """Returns the pairing for the OCall table at the link-time address `table` in `program`.
        Either path is empty if it is not known."""
        program = self._files.locate(program)
        ecalls = dict(self._proxy_names(program, table))
        ecalls |= {n: names[0] for n, names in enumerate(ecall_names(enclave)) if names}
        names = {("ecall", n): name for n, name in ecalls.items()}
        names |= {("ocall", n): name for n, name in ocall_names(program, table).items()}
        digest = file_digest(Path(enclave))
        without_edl = Pairing(0, names, digest, enclave=enclave, table=(program, table))

        problems = []
        by_count: dict[str, Pairing] = {}
        for number, (edl, layout, _) in enumerate(self._options.descriptions, 1):
            problem = self._mismatch(layout, program, table if program else None, enclave)
            if problem := problem or _count_mismatch(layout, n_ocalls if table else None):
                problems.append(f"{edl}: {problem}")
            elif _names_an_ecall(ecalls, layout):
                return _with_edl(without_edl, number, layout)
            elif owner := next(self._owners(layout), None):
                problems.append(f"{edl}: its proxies are in {owner}, and these calls use others")
            else:
                by_count.setdefault(layout.digest, _with_edl(without_edl, number, layout))
        if len(by_count) == 1:
            return replace(by_count.popitem()[1], fallback=without_edl)
        if by_count:
            problems.append("it has no symbols, and several EDLs have its number of OCalls")
        if problems:
            self._note(no_edl_note(enclave, "; ".join(problems)))
        return replace(without_edl, problem="; ".join(problems))

    def _owners(self, layout: Layout) -> Iterator[str]:
        """Yields the modules whose symbols show that they have this EDL's proxies."""
        for path in self._files.paths:
            module = self._files.locate(path)
            binary = Binary.open(module) if mentions(module, b"ocall_table_") else None
            for table in ocall_tables(binary) if binary else ():
                is_named = _names_an_ecall(self._proxy_names(module, table), layout)
                if is_named and not self._mismatch(layout, module, table, ""):
                    yield path


def why_edl_is_rejected(pairing: Pairing, all_pairings: Collection[Pairing]) -> str | None:
    """Returns why an EDL that fits only by its number of OCalls is not this enclave's after all, or
    None if the pairing stands."""
    if not pairing.fallback:
        return None
    alike = [other for other in all_pairings if other.interface == pairing.interface]
    named = [other for other in alike if not other.fallback]
    if any(_is_same_enclave(pairing, other) for other in named):
        return None
    if named:
        return f"symbols show that the EDL is that of {named[0].enclave or 'another enclave'}"
    if not all(_is_same_enclave(pairing, other) for other in alike):
        return "several stripped enclaves fit the EDL equally: keep the symbols of its own"
    return None


def no_edl_note(enclave: str, why: str) -> str:
    return f"no EDL describes {enclave or 'the enclave'}, so its arguments are not recorded ({why})"


def _is_same_enclave(one: Pairing, other: Pairing) -> bool:
    return one.digest == other.digest if one.digest and other.digest else one.table == other.table


def _names_an_ecall(found: Mapping[int, str], layout: Layout) -> bool:
    own = ((n, call.name) for n, call in enumerate(layout.ecalls) if call.name != ENTRY_ECALL)
    return any(found.get(number) == name for number, name in own)


def _with_edl(without_edl: Pairing, interface: int, layout: Layout) -> Pairing:
    names = without_edl.names | {("ecall", n): call.name for n, call in enumerate(layout.ecalls)}
    names |= {("ocall", n): call.name for n, call in enumerate(layout.ocalls)}
    return replace(without_edl, interface=interface, names=names)


def _proxy_names(program: str, table: int) -> dict[int, str]:
    binary = Binary.open(program)
    return proxy_names(binary, table) if binary else {}


def _count_mismatch(layout: Layout, n_ocalls: int | None) -> str | None:
    if n_ocalls in (None, len(layout.ocalls)):
        return None
    return f"the EDL has {len(layout.ocalls)} OCalls, but the program has {n_ocalls}"

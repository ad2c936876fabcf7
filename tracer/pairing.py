"""Works out what passes between a program and an enclave, before their first call is recorded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from callfold.edl import Layout
from callfold.edl.model import ENTRY_ECALL
from callfold.paths import file_digest
from callfold.tracer import fit
from callfold.tracer.binary import Binary
from callfold.tracer.bridges import ecall_names, ocall_names
from callfold.tracer.files import Files
from callfold.tracer.options import Options
from callfold.tracer.proxy_names import proxy_names


@dataclass(frozen=True)
class Verdict:
    interface: int = 0  # the EDL that fits, counted from 1
    names: dict[tuple[str, int], str] = field(default_factory=dict)  # by kind and id
    digest: str = ""  # of the enclave's file
    has_symbols: bool = False  # which name some ECall
    problem: str = ""  # why no EDL fits

    def name(self, kind: str, number: int) -> str:
        return self.names.get((kind, number), f"{kind}_{number}")

    @property
    def runtime_ecall(self) -> int | None:
        return next((key[1] for key, name in self.names.items() if name == ENTRY_ECALL), None)


class Judge:
    def __init__(self, options: Options, files: Files, note: Callable[[str], None]) -> None:
        self._options = options
        self._files = files
        self._note = cache(note)
        self._proxy_names = cache(_proxy_names)
        self._mismatch = cache(fit.mismatch)

    def verdict(self, program: str, table: int, n_ocalls: int | None, enclave: str) -> Verdict:
        """`table` is the address in `program` of the OCall table. A path is empty if unknown."""
        program = self._files.locate(program)
        ecalls = dict(self._proxy_names(program, table))
        ecalls |= {n: names[0] for n, names in enumerate(ecall_names(enclave)) if names}
        ocalls = ocall_names(program, table)

        problems, interface, has_symbols = [], 0, bool(ecalls)
        for number, (edl, layout, _) in enumerate(self._options.descriptions, 1):
            problem = self._mismatch(layout, program, table if program else None, enclave)
            if problem := problem or _count_mismatch(layout, n_ocalls if table else None):
                problems.append(f"{edl}: {problem}")
                continue
            interface = number
            ecalls |= {index: call.name for index, call in enumerate(layout.ecalls)}
            ocalls |= {index: call.name for index, call in enumerate(layout.ocalls)}
            break
        if problems and not interface:
            self._note(
                f"no EDL describes {enclave or 'the enclave'}, so its arguments are not recorded "
                f"({'; '.join(problems)})"
            )
        names = {("ecall", n): name for n, name in ecalls.items()}
        names |= {("ocall", n): name for n, name in ocalls.items()}
        return Verdict(
            interface, names, file_digest(Path(enclave)), has_symbols, "; ".join(problems)
        )


def _proxy_names(program: str, table: int) -> dict[int, str]:
    binary = Binary.open(program)
    return proxy_names(binary, table) if binary else {}


def _count_mismatch(layout: Layout, n_ocalls: int | None) -> str | None:
    if n_ocalls in (None, len(layout.ocalls)):
        return None
    return f"the EDL has {len(layout.ocalls)} OCalls, but the program has {n_ocalls}"

"""What a build asks for, and what it needs from a backend."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold import edl, hotcall
from callfold.edl import Interface

_SOURCE_SUFFIXES = (".c", ".h", ".edl", ".ld")


@dataclass(frozen=True)
class EnclaveSpec:
    edl: Path
    sources: Sequence[Path]
    include_dirs: Sequence[Path] = ()
    cflags: Sequence[str] = ()
    threads: int = 16
    heap_bytes: int = 64 << 20
    stack_bytes: int = 256 << 10
    excluded: Sequence[str] = ()  # public ECalls that the runtime must not make


class Backend(ABC):
    name: str
    include_dirs: list[Path]  # where its headers and EDL files lie
    app_ldflags: list[str]
    on_hardware = False
    tuning = ""  # whatever changes its costs at run time

    @property
    def fingerprint(self) -> str:
        """Changes whenever the same sources would build differently: a key for caches."""
        digest = hashlib.sha256(repr((self.name, self.app_ldflags)).encode())
        for path in _build_inputs():
            digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    @abstractmethod
    def generate(self, interface: Interface, search_path: Sequence[Path], folder: Path) -> None:
        """Write `<name>_t.[ch]` and `<name>_u.[ch]` into `folder`."""

    @abstractmethod
    def enclave_cflags(self, source: Path) -> list[str]: ...

    @abstractmethod
    def link(self, objects: Sequence[Path], spec: EnclaveSpec, folder: Path, target: Path) -> None:
        """Link and sign the enclave, with `folder` for what is made on the way."""


def _build_inputs() -> Iterable[Path]:
    here, edl_root = Path(__file__).parent, Path(edl.__file__).parent
    yield from sorted(set(here.glob("*.py")) - {here / "calibration.py"})
    yield edl_root / "header.py"
    yield from (hotcall.ROOT / name for name in ("glue.py", "gating.py", "thunks.py"))
    parts = ("include", "common", "gate", "trusted", "untrusted")
    for folder in (here / "sim", edl_root / "abi", *(hotcall.ROOT / part for part in parts)):
        yield from sorted(path for path in folder.rglob("*") if path.suffix in _SOURCE_SUFFIXES)

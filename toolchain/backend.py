"""The description of an enclave to build, and the interface that both backends implement."""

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
    include_dirs: list[Path]  # the folders of the backend's headers and EDL files
    app_ldflags: list[str]
    on_hardware = False
    tuning = ""  # any run-time setting that changes what calls cost, such as the injected cycles

    @property
    def fingerprint(self) -> str:
        """A cache key that changes whenever the same sources would build differently."""
        digest = hashlib.sha256(repr((self.name, self.app_ldflags)).encode())
        for path in _build_inputs():
            digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    @abstractmethod
    def generate(self, interface: Interface, search_path: Sequence[Path], folder: Path) -> None:
        """Writes `<name>_t.[ch]` and `<name>_u.[ch]` into `folder`."""

    @abstractmethod
    def enclave_cflags(self, source: Path) -> list[str]: ...

    @abstractmethod
    def link(self, objects: Sequence[Path], spec: EnclaveSpec, folder: Path, target: Path) -> None:
        """Links and signs the enclave as `target`. Intermediate files go into `folder`."""


def _build_inputs() -> Iterable[Path]:
    """Yields the files of callfold itself that affect a built enclave."""
    here, edl_root = Path(__file__).parent, Path(edl.__file__).parent
    yield from sorted(set(here.glob("*.py")) - {here / "calibration.py"})
    yield edl_root / "header.py"
    yield from sorted((hotcall.ROOT / "codegen").glob("*.py"))
    parts = ("include", "common", "gate", "trusted", "untrusted")
    for folder in (here / "sim", edl_root / "abi", *(hotcall.ROOT / part for part in parts)):
        yield from sorted(path for path in folder.rglob("*") if path.suffix in _SOURCE_SUFFIXES)

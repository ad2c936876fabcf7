"""Lists the examples, with the sources and libraries that each is built from."""

from dataclasses import dataclass
from pathlib import Path

from callfold.errors import CallfoldError

ROOT = Path(__file__).parent


@dataclass(frozen=True)
class Library:
    """A library as Debian installs it.

    Its paths are spelled out because an enclave's build does not search the system's headers.
    """

    package: str
    headers: Path | None  # None if they lie among the system's own
    binary: Path


BEARSSL = Library(
    "libbearssl-dev", Path("/usr/include/bearssl"), Path("/usr/lib/x86_64-linux-gnu/libbearssl.a")
)
PCAP = Library(
    "libpcap-dev", Path("/usr/include/pcap"), Path("/usr/lib/x86_64-linux-gnu/libpcap.so")
)
SQLITE = Library("libsqlite3-dev", None, Path("/usr/lib/x86_64-linux-gnu/libsqlite3.a"))


@dataclass(frozen=True)
class Example:
    edl: Path
    enclave_sources: list[Path]
    app_sources: list[Path]
    enclave_libraries: tuple[Library, ...] = ()
    app_libraries: tuple[Library, ...] = ()
    replayable: bool = True  # whether the same calls give the same results in another run

    @property
    def hints(self) -> Path | None:
        path = self.edl.with_suffix(".hints.toml")
        return path if path.exists() else None

    @property
    def takes_pcap(self) -> bool:
        return PCAP in self.app_libraries

    @property
    def takes_database(self) -> bool:
        return SQLITE in self.enclave_libraries

    def build_options(self) -> list[str | Path]:
        """Returns the options with which `callfold build` builds this example."""
        self._require_libraries()
        options: list[str | Path] = ["--edl", self.edl, "--enclave", *self.enclave_sources]
        options += [library.binary for library in self.enclave_libraries]
        options += ["--app", *self.app_sources, *self._include_options()]
        if not all(each.headers for each in self.enclave_libraries):
            # With -I, the system's headers would hide those of the enclave's own libc.
            options += ["--cflags", "-idirafter /usr/include"]
        if self.app_libraries:
            options += ["--ldflags", " ".join(str(each.binary) for each in self.app_libraries)]
        return options

    def suggest_options(self) -> list[str | Path]:
        """Returns the options with which `callfold suggest` finds this example's source."""
        return ["--source", self.edl.parent, *self._include_options()]

    def _include_options(self) -> list[str | Path]:
        folders = (each.headers for each in self.enclave_libraries if each.headers)
        return [word for folder in folders for word in ("-I", folder)]

    def _require_libraries(self) -> None:
        libraries = self.enclave_libraries + self.app_libraries
        if missing := " ".join(
            sorted({each.package for each in libraries if not each.binary.exists()})
        ):
            raise CallfoldError(f"this example needs a library: apt-get install {missing}")


def _files(folder: str, *names: str) -> list[Path]:
    return [ROOT / folder / name for name in names]


EXAMPLES = {
    "flows": Example(
        ROOT / "flows/flows.edl", _files("flows", "enclave.c"), _files("flows", "app.c")
    ),
    "ledger": Example(
        ROOT / "ledger/ledger.edl", _files("ledger", "enclave.cpp"), _files("ledger", "app.cpp")
    ),
    "tls": Example(
        ROOT / "tls/tls.edl",
        _files("tls", "enclave.c"),
        _files("tls", "app.c", "controller.c"),
        enclave_libraries=(BEARSSL,),
        app_libraries=(BEARSSL,),
        replayable=False,
    ),
    "packets": Example(
        ROOT / "packets/packets.edl",
        _files("packets", "enclave.c", "forward.c"),
        _files("packets", "app.c", "port.c"),
        enclave_libraries=(BEARSSL,),
        app_libraries=(PCAP,),
    ),
    "packets-ring": Example(
        ROOT / "packets-ring/ring.edl",
        _files("packets-ring", "enclave.c") + _files("packets", "forward.c"),
        _files("packets-ring", "app.c") + _files("packets", "port.c"),
        enclave_libraries=(BEARSSL,),
        app_libraries=(PCAP,),
    ),
    "kv": Example(
        ROOT / "kv/kv.edl",
        _files("kv", "enclave.c"),
        _files("kv", "app.c", "store.c"),
        enclave_libraries=(BEARSSL,),
    ),
    "sqlite": Example(
        ROOT / "sqlite/sqlite.edl",
        _files("sqlite", "enclave.c", "system_calls.c", "stubs.c"),
        _files("sqlite", "app.c", "ocalls.c"),
        enclave_libraries=(SQLITE,),
    ),
}

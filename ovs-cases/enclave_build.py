"""The flow-table enclave: callfold's ECalls and shim around Open vSwitch's own classifier."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from callfold.ovs import EDL
from callfold.ovs.stage import digest, stage
from callfold.ovs.upstream import DIALECT, system_includes
from callfold.toolchain import Backend, EnclaveSpec, build_enclave, tools

FOLDER = EDL.parent
SOURCES = sorted(FOLDER.rglob("*.c"))

# The main, RCU and monitor threads, four handlers and four revalidators for each of two
# datapaths, a HotCall worker, and the rest for poll-mode threads.
_THREADS = 32
_HEAP_BYTES = 128 << 20
_STACK_BYTES = 128 << 10

# Compiled from Open vSwitch's lib/, unmodified.
_BORROWED = (
    *("classifier", "cmap", "ccmap", "pvector", "heap", "hmap", "hash"),
    *("flow", "match", "meta-flow", "ofp-port", "tun-metadata"),
)
# Open vSwitch includes these; shim/posix.h has what it needs from them.
_EMPTY_HEADERS = (
    *("arpa/inet.h", "net/if.h", "netinet/in.h", "netinet/in_systm.h", "netinet/ip.h"),
    *("netinet/ip6.h", "netinet/icmp6.h", "sys/socket.h", "sys/time.h", "linux/types.h"),
)


@dataclass(frozen=True)
class Enclave:
    """A built enclave, and how to compile and link a program that loads it."""

    directory: Path
    image: Path
    app_cflags: list[str]
    app_ldflags: list[str]


def sources(upstream: Path, folder: Path = FOLDER) -> list[Path]:
    """All that is compiled into the enclave."""
    return [*sorted(folder.rglob("*.c")), *_borrowed(upstream)]


def cflags(upstream: Path, directory: Path, folder: Path = FOLDER) -> list[str]:
    """How the enclave's sources are compiled in `directory`, on top of what the backend asks for.

    The shim is not among the spec's include_dirs, which the switch's own files would see too.
    """
    shim = [f"-I{folder / 'shim'}", f"-I{directory / 'empty'}"]
    heap = f"-DFT_HEAP_BYTES={_HEAP_BYTES}"
    return ["-std=gnu11", *DIALECT, heap, *shim, *system_includes(upstream)]


def build(
    upstream: Path, backend: Backend, progress: Callable[[str], None], folder: Path = FOLDER
) -> Enclave:
    """Build the enclave, or that of a changed copy of its `folder`, or find it in the cache."""

    def fill(directory: Path) -> None:
        progress(f"building the enclave ({backend.name})")
        library = _library(upstream, backend, folder)
        # With the library's commands beside the enclave's own, `directory` serves as --source.
        shutil.copy(library.with_name("compile_commands.json"), directory)
        spec = EnclaveSpec(
            edl=folder / EDL.name,
            sources=[*sorted(folder.rglob("*.c")), library],
            include_dirs=[folder],
            cflags=_prepare(upstream, directory, folder),
            threads=_THREADS,
            heap_bytes=_HEAP_BYTES,
            stack_bytes=_STACK_BYTES,
        )
        built = build_enclave(spec, directory, backend)
        result = [str(built.enclave), built.app_cflags, built.app_ldflags]
        (directory / "built.json").write_text(json.dumps(result))

    inputs = [Path(__file__), *sorted(folder.glob("*.edl")), *sorted(folder.rglob("*.[ch]"))]
    directory = stage("enclave", digest([upstream.name, backend.fingerprint, *inputs]), fill)
    image, app_cflags, app_ldflags = json.loads((directory / "built.json").read_text())
    return Enclave(directory, Path(image), app_cflags, app_ldflags)


def _borrowed(upstream: Path) -> list[Path]:
    return [upstream / "src" / "lib" / f"{name}.c" for name in _BORROWED]


def _library(upstream: Path, backend: Backend, folder: Path) -> Path:
    """Open vSwitch's files take longest, and are the same for every variant and runtime."""

    def fill(directory: Path) -> None:
        flags = _prepare(upstream, directory, folder)
        objects = tools.compile_all(
            files, lambda file: [*flags, *backend.enclave_cflags(file)], directory, listed=True
        )
        tools.archive(objects, directory / "libovs.a")

    files = _borrowed(upstream)
    command = [*tools.compiler(files), *tools.COMMON_CFLAGS, *backend.enclave_cflags(files[0])]
    inputs = [Path(__file__), *sorted(folder.glob("shim/*.h"))]
    key = digest([upstream.name, *inputs, *command])
    return stage("classifier", key, fill) / "libovs.a"


def _prepare(upstream: Path, directory: Path, folder: Path) -> list[str]:
    """Write the headers that `cflags` names, and return all the flags."""
    for name in _EMPTY_HEADERS:
        header = directory / "empty" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    return [*cflags(upstream, directory, folder), "-idirafter", _compiler_headers()]


def _compiler_headers() -> str:
    """Where <stdatomic.h> is: it comes with the compiler, and Intel's libc has none."""
    return subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()

"""Builds the flow-table enclave: our ECalls and shim around Open vSwitch's own classifier."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from callfold.ovs import EDL
from callfold.ovs.builds.cached_step import cached_step, digest
from callfold.ovs.builds.upstream import DIALECT, system_includes
from callfold.toolchain import Backend, EnclaveSpec, build_enclave, tools
from callfold.ui.discovery import cached_source

FOLDER = EDL.parent
SOURCES = sorted(FOLDER.rglob("*.c"))

_HOW_TO_GET_THE_SOURCE = "`callfold ovs source switch` writes the switch's source into this folder"

# The TCS slots are for the main, RCU and monitor threads, four handlers and four revalidators for
# each of two datapaths, and a HotCall worker. The rest are for poll-mode threads.
_THREADS = 32
_HEAP_BYTES = 128 << 20
_STACK_BYTES = 128 << 10

# These files of Open vSwitch's lib/ are compiled into the enclave unmodified.
_BORROWED = (
    *("classifier", "cmap", "ccmap", "pvector", "heap", "hmap", "hash"),
    *("flow", "match", "meta-flow", "ofp-port", "tun-metadata"),
)
# Open vSwitch includes these system headers, which an enclave lacks. They are created empty, and
# shim/posix.h declares what is needed from them.
_EMPTY_HEADERS = (
    *("arpa/inet.h", "net/if.h", "netinet/in.h", "netinet/in_systm.h", "netinet/ip.h"),
    *("netinet/ip6.h", "netinet/icmp6.h", "sys/socket.h", "sys/time.h", "linux/types.h"),
)


@dataclass(frozen=True)
class SwitchEnclave:
    """A built enclave, and how to compile and link a program that loads it."""

    directory: Path
    image: Path
    app_cflags: list[str]
    app_ldflags: list[str]

    @property
    def source(self) -> Path:
        """The copy of the enclave's source that was compiled, with its EDL and its hints."""
        return self.directory / FOLDER.name


def sources(upstream: Path, folder: Path = FOLDER) -> list[Path]:
    """Returns every C file that is compiled into the enclave."""
    return [*sorted(folder.rglob("*.c")), *_borrowed(upstream)]


def cflags(upstream: Path, directory: Path, folder: Path = FOLDER) -> list[str]:
    """Returns the flags, besides the backend's, for building the enclave in `directory`.

    The shim's folder is given here and not in the spec's include_dirs, because the host's files are
    compiled with those too.
    """
    shim = [f"-I{folder / 'shim'}", f"-I{directory / 'empty'}"]
    heap = f"-DFT_HEAP_BYTES={_HEAP_BYTES}"
    return ["-std=gnu11", *DIALECT, heap, *shim, *system_includes(upstream)]


def build(
    upstream: Path, backend: Backend, progress: Callable[[str], None], folder: Path = FOLDER
) -> SwitchEnclave:
    """Builds the enclave, or finds it in the cache. A variant passes its own source `folder`.

    A copy of the folder is compiled, so the debug information leads to files that never change.
    """

    def fill(directory: Path) -> None:
        progress(f"building the enclave ({backend.name})")
        copy = directory / FOLDER.name
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, copy / name)
        (directory / cached_source.MARK).write_text(_HOW_TO_GET_THE_SOURCE)
        archive = library(upstream, backend, copy)
        # With the library's compile commands beside the enclave's, `directory` can be given as
        # --source.
        shutil.copy(archive.with_name("compile_commands.json"), directory)
        spec = EnclaveSpec(
            edl=copy / EDL.name,
            sources=[*sorted(copy.rglob("*.c")), archive],
            include_dirs=[copy],
            cflags=_prepare(upstream, directory, copy),
            threads=_THREADS,
            heap_bytes=_HEAP_BYTES,
            stack_bytes=_STACK_BYTES,
        )
        built = build_enclave(spec, directory, backend)
        result = [str(built.enclave), built.app_cflags, built.app_ldflags]
        (directory / "built.json").write_text(json.dumps(result))

    names = sorted(path.relative_to(folder) for path in folder.rglob("[!.]*") if path.is_file())
    files = [Path(__file__), *(folder / name for name in names)]
    key = digest([upstream.name, backend.fingerprint, *map(str, names), *files])
    directory = cached_step("enclave", key, fill)
    image, app_cflags, app_ldflags = json.loads((directory / "built.json").read_text())
    return SwitchEnclave(directory, Path(image), app_cflags, app_ldflags)


def _borrowed(upstream: Path) -> list[Path]:
    return [upstream / "src" / "lib" / f"{name}.c" for name in _BORROWED]


def library(upstream: Path, backend: Backend, folder: Path = FOLDER) -> Path:
    """Returns the archive of the files from Open vSwitch's lib/.

    It is cached separately, because those files take longest to compile, and depend on neither the
    variant nor the runtime.
    """

    def fill(directory: Path) -> None:
        flags = _prepare(upstream, directory, folder)
        objects = tools.compile_all(
            files,
            lambda file: [*flags, *backend.enclave_cflags(file)],
            directory,
            write_commands=True,
        )
        tools.archive(objects, directory / "libovs.a")

    files = _borrowed(upstream)
    command = [*tools.compiler(files), *tools.COMMON_CFLAGS, *backend.enclave_cflags(files[0])]
    inputs = [Path(__file__), *sorted(folder.glob("shim/*.h"))]
    key = digest([upstream.name, *inputs, *command])
    return cached_step("classifier", key, fill) / "libovs.a"


def _prepare(upstream: Path, directory: Path, folder: Path) -> list[str]:
    """Creates the empty headers that `cflags` refers to, and returns all the flags."""
    for name in _EMPTY_HEADERS:
        header = directory / "empty" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    return [*cflags(upstream, directory, folder), "-idirafter", _compiler_headers()]


def _compiler_headers() -> str:
    """Returns the compiler's own include folder, for <stdatomic.h>, which Intel's libc lacks."""
    return subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()

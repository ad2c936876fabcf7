"""Building the SGX switch and the baseline switch.

Each step is cached on its own, so a change of backend compiles no Open vSwitch file again, and a
change to the patches only ofproto/ and vswitchd/.
"""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from callfold.ovs import ROOM, enclave_build, upstream
from callfold.ovs import source as sources
from callfold.ovs.stage import digest, make, once, stage
from callfold.toolchain import select_backend

HOST = ROOM / "host"
WARNINGS = ("-Wall", "-Wextra", "-Werror")

_MAKEFILE = HOST / "vswitchd.mk"
_DRAIN = HOST / "rcu-drain.c"
_ADDED_TO_OFPROTO = (
    HOST / "flowtable.c",
    HOST / "flowtable.h",
    enclave_build.FOLDER / "flowtable_types.h",
)


@dataclass(frozen=True)
class SwitchBuild:
    """Where a built switch's parts are."""

    vswitchd: Path
    enclave: Path | None
    """None for the baseline."""
    source: Path
    """The tree whose ofproto/ and vswitchd/ were compiled, as the debug information names it."""
    upstream: Path
    """Holds the unmodified `src` and its `build`."""

    @property
    def schema(self) -> Path:
        return self.upstream / "src" / "vswitchd" / "vswitch.ovsschema"

    def tool(self, name: str) -> Path:
        """One of `upstream.TOOLS`, such as ovs-ofctl."""
        return upstream.tool(self.upstream, name)


def quiet(_: str) -> None:
    """Reports no progress."""


def build_switch(
    source: Path | None = None, baseline: bool = False, progress: Callable[[str], None] = quiet
) -> SwitchBuild:
    """Build a switch from a source tree or Debian's archive, or find it in the cache.

    `progress` is told of each step that has to be done.
    """
    origin = sources.locate(source)
    if baseline:
        return _build_baseline(upstream.configured(origin, progress), progress)
    backend = select_backend()
    if origin.is_dir():
        sources.check_patches(origin)
    base = upstream.configured(origin, progress)
    port = patched(base)
    enclave = enclave_build.build(base, backend, progress)
    upstream.compile_in(base, progress)
    tree = port / "src"
    glue = [tree / "ofproto" / "flowtable.c"]

    def compile_port() -> None:
        progress("compiling the SGX switch")
        _make(port, base, tree, glue, "objects")

    def link(directory: Path) -> None:
        shutil.copy(enclave.image, directory / "enclave.signed.so")
        _make(
            directory,
            base,
            tree,
            glue,
            f"OBJECTS={port}",
            _variable("GLUE_FLAGS", [*glue_flags(base, tree), *enclave.app_cflags]),
            _variable("SGX_LDFLAGS", enclave.app_ldflags),
        )

    once(port, "compiled", compile_port)
    directory = stage("switch", digest([port.name, enclave.directory.name, _DRAIN]), link)
    return SwitchBuild(directory / "ovs-vswitchd", directory / "enclave.signed.so", tree, base)


def patched(base: Path) -> Path:
    """A directory whose `src` has ofproto/ and vswitchd/ with the series applied."""

    def fill(directory: Path) -> None:
        sources.patched_copy(base / "src", directory / "src")
        for path in _ADDED_TO_OFPROTO:
            shutil.copyfile(path, directory / "src" / "ofproto" / path.name)

    key = digest([base.name, _MAKEFILE, *sources.PATCHES, *_ADDED_TO_OFPROTO])
    return stage("port", key, fill)


def glue_flags(base: Path, tree: Path) -> list[str]:
    """How callfold's own files in the switch are compiled."""
    includes = [f"-I{tree}", f"-I{tree / 'ofproto'}", *upstream.system_includes(base)]
    return [*upstream.CFLAGS, *upstream.DIALECT, *WARNINGS, *includes]


def _build_baseline(base: Path, progress: Callable[[str], None]) -> SwitchBuild:
    def fill(directory: Path) -> None:
        progress("compiling the baseline switch")
        _make(directory, base, tree, [], _variable("GLUE_FLAGS", glue_flags(base, tree)))

    tree = base / "src"
    upstream.compile_in(base, progress)
    directory = stage("baseline", digest([base.name, _MAKEFILE, _DRAIN]), fill)
    return SwitchBuild(directory / "ovs-vswitchd", None, tree, base)


def _make(directory: Path, base: Path, tree: Path, glue: list[Path], *arguments: str) -> None:
    # Copied into the cache, since make cannot name a file in a checkout whose path has a space.
    glue = [*glue, Path(shutil.copy(_DRAIN, directory))]
    includes = [f"-I{folder}" for folder in (tree, *upstream.include_dirs(base))]
    variables = [
        f"UPSTREAM={base}",
        f"TREE={tree}",
        "GLUE=" + " ".join(map(str, glue)),
        _variable("OVS_FLAGS", [*upstream.CFLAGS, *upstream.DIALECT, *includes]),
    ]
    command = ["-f", str(_MAKEFILE), *variables, *arguments]
    make("compiling ovs-vswitchd", command, directory, directory / "build.log")


def _variable(name: str, words: list[str]) -> str:
    """An argument that sets a make variable to some words for the shell."""
    return f"{name}=" + shlex.join(words).replace("$", "$$")

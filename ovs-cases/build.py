"""Building the SGX switch and the baseline switch.

Each step is cached on its own, so a change of backend compiles no Open vSwitch file again, and a
change to the patches only ofproto/ and vswitchd/.
"""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.ovs import ROOM, enclave_build, upstream
from callfold.ovs import source as sources
from callfold.ovs.stage import digest, make, once, stage
from callfold.toolchain import select_backend

HOST = ROOM / "host"
WARNINGS = ("-Wall", "-Wextra", "-Werror")

_MAKEFILE = HOST / "vswitchd.mk"
_IMAGE = "enclave.signed.so"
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


@dataclass(frozen=True)
class Compiled:
    """A switch that is ready to be linked."""

    upstream: Path
    objects: Path
    tree: Path
    enclave: enclave_build.Enclave | None = None

    @property
    def glue(self) -> list[Path]:
        """callfold's own files in the tree, which are compiled for each link."""
        return sorted(self.tree.glob("ofproto/flowtable*.c"))


@dataclass(frozen=True)
class Addition:
    """Something that is linked into a switch, with no change to its source."""

    files: Sequence[Path]
    wraps: Sequence[str] = ()
    """The functions whose callers it intercepts."""
    cflags: Sequence[str] = ()
    """For callfold's own files."""


def quiet(_: str) -> None:
    """Reports no progress."""


def build_switch(
    source: Path | None = None, baseline: bool = False, progress: Callable[[str], None] = quiet
) -> SwitchBuild:
    """Build a switch from a source tree or Debian's archive, or find it in the cache.

    `progress` is told of each step that has to be done.
    """
    return link((compile_baseline if baseline else compile_port)(source, progress))


def compile_baseline(source: Path | None, progress: Callable[[str], None]) -> Compiled:
    """The unmodified switch."""

    def fill(directory: Path) -> None:
        progress("compiling the baseline switch")
        compile_objects(Compiled(base, directory, base / "src"))

    base = upstream.configured(sources.locate(source), progress)
    upstream.compile_in(base, progress)
    return Compiled(base, stage("baseline", digest([base.name, _MAKEFILE]), fill), base / "src")


def compile_port(source: Path | None, progress: Callable[[str], None]) -> Compiled:
    """The switch with one ECall for each table operation."""

    def work() -> None:
        progress("compiling the SGX switch")
        compile_objects(compiled)

    origin = sources.locate(source)
    backend = select_backend()
    if origin.is_dir():
        sources.check_patches(origin)
    base = upstream.configured(origin, progress)
    port = patched(base)
    compiled = Compiled(base, port, port / "src", enclave_build.build(base, backend, progress))
    upstream.compile_in(base, progress)
    once(port, "compiled", work)
    return compiled


def compile_objects(compiled: Compiled, flags: Sequence[str] = ()) -> None:
    """Compile those of Open vSwitch's files that have no object yet."""
    all_flags = _variable("OVS_FLAGS", [*ovs_flags(compiled.upstream, compiled.tree), *flags])
    _make(compiled.objects, compiled, compiled.glue, all_flags, "objects")


def link(compiled: Compiled, additions: Sequence[Addition] = ()) -> SwitchBuild:
    """Compile callfold's own files, and link a switch."""
    enclave = compiled.enclave
    files = [_DRAIN, *(file for addition in additions for file in addition.files)]
    cflags = [flag for addition in additions for flag in addition.cflags]
    ldflags = [f"-Wl,--wrap={name}" for addition in additions for name in addition.wraps]
    if enclave:
        cflags += enclave.app_cflags
        ldflags += enclave.app_ldflags

    def fill(directory: Path) -> None:
        if enclave:
            shutil.copy(enclave.image, directory / _IMAGE)
        # Copied into the cache, since make cannot name a file in a checkout whose path has a space.
        copies = [Path(shutil.copy(file, directory)) for file in files]
        _make(
            directory,
            compiled,
            [*compiled.glue, *(copy for copy in copies if copy.suffix == ".c")],
            f"OBJECTS={compiled.objects}",
            _variable("GLUE_FLAGS", [*glue_flags(compiled.upstream, compiled.tree), *cflags]),
            _variable("SGX_LDFLAGS", ldflags),
        )

    directory = stage("switch", digest([compiled.objects.name, *files, *cflags, *ldflags]), fill)
    image = directory / _IMAGE if enclave else None
    return SwitchBuild(directory / "ovs-vswitchd", image, compiled.tree, compiled.upstream)


def patched(base: Path) -> Path:
    """A directory whose `src` has ofproto/ and vswitchd/ with the series applied."""

    def fill(directory: Path) -> None:
        sources.patched_copy(base / "src", directory / "src")
        for path in _ADDED_TO_OFPROTO:
            shutil.copyfile(path, directory / "src" / "ofproto" / path.name)

    key = digest([base.name, _MAKEFILE, *sources.PATCHES, *_ADDED_TO_OFPROTO])
    return stage("port", key, fill)


def ovs_flags(base: Path, tree: Path) -> list[str]:
    """How Open vSwitch's files in `tree` are compiled."""
    includes = [f"-I{folder}" for folder in (tree, *upstream.include_dirs(base))]
    return [*upstream.CFLAGS, *upstream.DIALECT, *includes]


def glue_flags(base: Path, tree: Path) -> list[str]:
    """How callfold's own files in the switch are compiled."""
    includes = [f"-I{tree}", f"-I{tree / 'ofproto'}", *upstream.system_includes(base)]
    return [*upstream.CFLAGS, *upstream.DIALECT, *WARNINGS, *includes]


def _make(directory: Path, compiled: Compiled, glue: list[Path], *arguments: str) -> None:
    variables = [
        f"UPSTREAM={compiled.upstream}",
        f"TREE={compiled.tree}",
        "GLUE=" + " ".join(map(str, glue)),
    ]
    command = ["-f", str(_MAKEFILE), *variables, *arguments]
    make("compiling ovs-vswitchd", command, directory, directory / "build.log")


def _variable(name: str, words: list[str]) -> str:
    """An argument that sets a make variable to some words for the shell."""
    return f"{name}=" + shlex.join(words).replace("$", "$$")

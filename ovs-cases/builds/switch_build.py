"""Builds the SGX switch (the *port*) and the unmodified baseline switch.

Each step is cached on its own. So a change of backend recompiles no Open vSwitch file outside the
enclave, and a change to the patches recompiles only ofproto/ and vswitchd/. Throughout, `base` is
the directory of the unmodified build, which `upstream.configured` returns.
"""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.ovs import ROOT
from callfold.ovs.builds import enclave_build, upstream
from callfold.ovs.builds import ovs_source as sources
from callfold.ovs.builds.cached_step import cached_step, digest, make, once
from callfold.toolchain import select_backend

HOST = ROOT / "host"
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
    """The signed enclave, or None for the baseline."""
    source: Path
    """The tree whose ofproto/ and vswitchd/ were compiled, as the debug information names it."""
    upstream: Path
    """The directory with Open vSwitch's unmodified `src` and its `build`."""

    @property
    def schema(self) -> Path:
        return self.upstream / "src" / "vswitchd" / "vswitch.ovsschema"

    def tool(self, name: str) -> Path:
        """Returns the path of one of `upstream.TOOLS`, such as ovs-ofctl."""
        return upstream.tool(self.upstream, name)


@dataclass(frozen=True)
class CompiledSwitch:
    """A switch that is ready to be linked."""

    upstream: Path
    objects: Path
    tree: Path
    enclave: enclave_build.SwitchEnclave | None = None

    @property
    def glue(self) -> list[Path]:
        """callfold's own C files in the tree, which wrap the ECalls.

        Each link compiles them anew.
        """
        return sorted(self.tree.glob("ofproto/flowtable*.c"))


@dataclass(frozen=True)
class LinkAddition:
    """Extra code that is linked into a switch without changing the switch's source."""

    files: Sequence[Path]
    wraps: Sequence[str] = ()
    """The functions that it intercepts, by the linker's --wrap."""
    cflags: Sequence[str] = ()
    """Extra flags for all of callfold's own files in the switch."""
    objects: Sequence[Path] = ()
    """Files in the cache that are already compiled."""


def quiet(_: str) -> None:
    """Reports no progress."""


def build_switch(
    source: Path | None = None, baseline: bool = False, progress: Callable[[str], None] = quiet
) -> SwitchBuild:
    """Builds a switch from a source tree or Debian's archive, or finds it in the cache.

    `progress` is told of each step that has to be done.
    """
    compile_switch = compile_baseline if baseline else compile_port
    return link(compile_switch(source, progress))


def compile_baseline(source: Path | None, progress: Callable[[str], None]) -> CompiledSwitch:
    """Compiles the unmodified switch."""

    def fill(directory: Path) -> None:
        progress("compiling the baseline switch")
        compile_objects(CompiledSwitch(base, directory, base / "src"))

    base = upstream.configured(sources.locate(source), progress)
    upstream.compile_libraries(base, progress)
    return CompiledSwitch(
        base, cached_step("baseline", digest([base.name, _MAKEFILE]), fill), base / "src"
    )


def compile_port(source: Path | None, progress: Callable[[str], None]) -> CompiledSwitch:
    """Compiles the Slow variant, which makes one ECall for each table operation."""

    def work() -> None:
        progress("compiling the SGX switch")
        compile_objects(compiled)

    origin = sources.locate(source)
    backend = select_backend()
    if origin.is_dir():
        sources.check_patches(origin)
    base = upstream.configured(origin, progress)
    port = patched(base)
    compiled = CompiledSwitch(
        base, port, port / "src", enclave_build.build(base, backend, progress)
    )
    upstream.compile_libraries(base, progress)
    once(port, "compiled", work)
    return compiled


def compile_objects(compiled: CompiledSwitch, flags: Sequence[str] = ()) -> None:
    """Compiles those of Open vSwitch's files that have no object yet."""
    all_flags = _variable("OVS_FLAGS", [*ovs_flags(compiled.upstream, compiled.tree), *flags])
    _make(compiled.objects, compiled, compiled.glue, all_flags, "objects")


def link(compiled: CompiledSwitch, additions: Sequence[LinkAddition] = ()) -> SwitchBuild:
    """Compiles callfold's own files and the `additions`, and links a switch."""
    enclave = compiled.enclave
    files = [_DRAIN, *(file for addition in additions for file in addition.files)]
    cflags = [flag for addition in additions for flag in addition.cflags]
    ldflags = [f"-Wl,--wrap={name}" for addition in additions for name in addition.wraps]
    ldflags += [str(file) for addition in additions for file in addition.objects]
    if enclave:
        cflags += enclave.app_cflags
        ldflags += enclave.app_ldflags

    def fill(directory: Path) -> None:
        if enclave:
            shutil.copy(enclave.image, directory / _IMAGE)
        # The files are copied into the cache, because make cannot handle a path with a space, which
        # the checkout may have.
        copies = [Path(shutil.copy(file, directory)) for file in files]
        _make(
            directory,
            compiled,
            [*compiled.glue, *(copy for copy in copies if copy.suffix == ".c")],
            f"OBJECTS={compiled.objects}",
            _variable("GLUE_FLAGS", [*glue_flags(compiled.upstream, compiled.tree), *cflags]),
            _variable("SGX_LDFLAGS", ldflags),
        )

    directory = cached_step(
        "switch", digest([compiled.objects.name, *files, *cflags, *ldflags]), fill
    )
    image = directory / _IMAGE if enclave else None
    return SwitchBuild(directory / "ovs-vswitchd", image, compiled.tree, compiled.upstream)


def patched(base: Path) -> Path:
    """Returns a directory whose `src` has ofproto/ and vswitchd/ with the port's patches."""

    def fill(directory: Path) -> None:
        sources.patched_copy(base / "src", directory / "src")
        for path in _ADDED_TO_OFPROTO:
            shutil.copyfile(path, directory / "src" / "ofproto" / path.name)

    key = digest([base.name, _MAKEFILE, *sources.PATCHES, *_ADDED_TO_OFPROTO])
    return cached_step("port", key, fill)


def ovs_flags(base: Path, tree: Path) -> list[str]:
    """Returns the compiler flags for Open vSwitch's files in `tree`."""
    includes = [f"-I{folder}" for folder in (tree, *upstream.include_dirs(base))]
    return [*upstream.CFLAGS, *upstream.DIALECT, *includes]


def glue_flags(base: Path, tree: Path) -> list[str]:
    """Returns the compiler flags for callfold's own files in the switch."""
    includes = [f"-I{tree}", f"-I{tree / 'ofproto'}", *upstream.system_includes(base)]
    return [*upstream.CFLAGS, *upstream.DIALECT, *WARNINGS, *includes]


def _make(directory: Path, compiled: CompiledSwitch, glue: list[Path], *arguments: str) -> None:
    variables = [
        f"UPSTREAM={compiled.upstream}",
        f"TREE={compiled.tree}",
        "GLUE=" + " ".join(map(str, glue)),
    ]
    command = ["-f", str(_MAKEFILE), *variables, *arguments]
    make("compiling ovs-vswitchd", command, directory, directory / "build.log")


def _variable(name: str, words: list[str]) -> str:
    """Returns a make argument that sets a variable to `words`, quoted for make and the shell."""
    return f"{name}=" + shlex.join(words).replace("$", "$$")

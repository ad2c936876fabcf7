"""Builds the unmodified Open vSwitch, whose libraries and tools every variant shares."""

from collections.abc import Callable
from pathlib import Path

from callfold.ovs.builds import ovs_source
from callfold.ovs.builds.cached_step import cached_step, digest, make, once, run

CFLAGS = ("-O2", "-g")
# Open vSwitch's own Makefile adds these flags.
DIALECT = ("-DHAVE_CONFIG_H", "-fno-strict-aliasing")
TOOLS = {
    "ovsdb-server": "ovsdb",
    "ovsdb-tool": "ovsdb",
    "ovsdb-client": "ovsdb",
    "ovs-appctl": "utilities",
    "ovs-ofctl": "utilities",
    "ovs-vsctl": "utilities",
}

_CONFIGURE = (
    # With this prefix, the tools cannot default to a system switch's sockets, even when run by
    # hand.
    "--prefix=/nonexistent",
    # Optional libraries are turned off, so that the build does not depend on which are installed.
    "--disable-ssl",
    "--disable-libcapng",
    "--disable-afxdp",
    "ac_cv_lib_unbound_ub_ctx_create=no",
    "ac_cv_lib_unwind_unw_backtrace=no",
    "CFLAGS=" + " ".join(CFLAGS),
)


def configured(origin: Path, progress: Callable[[str], None]) -> Path:
    """Returns a directory with the source in `src`, and a configured `build` with its headers."""

    def fill(directory: Path) -> None:
        progress("configuring Open vSwitch")
        tree, build, log = directory / "src", directory / "build", directory / "build.log"
        ovs_source.unpack(origin, tree, log)
        if not (tree / "configure").exists():
            run("generating Open vSwitch's configure", ["sh", "boot.sh"], tree, log)
        build.mkdir()
        run("configuring Open vSwitch", ["sh", tree / "configure", *_CONFIGURE], build, log)
        # Automake makes BUILT_SOURCES first only for `make all`.
        headers = ["--eval=headers: $$(BUILT_SOURCES) lib/meta-flow.inc", "headers"]
        make("generating headers", ["--eval=.SECONDEXPANSION:", *headers], build, log)

    return cached_step("upstream", digest([ovs_source.fingerprint(origin), *_CONFIGURE]), fill)


def compile_libraries(upstream: Path, progress: Callable[[str], None]) -> None:
    """Builds the libraries and tools. An interrupted build carries on where it stopped."""

    def work() -> None:
        progress("compiling Open vSwitch's libraries and tools (once; a few minutes)")
        targets = ["lib/libsflow.la", *(f"{folder}/{tool}" for tool, folder in TOOLS.items())]
        make("compiling Open vSwitch", targets, upstream / "build", upstream / "build.log")

    once(upstream, "compiled", work)


def tool(upstream: Path, name: str) -> Path:
    """Returns the path of one of `TOOLS`."""
    return upstream / "build" / TOOLS[name] / name


def include_dirs(upstream: Path) -> list[Path]:
    """Returns the folders of Open vSwitch's headers, in the order that its Makefile uses."""
    tree, build = upstream / "src", upstream / "build"
    return [build, tree, tree / "include", build / "include", tree / "lib", build / "lib"]


def system_includes(upstream: Path) -> list[str]:
    """Returns `include_dirs` as -isystem flags, which silence the warnings in those headers."""
    return [flag for folder in include_dirs(upstream) for flag in ("-isystem", str(folder))]


def warnings(upstream: Path) -> list[str]:
    """Returns the warning flags that Open vSwitch's own build turns on."""
    makefile = (upstream / "build" / "Makefile").read_text()
    return makefile.partition("\nWARNING_FLAGS =")[2].partition("\n")[0].split()

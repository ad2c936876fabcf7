"""The unmodified Open vSwitch build, whose libraries and tools both switches share."""

from collections.abc import Callable
from pathlib import Path

from callfold.ovs import source
from callfold.ovs.stage import digest, make, once, run, stage

CFLAGS = ("-O2", "-g")
DIALECT = ("-DHAVE_CONFIG_H", "-fno-strict-aliasing")  # What its own Makefile adds.
TOOLS = {
    "ovsdb-server": "ovsdb",
    "ovsdb-tool": "ovsdb",
    "ovsdb-client": "ovsdb",
    "ovs-appctl": "utilities",
    "ovs-ofctl": "utilities",
    "ovs-vsctl": "utilities",
}

_CONFIGURE = (
    # Even run by hand, these tools cannot default to a system switch's sockets.
    "--prefix=/nonexistent",
    # What happens to be installed must not change the build.
    "--disable-ssl",
    "--disable-libcapng",
    "--disable-afxdp",
    "ac_cv_lib_unbound_ub_ctx_create=no",
    "ac_cv_lib_unwind_unw_backtrace=no",
    "CFLAGS=" + " ".join(CFLAGS),
)


def configured(origin: Path, progress: Callable[[str], None]) -> Path:
    """A directory with the source in `src`, and `build` configured with its generated headers."""

    def fill(directory: Path) -> None:
        progress("configuring Open vSwitch")
        tree, build, log = directory / "src", directory / "build", directory / "build.log"
        source.unpack(origin, tree, log)
        if not (tree / "configure").exists():
            run("generating Open vSwitch's configure", ["sh", "boot.sh"], tree, log)
        build.mkdir()
        run("configuring Open vSwitch", ["sh", tree / "configure", *_CONFIGURE], build, log)
        # Automake makes BUILT_SOURCES first only for `make all`.
        headers = ["--eval=headers: $$(BUILT_SOURCES) lib/meta-flow.inc", "headers"]
        make("generating headers", ["--eval=.SECONDEXPANSION:", *headers], build, log)

    return stage("upstream", digest([source.fingerprint(origin), *_CONFIGURE]), fill)


def compile_in(upstream: Path, progress: Callable[[str], None]) -> None:
    """Build the libraries and tools. An interrupted build carries on where it stopped."""

    def work() -> None:
        progress("compiling Open vSwitch's libraries and tools (once; a few minutes)")
        targets = ["lib/libsflow.la", *(f"{folder}/{tool}" for tool, folder in TOOLS.items())]
        make("compiling Open vSwitch", targets, upstream / "build", upstream / "build.log")

    once(upstream, "compiled", work)


def tool(upstream: Path, name: str) -> Path:
    """Where one of `TOOLS` is built."""
    return upstream / "build" / TOOLS[name] / name


def include_dirs(upstream: Path) -> list[Path]:
    """Open vSwitch's headers, written and generated, in the order of its own Makefile."""
    tree, build = upstream / "src", upstream / "build"
    return [build, tree, tree / "include", build / "include", tree / "lib", build / "lib"]


def system_includes(upstream: Path) -> list[str]:
    """The same as compiler flags that keep their warnings out of callfold's own files."""
    return [flag for folder in include_dirs(upstream) for flag in ("-isystem", str(folder))]


def warnings(upstream: Path) -> list[str]:
    """The warnings that Open vSwitch's own build turns on."""
    makefile = (upstream / "build" / "Makefile").read_text()
    return makefile.partition("\nWARNING_FLAGS =")[2].partition("\n")[0].split()

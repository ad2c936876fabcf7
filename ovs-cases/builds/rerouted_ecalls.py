"""Gives a switch's ECalls another route when it is linked, by making each proxy a macro."""

import re
from collections.abc import Iterable
from pathlib import Path

from callfold.ovs.builds import enclave_build
from callfold.ovs.builds.cached_step import cached_step, digest, run
from callfold.ovs.builds.switch_build import HOST, CompiledSwitch, LinkAddition
from callfold.toolchain import select_backend

_PROTOTYPE = re.compile(r"^(\w+) (ft_\w+)(\(.*\));$", re.MULTILINE)


def own_runtime(*, is_hot: bool) -> LinkAddition:
    """Returns the addition that opens a runtime when the switch creates its enclave."""
    route = "HOTCALL_HOT" if is_hot else "HOTCALL_ORDINARY"
    return LinkAddition(
        [HOST / "switchless.c", HOST / "switchless.h"],
        wraps=("sgx_create_enclave", "sgx_destroy_enclave"),
        cflags=[f"-DRUNTIME_ROUTE={route}"],
    )


def hot_calls(compiled: CompiledSwitch) -> LinkAddition:
    """Returns the addition that sends each ECall through `own_runtime`."""
    return _redefining(
        f"#define {name}(...) SWITCHLESS_CALL({name}, __VA_ARGS__)\n"
        for _, name, _ in _ecalls(compiled)
    )


def plain_calls(compiled: CompiledSwitch) -> list[LinkAddition]:
    """Returns the additions that make each ECall a plain call to a copy of the enclave's code."""
    macros = _redefining(
        f"{result} plain_{name}{parameters};\n"
        f"#define {name}(eid, result, ...) (*(result) = plain_{name}(__VA_ARGS__), SGX_SUCCESS)\n"
        for result, name, parameters in _ecalls(compiled)
    )
    return [macros, LinkAddition([HOST / "floor.c"], objects=[_enclave_as_object(compiled)])]


def _ecalls(compiled: CompiledSwitch) -> list[tuple[str, str, str]]:
    """Returns the result type, the name and the parameter list of each ECall."""
    assert compiled.enclave
    header = compiled.enclave.directory / "generated" / "flowtable_t.h"
    # An OCall's proxy returns a status, and none of the switch's ECalls does.
    return [each for each in _PROTOTYPE.findall(header.read_text()) if each[0] != "sgx_status_t"]


def _redefining(definitions: Iterable[str]) -> LinkAddition:
    text = '#include "switchless.h"\n' + "".join(definitions)

    def fill(directory: Path) -> None:
        (directory / "proxies.h").write_text(text)

    header = cached_step("proxies", digest([text]), fill) / "proxies.h"
    return LinkAddition([header], cflags=("-include", header.name))


def _enclave_as_object(compiled: CompiledSwitch) -> Path:
    """Returns the enclave's own machine code as one object, which exports only `plain_ECALL`.

    Its other symbols are made local, since the switch has a classifier and an allocator too."""
    enclave = compiled.enclave
    assert enclave

    def fill(directory: Path) -> None:
        names, log = [name for _, name, _ in _ecalls(compiled)], directory / "build.log"
        folder = enclave.directory / "generated" / "trusted"
        objects = [each for c in enclave_build.SOURCES for each in folder.glob(f"*-{c.stem}.o")]
        library = enclave_build.library(compiled.upstream, select_backend())
        roots = [f"--undefined={name}" for name in names]
        link = ["ld", "-r", "--gc-sections", "-o", "enclave.o", *roots]
        run("linking the enclave's code", [*link, *objects, library], directory, log)
        exports = [f"--redefine-sym={name}=plain_{name}" for name in names]
        exports += [f"--keep-global-symbol=plain_{name}" for name in names]
        run("renaming the ECalls", ["objcopy", *exports, "enclave.o"], directory, log)

    key = digest([enclave.directory.name, Path(__file__)])
    return cached_step("floor", key, fill) / "enclave.o"

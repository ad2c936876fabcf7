"""The switches that the study compares."""

import re
from collections.abc import Callable
from pathlib import Path

from callfold.ovs import ROOM, build, derived
from callfold.ovs.build import HOST, Addition, Compiled, SwitchBuild, quiet
from callfold.ovs.stage import digest, stage

VARIANTS = ("baseline", "slow", "switchless", "refactor", "refactor-hot", "bundle", "bundle-hot")
REFACTOR = ROOM / "refactor"

_PROBE = Addition(
    [HOST / "probe.c", HOST / "probe-clocks.c", HOST / "probe.h"],
    wraps=(
        *("connmgr_run", "ofputil_decode_flow_mod", "ofproto_run"),
        *("ofproto_get_n_tables", "ofproto_set_dp_desc"),
    ),
)
_ENCLAVE_PROBE = Addition([HOST / "probe-enclave.c"], wraps=("sgx_ecall", "hotcall_open"))


def is_hot(variant: str) -> bool:
    """Whether it has a worker that polls inside the enclave."""
    return variant == "switchless" or variant.endswith("-hot")


def build_variant(
    variant: str,
    source: Path | None = None,
    progress: Callable[[str], None] = quiet,
    *,
    probed: bool = False,
) -> SwitchBuild:
    """Build one of `VARIANTS`, or find it in the cache. The study needs it `probed`."""
    compiled = compile_variant(variant, source, progress)
    additions = []
    if variant in ("switchless", "refactor-hot"):
        additions.append(_switchless(compiled))
    if variant.startswith("bundle"):
        route = "hot" if is_hot(variant) else "ordinary"
        additions.append(Addition([HOST / "route.c"], cflags=[f'-DROUTE="{route}"']))
    if probed:
        additions += [_PROBE, _ENCLAVE_PROBE] if compiled.enclave else [_PROBE]
    return build.link(compiled, additions)


def compile_variant(variant: str, source: Path | None, progress: Callable[[str], None]) -> Compiled:
    if variant == "baseline":
        return build.compile_baseline(source, progress)
    port = build.compile_port(source, progress)
    if variant.startswith("refactor"):
        return derived.compile_tree(port, "refactor", refactored_tree(port), progress)
    if variant.startswith("bundle"):
        from callfold.ovs.bundle import generate_patch  # only this needs the analyzer

        diff = generate_patch(port, source, progress)
        tree = derived.changed_tree(port, "bundle", diff)
        return derived.compile_tree(port, "bundle", tree, progress)
    return port


def refactored_tree(port: Compiled) -> Path:
    added = [REFACTOR / "enclave", REFACTOR / "ofproto"]
    return derived.changed_tree(port, "refactor", REFACTOR / "requests.patch", added)


def _switchless(compiled: Compiled) -> Addition:
    """Makes each ECall of the glue a hot call."""
    assert compiled.enclave
    header = compiled.enclave.directory / "generated" / "flowtable_u.h"
    names = sorted(set(re.findall(r"sgx_status_t (ft_\w+)\(", header.read_text())))
    macros = "".join(f"#define {f}(...) SWITCHLESS_CALL({f}, __VA_ARGS__)\n" for f in names)

    def fill(directory: Path) -> None:
        (directory / "hot-proxies.h").write_text(f'#include "switchless.h"\n{macros}')

    proxies = stage("proxies", digest([macros]), fill) / "hot-proxies.h"
    return Addition(
        [HOST / "switchless.c", HOST / "switchless.h", proxies],
        wraps=("sgx_create_enclave", "sgx_destroy_enclave"),
        cflags=("-include", proxies.name),
    )

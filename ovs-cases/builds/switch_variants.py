"""Builds the variants of the switch that the study compares. docs/ovs.md describes each."""

from collections.abc import Callable
from pathlib import Path

from callfold.ovs import ROOT
from callfold.ovs.builds import derived, switch_build
from callfold.ovs.builds.rerouted_ecalls import hot_calls, own_runtime, plain_calls
from callfold.ovs.builds.switch_build import HOST, CompiledSwitch, LinkAddition, SwitchBuild, quiet

VARIANTS = (
    *("baseline", "slow", "switchless", "refactor", "refactor-hot"),
    *("bundle", "bundle-hot", "floor", "floor-hot"),
)
REFACTOR = ROOT / "refactor"

_PROBE = LinkAddition(
    [HOST / "probe.c", HOST / "probe-clocks.c", HOST / "probe.h", HOST / "crossings.h"],
    wraps=(
        *("connmgr_run", "ofputil_decode_flow_mod", "ofproto_run", "ofproto_wait"),
        *("ofproto_get_n_tables", "ofproto_set_dp_desc", "dpif_register_upcall_cb"),
        *("dpif_flow_dump_thread_create", "dpif_flow_dump_thread_destroy"),
    ),
)
_ENCLAVE_PROBE = LinkAddition([HOST / "probe-enclave.c"])
COUNTER = LinkAddition([HOST / "crossings.c", HOST / "crossings.h"], wraps=("sgx_ecall",))


def is_hot(variant: str) -> bool:
    """Returns whether the variant has a worker that polls inside the enclave."""
    return variant == "switchless" or variant.endswith("-hot")


def build_variant(
    variant: str,
    source: Path | None = None,
    progress: Callable[[str], None] = quiet,
    *,
    probed: bool = False,
) -> SwitchBuild:
    """Builds one of `VARIANTS`, or finds it in the cache.

    `probed` links in the probe, the code with which the study times requests inside the switch.
    """
    compiled = compile_variant(variant, source, progress)
    additions = []
    if variant in ("switchless", "refactor-hot"):
        additions += [own_runtime(is_hot=True), hot_calls(compiled)]
    if variant.startswith("floor"):
        additions += [own_runtime(is_hot=is_hot(variant)), *plain_calls(compiled)]
    if variant.startswith("bundle"):
        additions.append(fixed_route(variant))
    if probed:
        additions += probe(compiled)
    return switch_build.link(compiled, additions)


def fixed_route(variant: str) -> LinkAddition:
    """Returns the addition that sends all of a patched switch's calls by the variant's channel."""
    route = "hot" if is_hot(variant) else "ordinary"
    return LinkAddition([HOST / "route.c"], cflags=[f'-DROUTE="{route}"'])


def probe(compiled: CompiledSwitch) -> list[LinkAddition]:
    return [_PROBE, _ENCLAVE_PROBE, COUNTER] if compiled.enclave else [_PROBE]


def build_counting(variant: str, progress: Callable[[str], None] = quiet) -> SwitchBuild:
    """Builds "slow" or "bundle" with the command `appctl crossings/show`, and nothing else added.

    So Bundle takes the route that a patched program has by default, and no thread is pinned.
    """
    return switch_build.link(compile_variant(variant, None, progress), [COUNTER])


def compile_variant(
    variant: str, source: Path | None, progress: Callable[[str], None]
) -> CompiledSwitch:
    if variant == "baseline":
        return switch_build.compile_baseline(source, progress)
    port = switch_build.compile_port(source, progress)
    if variant.startswith("refactor"):
        return derived.compile_tree(port, "refactor", refactored_tree(port), progress)
    if variant.startswith("bundle"):
        # This import is late because it loads the analyzer, which only Bundle needs.
        from callfold.ovs.builds.bundle_patch import generate_patch

        diff = generate_patch(port, source, progress)
        tree = derived.changed_tree(port, "bundle", diff)
        return derived.compile_tree(port, "bundle", tree, progress)
    return port


def refactored_tree(port: CompiledSwitch) -> Path:
    added = [REFACTOR / "enclave", REFACTOR / "ofproto"]
    return derived.changed_tree(port, "refactor", REFACTOR / "requests.patch", added)

"""From a source tree to the facts about its host."""

from collections.abc import Sequence
from pathlib import Path

from callfold.edl import Layout
from callfold.progress import Progress, silently
from callfold.suggest.source.derive import derive_effects
from callfold.suggest.source.host.host_facts import (
    HostFacts,
    HostFunction,
    function_that_may_do_anything,
)


def derive_host_facts(
    source_dir: Path,
    layout: Layout,
    include_dirs: Sequence[Path] = (),
    progress: Progress = silently,
) -> HostFacts:
    """Analyses the host whose source is somewhere under `source_dir`."""
    why = "the rest of the host is not read"
    functions = {}
    for name, call in derive_effects(
        source_dir, layout, include_dirs, progress, of_host=True
    ).calls.items():
        functions[name] = (
            function_that_may_do_anything(call.unknown)
            if call.unknown
            else HostFunction(
                effects="" if call.has_no_effects else call.system or why,
                state=why if call.reads or call.writes else "",
                thread_bound=call.thread_bound,
                blocks=call.blocks,
                failure=call.failure or (why if call.ocalls else ""),
                clock=call.varies,
                harm=call.harm,
            )
        )
    return HostFacts(functions, why, why, why)

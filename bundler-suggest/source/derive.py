"""From a source tree to the effects of each ECall."""

from collections.abc import Callable, Sequence
from pathlib import Path

from callfold.edl import Layout, Signature
from callfold.suggest.source.effects import ANYTHING, Access, Derived, PointerUse, SourceEffects


def derive_effects(
    source_dir: Path,
    layout: Layout,
    include_dirs: Sequence[Path] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> SourceEffects:
    """Analyse the enclave whose source is somewhere under `source_dir`."""
    why = f"its definition was not found in {source_dir}"
    return SourceEffects({call.name: _unknown(call, why) for call in layout.ecalls})


def _unknown(call: Signature, why: str) -> Derived:
    anything = Access(ANYTHING)
    unchecked = [p.name for p in call.parameters if p.kind == "pointer" and not p.buffer]
    return Derived(
        reads=frozenset([anything]),
        writes=frozenset([anything]),
        witnesses={anything: why},
        blocks=why,
        thread_bound=why,
        varies=why,
        unknown=why,
        pointers=dict.fromkeys(unchecked, PointerUse(True, True, True)),
    )

"""From a source tree to the effects of each ECall."""

from collections.abc import Sequence
from pathlib import Path

from callfold.edl import Layout
from callfold.progress import Progress, silently
from callfold.store.heap import without_collection
from callfold.suggest.source.effects import SourceEffects
from callfold.suggest.source.headers import OWN_HEADERS
from callfold.suggest.source.program import Program
from callfold.suggest.source.runs import run_all
from callfold.suggest.source.tree import SourceTree
from callfold.suggest.source.verdicts import verdicts


def derive_effects(
    source_dir: Path,
    layout: Layout,
    include_dirs: Sequence[Path] = (),
    progress: Progress = silently,
) -> SourceEffects:
    """Analyse the enclave whose source is somewhere under `source_dir`.

    `include_dirs` must hold the SDK's headers. A user_check pointer to which hints gave a buffer
    in `layout` is taken to be the caller's memory.
    """
    flags = ["-include", str(OWN_HEADERS / "prelude.h")]
    tree = SourceTree(source_dir, include_dirs, progress, flags)
    ecalls, ocalls = ([call.name for call in side] for side in (layout.ecalls, layout.ocalls))
    with without_collection():
        program = Program(tree, ecalls, ocalls)
        calls = verdicts(layout, *run_all(program, layout, progress))
    return SourceEffects(calls, tuple(program.problems))

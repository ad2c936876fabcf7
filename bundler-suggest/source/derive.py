"""From a source tree to the effects of each ECall, or of each OCall's function in the host."""

from collections.abc import Sequence
from pathlib import Path

from callfold.edl import Layout
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.suggest.source.effects import SourceEffects
from callfold.suggest.source.ir.compilation import Compilations
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.pointers.whole_program import WholeProgram
from callfold.suggest.source.tree import SourceTree
from callfold.suggest.source.verdicts.call_verdicts import Verdicts
from callfold.suggest.source.verdicts.host_access import host_access


def derive_effects(
    source_dir: Path,
    layout: Layout,
    include_dirs: Sequence[Path] = (),
    progress: Progress = silently,
    *,
    of_host: bool = False,
) -> SourceEffects:
    """Analyses the enclave whose source is somewhere under `source_dir`, or else its host.

    `include_dirs` must hold the SDK's headers. A user_check pointer to which hints gave a buffer
    in `layout` is taken to be the caller's memory.
    """
    tree = SourceTree(source_dir, include_dirs, progress, is_host=of_host)
    compilations = Compilations(tree, progress)
    calls, others = (layout.ocalls, layout.ecalls) if of_host else (layout.ecalls, layout.ocalls)
    with without_collection():
        names = ([call.name for call in side] for side in (calls, others))
        program = LinkedProgram(compilations, *names, is_host=of_host)
        whole = WholeProgram(program, layout, calls, progress)
        derived = Verdicts(whole, layout, list(calls)).of_all()
    return SourceEffects(derived, tuple(program.problems), program.files(), host_access(whole))

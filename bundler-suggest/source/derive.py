"""From a source tree to the effects of each ECall."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from callfold.edl import Layout
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.suggest.source.effects import SourceEffects
from callfold.suggest.source.host.derive_host import derive_host_facts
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
) -> SourceEffects:
    """Analyses the enclave whose source is somewhere under `source_dir`.

    `include_dirs` must hold the SDK's headers. A user_check pointer to which hints gave a buffer
    in `layout` is taken to be the caller's memory.
    """
    tree = SourceTree(source_dir, include_dirs, progress)
    compilations = Compilations(tree, progress)
    with without_collection():
        names = ([call.name for call in side] for side in (layout.ecalls, layout.ocalls))
        program = LinkedProgram(compilations, *names)
        whole = WholeProgram(program, layout, layout.ecalls, progress)
        derived = Verdicts(whole, layout, list(layout.ecalls)).of_all()
    read_host = cache(partial(derive_host_facts, source_dir, layout, include_dirs, progress))
    problems = tuple(program.problems)
    return SourceEffects(
        derived,
        problems,
        program.files(),
        host_access(whole),
        program.unused_results,
        read_host,
    )

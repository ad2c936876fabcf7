"""From a source tree to the facts about its host."""

from collections.abc import Sequence
from pathlib import Path

from callfold.edl import Layout
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.suggest.source.host.function_verdicts import FunctionVerdict
from callfold.suggest.source.host.host_facts import HostFacts
from callfold.suggest.source.host.host_files import HostFiles
from callfold.suggest.source.host.host_survey import survey_host
from callfold.suggest.source.ir.compilation import Compilations
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.pointers.whole_program import WholeProgram
from callfold.suggest.source.tree import SourceTree


def derive_host_facts(
    source_dir: Path,
    layout: Layout,
    include_dirs: Sequence[Path] = (),
    progress: Progress = silently,
) -> HostFacts:
    """Analyses the host whose source is somewhere under `source_dir`.

    `include_dirs` must hold the SDK's headers."""
    tree = SourceTree(source_dir, include_dirs, progress, is_host=True)
    compilations = Compilations(tree, progress)
    with without_collection():
        names = ([call.name for call in side] for side in (layout.ocalls, layout.ecalls))
        program = LinkedProgram(compilations, *names, is_host=True)
        reached = sorted(module.path for module in program.modules if module.path in tree.sources)
        files = HostFiles(compilations, layout, reached)
        survey = survey_host(files, tree)
        whole = WholeProgram(program, layout, layout.ocalls, progress)
        functions = {
            each.name: FunctionVerdict(whole, each, survey).facts() for each in layout.ocalls
        }
    return HostFacts(
        functions,
        survey.watches_memory,
        survey.shares_memory,
        survey.handles_signals,
        files.paths(),
    )

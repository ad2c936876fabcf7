"""Whether the enclave may touch the host's memory, other than through the bridges' copies."""

from callfold.suggest.source.libraries.library_table import DISPATCHERS
from callfold.suggest.source.pointers.call_analysis import CallAnalysis
from callfold.suggest.source.pointers.targets import Storage
from callfold.suggest.source.pointers.whole_program import WholeProgram

_MAYBE_THE_HOSTS = (Storage.HOST, Storage.WILD, Storage.UNTRACED)


def host_access(whole: WholeProgram) -> str:
    """Returns the first reason, or "". The constructors count, since the first ECall runs them."""
    program = whole.program
    analyses = {name: each for name, each in whole.analyses.items() if name not in DISPATCHERS}
    for name, analysis in analyses.items():
        if analysis.is_too_large:
            place = program.place(program.entries[name].definitions[0].start())
            return f"{place}: {name} reaches too much code for each pointer to be followed"
        if why := _access_by(name, analysis):
            return why
    if whole.start.is_too_large:
        return "the constructors reach too much code for each pointer to be followed"
    return (
        _access_by("a constructor", whole.start)
        or program.hidden_constructors
        or program.compiler_doubt
    )


def _access_by(name: str, analysis: CallAnalysis) -> str:
    if why := analysis.reasons.get("unknown"):
        return why
    touches = analysis.reads | analysis.writes | analysis.locks | analysis.counts
    for touch, step in touches.items():
        if touch.root.storage in _MAYBE_THE_HOSTS or touch.root.is_borrowed:
            return f"{analysis.place(step)}: {name} follows a pointer that may be the host's"
    return ""

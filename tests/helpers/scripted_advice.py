"""Made-up effects of an enclave's source for scripted traces, and ways to read the advice."""

import tomlkit

from callfold.edl import Hints
from callfold.edl.hints.added_hints import add_hints
from callfold.suggest.source import Access, Derived, SourceEffects
from callfold.tables import TomlTable
from helpers.scripted import Script, layout


def of_kind(advice, kind):
    return [s.rewrite for s in advice.suggestions if s.rewrite.kind == kind]


def reason(advice, kind, call):
    (found,) = [d.reason for d in advice.declined if (d.kind, d.calls) == (kind, [call])]
    return found


def source(**calls):
    """Returns the given effects as if derived from a source. Any other ECall has none."""
    return SourceEffects({call.name: calls.get(call.name, Derived()) for call in layout().ecalls})


def writing(state, through="", **more):
    write = Access(state, through)
    return Derived(writes=frozenset([write]), witnesses={write: "enclave.c:7"}, **more)


def hinted(*lines):
    """Returns an empty script whose hints are these lines."""
    hints = add_hints(Hints(), [TomlTable.parse(line, "test") for line in lines], layout())
    return Script(tomlkit.dumps(hints.data))

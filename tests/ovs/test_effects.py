"""The effects that are derived from the switch's enclave, against those that its hints declare."""

import pytest

from callfold.edl import lay_out, read_edl, read_hints
from callfold.ovs import EDL, HINTS
from callfold.ovs.builds.switch_build import quiet
from callfold.ovs.builds.switch_variants import compile_variant
from callfold.suggest.facts.contradictions import contradicted_effects
from callfold.suggest.facts.declared import declared_invalidators
from callfold.suggest.facts.reconcile import reconcile
from callfold.suggest.source import derive_effects
from callfold.ui.options.common import edl_search_path
from helpers.support import callfold

pytestmark = pytest.mark.slow


def test_the_source_agrees_with_the_hints():
    enclave = compile_variant("slow", None, quiet).enclave
    search_path = edl_search_path(())
    layout = lay_out(read_edl(EDL, search_path), search_path)
    hints = read_hints(HINTS, layout)
    declared = hints.effects
    derived = derive_effects(enclave.directory, layout, search_path)

    assert [call.unknown for call in derived.calls.values() if call.unknown] == []
    harmless = {name for name, call in derived.calls.items() if call.has_no_effects}
    assert harmless == {name for name in declared if not declared[name].writes}
    assert derived.invalidation("ft_rule_insert", "ft_table_count")
    assert derived.invalidation("ft_rule_destroy", "ft_rule_is_hidden")

    # These are the two comparisons behind "hints that may be wrong", for any trace at all.
    calls = [layout.by_name[name] for name in declared]
    assert [
        why for c in calls for why in contradicted_effects(hints, c, derived.calls[c.name])
    ] == []
    pairs = [(w, r) for w in calls for r in calls if r.name in harmless]
    omitted = (
        reconcile(derived, w, r, declared_invalidators(hints, w, r), is_repeated=False)[2]
        for w, r in pairs
    )
    assert list(filter(None, omitted)) == []


def test_the_hints_leave_no_pointer_without_a_role():
    done = callfold("edl", EDL, "--hints", HINTS)
    assert "hint: reads" in done.stdout
    assert "no role" not in done.stdout
    assert done.stderr.startswith("callfold: next: ")

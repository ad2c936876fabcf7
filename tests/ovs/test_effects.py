"""The effects that are derived from the switch's enclave, against those that its hints declare."""

from callfold.edl import lay_out, read_edl, read_hints
from callfold.ovs import EDL, HINTS
from callfold.ovs.builds.switch_build import quiet
from callfold.ovs.builds.switch_variants import compile_variant
from callfold.suggest.source import derive_effects
from callfold.ui.options.common import edl_search_path


def test_the_source_agrees_with_the_hints():
    enclave = compile_variant("slow", None, quiet).enclave
    search_path = edl_search_path(())
    layout = lay_out(read_edl(EDL, search_path), search_path)
    declared = read_hints(HINTS, layout).effects
    derived = derive_effects(enclave.directory, layout, search_path)

    assert [call.unknown for call in derived.calls.values() if call.unknown] == []
    harmless = {name for name, call in derived.calls.items() if call.has_no_effects}
    assert harmless == {name for name in declared if not declared[name].writes}
    assert derived.invalidation("ft_rule_insert", "ft_table_count")
    assert derived.invalidation("ft_rule_destroy", "ft_rule_is_hidden")

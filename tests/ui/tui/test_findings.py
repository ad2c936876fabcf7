"""Which suggestions belong to a place."""

from types import SimpleNamespace

from callfold.store import Frame
from callfold.ui.graph.call_tree import Route, RouteStep
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.findings import Findings


def ids_at_each_site(*suggestions):
    """`dump` lists and then asks in two loops; `modify` finds and then asks."""
    stacks = [
        [("dump", 10), "list"],
        [("dump", 12), "is_hidden"],
        [("dump", 22), "is_hidden"],
        [("modify", 30), "find"],
        [("modify", 31), "is_hidden"],
    ]
    main = RouteStep("main", "function", "", "app.c", 1)
    routes = [
        Route(
            (
                main,
                RouteStep(name, "function", "", "app.c", line),
                RouteStep(call, "ecall", "", "", 0),
            ),
            9,
        )
        for (name, line), call in stacks
    ]
    summary = SimpleNamespace(routes=routes, places=[route.steps[1].frame for route in routes])
    ranked = [
        Choice(number, kind, Frame("dump"), calls, "", "", "", "", [], keys, 5, 5, 0, 0, True)
        for number, (kind, calls, keys) in enumerate(suggestions, 1)
    ]
    findings = Findings(summary, choices=Choices(ranked=ranked))
    return {s.frame.line: [c.id for c in findings.choices_at(s)] for s in findings.call_sites}


def test_a_bundle_belongs_to_its_own_loop_and_a_cache_to_every_call():
    steps = [{"for_each": "host", "do": [{"call": "is_hidden", "line": 22}]}]
    found = ids_at_each_site(
        ("bundle", ["is_hidden"], {"steps": steps}), ("memoize", ["is_hidden"], {})
    )
    assert found == {10: [], 12: [2], 22: [1, 2], 30: [], 31: [2]}


def test_a_prefetch_belongs_to_the_getters_next_to_its_trigger():
    found = ids_at_each_site(("prefetch", ["find", "is_hidden"], {"after": "find"}))
    assert found == {10: [], 12: [], 22: [], 30: [1], 31: [1]}


def test_an_exported_patch_leaves_out_small_savings_as_the_command_does():
    ranked = [
        Choice(number, "memoize", Frame("dump"), ["get"], "", "", "", "", [], {}, 5, 5, 0, 0, True)
        for number in (1, 2)
    ]
    assert Choices({"too_small_to_patch": [2]}, ranked).worth_patching == {1}
    assert Choices({"too_small_to_patch": [1, 2]}, ranked).worth_patching == {1, 2}

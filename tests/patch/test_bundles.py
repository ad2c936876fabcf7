"""Each function of tests/programs/patching/app.c is patched, or left alone with its reason."""

from dataclasses import replace

import pytest

from callfold.store import Bundle
from callfold.suggest.patch import Source, make_patch
from callfold.ui.patch import RUNTIME

PROVEN = ["maps", "walks_a_list", "branches_in_a_callee", "counts_by_hand", "step"]
VOUCHED = {
    "breaks": "the `break` at app.c:",
    "jumps": "the `goto` at app.c:",
    "calls_a_library": "cannot see into run in between: getenv",
}
DECLINED = {
    "uses_a_result": "the result of mix, which the program uses between the calls",
    "runs_a_sequence": "`last` changes between the calls",
    "aliases_a_buffer": "its buffer `data` may be aliased by what `alias` points to",
    "passes_its_counter": "its buffer `data` may be aliased by `i`",
    "marks_a_bitmap": "`seen` changes between the calls",
    "returns": "the `return` at app.c:",
    "releases_a_lock": "a lock is released between the calls",
}


def saying_yes(plan):
    def yes(rewrites):
        return tuple(replace(r, reorder=True) if isinstance(r, Bundle) else r for r in rewrites)

    patching = replace(plan.patching, loops=yes(plan.patching.loops))
    return replace(plan, suggestions=yes(plan.suggestions), patching=patching)


def by_function(patch):
    return {o.rewrite.function: o for o in patch.outcomes if isinstance(o.rewrite, Bundle)}


@pytest.fixture(scope="module")
def careful(bank, plan):
    return by_function(make_patch(plan, Source(bank.tree, RUNTIME)))


@pytest.fixture(scope="module")
def bold(bank, plan):
    return make_patch(saying_yes(plan), Source(bank.tree, RUNTIME))


@pytest.fixture(scope="module")
def patched(bank, bold, tmp_path_factory):
    return bank.patched(bold, tmp_path_factory.mktemp("patched") / "bank")


@pytest.mark.parametrize("function", PROVEN)
def test_what_the_source_proves_needs_no_yes(careful, function):
    assert (careful[function].status, careful[function].reason) == ("patched", "")
    changes = [line for line in careful[function].diff.splitlines() if line[:2] in ("- ", "-\t")]
    assert not [line for line in changes if "HOTCALL_" not in line]


@pytest.mark.parametrize("function", VOUCHED)
def test_what_others_could_observe_waits_for_a_yes(careful, bold, function):
    assert careful[function].status == "needs-yes"
    assert VOUCHED[function] in careful[function].reason
    assert by_function(bold)[function].status == "patched"


@pytest.mark.parametrize("function", DECLINED)
def test_no_yes_makes_an_unsound_bundle(careful, bold, function):
    for outcome in (careful[function], by_function(bold)[function]):
        assert outcome.status == "declined"
        assert DECLINED[function] in outcome.reason
        assert "HOTCALL_BUNDLE" in outcome.sketch
        assert not outcome.diff


@pytest.mark.parametrize(("n", "route"), [(3, "ordinary"), (100, "hot"), (4500, "ordinary")])
def test_the_patched_program_does_the_same(bank, patched, n, route):
    assert patched.run(n, HOTCALL_ROUTE=route) == bank.run(n)


def test_a_deadline_changes_nothing(bank, patched):
    assert patched.run(50, HOTCALL_DEADLINE_US="20") == bank.run(50)


@pytest.mark.parametrize("function", ["walks_a_list", "branches_in_a_callee", "opens_accounts"])
def test_a_loop_takes_one_transition(patched, function):
    assert patched.transitions(60, function) == 2  # with the digest that is printed

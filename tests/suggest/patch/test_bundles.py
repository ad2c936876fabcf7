"""Each function of tests/programs/patching is patched, or left alone with its reason."""

import re

import pytest

from callfold.store import Bundle
from callfold.store.plan.assumptions import every_assumption
from callfold.store.plan.plan import first_loop
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.ui.commands.patch import RUNTIME
from helpers.patching import with_bundles_on
from helpers.support import callfold

PROVEN = ["maps", "walks_a_list", "branches_in_a_callee", "counts_by_hand", "step"]
PROVEN += ["lags_behind", "walks_a_ring", "names_a_bare_sum", "holds_an_opaque_struct"]
PROVEN += ["picks_its_rounds", "fills_a_wrappers_buffer"]
PROVEN += ["passes_its_name", "keeps_names", "passes_a_string", "ends_in_a_macro", "dies"]
PROVEN += ["calls_under_a_test", "frees_its_buffers", "compares_a_bit_field", "hides_a_constant"]
PROVEN += ["has_another_typedef", "walks_over_rows", "casts_an_address", "calls_in_a_lock"]
PROVEN += ["breaks", "jumps", "pays_the_next", "exits_on_a_result", "demands", "has_a_far_bound"]
PROVEN += ["passes_its_counter", "fills_through_restrict"]
VOUCHED = {
    "calls_a_library": "unseen-code (app.c:195 calls getenv)",
    "adds_two_calls": "left-to-right (the compiler chooses in which order the ECalls at traps.c:",
    "calls_after_a_result": "readable (the program reads `defaults()->in` only after some results",
    "looks_back": "readable (the call at traps.c:",
}
DECLINED = {
    "uses_a_result": "the result of mix, which the program uses between the calls",
    "runs_a_sequence": "`last` changes between the calls",
    "aliases_a_buffer": "its buffer `data` may be aliased by what `alias` points to",
    "marks_a_bitmap": "`seen` changes between the calls",
    "returns": "the `return` at app.c:",
    "releases_a_lock": "a lock is released between the calls",
    "passes_two_calls": "the compiler chooses in which order the ECalls at traps.c:",
    "halves_a_double": "`value` is set between the calls",
    "puns_a_union": "`both` changes between the calls",
    "writes_through_a_row": "may be aliased by what `row` points to",
    "subscripts_an_address": "`value` may change at any time",
    "bails_out": "calls longjmp",
    "passes_its_line": "uses `__LINE__`",
    "passes_its_place": "uses `__LINE__`",
    "passes_an_address": "`small` of mix is a string literal's address",
    "passes_its_file": "which a patch or a build changes",
    "has_no_bound": "nothing says before the first round how many there are",
    "calls_two_peers": "its calls may go to more than one enclave",
    "hides_a_global": "`pepper` is out of scope there",
    "takes_arguments": "it changes `rest`",
    "has_its_own_warn": "`data` of absorb is not known ahead",
    "takes_large_outputs": "takes 65,536 bytes",
}


def saying_yes(plan):
    return with_bundles_on(plan, [each.name for each in every_assumption(plan.layout.by_name)])


def by_function(patch):
    """Maps each function to its bundle's outcome, preferring a loop's to a sequence's."""
    bundles = [o for o in patch.outcomes if isinstance(o.rewrite, Bundle)]
    return {
        o.rewrite.function: o for o in sorted(bundles, key=lambda o: bool(first_loop(o.rewrite)))
    }


@pytest.fixture(scope="module")
def careful(bank, plan):
    return by_function(make_patch(plan, SourceOptions(bank.tree, RUNTIME)))


@pytest.fixture(scope="module")
def bold(bank, plan):
    return make_patch(saying_yes(plan), SourceOptions(bank.tree, RUNTIME))


@pytest.fixture(scope="module")
def patched(bank, bold, tmp_path_factory):
    return bank.patched(bold, tmp_path_factory.mktemp("patched") / "bank")


@pytest.mark.parametrize("function", PROVEN)
def test_what_the_source_proves_needs_no_approval(careful, function):
    assert (careful[function].status, careful[function].reason) == ("patched", "")
    changes = [line for line in careful[function].diff.splitlines() if line[:2] in ("- ", "-\t")]
    assert not [line for line in changes if "HOTCALL_" not in line]


@pytest.mark.parametrize("function", VOUCHED)
def test_what_others_could_observe_waits_for_approval(careful, bold, function):
    assert careful[function].status == "needs-yes"
    assert VOUCHED[function] in careful[function].reason
    assert by_function(bold)[function].status == "patched"


@pytest.mark.parametrize("function", DECLINED)
def test_no_vouch_makes_an_unsound_bundle(careful, bold, function):
    for outcome in (careful[function], by_function(bold)[function]):
        assert outcome.status == "declined"
        assert DECLINED[function] in outcome.reason
        assert not outcome.sketch
        assert not outcome.diff


@pytest.mark.parametrize("function", ["maps", "walks_a_list"])
def test_run_tallies_and_verifies_a_patched_programs_graph(patched, bold, plan_file, function):
    bundle = by_function(bold)[function].rewrite
    command = ["--", *patched.command, 30, function]
    counted = callfold("run", plan_file, *command)
    assert counted.stdout == patched.run(30, function)
    assert "is patched, so the patch folded its calls" in counted.stderr
    assert f"took {patched.transitions(30, function)} transitions" in counted.stderr
    verified = callfold("run", plan_file, "--verify", *command)
    assert verified.stdout == counted.stdout
    assert re.search(rf"suggestion {bundle.id} \(bundle\): \d\d calls agreed", verified.stderr)


def added(outcome):
    lines = outcome.diff.splitlines()
    return " ".join(word for line in lines if line[:2] == "+ " for word in line[1:].split())


def test_a_variable_is_saved_only_if_it_brings_a_value_into_the_loop(careful):
    assert "previous = first_previous;" in added(careful["lags_behind"])
    assert "first_" not in added(careful["walks_a_ring"])


def test_the_host_picks_the_rounds_and_tests_each_thing_once(careful):
    assert (
        "if (items[i].out != 2) { bool makes_mix = items[i].out && items[i].in > 0; "
        "HOTCALL_GATHER(picks_its_rounds_ahead, makes_mix, makes_mix ? "
    ) in added(careful["picks_its_rounds"])
    assert "if (!listed[i]) { break; } HOTCALL_GATHER(" in added(careful["dies"])


def test_a_constant_keeps_its_name_only_where_that_means_the_same(careful):
    text = added(careful["keeps_names"])
    assert "out != ITEM_SPENT && (graded[i % 3].in & (ITEM_ODD | ITEM_LARGE))" in text
    assert "HOTCALL_ROUND(account), LEAST_PAYMENT)" in text
    assert "in * 5) + 2" in text
    assert "i * (BARE_SUM)" in added(careful["names_a_bare_sum"])


def test_a_call_that_stays_is_named_with_the_line_that_holds_it_back(bank, bold):
    lines = (bank.tree / "traps.c").read_text().splitlines()
    line = lines.index("            bank_digest();") + 1
    outcome = by_function(bold)["calls_in_an_inner_loop"]
    assert "HOTCALL_ASK(account_balance" in outcome.diff
    assert outcome.reason.startswith(f"the graph cannot make mix: traps.c:{line} may call digest")


def test_a_commit_says_what_was_vouched_for(bold):
    assert b"* unseen-code: The code between the calls" in bold.text


@pytest.mark.parametrize(("n", "route"), [(3, "ordinary"), (100, "hot"), (4500, "ordinary")])
def test_the_patched_program_does_the_same(bank, patched, n, route):
    assert patched.run(n, HOTCALL_ROUTE=route) == bank.run(n)


def test_an_orderly_end_is_not_gathered_past(bank, patched):
    assert patched.run(77, "dies") == bank.run(77, "dies") == "an item is missing\n"


def test_a_deadline_changes_nothing(bank, patched):
    assert patched.run(50, HOTCALL_DEADLINE_US="20") == bank.run(50)


@pytest.mark.parametrize(
    "function", ["walks_a_list", "branches_in_a_callee", "opens_accounts", "holds_an_opaque_struct"]
)
def test_a_loop_takes_one_transition(patched, function):
    assert patched.transitions(60, function) == 2  # with the digest that is printed

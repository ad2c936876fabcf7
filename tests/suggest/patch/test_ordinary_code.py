"""Each loop of tests/programs/ordinary is patched, or left alone with its reason.

The programs are traced with 30 rounds and a salt of 0. Any other salt takes other cases of a
`switch`, other strings and other classes, so a graph that only fits the trace gives another result.
"""

import os
import subprocess

import pytest

from callfold.store import read_trace
from helpers.patching import Project
from helpers.support import PROGRAMS, callfold

pytestmark = pytest.mark.slow

# The functions that take one transition, whatever the input.
FOLDED = {
    "app.c": """
        switches falls_through continues_from_a_case switches_on_a_result returns_from_a_case
        switches_in_a_callee jumps_over_a_declaration passes_strings guards_a_string refills
        refills_a_string refills_in_part refills_in_a_loop refills_two_buffers skips_a_refill
        nests nests_with_a_preamble nests_three_deep nests_getters
    """,
    "app.cpp": """
        loops_in_its_class loops_outside_its_class hides_a_global calls_methods passes_references
        ranges_over_an_array ranges_over_a_std_array indexes_a_std_array collects_results
        ranges_over_structs copies_its_strings builds_its_strings points_into_its_string
        nests_ranges switches_on_a_scoped_enum has_a_hidden_member looks_up_its_words
        looks_up_a_built_key
    """,
}
# The nests whose outer loop depends on a result, so that only the inner loop gets a graph.
FOLDED_INSIDE = ["bounds_by_a_result", "leaves_the_outer_loop", "passes_an_outer_result"]
_REFILLED = "its buffer `text` may be aliased by `key`"
_RANGE = "a range `for` is followed only over"
LEFT_ALONE = {
    "app.c": {
        "enters_a_branch": "may call put in between",
        "has_a_range_of_cases": "may call put in between",
        "switches_on_the_last_result": "`r` changes between the calls",
        "edits_its_string": "its buffer `text` may be aliased by `word`",
        "refills_twice": _REFILLED,
        "refills_from_a_result": _REFILLED,
        "refills_through_an_alias": _REFILLED,
        "refills_at_random": _REFILLED,
        "refills_after_a_test": "`r` changes between the calls",
        "refills_a_global": "may be aliased by `shared_key`",
        "passes_a_buffers_address": "may be aliased by `key`",
        "hashes_a_buffers_address": "may be aliased by `key`",
        "hides_a_variable": "may be aliased by `text`",
        "shares_a_line": "other code shares the line",
    },
    "app.cpp": {
        "changes_its_member": "the member `total_` changes between the calls",
        "needs_a_private_member": "'keys_' is a private member",
        "names_a_hidden_member": "a member of a class",
        "calls_a_virtual_method": "a virtual call of `take`",
        "has_a_destructor": "a constructor or destructor",
        "has_a_conversion": "a call of `operator int`",
        "has_an_operator": "a call of `operator[]`",
        "throws": "`throw`",
        "may_throw_at": "a call of `at`",
        "changes_by_reference": "`key` changes between the calls",
        "has_an_alias": "`key` may be aliased by what `alias` points to",
        "has_a_returned_alias": "`counter` may be aliased by what `alias` points to",
        "binds_a_temporary": "`value` of put is not known ahead",
        "binds_a_structure": "`item.key` may be aliased by what `alias` points to",
        "converts_its_elements": _RANGE,
        "ranges_over_a_list": _RANGE,
        "grows_its_vector": "`keys` changes between the calls",
        "writes_the_next_element": "the loop's body changes the elements of `keys`",
        "writes_through_data": "the loop's body may change the elements of `keys`",
        "has_an_init_statement": "an init-statement",
        "switches_after_an_init": "an init-statement",
        "keeps_a_temporary_string": "`text` of add_text is not known ahead",
        "edits_the_next_string": "may be aliased by the characters of a string",
        "appends_to_its_string": "that callfold cannot follow",
        "counts_in_its_map": "its buffer `row` may be aliased by the member `uses`",
    },
}


class Program(Project):
    def __init__(self, folder, app):
        names = ("e.edl", "enclave.c", "cases.h", app)
        files = {name: (PROGRAMS / "ordinary" / name).read_text() for name in names}
        super().__init__(folder, files, "-O0 -fstrict-aliasing", arguments=[30, 0])
        self.app, self.original, self.advice = self.src / app, files[app], self.suggest()
        self.patch("--apply")
        self.plain, self.folded = self.command(), self.build("patched", "-O2 -Wextra")

    def about(self, function, entries):
        bundles = (each for each in entries if each["kind"] == "bundle")
        return [b for b in bundles if b["function"].split("(")[0].split("::")[-1] == function]

    def transitions(self, command, *arguments):
        trace, ordinary = self.folder / "counted.db", {**os.environ, "HOTCALL_ROUTE": "ordinary"}
        callfold("record", "-f", "-o", trace, "--", *command, *arguments, env=ordinary)
        return len(read_trace(trace).calls)


def printed(command, *arguments):
    return subprocess.check_output([*command, *map(str, arguments)], text=True)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return {app: Program(tmp_path_factory.mktemp("ordinary"), app) for app in FOLDED}


@pytest.mark.parametrize("app", FOLDED)
@pytest.mark.parametrize(("n", "salt"), [(30, 0), (1, 2), (77, 3), (4500, 1)])
def test_the_patched_program_does_the_same(programs, app, n, salt):
    program = programs[app]
    assert printed(program.folded, n, salt) == printed(program.plain, n, salt)


@pytest.mark.parametrize(
    ("app", "function"), [(app, name) for app, names in FOLDED.items() for name in names.split()]
)
def test_a_loop_takes_one_transition_on_another_input(programs, app, function):
    assert programs[app].transitions(programs[app].folded, 77, 3, function) == 1


@pytest.mark.parametrize("function", FOLDED_INSIDE)
def test_an_outer_loop_that_depends_on_results_takes_a_transition_a_round(programs, function):
    program = programs["app.c"]
    assert program.transitions(program.folded, 50, 0, function) == 50


def test_the_rounds_from_a_size_that_the_bridge_refuses_make_their_own_calls(programs):
    program = programs["app.c"]
    assert program.transitions(program.folded, 30, 1, "passes_a_bad_size") == 1 + 10


def test_the_rounds_from_a_key_that_the_map_lacks_make_their_own_calls(programs):
    program = programs["app.cpp"]
    assert program.transitions(program.folded, 30, 0, "misses_a_key") == 1
    assert program.transitions(program.folded, 30, 1, "misses_a_key") == 1 + 10


@pytest.mark.parametrize(
    ("app", "function"), [(app, name) for app, names in LEFT_ALONE.items() for name in names]
)
def test_a_loop_that_could_mislead_a_graph_is_left_alone(programs, app, function):
    program = programs[app]
    offered = program.about(function, program.advice["suggestions"] + program.advice["patch_only"])
    declined = program.about(function, program.advice["declined"])
    whys = [each["reason"] for each in declined] + [n["why"] for b in offered for n in b["needs"]]
    assert LEFT_ALONE[app][function] in "\n".join(whys)
    assert not any(each["enabled"] for each in offered)
    assert any(each["graph"] for each in declined) == (function == "shares_a_line")


def test_a_sketch_works_when_it_is_put_in_as_it_says(programs, tmp_path):
    program = programs["app.c"]
    (declined,) = program.about("shares_a_line", program.advice["declined"])
    above, before = declined["graph"].split("/* Put this just before")
    head, start = "static long shares_a_line(", "r = 2; "
    source = program.original.replace(head, above + head).replace(start, f"{start}/*{before}")
    files = {name: (PROGRAMS / "ordinary" / name).read_text() for name in ("enclave.c", "cases.h")}
    files |= {"app.c": source, "e.edl": (program.src / "e.edl").read_text()}
    by_hand = Project(tmp_path, files, arguments=[77, 3, "shares_a_line"])
    assert by_hand.printed == printed(program.plain, 77, 3, "shares_a_line")
    assert by_hand.before == 1

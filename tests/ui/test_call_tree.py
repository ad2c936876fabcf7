"""The folded call tree, and the loops and colours of its drawing."""

import re

from hypothesis import given
from hypothesis import strategies as st

from callfold.analyzer import analyze
from callfold.store import Frame, Site, Stack
from callfold.store.trace.stacks import CodeLoop
from callfold.ui.graph.call_graph import call_graph_drawing
from callfold.ui.graph.call_tree import Route, RouteStep, call_tree
from helpers.scripted import Script


def route(names, transitions):
    """Makes a route from words. The last is an ECall, and `name@file` says where a function is."""
    *functions, call = names.split()
    parts = (word.partition("@") for word in functions)
    steps = [RouteStep(name, "function", "", file, 1) for name, _, file in parts]
    return Route((*steps, RouteStep(call, "ecall", "", "", 0)), transitions)


def below(branch):
    return [each for child in branch.children for each in (child, *below(child))]


def outline(root):
    return [(b.depth, " ".join(step.name for step in b.steps), b.transitions) for b in below(root)]


RECURSIVE = [
    route("main serve walk visit get", 1),
    route("main serve walk visit descend walk visit get", 2),
    route("main serve walk visit descend walk visit descend walk put", 4),
]


def test_the_calls_of_every_depth_of_a_recursion_add_up():
    root = call_tree(RECURSIVE)
    assert outline(root) == [(0, "main serve walk", 7), (1, "put", 4), (1, "visit get", 3)]
    assert [branch.is_recursive for branch in below(root)] == [True, False, False]
    assert len(below(call_tree(RECURSIVE, folds_recursion=False))) == 5


def test_functions_of_one_name_in_two_files_are_no_recursion():
    root = call_tree([route("run@a.c start run@b.c get", 1)])
    assert outline(root) == [(0, "run start run get", 1)]


def test_an_inverted_tree_leads_from_each_call_to_its_callers():
    root = call_tree([route("main a wrap get", 1), route("main b wrap get", 2)], inverted=True)
    assert outline(root) == [(0, "get", 3), (1, "wrap", 3), (2, "b main", 2), (2, "a main", 1)]


def test_the_heaviest_call_need_not_lie_in_the_heaviest_branch():
    root = call_tree([route("a get", 3), route("a put", 3), route("b get", 4)])
    assert root.heaviest_end().routes == [2]


_NAMES = st.lists(st.sampled_from("abcd"), min_size=1, max_size=9).map(" ".join)


@given(st.lists(st.builds(route, _NAMES, st.integers(0, 99)), max_size=12), st.booleans())
def test_every_transition_ends_in_exactly_one_branch(routes, inverted):
    root = call_tree(routes, inverted=inverted)
    assert sum(b.own_transitions for b in below(root)) == sum(r.transitions for r in routes)
    for branch in below(root):
        shared = sum(child.transitions for child in branch.children)
        assert branch.transitions == branch.own_transitions + shared


def _two_loops_with_one_callee():
    script = Script()
    wrapper = Site(1, 900, 890, (Frame("check", "app.c", 90),))
    for line, rounds in ((10, 5), (20, 45)):
        loop = CodeLoop(10 * line, 0, line)
        site = Site(1, 10 * line + 1, 50, (Frame("collect", "app.c", line + 1),), (loop,))
        script.stack = Stack((site, wrapper))
        for key in range(rounds):
            script.get(100 * line + key)
        script.wait(5000)
    return call_graph_drawing(analyze(script.trace)).source


def test_each_of_two_loops_with_one_callee_frames_its_own_calls():
    framed = re.findall(r'loop at (app.c:\d+)".*\n.*get\\n([\d.]+%)', _two_loops_with_one_callee())
    assert framed == [("app.c:20", "90.0%"), ("app.c:10", "10.0%")]


def test_a_heavier_box_has_a_stronger_colour():
    fills = re.findall(r'([\d.]+)%".*fillcolor="\S+ (\S+)', _two_loops_with_one_callee())
    saturations = {float(share): float(saturation) for share, saturation in fills}
    assert saturations[10] < saturations[90]

"""New code is laid out like the tree's own."""

import re

from hypothesis import given
from hypothesis import strategies as st

from callfold.suggest.patch.style import Copied, Style
from callfold.suggest.patch.wrapping import wrapped

SPACED = b"void f(void)\n{\n    LIST_FOR_EACH (item, list) {\n        g((size_t) n);\n    }\n}\n"
TIGHT = SPACED.replace(b"EACH (", b"EACH(").replace(b") n", b")n")
WIDE = b"int x; /* " + b"wide " * 17 + b"*/\n"
LOOP = [(0, "HOTCALL_FOR_EACH_ROUND(work) {"), (1, "HOTCALL_ASK(get, (size_t)n);")]


def test_casts_and_loop_macros_are_spaced_as_in_the_tree():
    assert Style.of_tree([SPACED]).lines(LOOP) == (
        "HOTCALL_FOR_EACH_ROUND (work) {\n    HOTCALL_ASK(get, (size_t) n);\n"
    )
    assert Style.of_tree([TIGHT]).lines(LOOP) == (
        "HOTCALL_FOR_EACH_ROUND(work) {\n    HOTCALL_ASK(get, (size_t)n);\n"
    )


def test_the_programs_own_code_keeps_its_spacing():
    line = "strcpy(key, QUOTED((int)x));"
    assert Style.of_tree([SPACED]).lines([(0, Copied(line))]) == f"{line}\n"


def test_one_wide_file_does_not_widen_a_narrow_tree():
    assert Style.of_tree([SPACED * 9, WIDE]).in_file(WIDE).width == 80
    assert Style.of_tree([SPACED, WIDE * 9]).in_file(WIDE).width == 100
    assert Style.of_tree([SPACED, WIDE * 9]).in_file(SPACED).width == 80


def test_arguments_align_with_their_parenthesis_or_else_hang():
    assert wrapped("outer(first, inner(second, third), fourth);", 28) == [
        "outer(first,",
        "      inner(second, third),",
        "      fourth);",
    ]
    assert wrapped("a_function_with_a_long_name(an_argument, 2);", 30) == [
        "a_function_with_a_long_name(",
        "    an_argument, 2);",
    ]
    assert wrapped("bool wanted = first_test && second_test;", 30) == [
        "bool wanted =",
        "    first_test && second_test;",
    ]


NAMES = st.text("abc_", min_size=1, max_size=12)
EXPRESSIONS = st.recursive(
    NAMES,
    lambda parts: (
        st.builds("{}({})".format, NAMES, st.lists(parts, max_size=4).map(", ".join))
        | st.builds("{} {} {}".format, parts, st.sampled_from(["&&", "||", "==", "-", "&"]), parts)
        | st.builds("({})".format, parts)
    ),
    max_leaves=20,
)


@given(EXPRESSIONS, st.integers(20, 80))
def test_wrapping_changes_only_white_space_between_tokens(code, width):
    tokens = re.compile(r"\w+|&&|\|\||==|\S").findall
    assert tokens("\n".join(wrapped(code, width))) == tokens(code)
    assert " ".join(row.strip() for row in wrapped(code, width, only_at_spaces=True)) == code

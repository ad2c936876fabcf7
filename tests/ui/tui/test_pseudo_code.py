"""A pattern's expression, written as pseudo-code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold.analyzer import Pattern
from callfold.store import Frame
from callfold.ui.tui.data.pseudo_code import pseudo_code


def code(expression):
    counts = dict.fromkeys(("instances", "agreeing", "transitions", "wasted_ns"), 0)
    words = {"kind": "", "formula": "", "agreement": "", "expression": expression}
    known = {
        "variables": {"n": (2, 3000), "n12": (7, 7), "m": (1, 1)},
        "details": {"arms": [{"predicate": "find == 0", "calls": ["add", "log"]}]},
    }
    return "\n".join(pseudo_code(Pattern(place=Frame(""), calls=[], **counts, **words, **known)))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (
            "list · ( get · [ drop ] )ⁿ · end",
            "list()\nrepeat 2 to 3,000 times:\n    get()\n    sometimes:\n        drop()\nend()",
        ),
        ("( a )ⁿ¹² · ( b )³", "repeat 7 times:\n    a()\nrepeat 3 times:\n    b()"),
        ("( a )ᵐ", "a()"),
        ("( ( a )* )ⁿ⁻¹", "repeat:\n    repeat:\n        a()"),
        ("find · [ add · log ]", "find()\nif find == 0:\n    add()\n    log()"),
        ("lock { wait | wake }", "inside lock():\n    one of:\n        wait()\n        wake()"),
        ("a | b | c | d | e | f", "one of:\n    a()\n    b()\n    c()\n    d()\n    … 2 others"),
        ("put([in, out] data)", "put([in, out] data)"),
        ("ecall 3 · ecall 4", "ecall 3()\necall 4()"),
    ],
)
def test_each_construct(expression, expected):
    assert code(expression) == expected


@given(st.lists(st.sampled_from(["(", ")ⁿ", "[", "]", "{", "}", "·", "get"])))
def test_no_call_is_lost_where_names_look_like_brackets(words):
    assert code(" ".join(words)).count("get") == words.count("get")

"""Which calls are shown to return if a user_check pointer is null."""

import pytest

from helpers.source_trees import derive_from

EDL = "trusted { public void f(int k, [user_check] char *p, [user_check] char *q); };"
HEAD = """#include <stdlib.h>
#include "e_t.h"
static int n;
static void fail(void) { if (n++ > 9) abort(); }
static void count(void) { n++; }
static void ring(int k) { if (k) ring(k - 1); }
static void (*way)(void) = fail;
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (p) fail(); else count();", "p"),
        ("if (!p) return; fail();", "p"),
        ("if (p == NULL) count(); else for (;;) n++;", "p"),
        ("if (p && k && q) fail();", "pq"),
        ("if (p) { char a[k]; a[0] = 1; n = a[0]; }", "p"),
        ("if (p || k) fail();", ""),
        ("if (!p) fail();", ""),
        ("if (p) fail(); if (k) abort();", ""),
        ("if (p) count(); else way();", ""),
        ("if (p) fail(); ring(k);", ""),
        ("if (p) fail(); else f(k, (char *)&n, q);", ""),
        ("if (p) fail(); else while (1) n++;", ""),
        ("if (k) p = q; if (p) fail();", ""),
        ("char **at = &p; *at = q; if (p) fail();", ""),
        ("if (p != (char *)1) fail();", ""),
        ("if (p != q) fail();", ""),
        ("if (p) fail(); char big[40000]; big[k] = 1; n = big[1];", ""),
    ],
)
def test_only_the_paths_of_a_null_pointer_count(body, expected, tmp_path):
    code = f"{HEAD}void f(int k, char *p, char *q) {{ {body} }}"
    call = derive_from(tmp_path, EDL, {"e.c": code}).calls["f"]
    assert call.failure
    assert call.returns_if_null == set(expected)

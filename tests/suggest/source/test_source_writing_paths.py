"""By which results a call tells that it has written."""

import pytest

from helpers.source_trees import derive_from

EDL = "trusted { public int f(int k); }; untrusted { void say(void); };"
HEAD = """#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include "e_t.h"
static int n, m, *block;
static void set(int k) { n = k; }
static void relay(int k) { set(k); }
static void (*way)(int) = relay;
static int compare(const void *a, const void *b) { return m++; }
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (n == k) return 0; n = k; return 4;", {4}),
        ("if (k < 0) return n; relay(k); return -1;", {-1}),
        ("if (k) { way(k); return 1; } if (m) { m = 0; return 2; } return 0;", {1, 2}),
        ("bool changed = false; if (n != k) { n = k; changed = true; } return changed;", {1}),
        ("int r = 0; while (n < k) { n++; r = 7; } return r;", {7}),
        ("if (k) { block = &m; return 1; } return 0;", {1}),
        ("m++; if (n == k) return 0; n = k; return 4;", {0, 4}),
        ("if (k) way(k); if (n == k) return 0; return 4;", {0, 4}),
        ("int r = 0; while (k--) { r = 0; if (k & 1) { n++; r = 7; } } return r;", {0, 7}),
        ("int a[2] = {k}; qsort(a, 2, 4, compare); if (k) return 0; n = 1; return 4;", {0, 4}),
        ("if (k) memset(&n, 0, 4); return 0;", {0}),
        ("if (n == k) return 0; n = k; return k;", None),
        ("int r = 4; if (n == k) return 0; n = k; if (m) r = m; return r;", None),
        ("int r = 4, *p = &r; if (n == k) return 0; n = k; *p = 0; return r;", None),
        ("if (n == k) return 0; n = k; int r = 256; return (char)r;", None),
        ("if (n == k) return !malloc(1); n = k; return 4;", None),
        ("if (n == k) { say(); return 0; } n = k; return 4;", None),
        ("return n;", None),
    ],
)
def test_each_path_that_writes_must_return_a_constant(body, expected, tmp_path):
    call = derive_from(tmp_path, EDL, {"e.c": f"{HEAD}int f(int k) {{ {body} }}"}).calls["f"]
    assert call.results_if_written == expected

"""Whether the enclave ever looks at an OCall's result."""

import pytest

from helpers.source_trees import derive_from

EDL = "trusted { public int enter(int k); }; untrusted { int say(int k); };"
HEAD = '#include <assert.h>\n#include <stdlib.h>\n#include "e_t.h"\n'
WRAPPER = "static int print(int k) { int count; say(&count, k); return count; }\n"


@pytest.mark.parametrize(
    ("before", "body", "is_unused"),
    [
        ("", "say(0, k);", True),
        ("", "int count = 0; say(&count, k); say(&count, k);", True),
        (WRAPPER, "print(k); int copy = print(k); (void)copy;", True),
        (WRAPPER + "static int outer(int k) { return print(k); }", "outer(k);", True),
        ("", "", False),
        ("", "int count; say(&count, k); if (count < 0) return 1;", False),
        (WRAPPER, "if (print(k) < 0) abort();", False),
        (WRAPPER, "int count = print(k); assert(count >= 0);", False),
        (WRAPPER, "print(k); if (k) { say(0, print(k)); abort(); }", False),
        ("", "say(0, k); if (k) { int count; say(&count, k); say(0, count); abort(); }", False),
        ("int last;", "say(&last, k);", False),
        ("", "int count; say(&count, k); say(0, count);", False),
        ("int *kept;", "int count; kept = &count; say(&count, k); k = *kept;", False),
        (WRAPPER, "print(k); return print(k);", False),
        (WRAPPER, "switch (print(k)) { case 1: return 2; }", False),
        (WRAPPER + "int (*table[])(int) = {print};", "print(k); return table[k](k);", False),
        ("", "say(0, k); __typeof__(say) *other = say; other(&k, k); return k;", False),
        ("int elsewhere(int);", "say(0, k); return elsewhere(k);", False),
    ],
)
def test_a_result_is_unused_only_if_every_call_drops_it(tmp_path, before, body, is_unused):
    text = f"{HEAD}{before}\nint enter(int k) {{ {body} return 0; }}\n"
    assert derive_from(tmp_path, EDL, {"e.c": text}).unused_results == (
        {"say"} if is_unused else set()
    )

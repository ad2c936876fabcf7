"""How far unknown code, a very large call and a mistaken pointer spoil the verdicts on others."""

import json
import subprocess

import pytest

from callfold.errors import CallfoldError
from callfold.suggest.source import ANYTHING
from helpers.source_trees import derive_from

EDL = """trusted { public int f(int k); public int get(int k); public void set(int k); };
    untrusted { void say(int k); };"""
HEAD = '#include <stdlib.h>\n#include "e_t.h"\nvoid library(void *);\n'
BEHIND_A_POINTER = """int *p; static int (*hook)(int);
static int twice(int k) { return 2 * k; }
void set(int k) { p = malloc(4); *p = k; hook = twice; }
int get(int k) { return hook(*p); }
"""


def calls_of(folder, code):
    return derive_from(folder, EDL, {"e.c": HEAD + code}).calls


def test_unknown_code_leaves_alone_what_it_cannot_reach(tmp_path):
    calls = calls_of(
        tmp_path, f"static {BEHIND_A_POINTER} int f(int k) {{ library(&k); return 0; }}"
    )
    assert "library has no definition" in calls["f"].unknown
    assert calls["get"].has_no_effects
    assert (calls["get"].doubt, calls["get"].varies) == ("", "")


@pytest.mark.parametrize(
    ("linkage", "more", "given"),
    [
        ("", "", "0"),
        ("static", "", "&p"),
        ("static", "void replace(int *q) { p = q; }", "0"),
        ("static", "static void replace(int *q) { p = q; }", "replace"),
        ("static", "int **const way = &p;", "0"),
    ],
)
def test_unknown_code_may_set_each_pointer_that_it_can_reach(linkage, more, given, tmp_path):
    code = f"{linkage} {BEHIND_A_POINTER} {more} int f(int k) {{ library({given}); return 0; }}"
    assert "f, which is unknown" in calls_of(tmp_path, code)["get"].doubt


def test_a_function_pointer_that_unknown_code_can_reach_may_hold_any_function(tmp_path):
    code = f"static {BEHIND_A_POINTER} int f(int k) {{ library(&hook); return 0; }}"
    assert "any function" in calls_of(tmp_path, code)["get"].unknown


@pytest.mark.parametrize("limit", ["call_analysis._BUDGET", "whole_program._MOST_OPERATIONS"])
def test_a_call_that_is_too_large_may_write_anything_and_its_ocalls_are_known(
    limit, tmp_path, monkeypatch
):
    monkeypatch.setattr(f"callfold.suggest.source.pointers.{limit}", 100)
    steps = "n[k] += n[k + 1];" * 60
    code = f"""static {BEHIND_A_POINTER} static int n[9];
        static void tell(int k) {{ say(k); }} static void (*volatile way)(int) = tell;
        int f(int k) {{ {steps} way(k); return 0; }}"""
    calls = calls_of(tmp_path, code)
    assert (calls["f"].unknown, calls["f"].ocalls) == ("", {"say"})
    assert {access.state for access in calls["f"].writes} == {ANYTHING}
    assert "too much code" in calls["f"].doubt
    assert "too large to follow" in calls["get"].doubt


def test_a_lists_head_is_not_taken_for_one_of_its_elements(tmp_path):
    code = """struct link { struct link *next; };
        static struct { struct link head; long count; } list = {{&list.head}};
        struct item { struct link link; int *value; };
        void set(int k) {
            struct item *item = malloc(sizeof *item);
            item->value = malloc(4); *item->value = k;
            item->link.next = list.head.next; list.head.next = &item->link; list.count += k;
        }
        int get(int k) { return *((struct item *)list.head.next)->value; }
        int f(int k) { return 0; }"""
    effects = derive_from(tmp_path, EDL, {"e.c": HEAD + code})
    assert effects.calls["get"].doubt == ""
    assert effects.invalidation("set", "get")


def test_a_lists_head_in_an_array_of_tables_is_not_taken_for_an_element(tmp_path):
    code = """struct link { struct link *next; };
        struct item { long key; char *text; struct link link; int *value; };
        static struct table { char *name; long count; struct link head; long limit; } *tables;
        #define ITEM(l) ((struct item *)((char *)(l) - __builtin_offsetof(struct item, link)))
        int f(int k) {
            tables = malloc(k * sizeof *tables);
            for (struct table *t = tables; t < tables + k; t++) t->head.next = &t->head;
            return 0;
        }
        void set(int k) {
            struct item *item = malloc(sizeof *item), *first = ITEM(tables[k].head.next);
            item->value = malloc(4); *item->value = k; tables[k].limit = k * k;
            item->link.next = first->link.next; first->link.next = &item->link;
        }
        int get(int k) { return *ITEM(tables[k].head.next)->value; }"""
    effects = derive_from(tmp_path, EDL, {"e.c": HEAD + code})
    assert effects.calls["get"].doubt == ""
    assert effects.invalidation("set", "get")


def test_the_blocks_that_one_function_allocates_for_two_owners_stay_apart(tmp_path):
    code = """static struct owner { int *cells; } one, other;
        static void grow(struct owner *o) { struct owner new = {calloc(4, 4)}; *o = new; }
        int f(int k) { grow(&one); grow(&other); return 0; }
        void set(int k) { one.cells[k] = k; }
        int get(int k) { return other.cells[k]; }"""
    effects = derive_from(tmp_path, EDL, {"e.c": HEAD + code})
    assert effects.invalidation("f", "get")
    assert not effects.invalidation("set", "get")


@pytest.mark.parametrize(("read", "is_changed"), [("counts[k]", False), ("name[0]", True)])
def test_two_blocks_behind_one_global_are_separate_state(read, is_changed, tmp_path):
    code = f"""static struct {{ char *name; int *counts; }} state;
        int f(int k) {{ state.name = malloc(8); state.counts = calloc(4, 4); return 0; }}
        void set(int k) {{ state.name[k] = 1; }}
        int get(int k) {{ return state.{read}; }}"""
    effects = derive_from(tmp_path, EDL, {"e.c": HEAD + code})
    assert bool(effects.invalidation("set", "get")) == is_changed


@pytest.mark.parametrize(
    ("freed", "is_changed"),
    [
        ("map->buckets", False),
        ("(char *)&map->one - __builtin_offsetof(struct map, one)", True),
        ("(char *)&map->one - k", True),
    ],
)
def test_a_pointer_into_the_middle_of_a_block_does_not_free_it(freed, is_changed, tmp_path):
    code = f"""static struct map {{ long limit, *buckets, one; }} *map;
        int f(int k) {{
            map = calloc(1, sizeof *map); map->buckets = k ? malloc(8 * k) : &map->one; return 0;
        }}
        void set(int k) {{ if (map->buckets != &map->one) free({freed}); }}
        int get(int k) {{ return map->limit; }}"""
    effects = derive_from(tmp_path, EDL, {"e.c": HEAD + code})
    assert bool(effects.invalidation("set", "get")) == is_changed


def test_a_file_that_gcc_preprocessed_is_read(tmp_path):
    code = "#include <math.h>\n#include <stdio.h>\nint n; int f(int k) { return n++; }"
    source = subprocess.check_output(["gcc", "-E", "-D_GNU_SOURCE", "-"], input=code, text=True)
    command = {"directory": str(tmp_path), "file": "e.i", "command": "cc -c e.i"}
    files = {"e.i": source, "compile_commands.json": json.dumps([command])}
    (write,) = derive_from(tmp_path, EDL, files).calls["f"].writes
    assert write.state == "n"


def test_a_missing_clang_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLFOLD_CLANG", "/no/such/clang")
    with pytest.raises(CallfoldError, match="CALLFOLD_CLANG is /no/such/clang"):
        calls_of(tmp_path, "")


@pytest.mark.parametrize(
    ("write", "key"),
    [
        ("rows[k].count = 1;", ("k", "k")),
        ("struct row *row = &rows[k]; row->count++;", ("k", "k")),
        ("rows[k + 1].count = 1;", None),
        ("(&rows[k])[1].count = 1;", None),
        ("(rows + 1)[k].count = 1;", None),
        ("rows[k].count = 1; rows++;", None),
        ("rows[(char)k].count = 1;", None),
        ("((int *)rows)[k] = 1;", None),
        ("__builtin_memset(&rows[k], 0, 2 * sizeof *rows);", None),
        ("for (struct row *row = &rows[k]; row->count; row++) row->count = 0;", None),
        ("rows = realloc(rows, 4096); rows[k].count = 1;", None),
    ],
)
def test_an_index_into_an_allocated_array_is_a_key(write, key, tmp_path):
    code = f"""static struct row {{ int count, limit; }} *rows;
        int f(int k) {{ rows = calloc(k, sizeof *rows); return 0; }}
        void set(int k) {{ {write} }}
        int get(int k) {{ return rows[k].count; }}"""
    assert derive_from(tmp_path, EDL, {"e.c": HEAD + code}).invalidation("set", "get").key == key


@pytest.mark.parametrize(("step", "blocks"), [("", True), ("readers[seen % 2]++;", False)])
def test_a_loop_that_counts_itself_in_is_only_suspected_of_waiting(step, blocks, tmp_path):
    code = f"""static _Atomic unsigned epoch, readers[2];
        int f(int k) {{
            for (;;) {{ unsigned seen = epoch; {step} if (epoch == seen) return 0; }}
        }}"""
    call = calls_of(tmp_path, code)["f"]
    assert bool(call.blocks) == blocks
    assert call.may_spin


def test_a_builtin_that_only_gcc_has_leaves_unknown_just_the_calls_that_use_it(tmp_path):
    code = """typedef int four __attribute__((vector_size(16))); static four v;
        static inline four mixed(four a) { return (four)__builtin_shuffle(a, a); }
        int f(int k) { return mixed(v)[k]; }
        int get(int k) { return v[k]; }"""
    calls = derive_from(tmp_path, EDL, {"e.cpp": HEAD + code}).calls
    assert "builtin_shuffle" in calls["f"].unknown
    assert calls["get"].has_no_effects

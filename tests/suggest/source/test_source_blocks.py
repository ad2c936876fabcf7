"""A block may hold more than the type that it is first used as, and a row may run into the next."""

import pytest

from helpers.source_trees import derive_from

EDL = """trusted {
    public void init(int k); public void add(int k); public int get(int k); public void set(int k);
};"""
HEAD = """#include <stdlib.h>
#include <string.h>
#include "e_t.h"
struct header { long count, capacity; };
struct item { int *p; long z; };
struct pair { int *first, *second; };
struct late { long z; int *p; };
static int n;
"""
# Each makes a block, and says where its items are.
BLOCKS = {
    "after a header": (
        "block = malloc(16 + 16 * k); ((struct header *)block)->capacity = k;",
        "((struct item *)((struct header *)block + 1))",
    ),
    "after a header that the new pointer set": (
        "struct header *h = malloc(16 + 16 * k); h->capacity = k; block = h;",
        "((struct item *)((struct header *)block + 1))",
    ),
    "after an array of keys": (
        "block = malloc(32 * k); while (k--) ((struct header *)block)[k].count = k;",
        "((struct item *)((struct header *)block + n))",
    ),
    "in place of a header": (
        "struct header *h = malloc(64); h->capacity = k; block = h;",
        "((struct item *)block)",
    ),
}
FILLINGS = {
    "a member": "ITEMS[k].p = &n;",
    "a variable": "struct item own = {&n, 0}; ITEMS[k] = own;",
    "a variable, into the first": "struct item own = {&n, 0}; ITEMS[0] = own;",
    "another block": "struct item *own = malloc(16); own->p = &n; ITEMS[k] = *own;",
    "bytes of any length": "struct item own = {&n, 0}; memcpy(ITEMS, &own, k);",
    "a pointer to a pointer": "((int **)ITEMS)[2 * k] = &n;",
}


def derive(folder, code):
    return derive_from(folder, EDL, {"e.c": HEAD + code})


@pytest.mark.parametrize("index", ["k", "0"])
@pytest.mark.parametrize("filling", FILLINGS)
@pytest.mark.parametrize("block", BLOCKS)
def test_a_pointer_is_found_in_a_block_of_another_type(block, filling, index, tmp_path):
    making, items = BLOCKS[block]
    code = f"""static void *block;
        #define ITEMS {items}
        void init(int k) {{ {making} }}
        void add(int k) {{ {FILLINGS[filling]} }}
        int get(int k) {{ return *ITEMS[{index}].p; }}
        void set(int k) {{ n = k; }}"""
    assert derive(tmp_path, code).invalidation("set", "get")


def test_a_copied_pointer_is_found_where_the_block_had_one_too(tmp_path):
    code = """static void *block;
        void init(int k) { struct pair *pair = malloc(16); pair->first = 0; block = pair; }
        void add(int k) { struct late *own = malloc(16); own->p = &n; memcpy(block, own, 16); }
        int get(int k) { return *((struct late *)block)->p; }
        void set(int k) { ++*((struct late *)block)->p; }"""
    assert {write.state for write in derive(tmp_path, code).calls["set"].writes} == {"n"}


@pytest.mark.parametrize(
    "write", ["memset(rows[k], 0, n * sizeof *rows);", "memmove(rows[k], rows[k + 1], n);"]
)
def test_an_allocated_row_is_no_key_to_a_write_that_may_run_on(write, tmp_path):
    code = f"""static int (*rows)[4];
        void init(int k) {{ rows = calloc(k, sizeof *rows); }}
        void add(int k) {{ n = k; }}
        int get(int k) {{ return rows[k][0]; }}
        void set(int k) {{ {write} }}"""
    assert derive(tmp_path, code).invalidation("set", "get").key is None

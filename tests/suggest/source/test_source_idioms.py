"""Idioms that hide an effect, a hang or a fault from an analysis that takes types at their word."""

import pytest

from helpers.source_trees import derive_from

HEADERS = "".join(f"#include <{h}.h>\n" for h in ("stdarg", "stddef", "stdint", "stdlib", "string"))
CALLS = "trusted { public int init(int k); public int f(int k); public int get(int k); };"
NO_INIT = "int init(int k) { return 0; }"


def derive(folder, code, suffix="c", edl=CALLS, others=None):
    source = f'{HEADERS}#include "e_t.h"\n{code}'
    return derive_from(folder, edl, {f"e.{suffix}": source, **(others or {})})


# In each of these, `f` adds one to `n` through a pointer that is hard to follow.
HIDDEN_POINTERS = {
    "a union on the heap": """
        union val { struct { long a, b; } num; struct { int *p; long len; } ref; } *v;
        int init(int k) { union val *x = malloc(sizeof *x); x->num.a = k; v = x; return 0; }
        int f(int k) { v->ref.p = &n; return ++*v->ref.p; }""",
    "a block from a free list": """
        struct spare { struct spare *next; } *spares; struct item { long id; int *p; } *item;
        int init(int k) { spares = malloc(64); spares->next = 0; return 0; }
        int f(int k) { item = (void *)spares; item->p = &n; return ++*item->p; }""",
    "a struct copied into such a block": """
        struct spare { struct spare *next; } *spares; struct item { long id; int *p; } *item;
        int init(int k) { spares = malloc(64); spares->next = 0; return 0; }
        int f(int k) { struct item own = {k, &n}; item = (void *)spares; *item = own;
                       return ++*item->p; }""",
    "container_of with an offset that is passed": f"""
        struct e {{ int *p; char name[8]; }} a = {{&n}}; {NO_INIT}
        static void *owner(void *p, size_t offset) {{ return (char *)p - offset; }}
        int f(int k) {{ return ++*((struct e *)owner(a.name, offsetof(struct e, name)))->p; }}""",
    "a header before its data": """
        struct h { size_t size; int *p; }; static char *data;
        int init(int k) { struct h *h = malloc(99); h->p = &n; data = (char *)(h + 1); return 0; }
        int f(int k) { return ++*((struct h *)(data + k))->p; }""",
    "a copy over several rows": """
        static int *rows[4][4];
        int init(int k) { int *all[8] = {[5] = &n}; memcpy(rows[0], all, k * 32); return 0; }
        int f(int k) { return ++*rows[1][1]; }""",
    "a number among variable arguments": f"""
        static int add(int c, ...) {{ va_list l; va_start(l, c); uintptr_t a = va_arg(l, uintptr_t);
                                      va_end(l); return ++*(int *)a; }}
        int f(int k) {{ return add(1, (uintptr_t)&n + k); }} {NO_INIT}""",
    "a number in a union's struct": f"""
        int f(int k) {{ union {{ struct {{ uint64_t at, n; }} raw; struct {{ int *p; }} ref; }} u;
                        u.raw.at = (uintptr_t)&n + k; return ++*u.ref.p; }} {NO_INIT}""",
    "a copy in assembly": """
        static int *from = &n, *to;
        int init(int k) { uint64_t t; __asm__("movq (%1), %0; movq %0, (%2)"
                          : "=&r"(t) : "r"(&from), "r"(&to) : "memory"); return 0; }
        int f(int k) { return ++*to; }""",
    "a function listed in .init_array": f"""
        static int *p; static void start(void) {{ p = &n; }} {NO_INIT}
        __attribute__((section(".init_array"), used)) static void (*const listed)(void) = start;
        int f(int k) {{ return ++*p; }}""",
}
HIDDEN_IN_CXX = {
    "placement new in a pool": """
        #include <new>
        struct Slot { Slot *next; char rest[56]; } pool[8]; struct Item { long id; int *p; } *item;
        int init(int k) { item = new (&pool[k]) Item; item->p = &n; return 0; }
        int f(int) { return ++*item->p; }""",
    "bytes in a function that takes a string": """
        #include <string>
        static char bytes[32];
        static void put(const std::string &, int *p, int at) { memcpy(&bytes[at], &p, 8); }
        int init(int k) { put("a", &n, k); return 0; }
        int f(int k) { int *p; memcpy(&p, &bytes[k], 8); return ++*p; }""",
    "a handler around a callback": f"""
        static int compare(const void *, const void *) {{ throw 1; }} {NO_INIT}
        int f(int k) {{ int a[2] = {{k, 1}};
                        try {{ qsort(a, 2, 4, compare); }} catch (int) {{ n++; }} return 0; }}""",
}


@pytest.mark.parametrize("name", [*HIDDEN_POINTERS, *HIDDEN_IN_CXX])
def test_a_hidden_write_invalidates_its_reader(tmp_path, name):
    suffix = "c" if name in HIDDEN_POINTERS else "cpp"
    code = (HIDDEN_POINTERS | HIDDEN_IN_CXX)[name]
    effects = derive(tmp_path, f"static int n; int get(int k) {{ return n; }}\n{code}", suffix)
    assert not effects.calls["f"].unknown
    assert effects.invalidation("f", "get")


COUNT = "static int n; static int count(int k) { return ++n; }"
AT_START = "__attribute__((constructor)) static void start(void)"


@pytest.mark.parametrize(
    "others",
    [
        {"p.c": f"void add(int (*)(int)); {COUNT} {AT_START} {{ add(count); }}"},
        {
            "p.c": f"void enrol(int (*)(int)); {COUNT} {AT_START} {{ enrol(count); }}",
            "q.c": "void add(int (*)(int)); void enrol(int (*p)(int)) { add(p); }",
        },
    ],
)
def test_a_file_that_registers_itself_is_linked(tmp_path, others):
    code = "static int (*hook)(int); void add(int (*p)(int)) { hook = p; }"
    code += "int f(int k) { return hook ? hook(k) : 0; }"
    effects = derive(tmp_path, code, edl="trusted { public int f(int k); };", others=others)
    assert [access.state for access in effects.calls["f"].writes] == ["n"]


def test_a_registry_in_an_inline_function_links_its_users(tmp_path):
    others = {
        "r.h": "inline auto &hook() { static int (*p)(int); return p; }",
        "p.cpp": f'#include "r.h"\n{COUNT} static struct A {{ A() {{ hook() = count; }} }} a;',
    }
    code = '#include "r.h"\nint f(int k) { return hook() ? hook()(k) : 0; }'
    effects = derive(tmp_path, code, "cpp", "trusted { public int f(int k); };", others)
    assert [access.state for access in effects.calls["f"].writes] == ["n"]


@pytest.mark.parametrize(
    ("writes", "reads"),
    [
        ("memmove(rows[k], rows[k + 1], (15 - k) * sizeof rows[0]);", "rows[k][0]"),
        ("memset(rows[0], 0, k * sizeof rows[0]);", "rows[2][1]"),
        ("rows[k][0]++;", "memcmp(rows[k], rows[0], k)"),
    ],
)
def test_a_length_may_run_on_over_later_rows(tmp_path, writes, reads):
    code = f"static char rows[16][32]; {NO_INIT} int f(int k) {{ {writes} return 0; }}"
    effects = derive(tmp_path, f"{code} int get(int k) {{ return {reads}; }}")
    invalidation = effects.invalidation("f", "get")
    assert invalidation
    assert not (invalidation.key or invalidation.bounded_key)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("((union u *)p)->a.v", "((union u *)p)->b.x + last->b.x"),
        ("((struct a *)((uintptr_t)p & ~1UL))->v", "((struct a *)((uintptr_t)p & ~1UL))->v"),
    ],
)
def test_two_handles_may_name_the_same_bytes(tmp_path, written, read):
    edl = """trusted { public void *make(void); public void set([user_check] void *p, int v);
                       public int get([user_check] void *p); };"""
    code = f"""
        struct a {{ int t, v; }}; struct b {{ long x, y; }};
        static union u {{ struct a a; struct b b; }} *last;
        void *make(void) {{ last = calloc(1, sizeof *last); last->b.x = 1; return last; }}
        void set(void *p, int v) {{ {written} = v; }}
        int get(void *p) {{ return {read}; }}"""
    invalidation = derive(tmp_path, code, edl=edl).invalidation("set", "get")
    assert invalidation
    assert not invalidation.key


@pytest.mark.parametrize(
    "body",
    [
        "do { if (k == 2) return 1; k |= 1; } while (1);",
        "for (; 1;) { if (k == 2) return 1; }",
        "if (k < 0) { quit(1); __builtin_unreachable(); } return k;",
        'unsigned a = 7, d = 0; __asm__("divl %2" : "+a"(a), "+d"(d) : "r"(k)); return a;',
    ],
)
def test_a_call_that_may_not_return_says_so(tmp_path, body):
    edl = "trusted { public int f(int k); }; untrusted { void quit(int status); };"
    assert derive(tmp_path, f"int f(int k) {{ {body} }}", edl=edl).calls["f"].failure


@pytest.mark.parametrize(
    "body",
    [
        "const int *row = t + k * 4; return row[1];",
        "if (k > 255) return 0; unsigned s = sum(k); return s + t[k];",
        "v4 v = *(v4 *)(t + (k & 15)); return (v + v)[0];",
    ],
)
def test_a_call_that_may_fault_is_not_harmless(tmp_path, body):
    code = f"""
        typedef int v4 __attribute__((vector_size(16))); static int t[1024];
        static int sum(size_t i) {{ unsigned s = 0; for (; i > 0 && i < 256; i--) s += t[i];
                                    return s; }}
        int f(int k) {{ {body} }}"""
    assert derive(tmp_path, code, edl="trusted { public int f(int k); };").calls["f"].harm


def test_a_lock_behind_a_pointer_that_the_call_moves_is_kept(tmp_path):
    code = """#include <sgx_spinlock.h>
        static sgx_spinlock_t a, b, *lock = &a;
        int f(int k) { sgx_spin_lock(lock); lock = &b; sgx_spin_unlock(lock); return 0; }"""
    assert derive(tmp_path, code, edl="trusted { public int f(int k); };").calls["f"].keeps_lock


def test_a_spinlock_in_assembly_is_a_write_that_may_wait(tmp_path):
    code = """static unsigned lock;
        int f(int k) { unsigned was = 1;
            while (was) __asm__ volatile("lock; xchgl %0, %1" : "+m"(lock), "+a"(was));
            return 0; }"""
    call = derive(tmp_path, code, edl="trusted { public int f(int k); };").calls["f"]
    assert (call.unknown, {write.state for write in call.writes}) == ("", {"lock"})
    assert call.blocks


def test_a_function_that_lacks_its_return_statement_is_still_read(tmp_path):
    code = "static int n; int f(int k) { n += k; }"
    call = derive(tmp_path, code, "cpp", edl="trusted { public int f(int k); };").calls["f"]
    assert (call.unknown, call.constant, len(call.writes)) == ("", None, 1)

"""What is derived besides reads and writes: keys, pointers, constants and reasons."""

import pytest

from callfold.suggest.source import Access, PointerUse
from helpers.source_trees import derive_from

HEADER = "".join(
    f'#include "{name}.h"\n' for name in ("e_t", "sgx_spinlock", "sgx_thread", "sgx_trts")
)


def derive(folder, declarations, code, **files):
    edl = "trusted { " + "".join(f"public {each}; " for each in declarations) + "};"
    return derive_from(folder, edl, {"e.c": HEADER + code, **files})


@pytest.mark.parametrize(
    ("write", "key"),
    [
        ("t[w].n = 1;", ("w", "r")),
        ("at(w)->n = 1;", ("w", "r")),
        ("memset(&t[w], 0, sizeof *t);", ("w", "r")),
        ("t[w % 4].n = 1;", None),
        ("t[(char)w].n = 1;", None),
        ("t[w < 9 ? w : 0].n = 1;", None),
        ("w++; t[w].n = 1;", None),
        ("(&t[w])[1].n = 1;", None),
        ("t[w].n = t[0].n = 1;", None),
        ("memset(&t[w], 0, 2 * sizeof *t);", None),
    ],
)
def test_a_key_must_pick_the_one_object(write, key, tmp_path):
    code = f"""static struct s {{ int n; }} t[9]; static struct s *at(long i) {{ return &t[i]; }}
        void set(int w) {{ {write} }} int get(int r) {{ return t[r].n; }}"""
    effects = derive(tmp_path, ["void set(int w)", "int get(int r)"], code)
    assert effects.invalidation("set", "get").key == key
    assert effects.invalidation("get", "set") is None


@pytest.mark.parametrize(
    ("write", "read", "span"),
    [
        ("at(w)->n = 1;", "at(r)->n", (1, 8)),
        ("memset(at(w), 0, sizeof *t);", "at(r)->n", (1, 8)),
        ("at(w)->n = 1;", "t[r < 0 ? 0 : r > 8 ? 8 : r].n", (1, 7)),
        ("at(w)->n = 1;", "at(r)->n + t[3].n", (1, 2)),
        ("at(w)->n = 1;", "t[r & 7].n", None),
        ("at(w)->n = 1;", "at(r)->n + at(r + 1L)->n", None),
        ("at(w)->n = 1;", "at(r)->n + ((char *)t)[5]", None),
        ("at(w)->n = t[0].n = 1;", "at(r)->n", None),
        ("at(w)->n = count = 1;", "at(r)->n + count", None),
        ("if (w > 0 && w < 8) memset(at(w), 0, 2 * sizeof *t); at(w)->n = 1;", "at(r)->n", None),
        ("t[count > 0 && w >= 0 && w < 9 ? w : 0].n = 1;", "at(r)->n", None),
    ],
)
def test_a_clamped_key_holds_within_its_bounds(write, read, span, tmp_path):
    code = f"""#include <string.h>\nstatic struct s {{ int n; }} t[9]; static int count;
        static struct s *at(long i) {{ return &t[i >= 0 && i < 9 ? i : 0]; }}
        void set(int w) {{ {write} }} int get(int r) {{ return {read}; }}"""
    clash = derive(tmp_path, ["void set(int w)", "int get(int r)"], code).invalidation("set", "get")
    assert (clash.key, clash.bounded_key) == (None, span and ("w", "r", span))


def test_a_handle_that_is_an_address_is_a_key(tmp_path):
    code = """struct s { int n; struct s *next; };
        void set(void *w) { ((struct s *)w)->n = 1; }
        void set_next(void *w) { ((struct s *)w)->next->n = 1; }
        int get(void *r) { return ((struct s *)r)->n; }"""
    calls = [f"void {name}([user_check] void *w)" for name in ("set", "set_next")]
    effects = derive(tmp_path, [*calls, "int get([user_check] void *r)"], code)
    assert effects.invalidation("set", "get").key == ("w", "r")
    assert effects.invalidation("set_next", "get").key is None
    assert effects.calls["set"].witnesses == {Access("struct s.n", "w"): "e.c:6"}


def test_each_user_check_pointer_has_its_use(tmp_path):
    code = """static int *kept; static long hash;
        void f(int *id, int *in, int *out, int *keep) {
            hash = (long)id >> 3; *out = *in; kept = keep;
        }
        int peek(void) { return *kept; }"""
    pointers = ", ".join(f"[user_check] int *{name}" for name in ("id", "in", "out", "keep"))
    calls = derive(tmp_path, [f"void f({pointers})", "int peek(void)"], code).calls
    assert calls["f"].pointers == {
        "id": PointerUse(),
        "in": PointerUse(reads=True),
        "out": PointerUse(writes=True),
        "keep": PointerUse(keeps=True),
    }
    assert "may be the host's" in calls["peek"].varies


@pytest.mark.parametrize(
    ("role", "is_harmless"), [("out", True), ("in", False), ("identity", False)]
)
def test_an_output_is_no_effect_once_a_hint_says_so(role, is_harmless, tmp_path):
    hints = {"hints.toml": f'[calls.f.pointers]\np = "{role}"'}
    effects = derive(
        tmp_path, ["void f([user_check] int *p)"], "void f(int *p) { *p = 1; }", **hints
    )
    assert effects.calls["f"].has_no_effects == is_harmless


def test_a_pointer_with_a_role_can_still_be_kept(tmp_path):
    hints = {"hints.toml": '[calls.f.pointers]\np = "in"'}
    code = "static int *kept; void f(int *p) { kept = p; }"
    effects = derive(tmp_path, ["void f([user_check] int *p)"], code, **hints)
    assert effects.calls["f"].pointers["p"].keeps


def test_a_copied_buffer_is_no_state_but_its_pointers_are_the_hosts(tmp_path):
    code = "void fill(int *p) { *p = 1; } int chase(int **p) { return **p; }"
    calls = derive(tmp_path, ["void fill([out] int *p)", "int chase([in] int **p)"], code).calls
    assert calls["fill"].has_no_effects
    assert not calls["fill"].varies
    assert calls["chase"].varies


@pytest.mark.parametrize(
    "keeping",
    [
        "c->p = ((struct c *)b)->p;",
        "memcpy(c, b, n);",
        "memcpy(&own, b, n);",
        "c = malloc(n); memcpy(c, b, n);",
        "c->p = (int *)n;",
    ],
)
def test_a_pointer_that_came_in_a_buffer_or_as_a_number_stays_the_hosts(keeping, tmp_path):
    code = f"""#include <stdlib.h>\n#include <string.h>
        static struct c {{ int *p; }} own, *c = &own; static int count;
        void keep(void *b, size_t n) {{ {keeping} }}
        int get(void) {{ return *c->p; }} void set(void) {{ *c->p = 1; }}
        void step(void) {{ count++; }}"""
    declarations = ["void keep([in, size=n] void *b, size_t n)", "int get(void)", "void set(void)"]
    calls = derive(tmp_path, [*declarations, "void step(void)"], code).calls
    assert calls["get"].varies
    assert {name for name, call in calls.items() if call.writes_host} == {"set"}


@pytest.mark.parametrize(
    ("body", "facts"),
    [
        ("sgx_spin_lock(&l); sgx_spin_unlock(&l);", {"only_locks"}),
        ("sgx_spin_lock(&l); sgx_spin_unlock(&l); wait();", {"may_spin"}),
        ("sgx_spin_lock(&l);", {"only_locks", "keeps_lock"}),
        ("while (!is_ready());", {"may_spin"}),
        ("while (!is_done());", {"only_locks", "may_spin"}),
        ('while (!done) __asm__ volatile("" ::: "memory");', {"may_spin"}),
        ("for (int i = 0; i < 4; i++) done += is_ready();", set()),
        ("ready++; ready--; wait();", {"may_spin", "awaits_calls"}),
        ("if (!is_ready()) __builtin_trap();", {"failure"}),
    ],
)
def test_what_decides_whether_a_call_may_move(body, facts, tmp_path):
    code = f"""static sgx_spinlock_t l; static _Atomic int ready;
        static int is_ready(void) {{ return ready; }} static void wait(void) {{ while (!ready); }}
        static int done;
        static int is_done(void) {{
            sgx_spin_lock(&l); int seen = done; sgx_spin_unlock(&l); return seen;
        }}
        void f(void) {{ {body} }}"""
    call = derive(tmp_path, ["void f(void)"], code).calls["f"]
    known = ("only_locks", "keeps_lock", "may_spin", "awaits_calls", "failure")
    assert {fact for fact in known if getattr(call, fact)} == facts


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("static volatile int v; return v;", "varies"),
        ("unsigned char c; sgx_read_rand(&c, 1); return c;", "varies"),
        ("return __builtin_ia32_rdtsc();", "varies"),
        ("static __thread int n; return n;", "thread_bound"),
        ("return sgx_thread_self() != 0;", "thread_bound"),
        ("static sgx_spinlock_t l; sgx_spin_lock(&l); sgx_spin_unlock(&l); return 0;", "blocks"),
        ("static _Atomic int ready; while (!ready); return 0;", "blocks"),
        ("static _Atomic int ready; for (;;) if (ready) return 0;", "blocks"),
    ],
)
def test_a_reason_names_its_line(body, reason, tmp_path):
    call = derive(tmp_path, ["int f(void)"], f"int f(void) {{ {body} }}").calls["f"]
    reasons = {
        name: getattr(call, name) for name in ("blocks", "thread_bound", "varies", "unknown")
    }
    assert reasons.pop(reason).startswith("e.c:5: ")
    assert not any(reasons.values())


@pytest.mark.parametrize(
    ("body", "constant"),
    [
        ("if (k) { n++; return 0; } return 0;", 0),
        ("return same(-7);", -7),
        ("return k ? 1 : 2;", None),
        ("int r = 0; if (k) r++; return r;", None),
        ("int r = 0, *p = &r; *p = k; return r;", None),
        ("return (char)same(300);", None),
    ],
)
def test_a_constant_result(body, constant, tmp_path):
    code = f"static int n; static int same(int x) {{ return x; }} int f(int k) {{ {body} }}"
    assert derive(tmp_path, ["int f(int k)"], code).calls["f"].constant == constant


def test_an_ocall_may_lead_to_the_ecalls_that_it_allows(tmp_path):
    edl = "trusted { public void f(void); void g(void); }; untrusted { void o(void) allow(g); };"
    code = HEADER + "static int n; void f(void) { o(); } void g(void) { n++; }"
    call = derive_from(tmp_path, edl, {"e.c": code}).calls["f"]
    assert (call.ocalls, call.writes) == ({"o"}, {Access("n")})


def test_a_struct_that_is_returned_is_read(tmp_path):
    edl = "struct s { int n; }; trusted { public struct s get(void); public void set(void); };"
    code = HEADER + "static s kept; s get(void) { return kept; } void set(void) { kept.n++; }"
    assert derive_from(tmp_path, edl, {"e.c": code}).invalidation("set", "get").state == "kept.n"


@pytest.mark.parametrize(("absent", "varies"), [("hotcall_enter", False), ("absent", True)])
def test_unknown_code_may_keep_a_pointer_of_the_hosts(absent, varies, tmp_path):
    declarations = ["int get(void)", f"void {absent}([user_check] void *p)"]
    calls = derive(tmp_path, declarations, "int *p; int get(void) { return *p; }").calls
    assert calls[absent].unknown
    assert bool(calls["get"].varies) == varies


HIDING = """#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>
    struct slice { const char *p; size_t n; } slice, *seen;
    static char bytes[64], *block; char *p; static uint64_t number; static int count;
    static union { uint64_t n; const char *p; } either;"""


def keeping(folder, keep, get):
    code = f"""{HIDING} void keep(const char *b, uint64_t n) {{ {keep} }}
        int get(void) {{ {get} }} int plain(void) {{ return count; }}"""
    declarations = ["void keep([in, size=16] const char *b, uint64_t n)", "int get(void)"]
    return derive(folder, [*declarations, "int plain(void)"], code).calls


@pytest.mark.parametrize(
    ("keep", "get"),
    [
        ("number = n + 8;", "return *(char *)number;"),
        ("number = n;", "char *q; memcpy(&q, &number, 8); return *q;"),
        (
            "struct { uint64_t at, n; } raw = {n, 1}; memcpy(&slice, &raw, sizeof raw);",
            "return *slice.p;",
        ),
        ("either.n = n + 8;", "return *either.p;"),
        ("memcpy(&p, &n, 8);", "return *p;"),
        ("*(uint64_t *)&p = n;", "return *p;"),
        ("for (int i = 0; i < 8; i++) ((char *)&p)[i] = b[i];", "return *p;"),
        ("memcpy(bytes, b, 16);", "return *((struct slice *)bytes)->p;"),
        ("memcpy(bytes, b, 16);", "struct slice s; memcpy(&s, bytes, 16); return *s.p;"),
        ("memcpy(bytes, b, 16); memcpy(&slice, bytes, 16);", "return *slice.p;"),
        ("bytes[n] = *b; seen = (struct slice *)bytes;", "return *seen->p;"),
        ("bytes[n] = *b; slice = *(struct slice *)bytes;", "return *slice.p;"),
        ("block = malloc(16); memcpy(block, b, 16);", "return **(char **)block;"),
        ("block = malloc(16); memcpy(block, b, 16);", "return *((struct slice *)block)->p;"),
        ("block = malloc(16); strcpy(block, b);", "return *((struct slice *)block)->p;"),
        ("seen = malloc(16); memcpy(seen, b, 16);", "return *seen->p;"),
        ("static void *any = &slice; memcpy(any, b, 16);", "return *slice.p;"),
        ("block = (char *)&slice.p; block[n] = *b;", "return *slice.p;"),
        ("slice = *(struct slice *)b;", "return *slice.p;"),
        ("void absent(uint64_t); absent(n);", "return *p;"),
    ],
)
def test_a_pointer_of_the_hosts_shows_however_it_was_kept(keep, get, tmp_path):
    calls = keeping(tmp_path, keep, get)
    assert calls["get"].reads_host or calls["get"].doubt
    assert not (calls["plain"].reads_host or calls["plain"].doubt)


def test_a_table_of_strings_holds_no_pointer_of_the_hosts(tmp_path):
    keep = """static struct slice **rows; rows = calloc(4, 8); seen = rows[n & 3];
        rows[0] = malloc(sizeof **rows); rows[0]->p = strncpy(block = malloc(16), b, 16);
        free(rows[1]);"""
    call = keeping(tmp_path, keep, "return *seen->p;")["get"]
    assert not (call.reads_host or call.doubt)


@pytest.mark.parametrize(
    ("declared", "body"),
    [
        ("uint64_t a", "return ((char *)a)[1];"),
        ("uint64_t a", "return *(char *)(a + 1);"),
        ("struct s a", "return *a.p;"),
        ("[in] struct s *a", "return *a->p;"),
        ("[in] struct s *a", "return *(char *)a->n;"),
        ("[in, size=8] char *a", "return **(char **)a;"),
    ],
)
def test_a_pointer_that_an_argument_hides_shows(declared, body, tmp_path):
    edl = f"struct s {{ char *p; uint64_t n; }}; trusted {{ public int f({declared}); }};"
    code = f"{HEADER}int f({declared.rpartition(']')[2]}) {{ {body} }}"
    assert derive_from(tmp_path, edl, {"e.c": code}).calls["f"].reads_host


def test_a_handle_that_comes_back_as_bytes_is_still_its_object(tmp_path):
    code = """static struct s { int n; } one; struct s *make(void) { return &one; }
        void wipe(char *p) { *p = 0; } int get(void) { return one.n; }"""
    edl = """trusted { public struct s *make(void); public int get(void);
        public void wipe([user_check] char *p); };"""
    assert derive_from(tmp_path, edl, {"e.c": code}).invalidation("wipe", "get")


def test_where_a_local_lies_is_no_part_of_the_state(tmp_path):
    call = derive(tmp_path, ["long f(void)"], "long f(void) { int x; return (long)&x; }").calls["f"]
    assert "address of a local" in call.doubt


def test_the_sdks_threads_may_be_started_by_code_that_is_not_seen(tmp_path):
    edl = "trusted { public int f(void); }; untrusted { int pthread_create_ocall(long self); };"
    call = derive_from(tmp_path, edl, {"e.c": "int n; int f(void) { return n; }"}).calls["f"]
    assert "threads of its own" in call.doubt

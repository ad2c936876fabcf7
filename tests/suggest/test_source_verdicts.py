"""What is derived besides reads and writes: keys, pointers, constants and reasons."""

import pytest

from callfold.suggest.source import Access, PointerUse
from source_trees import derive_from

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
        ("ready++; ready--; wait();", {"may_spin", "awaits_calls"}),
        ("if (!is_ready()) __builtin_trap();", {"aborts"}),
    ],
)
def test_what_decides_whether_a_call_may_move(body, facts, tmp_path):
    code = f"""static sgx_spinlock_t l; static _Atomic int ready;
        static int is_ready(void) {{ return ready; }} static void wait(void) {{ while (!ready); }}
        void f(void) {{ {body} }}"""
    call = derive(tmp_path, ["void f(void)"], code).calls["f"]
    known = ("only_locks", "keeps_lock", "may_spin", "awaits_calls", "aborts")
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

"""What the patcher makes of small loops: what it proves, needs and declines. Nothing is built."""

import json
from dataclasses import replace

import pytest

from callfold.edl import lay_out, read_edl
from callfold.store import Bundle, Plan
from callfold.store.plan.caches import Invalidator
from callfold.store.plan.plan import CallStep, ForEach, Hazards, Patching
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.ui.commands.patch import RUNTIME
from callfold.ui.options.common import edl_search_path

EDL = """enclave { include "slice.h" trusted {
    public int put(int value); public int get(int key); public int peek(uint64_t address);
    public int take([in] const struct slice *slice);
}; };"""
HEAD = """#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "e_u.h"
static sgx_enclave_id_t eid;
static int total, keys[9];
"""
SAFE = Hazards("", "", "")
HARM, FAILURE, CONTACT = (replace(SAFE, **{key: "why"}) for key in ("harm", "failure", "contact"))
FAILURE = replace(FAILURE, harm="why")


@pytest.fixture
def judge(tmp_path):
    """The outcome for a loop with this body, which makes `call`."""

    def outcome(body, top="", *, call="put", hazards=SAFE, vouched=(), **more):
        before, header = more.get("before", ""), more.get("header", "int i = 0; i < n; i++")
        start = f"{HEAD}{top}\nvoid work(int n, int *in, long *out)\n{{\n    int r = 0; {before}\n"
        text = f"{start}    for ({header}) {{\n        {body}\n    }}\n}}\n"
        name, line = more.get("name", "app.c"), start.count("\n") + 2
        files = {name: text, "e.edl": EDL, "slice.h": "struct slice { const char *at; };"}
        for file, content in (files | more.get("files", {})).items():
            (tmp_path / file).write_text(content)
        search = edl_search_path(())
        layout = lay_out(read_edl(tmp_path / "e.edl", search), search)
        steps = (ForEach(None, tuple(CallStep(c, line) for c in (call, *more.get("also", ())))),)
        place = {"function": "work", "file": name, "line": line - 1}
        bundle = Bundle(id=1, enabled=True, steps=steps, vouched=frozenset(vouched), **place)
        known = dict.fromkeys(layout.by_name, SAFE) | {call: hazards}
        patching = Patching(getters={"get": (Invalidator("put"),)}, hazards=known)
        plan = Plan(layout.digest, (bundle,), layout, patching=patching)
        source = SourceOptions(tmp_path, RUNTIME, None, search, more.get("cflags", ()))
        return make_patch(plan, source).outcomes[0]

    return outcome


def wanted(outcome):
    assert outcome.status in ("patched", "needs-yes"), outcome.reason
    assert (outcome.status == "patched") == (not outcome.rewrite.unvouched) == bool(outcome.diff)
    return {need.name for need in outcome.rewrite.unvouched}


@pytest.mark.parametrize(
    ("hazards", "needs"),
    [
        (SAFE, set()),
        (HARM, set()),
        (FAILURE, {"always-returns:put"}),
        (CONTACT, {"self-contained:put"}),
        (Hazards(), {"always-returns:put", "self-contained:put"}),
    ],
)
def test_a_call_is_made_ahead_only_if_it_returns_and_keeps_to_itself(judge, hazards, needs):
    assert wanted(judge("put(eid, &r, i);", hazards=hazards)) == needs
    assert wanted(judge("put(eid, &r, i);", hazards=hazards, vouched=needs)) == set()


def test_one_vouch_does_not_stand_for_another(judge):
    outcome = judge("put(eid, &r, i);", hazards=Hazards(), vouched=["always-returns:put"])
    assert wanted(outcome) == {"self-contained:put"}


@pytest.mark.parametrize(
    ("body", "hazards", "needs"),
    [
        ("get(eid, &r, i);", HARM, set()),
        ("if (i % 2) get(eid, &r, i);", HARM, set()),
        ("get(eid, &r, i);", FAILURE, {"always-returns:get"}),
        ("get(eid, &r, i);", CONTACT, {"self-contained:get"}),
        ("if (rand()) get(eid, &r, i);", SAFE, set()),
        ("if (rand()) get(eid, &r, i);", HARM, {"harmless:get"}),
        ("get(eid, &r, i); if (r * 0.5 > 1) return;", HARM, {"harmless:get"}),
        ("get(eid, &r, i); sleep(1);", HARM, {"harmless:get"}),
        ("get(eid, &r, i); while (rand()) put(eid, &r, 0);", HARM, {"harmless:get"}),
        ("get(eid, &r, i); sleep(1);", SAFE, set()),
        ("get(eid, &r, in[i]); sleep(1);", SAFE, {"readable"}),
    ],
)
def test_a_getter_is_asked_ahead_if_harmless_or_sure_to_be_asked(judge, body, hazards, needs):
    outcome = judge(body, call="get", hazards=hazards)
    assert wanted(outcome) == needs
    assert (outcome.rewrite.ask, outcome.rewrite.make) == (("get",), ())


@pytest.mark.parametrize(
    ("body", "call", "top"),
    [
        ("line[0] = i; peek(eid, &r, (uint64_t)line + 1);", "peek", ""),
        ("line[0] = i; take(eid, &r, &slice);", "take", "const struct slice slice = {line};"),
    ],
)
def test_no_vouch_hides_a_pointer_to_what_the_loop_fills(judge, body, call, top):
    vouched = [f"self-contained:{call}"]
    outcome = judge(body, f"char line[8]; {top}", call=call, hazards=CONTACT, vouched=vouched)
    assert outcome.status == "declined"
    assert "the enclave may follow" in outcome.reason


LOCKS = """static pthread_mutex_t mutex;
static void enter(pthread_mutex_t *m) { pthread_mutex_lock(m); }
static void leave(void) { pthread_mutex_unlock(&mutex); }"""


@pytest.mark.parametrize(
    ("between", "is_alone"),
    [
        ("r += i; out = 0;", False),
        ('if (put(eid, &r, 1)) puts(getenv("only after a failure"));', False),
        ('printf("%d", r);', True),
        ("total += r;", True),
        ("errno = 0;", True),
        ("__atomic_store_n(&total, r, 5);", True),
        ("enter(&mutex); leave();", True),
    ],
)
def test_what_others_could_see_is_made_ahead_only_alone(judge, between, is_alone):
    body = f"put(eid, &r, i); {between}"
    assert ("HOTCALL_MAKE_AHEAD_ALONE(" in judge(body, LOCKS).diff) == is_alone
    assert "HOTCALL_MAKE_AHEAD(" in judge(body, LOCKS, vouched=["unobserved"]).diff


def test_a_lock_is_known_by_its_source_and_not_by_its_name(judge):
    assert "a lock is released" in judge("put(eid, &r, i); leave(); enter(&mutex);", LOCKS).reason
    assert "under a lock" in judge("enter(&mutex); put(eid, &r, i); leave();", LOCKS).reason
    top = "static void unlock(void) { keys[0] = 1; }"
    assert wanted(judge("put(eid, &r, i); unlock();", top)) == set()
    assert wanted(judge("put(eid, &r, i); door_lock();", "void door_lock(void);")) == {
        "unseen-code"
    }


def test_only_the_systems_own_function_is_standard(judge):
    body = 'put(eid, &r, i); puts("");'
    assert wanted(judge(body)) == set()
    assert wanted(judge("put(eid, &r, i); ntohl(0);", "int ntohl(int);")) == {"unseen-code"}
    own = '#include "e_u.h"\nint puts(const char *s) { while (*s++) get(1, 0, 0); return 0; }'
    assert "may call get in between" in judge(body, files={"own.c": own}).reason


def test_a_name_does_not_say_that_a_function_never_returns(judge):
    top = "__attribute__((cold)) static void noreturn(void) { total++; }"
    assert "`total` changes" in judge("put(eid, &r, total); noreturn();", top).reason


@pytest.mark.parametrize(
    ("end", "needs"),
    [("assert(r < 9);", set()), ("if (r > 9) abort();", {"readable"}), ("panic(r);", {"readable"})],
)
def test_only_a_failed_assert_is_gathered_past(judge, end, needs):
    top = "static void panic(int r) { if (r > 9) __builtin_trap(); }"
    assert wanted(judge(f"put(eid, &r, in[i]); {end}", top)) == needs


HANDLER = "static void ask(int s) { get(eid, 0, s); } static void note(int s) { _exit(s); }"


@pytest.mark.parametrize(
    ("installs", "needs"),
    [
        ("void f(void) { signal(SIGINT, note); signal(SIGPIPE, SIG_IGN); }", set()),
        ("void f(void) { signal(SIGINT, ask); }", {"quiet-handlers"}),
        ("struct sigaction a = {.sa_handler = ask};", {"quiet-handlers"}),
        ("void f(struct sigaction *a) { a->sa_handler = note; sigaction(1, a, 0); }", set()),
        ("void f(void (*handler)(int)) { signal(SIGINT, handler); }", {"quiet-handlers"}),
        (
            "void end(void) { ask(0); } void quit(int s) { exit(s); }"
            "void f(void) { atexit(end); } void g(void) { signal(SIGINT, quit); }",
            {"quiet-handlers"},
        ),
    ],
)
def test_a_signal_handler_that_reaches_the_enclave_needs_approval(judge, installs, needs):
    assert wanted(judge("put(eid, &r, i);", f"{HANDLER}\n{installs}")) == needs


@pytest.mark.parametrize(
    ("at_exit", "needs"),
    [
        ("", set()),
        ("void end(void) { ask(0); } void f(void) { atexit(end); }", {"no-exit"}),
        ("__attribute__((destructor)) void end(void) { ask(0); }", {"no-exit"}),
    ],
)
def test_so_does_an_exit_that_no_graph_can_test_for(judge, at_exit, needs):
    outcome = judge("put(eid, &r, i); if (rand()) exit(0);", f"{HANDLER}\n{at_exit}")
    assert wanted(outcome) == needs


@pytest.mark.parametrize(
    ("name", "between", "top", "what"),
    [
        ("app.c", '__asm__("nop");', "", "assembly"),
        ("app.c", "int x __attribute__((cleanup(f))) = 0;", "void f(int *);", "`cleanup`"),
        ("app.c", "char row[i + 1];", "", "variable-length"),
        ("app.c", "typedef int row[n--];", "", "variable-length"),
        ("app.c", "r = sizeof(int[n--]);", "", "variable-length"),
        ("app.c", "r = _Generic(r, int: n);", "", "_Generic"),
        ("app.c", "r = r ?: n;", "", "syntax"),
        ("app.c", "r = __builtin_choose_expr(1, r, n);", "", "syntax"),
        ("app.c", "void inner(void) { n--; }", "", "clang cannot read"),
        ("app.c", "if (setjmp(again)) r++;", "jmp_buf again;", "setjmp"),
        ("app.c", "f();", "jmp_buf out; static void f(void) { longjmp(out, 1); }", "longjmp"),
        ("app.c", "\n#pragma omp barrier\n", "", "OpenMP"),
        ("app.c", "r = 1.5 * (double)({ if (rand()) break; 1; });", "", "`break`"),
        ("app.c", "f();", 'static void f(void) { __asm__("nop"); }', "assembly"),
        ("app.c", "r = b;", 'int a; extern int b __attribute__((alias("a")));', "`alias`"),
        ("app.c", "", '#include "missing.h"', "file not found"),
        ("app.cpp", "G g;", "struct G { ~G(); };", "destructor"),
        ("app.cpp", "f(n);", "void f(int &);", "changes `n`"),
        ("app.cpp", "ref m = n; m--;", "typedef int &ref;", "changes `n`"),
        ("app.cpp", "a + r;", "struct A {} a; int operator+(A, int);", "a call of `operator+`"),
        ("app.cpp", "[&] { n--; }();", "", "a call of `operator()`"),
        ("app.cpp", "if (r) throw 1;", "", "`throw`"),
        ("app.cpp", "f();", "void f(int = rand());", "syntax"),
        ("app.cpp", "static int once = rand();", "", "only once"),
        ("app.cpp", "(r ? n : r) = 0;", "", "no plain object"),
        ("app.cpp", "if (r = 1; i % 2) put(eid, &r, 0);", "", "may call put in between"),
    ],
)
def test_syntax_that_is_not_understood_is_declined(judge, name, between, top, what):
    outcome = judge(f"put(eid, &r, i); {between}", top, name=name, vouched=["unseen-code"])
    assert outcome.status == "declined"
    assert what in outcome.reason


def test_unknown_syntax_behind_a_function_pointer_is_only_unseen_code(judge):
    top = 'static void f(void) { __asm__("nop"); } static void (*volatile hook)(void) = f;'
    assert "assembly" not in judge("get(eid, &r, i); hook();", top).reason
    assert judge("put(eid, &r, i); hook();", top, vouched=["unseen-code"]).status == "declined"


def test_an_expression_that_grows_too_long_is_declined(judge):
    body = f"put(eid, &r, i); unsigned a = r; {'a = a ^ a * 3; ' * 10} put(eid, &r, a);"
    assert "takes too long an expression" in judge(body).reason


def test_it_is_declined_for_a_getter_too(judge):
    assert judge('get(eid, &r, i); __asm__("");', call="get").status == "declined"


def test_a_reference_from_before_the_loop_exposes_its_variable(judge):
    before = "int &m = n; int *p = &m;"
    assert judge("put(eid, &r, i); *p = r;", before=before, name="app.cpp").status == "declined"


def test_a_header_whose_copy_would_differ_is_declined(judge):
    assert "__LINE__" in judge("put(eid, &r, i);", header="int i = __LINE__; i < n; i++").reason


PUNS = "long *wide(int *narrow) { return (long *)narrow; }"


@pytest.mark.parametrize(
    ("top", "flags", "needs"),
    [
        ("", None, set()),
        (PUNS, None, {"unchanged"}),
        (PUNS, [], set()),
        (PUNS, ["-fno-strict-aliasing"], {"unchanged"}),
        (f"{PUNS} typedef long __attribute__((may_alias)) any;", [], {"unchanged"}),
    ],
)
def test_types_keep_pointers_apart_only_where_that_is_known(judge, tmp_path, top, flags, needs):
    command = {"directory": str(tmp_path), "file": "app.c", "arguments": ["cc", *(flags or ())]}
    files = {} if flags is None else {"compile_commands.json": json.dumps([command])}
    assert wanted(judge("put(eid, &r, in[i]); out[i] = r;", top, files=files)) == needs


@pytest.mark.parametrize(
    ("top", "needs"),
    [
        ("", set()),
        ("void *leak(void) { return keys; }", {"unchanged"}),
        ("void *leak(void) { return &eid; }", {"unchanged"}),
    ],
)
def test_bytes_may_hit_any_variable_whose_address_is_taken(judge, top, needs):
    assert wanted(judge("put(eid, &r, keys[i]); ((char *)out)[i] = 0;", top)) == needs


@pytest.mark.parametrize("write", ['printf("%n", &total);', "__atomic_store_n(&total, 1, 5);"])
def test_a_write_that_no_assignment_shows_counts(judge, write):
    assert judge(f"put(eid, &r, total); {write}").status == "declined"


def test_the_enclaves_id_must_stay_the_same(judge):
    assert "more than one" in judge("put(eid, &r, i); eid = r;").reason
    assert "more than one" in judge("put(out[i], &r, i);").reason


def test_an_id_that_the_place_cannot_name_is_that_of_the_first_call(judge):
    wrappers = """#include "e_u.h"
    static sgx_enclave_id_t one, other;
    void store(int v) { put(one, 0, v); }
    void ask(int v) { peek(other, 0, v); get(one, 0, v); }"""
    options = {"top": "void store(int), ask(int);", "files": {"wrap.c": wrappers}}
    assert "(e_gate, HOTCALL_GATED, work_ahead)" in judge("store(i);", **options).diff
    assert "more than one enclave" in judge("ask(i);", call="get", **options).reason


def test_the_getters_go_ahead_while_the_other_calls_wait_for_approval(judge):
    body, options = "get(eid, &r, i); peek(eid, &r, i);", {"call": "peek", "also": ["get"]}
    outcome = judge(body, hazards=FAILURE, **options)
    assert (outcome.status, outcome.rewrite.ask, outcome.rewrite.make) == ("patched", ("get",), ())
    assert outcome.reason == "the graph cannot make peek: that needs always-returns:peek"
    outcome = judge(body, hazards=FAILURE, vouched=["always-returns:peek"], **options)
    assert (outcome.rewrite.ask, outcome.rewrite.make) == ((), ("get", "peek"))


CXX = "#include <iostream>\n#include <string>\n#include <vector>\n"
_COLLECTS = "put(eid, &r, i); all.push_back(r);"


@pytest.mark.parametrize(
    ("body", "top", "what"),
    [
        (_COLLECTS, "", ""),
        (_COLLECTS, "void f() { try { rand(); } catch (...) {} }", "`push_back`"),
        (_COLLECTS, "void *operator new(size_t n) { return malloc(n); }", "`push_back`"),
        ("put(eid, &r, i); std::cout << r;", "void f() { std::cout.rdbuf(0); }", "cannot follow"),
        ("put(eid, &r, bits[i]);", "std::vector<bool> bits;", "cannot follow"),
        ("put(eid, &r, a.get());", "struct A { int get(); A *operator&(); } a;", "`get`"),
        ("put(eid, &r, a.at); r++;", "struct A { int &at; } a = {total};", "reference"),
        ("put(eid, &r, (short &)total);", "", "reference"),
    ],
)
def test_the_library_is_followed_only_where_the_program_leaves_it_alone(judge, body, top, what):
    outcome = judge(body, CXX + top, name="app.cpp", before="std::vector<int> all;")
    assert outcome.status == ("declined" if what else "patched"), outcome.reason
    assert what in outcome.reason


@pytest.mark.parametrize(
    ("top", "needs"), [("", set()), ("int *f(long *p) { return (int *)p; }", {"unchanged"})]
)
def test_types_keep_a_vector_and_a_member_apart_only_without_casts(judge, top, needs):
    top += "struct S { std::vector<int> keys; long sum; } *s;"
    body = "put(eid, &r, s->keys[i]); s->sum += r;"
    assert wanted(judge(body, CXX + top, name="app.cpp")) == needs


@pytest.mark.parametrize(
    ("fill", "after", "status"),
    [
        ('snprintf(key, 32, "%d", i);', "", "patched"),
        ('snprintf(key, 32, "%p", (void *)&i);', "", "declined"),
        ('snprintf(key, 32, "%m");', "", "declined"),
        ('snprintf(key, 32, "%d", __LINE__ + i);', "", "declined"),
        ('snprintf(key, 32, "%d", i);', "enter(&mutex); leave();", "declined"),
        ('snprintf(key, 32, "%d", i);', "if (r * 0.5 > 1) abort();", "needs-yes"),
        ('if (!in[i]) abort(); snprintf(key, 32, "%d", 9 / in[i]);', "", "declined"),
    ],
)
def test_a_refill_is_repeated_only_if_its_copy_is_safe_and_equal(judge, fill, after, status):
    body = f"{fill} put(eid, &r, key[0]); {after}"
    before = "char key[32]; share(key);"
    outcome = judge(body, f"{LOCKS} void share(char *);", before=before)
    assert outcome.status == status, outcome.reason


ABORTS = replace(FAILURE, fits_stack=True)


@pytest.mark.parametrize(
    ("body", "top", "is_alike"),
    [
        ("put(eid, &r, i);", "", True),
        ("put(eid, &r, in[i]); sum += r;", "", True),
        ("put(eid, &r, i); if (r < 0) exit(1);", "", True),
        ('if (put(eid, &r, i) != SGX_SUCCESS) puts("failed");', "", True),
        ('put(eid, &r, i); puts("done");', "", False),
        ("put(eid, &r, i); total += r;", "", False),
        ("put(eid, &r, i); out[i] = r;", "", False),
        ("put(eid, &r, i); shown += r;", "", False),
        ("put(eid, &r, i); free(in);", "", False),
        ("put(eid, &r, i); sleep(1);", "", False),
        ("put(eid, &r, i); sum += flag;", "volatile int flag;", False),
        ("put(eid, &r, i); if (r * 0.5 > 1) exit(1);", "", False),
    ],
)
def test_a_call_may_abort_only_if_nothing_shows_the_code_between(judge, body, top, is_alike):
    before = "long sum = 0, shown = 0; watch(&shown);"
    outcome = judge(body, f"void watch(long *); {top}", hazards=ABORTS, before=before)
    assert ("always-returns:put" not in wanted(outcome)) == is_alike


def test_a_getter_that_may_abort_is_made_in_order_and_not_asked(judge):
    outcome = judge("get(eid, &r, i);", call="get", hazards=ABORTS)
    assert (wanted(outcome), outcome.rewrite.ask, outcome.rewrite.make) == (set(), (), ("get",))


MAPS = f"""{CXX}#include <map>
#include <unordered_map>
struct pair {{ int a, b; }};
std::vector<std::string> words;
"""


def judge_map(judge, declared, body, top="", **more):
    options = {"name": "app.cpp", "cflags": ("-fstrict-aliasing",), "before": f"{declared} m;"}
    return judge(body, MAPS + top, **options, **more)


@pytest.mark.parametrize(
    ("declared", "argument"),
    [
        ("std::map<int, int>", "m[i]"),
        ("std::map<long, pair, std::greater<long>>", "m[in[i]].b"),
        ("std::map<int, int>", "m[m[i]]"),
        ("std::unordered_map<std::string, pair>", "m[words[i]].a"),
        ("std::unordered_map<unsigned, std::string>", "m[i].size()"),
        ("std::unordered_map<int, std::vector<int>>", "m[0][i]"),
    ],
)
def test_a_map_is_looked_up_ahead_without_inserting(judge, declared, argument):
    outcome = judge_map(judge, declared, f"put(eid, &r, {argument});", hazards=ABORTS)
    assert wanted(outcome) == set()
    added = "".join(line for line in outcome.diff.splitlines() if line.startswith("+"))
    assert "HOTCALL_FIND(m, " in added
    assert " m[" not in added


@pytest.mark.parametrize(
    ("declared", "argument", "top"),
    [
        ("std::map<int, int, by>", "m[i]", "struct by { bool operator()(int, int) const; };"),
        ("std::map<side, int>", "m[side(i)]", "enum side {}; bool operator<(side, side);"),
        ("std::map<int *, int>", "m[in + i]", ""),
        ("std::map<int, made>", "m[i].a", "struct made { int a = rand(); };"),
        ("std::map<int, int>", "m[i]", "void f() { try { rand(); } catch (...) {} }"),
        ("std::map<int, int>", "m.at(i)", ""),
        ("std::map<int, int>", "m[i] + m.size()", ""),
        ("std::map<std::string, int>", "m[std::move(words[i])]", ""),
    ],
)
def test_a_lookup_that_may_run_the_programs_code_is_declined(judge, declared, argument, top):
    outcome = judge_map(judge, declared, f"put(eid, &r, {argument});", top)
    assert outcome.status == "declined"
    assert "cannot follow" in outcome.reason


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("put(eid, &r, m[words[i]].a); m[words[0]].a++;", "`a` changes between the calls"),
        ("put(eid, &r, m[words[i]].a); words[r][0] = 'x';", "the characters of a string"),
        ("put(eid, &r, m[words[i]].a); m.erase(words[r]);", "a call of `erase`"),
        ("put(eid, &r, m[words[r]].a);", "`r` changes between the calls"),
        ("put(eid, &r, m[words[i]].a); refill(&m);", "`m` changes between the calls"),
    ],
)
def test_a_loop_that_may_change_a_key_or_an_element_is_left_alone(judge, body, why):
    outcome = judge_map(judge, "std::map<std::string, pair>", body, "void refill(void *);")
    assert outcome.status != "patched"
    assert why in " ".join([outcome.reason, *(need.why for need in outcome.rewrite.unvouched)])


@pytest.mark.parametrize(
    ("body", "may_insert"),
    [
        ("if (m[i]) put(eid, &r, i);", False),
        ("if (in[i]) put(eid, &r, m[i]);", False),
        ("int &v = m[i]; put(eid, &r, v);", False),
        ("int v = m[i]; if (in[i]) put(eid, &r, v);", True),
        ("put(eid, &r, m[i]); m[r];", True),
        ("put(eid, &r, i); for (int k = 0; k < i; k++) m[k];", True),
    ],
)
def test_an_abort_must_not_lose_an_insertion(judge, body, may_insert):
    outcome = judge_map(judge, "std::map<int, int>", body, hazards=ABORTS)
    assert wanted(outcome) == ({"always-returns:put"} if may_insert else set())


def test_a_header_that_may_insert_is_not_repeated(judge):
    header = "int i = 0; i < m[n]; i++"
    outcome = judge_map(judge, "std::map<int, int>", "put(eid, &r, i);", header=header)
    assert "the loop's header cannot run ahead" in outcome.reason


@pytest.mark.parametrize("declared", ["std::vector<int>", "std::map<int, int>"])
@pytest.mark.parametrize("argument", ["at = all[i]", "at = (uint64_t)&all[i]"])
def test_a_container_that_a_lock_guards_is_not_read_without_it(judge, declared, argument):
    top = f"{MAPS} {declared} all; pthread_mutex_t mutex;"
    locked = f"pthread_mutex_lock(&mutex); uint64_t {argument}; pthread_mutex_unlock(&mutex);"
    outcome = judge(f"{locked} peek(eid, &r, at);", top, call="peek", name="app.cpp")
    assert "unchanged" in wanted(outcome)

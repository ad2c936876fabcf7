"""C++: classes, templates, references, exceptions, virtual calls and the standard containers.

With SGX_SDK set, the containers are those of the SDK's libc++, and otherwise libstdc++'s.
"""

import pytest

from helpers.source_trees import derive_from

EDL = "trusted { public int f(int k); public int get(int k); }; untrusted { void say(int k); };"
LIBRARY = (
    "algorithm array functional list map memory mutex set stdexcept string unordered_map vector"
)
SHAPES = """
struct Shape { virtual int area() const = 0; virtual int grow() = 0; virtual ~Shape() {} };
struct Square : Shape {
    int side = 1; int area() const { return side; } int grow() { return side++; }
};
struct Dot : Shape { int area() const { return 0; } int grow() { return 0; } };
static Shape *shapes[2] = {new Square, new Dot};
"""
TWO_BASES = """struct A { int a = 0; virtual ~A() {} };
struct B { int *p = &n; virtual void set() { ++*p; } virtual ~B() {} };
struct C : A, B {};"""

# After f(), n has changed.
HIDDEN_WRITES = {
    "overload": "int w(int) { return 0; } int w(char) { return n++; }int f(int) { return w('a'); }",
    "template": "template <class T> int w(T *p) { return ++*p; } int f(int) { return w(&n); }",
    "reference": "void w(int &r) { r++; } int f(int) { w(n); return 0; }",
    "destructor": "struct G { ~G() { n++; } }; int f(int) { G g; return 0; }",
    "method": "struct G { int m() { return n++; } }; int f(int) { G g; return g.m(); }",
    "member initializer": "struct G { int a = n++; }; int f(int) { G g = {}; return 0; }",
    "default argument": "int w(int k = (n++, 1)) { return k; } int f(int) { return w(); }",
    "lambda": "int f(int) { return [] { return n++; }(); }",
    "captured reference": "int f(int) { int &r = n; auto w = [&r] { r++; }; w(); return 0; }",
    "conditional lvalue": "int f(int k) { (k ? k : n) = 1; return 0; }",
    "operator": "struct G { void operator+=(int k) { n += k; } };"
    "int f(int k) { G() += k; return 0; }",
    "conversion": "struct G { operator int() { return n++; } }; int f(int) { return G(); }",
    "member pointer": "struct G { void w() { n++; } void r() {} };"
    "int f(int k) { G g; auto m = k ? &G::w : &G::r; (g.*m)(); return 0; }",
    "handler": "int f(int k) { try { if (k) throw 1; } catch (int) { n++; } return 0; }",
    "thrown pointer": "int f(int) { try { throw &n; } catch (int *p) { ++*p; } return 0; }",
    "thrown object": "struct E { int *p; };"
    "int f(int) { try { throw E{&n}; } catch (E &e) { ++*e.p; } return 0; }",
    "exception's destructor": "struct E { ~E() { n++; } };"
    "int f(int) { try { throw E(); } catch (...) {} return 0; }",
    "before a caught throw": "static void w() { n++; throw 1; }"
    "int f(int k) { try { if (k) w(); } catch (...) {} return 0; }",
    "unwinding": "struct G { bool armed; ~G() { if (armed) n++; } };"
    "int f(int) { try { G g{true}; throw 1; } catch (...) {} return 0; }",
    "second base": f"{TWO_BASES} int f(int) {{ C c; B &b = c; b.set(); return 0; }}",
    "cross cast": f"{TWO_BASES} static A *a = new C;"
    "int f(int) { ++*dynamic_cast<B *>(a)->p; return 0; }",
    "caught as second base": f"{TWO_BASES}"
    "int f(int) { try { throw C(); } catch (B &b) { ++*b.p; } return 0; }",
    "virtual base": "struct V { int *p = &n; }; struct D : virtual V {};"
    "static void w(D &d) { ++*d.p; } int f(int) { D d; w(d); return 0; }",
    "global's constructor": "struct G { int *p; G() : p(&n) {} } g; int f(int) { return ++*g.p; }",
    "pair in registers": "struct P { bool ok; int *p; }; static P w() { return {true, &n}; }"
    "int f(int) { return ++*w().p; }",
    "own new": "struct G { void *operator new(unsigned long) { static char b[8]; n++;"
    "return b; } }; int f(int) { return !new G; }",
}
THROUGH_THE_LIBRARY = {
    "vector": "std::vector<int *> v; v.push_back(&k); v.push_back(&n); ++*v.back();",
    "copied vector": "std::vector<int *> v{&n}; auto w = v; ++*w[0];",
    "map": "std::map<int, int *> m; m[1] = &n; ++*m.begin()->second;",
    "unordered_map": "std::unordered_map<int, int *> m; m[1] = &n; ++*m.at(1);",
    "list": "std::list<int *> l; l.push_back(&n); for (int *p : l) ++*p;",
    "function": "std::function<void()> w = [] { n++; }; w();",
    "unique_ptr": "std::unique_ptr<int *> p(new int *(&n)); ++**p;",
    "sort": "int v[] = {2, 1}; std::sort(v, v + 2, [](int a, int b) { n++; return a < b; });",
}
# The state, what f() does to it, and what get() reads of it.
CONTAINERS = {
    "vector": ("std::vector<int> c;", "c.push_back(k);", "c.empty() ? 0 : c[k % c.size()]"),
    "vector's element": ("std::vector<int> c(9);", "c[k] = 1;", "c.at(k)"),
    "map": ("std::map<int, int> c;", "c[k]++;", "c.count(k) ? c.find(k)->second : 0"),
    "map's erase": ("std::map<int, int> c{{1, 2}};", "c.erase(k);", "c.count(k)"),
    "set": ("std::set<int> c;", "c.insert(k);", "c.count(k)"),
    "unordered_map": ("std::unordered_map<int, long> c;", "c[k] = 1;", "c.find(k) != c.end()"),
    "string": ("std::string c;", "c += char(k);", "c.size() + c[0]"),
    "strings in a map": (
        "std::map<int, std::string> c;",
        "c[k] = std::string(k, 'x');",
        "c.count(k) ? c.find(k)->second[0] : 0",
    ),
    "structs in a vector": (
        "struct R { std::string name; int age; }; std::vector<R> c;",
        'c.push_back({"x", k});',
        "c[k].age + c[k].name[0]",
    ),
    "array": ("std::array<int, 9> c;", "c[k] = 1;", "c[k]"),
    "unique_ptr": ("std::unique_ptr<int> c;", "c.reset(new int(k));", "c ? *c : 0"),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def derive(folder, code, get="n", headers=""):
    includes = "".join(f"#include <{name}>\n" for name in headers.split())
    text = f'{includes}#include "e_t.h"\nint n;\n{code}\nint get(int k) {{ return {get}; }}\n'
    effects = derive_from(folder, EDL, {"e.cpp": text})
    assert [call.unknown for call in effects.calls.values()] == ["", ""]
    return effects


def headers_for(code):
    return (
        " ".join(name for name in LIBRARY.split() if f"std::{name}" in code)
        + " algorithm memory functional"
    )


@cases(HIDDEN_WRITES)
def test_a_hidden_write_is_found(case, tmp_path):
    effects = derive(tmp_path, case)
    assert effects.invalidation("f", "get")
    assert effects.calls["get"].has_no_effects


@cases(THROUGH_THE_LIBRARY)
def test_a_pointer_is_followed_through_the_library(case, tmp_path):
    effects = derive(tmp_path, f"int f(int k) {{ {case} return 0; }}", headers=headers_for(case))
    assert {access.state for access in effects.calls["f"].writes} - {"the heap"} == {"n"}


@cases(CONTAINERS)
def test_a_lookup_has_no_effects_and_a_change_invalidates_it(case, tmp_path):
    state, change, lookup = case
    code = f"{state} int f(int k) {{ {change} return 0; }}"
    effects = derive(tmp_path, code, lookup, headers_for(state))
    get = effects.calls["get"]
    assert get.has_no_effects
    assert (get.doubt, get.varies, get.allocates) == ("", "", "")
    assert effects.invalidation("f", "get")
    assert all(place.startswith("e.cpp:") for place in effects.calls["f"].witnesses.values())


def test_two_containers_of_one_type_are_separate_state(tmp_path):
    code = "std::map<int, int> a, b{{1, 2}}; int f(int k) { return a[k]++; }"
    assert derive(tmp_path, code, "b.count(k)", "map").invalidation("f", "get") is None


def test_a_virtual_call_reaches_only_its_own_method(tmp_path):
    code = f"{SHAPES} int f(int k) {{ return shapes[k & 1]->grow(); }}"
    effects = derive(tmp_path, code, "shapes[k & 1]->area()")
    assert effects.calls["get"].has_no_effects
    assert effects.invalidation("f", "get").state == "struct Square.side"


def test_a_lock_guard_cancels_out(tmp_path):
    code = "std::mutex m; int f(int k) { std::lock_guard<std::mutex> g(m); return k ? n : 0; }"
    call = derive(tmp_path, code, headers="mutex").calls["f"]
    assert call.has_no_effects
    assert call.only_locks


def test_a_lock_that_an_exception_leaves_behind_is_an_effect(tmp_path):
    code = """std::mutex m; static void w(int k) { m.lock(); if (k) throw 1; m.unlock(); }
        int f(int k) { try { w(k); } catch (int) {} return 0; }"""
    assert derive(tmp_path, code, headers="mutex").calls["f"].keeps_lock


def test_arithmetic_on_a_void_pointer_means_what_it_does_to_gcc(tmp_path):
    code = "int t[2]; int f(int k) { void *p = t; *(int *)(p + 4) = k; return 0; }"
    assert derive(tmp_path, code, "t[1]").invalidation("f", "get")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("return v.at(k);", "it may throw an exception"),
        ("delete new int; return 0;", "`new` throws an exception if it finds no memory"),
        ("return v[k];", ""),
    ],
)
def test_what_may_throw_may_not_return(body, why, tmp_path):
    code = f"std::vector<int> v(9); int f(int k) {{ {body} }}"
    assert derive(tmp_path, code, headers="vector").calls["f"].failure == (
        why and f"e.cpp:4: {why}"
    )


def test_a_static_local_is_written_by_its_first_call(tmp_path):
    code = "int w() { return n; } int f(int) { static int k = w(); return k; }"
    assert not derive(tmp_path, code).calls["f"].has_no_effects


def test_a_struct_is_copied_and_mathematics_has_no_effects(tmp_path):
    code = "struct S { int a; } p, q; int f(int) { p = q; return 0; }"
    effects = derive(tmp_path, code, "1 / (1 + exp(-k * p.a))", "math.h")
    assert effects.calls["get"].has_no_effects
    assert effects.invalidation("f", "get").state == "p.a"


def test_a_method_and_a_constructor_in_other_files_are_linked(tmp_path):
    files = {
        "store.h": "struct Store { Store(); int bump(); int *p; }; extern int n;",
        "store.cpp": '#include "store.h"\nStore::Store() : p(&n) {}\n'
        "int Store::bump() { return ++*p; }",
        "e.cpp": '#include "e_t.h"\n#include "store.h"\nint n; static Store s;'
        "int f(int) { return s.bump(); } int get(int) { return n; }",
    }
    assert derive_from(tmp_path, EDL, files).invalidation("f", "get").witness == "store.cpp:3"


def test_a_file_that_only_registers_itself_is_linked(tmp_path):
    files = {
        "e.cpp": '#include "e_t.h"\nint n; void (*hook)();'
        "int f(int) { if (hook) hook(); return 0; } int get(int) { return n; }",
        "plugin.cpp": "extern int n; extern void (*hook)();"
        "static struct R { R() { hook = [] { n++; }; } } r;",
    }
    assert derive_from(tmp_path, EDL, files).invalidation("f", "get")

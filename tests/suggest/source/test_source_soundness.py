"""Small enclaves that try to hide an effect, and small ones that only look as if they had one."""

import pytest

from helpers.source_trees import derive_from

LIBC = "assert errno setjmp stdarg stdatomic stddef stdint stdio stdlib string"
HEADERS = "".join(f"#include <{name}.h>\n" for name in LIBC.split())
COMMON = """
#include "sgx_thread.h"
#include "sgx_trts.h"
#define container_of(p, type, member) ((type *)((char *)(p) - offsetof(type, member)))
int g, h;
struct pair { int a, b; } pair;
struct box { int n; int *p; };
sgx_thread_mutex_t mutex, other;
"""

# After f(), g has changed.
HIDDEN_WRITES = {
    "plain": "int f(int k) { g = k; return 0; }",
    "two calls down": "static void w(int *p) { ++*p; } static void v(int *p) { w(p); }"
    "int f(int k) { int x; v(&x); v(&g); return 0; }",
    "recursion": "static int *r(int *p, int n) { if (!n) return p; *r(&g, n - 1) = 1; return 0; }"
    "int f(int k) { int x; r(&x, k); return 0; }",
    "pointer set later in a loop": "int f(int k) { int x, *p = &x, *q = &x;"
    "while (k--) { *q = 1; q = p; p = &g; } return 0; }",
    "pointer never set": "int f(int k) { int *p; *p = 1; return 0; }",
    "through a struct": "int f(int k) { struct box b = {1, &g}; *b.p = 1; return 0; }",
    "designated": "int f(int k) { struct box b = {.p = &g}; *b.p = 1; return 0; }",
    "elided braces": "int f(int k) { struct { struct box b; int z; } w = {1, &g, 2};"
    "*w.b.p = 1; return 0; }",
    "after a designator": "int f(int k) { int x; struct { int *a, *b, *c; } s = {.b = &x, &g};"
    "*s.c = 1; return 0; }",
    "array of structs": "int f(int k) { struct box b[2] = {[1].p = &g}; *b[k].p = 1; return 0; }",
    "array member": "int f(int k) { struct { int *v[2]; int *w; } s = {0, &g}; *s.v[1] = 1;"
    "return 0; }",
    "struct copy": "int f(int k) { struct box a, b; a.p = &g; b = a; *b.p = 1; return 0; }",
    "struct result": "static struct box m(void) { return (struct box){0, &g}; }"
    "int f(int k) { *m().p = 1; return 0; }",
    "struct argument": "static void w(struct box b) { *b.p = 1; }"
    "int f(int k) { w((struct box){0, &g}); return 0; }",
    "memcpy of a struct": "int f(int k) { struct box a = {0, &g}, b; memcpy(&b, &a, sizeof a);"
    "*b.p = 1; return 0; }",
    "memcpy through bytes": "int f(int k) { int *p = &g, *q; char b[8]; memcpy(b, &p, 8);"
    "memcpy(&q, b, 8); *q = 1; return 0; }",
    "bytewise copy": "int f(int k) { int x, *p = &g, *q = &x; for (int i = 0; i < 8; i++)"
    "((char *)&q)[i] = ((char *)&p)[i]; *q = 1; return 0; }",
    "through a number": "int f(int k) { uintptr_t n = (uintptr_t)&g ^ 1; *(int *)(n ^ 1) = 1;"
    "return 0; }",
    "number over a pointer": "int f(int k) { int x, *p = &x; *(uintptr_t *)&p = (uintptr_t)&g;"
    "*p = 1; return 0; }",
    "null plus a number": "int f(int k) { *((char *)0 + (uintptr_t)&g) = 1; return 0; }",
    "union": "int f(int k) { union { long n; int *p; } u; u.n = (long)&g; *u.p = 1; return 0; }",
    "union copied": "int f(int k) { union u { char *c; int *p; } a = {(char *)&g}, b; b = a;"
    "*b.p = 1; return 0; }",
    "anonymous union": "int f(int k) { struct { int n; union { int *p; struct { char *c; }; }; } s;"
    "s.c = (char *)&g; *s.p = 1; return 0; }",
    "another struct's view": "struct v { long n; char *c; }; int f(int k) { int x;"
    "struct box b = {0, &x}; ((struct v *)&b)->c = (char *)&g; *b.p = 1; return 0; }",
    "sibling downcast": "struct base { int t; }; struct x { struct base b; int *p; };"
    "struct y { struct base b; int *q; }; int f(int k) { int l; struct x x = {{0}, &l};"
    "((struct y *)&x.b)->q = &g; *x.p = 1; return 0; }",
    "next member": "int f(int k) { int x; struct { int *a, *b; } s = {&x, &x}; (&s.a)[k] = &g;"
    "*s.b = 1; return 0; }",
    "past a struct": "int f(int k) { struct { struct box a; long n; int *q; } s = {.q = &k};"
    "(&s.a)[1].p = &g; *s.q = 1; return 0; }",
    "container_of": "int f(int k) { struct box b = {0, &g}; int **m = &b.p;"
    "*container_of(m, struct box, p)->p = 1; return 0; }",
    "out parameter": "static void out(void **p) { *p = &g; }"
    "int f(int k) { int *p; out((void **)&p); *p = 1; return 0; }",
    "through the heap": "int f(int k) { int **p = malloc(8); *p = &g; **p = 1; free(p);return 0; }",
    "heap with two types": "int f(int k) { void *m = malloc(16); ((int **)m)[1] = &g;"
    "*((struct box *)m)->p = 1; free(m); return 0; }",
    "realloc": "int f(int k) { int **p = malloc(8); *p = &g; p = realloc(p, 16); **p = 1; free(p);"
    "return 0; }",
    "initialized global": "static int *const p = &g; int f(int k) { *p = 1; return 0; }",
    "global table": "static const struct box t[] = {{0, &h}, {1, &g}};"
    "int f(int k) { *t[k].p = 1; return 0; }",
    "constructor": "static int *p; __attribute__((constructor)) static void c(void) { p = &g; }"
    "int f(int k) { *p = 1; return 0; }",
    "local function pointer": "static void w(void) { g++; }"
    "int f(int k) { void (*p)(void) = w; (*p)(); return 0; }",
    "function table": "static void n(void) {} static void w(void) { g++; }"
    "static void (*t[])(void) = {n, w}; int f(int k) { t[k](); return 0; }",
    "cast function": "static void n(void *p) {} static void w(int *p) { g++; }"
    "static void (*t[])(void *) = {n, (void (*)(void *))w}; int f(int k) { t[k](0); return 0; }",
    "function in a union": "static void n(long p) {} static void w(int p) { g++; }"
    "void (*z)(long) = n;"
    "static union { void (*a)(int); void (*b)(long); } u = {w};"
    "int f(int k) { z(0); u.b(0); return 0; }",
    "function parameter": "static void w(void) { g++; } static void c(void p(void)) { p(); }"
    "int f(int k) { c(w); return 0; }",
    "array parameter": "static void w(int v[2]) { v++; v[-1] = 1; } int f(int k) { w(&g);"
    "return 0; }",
    "qsort": "static int c(const void *a, const void *b) { return g++; }"
    "int f(int k) { int v[2] = {1, 2}; qsort(v, 2, 4, c); return 0; }",
    "cleanup": "static void c(int *p) { g++; }"
    "int f(int k) { int x __attribute__((cleanup(c))) = 0; return x; }",
    "cleanup at a break": "static void c(int *p) { g++; }"
    "int f(int k) { for (;;) { int x __attribute__((cleanup(c))); break; } return 0; }",
    "varargs": "static void w(int n, ...) { va_list l; va_start(l, n); *va_arg(l, int *) = 1;"
    "va_end(l); } int f(int k) { w(1, &g); return 0; }",
    "struct in varargs": "static void w(int n, ...) { va_list l; va_start(l, n);"
    "*va_arg(l, struct box).p = 1; } int f(int k) { w(1, (struct box){0, &g}); return 0; }",
    "%n": 'int f(int k) { char b[9]; snprintf(b, 9, "a%n", &g); return 0; }',
    "%n in a variable": 'int f(int k) { char b[9]; const char *s = "a%n"; snprintf(b, 9, s, &g);'
    "return 0; }",
    "memset": "int f(int k) { memset(&g, 1, sizeof g); return 0; }",
    "strtok_r": 'int f(int k) { char b[] = "a", *s = (char *)&g; *strtok_r(k ? b : 0, " ", &s) = 1;'
    "return 0; }",
    "result of memchr": "int f(int k) { *(char *)memchr(&g, 0, 4) = 1; return 0; }",
    "variable array": "int f(int k) { int v[++g]; return 0; }",
    "sizeof a variable array": "int f(int k) { return sizeof(int[++g]); }",
    "typedef of one": "int f(int k) { typedef int t[++g]; return 0; }",
    "comma in a constant": "int f(int k) { return (g++, 1) + 2; }",
    "short circuit": "int f(int k) { return k && g++; }",
    "?: without a middle": "int f(int k) { int x, *p = k ? &g : 0; *(p ?: &x) = 1; return 0; }",
    "_Generic": "int f(int k) { *_Generic(k, int: &g, default: 0) = 1; return 0; }",
    "statement expression": "int f(int k) { *({ int *p = &g; p; }) = 1; return 0; }",
    "for's step alone": "int f(int k) { for (;; g++) if (k--) return 0; }",
    "initializer of a number": "int f(int k) { struct { struct pair p; } s = {g++, 2}; return 0; }",
    "Duff's device": "int f(int k) { switch (k) { do { case 1: g++; } while (0); } return 0; }",
    "computed goto": "int f(int k) { void *l = &&a; goto *l; return 0; a: return g++; }",
    "atomic store": "int f(int k) { __atomic_store_n(&g, 1, 0); return 0; }",
    "atomic add": "int f(int k) { return __sync_fetch_and_add(&g, 1); }",
    "atomic nand": "int f(int k) { return __atomic_fetch_nand(&g, 1, 0); }",
    "compare and swap": "int f(int k) { return __sync_bool_compare_and_swap(&g, 0, 1); }",
    "add on one path": "int f(int k) { __sync_fetch_and_add(&g, 1); if (k) return 1;"
    "__sync_fetch_and_sub(&g, 1); return 0; }",
    "add here, subtract there": "int f(int k) { int *p = &g; __sync_fetch_and_add(p, 1); p = &h;"
    "__sync_fetch_and_sub(p, 1); return 0; }",
    "a null pointer as an index": "int f(int k) { int *t[2] = {&g, &g}; void *p = 0;"
    "*t[(unsigned long)p] = 1; return 0; }",
    "assembly": 'int f(int k) { __asm__("incl g(%rip)"); return 0; }',
    "assembly beside a fence": 'int f(int k) { __asm__("lfence"); __asm__("incl g"); return 0; }',
    "assembly on an operand": 'int f(int k) { __asm__("addl $1, %0" : "+m"(g)); return 0; }',
    "assembly through a pointer": 'int f(int k) { __asm__ volatile("movl $1, (%0)" :: "r"(&g));'
    "return 0; }",
    "assembly through a number": "int f(int k) {"
    '__asm__ volatile("movl $1, (%0)" :: "r"((long)&g));'
    "return 0; }",
    "assembly that follows a pointer": "int f(int k) { int *p = &g, **q = &p;"
    '__asm__ volatile("movq (%0), %0; movl $1, (%0)" : "+r"(q)); return 0; }',
    "no body": "void e(void); int f(int k) { e(); return 0; }",
    "no declaration": "int f(int k) { e(); return 0; }",
    "alias": 'extern int a __attribute__((alias("g"))); int f(int k) { a = 1; return 0; }',
    "renamed": 'void w(void) { g++; } void e(void) __asm__("w"); int f(int k) { e(); return 0; }',
    "own strlen": "size_t strlen(const char *s) { return g++; }"
    'int f(int k) { return strlen("a"); }',
    "setjmp": "int f(int k) { jmp_buf b; if (!setjmp(b)) { g++; longjmp(b, 1); } return 0; }",
    "serves before it aborts": "static void s(void) { while (!h) g++; }"
    "int f(int k) { if (k) { s(); abort(); } return 0; }",
    "noreturn that serves": "_Noreturn static void s(void) { for (;;) g++; }"
    "int f(int k) { if (k) s(); return 0; }",
    "takes a noreturn": "static void w(void (*p)(void) __attribute__((noreturn))) { g++; }"
    "int f(int k) { if (k) w(abort); return 0; }",
    "written before the check": "int f(int k) { g++; if (k) abort(); return 0; }",
    "inside an assert": "int f(int k) { assert(++g); return 0; }",
    "#ifdef inside": "int f(int k) {\n#ifdef COUNT\ng++;\n#endif\nreturn 0; }",
    "#ifdef around": "\n#ifdef COUNT\nint f(int k) { return g++; }\n#else\n"
    "int f(int k) { return 0; }\n#endif\n",
    "#ifdef in a macro": "\n#ifdef COUNT\n#define B() g++\n#else\n#define B()\n#endif\n"
    "#define A() B()\nint f(int k) { A(); return 0; }",
    "#if on a default": "\n#ifndef LEVEL\n#define LEVEL 0\n#endif\n"
    "int f(int k) {\n#if LEVEL\ng++;\n#endif\nreturn 0; }",
}

BLOCK = "static char *p; __attribute__((constructor)) static void c(void) { p = malloc(8); }"
OTHER_EFFECTS = {
    "static local": "int f(int k) { static int n; return n++; }",
    "thread-local": "static __thread int n; int f(int k) { return n++; }",
    "errno": "int f(int k) { errno = k; return 0; }",
    "leak": "int f(int k) { return malloc(8) != 0; }",
    "free": f"{BLOCK} int f(int k) {{ free(p); return 0; }}",
    "realloc": f"{BLOCK} int f(int k) {{ free(realloc(p, 9)); return 0; }}",
    "block as a handle": "int f(int k) { void *p = malloc(8); if (k) return (long)p; free(p);"
    "return 0; }",
    "lock kept": "int f(int k) { sgx_thread_mutex_lock(&mutex); return 0; }",
    "lock released": "int f(int k) { sgx_thread_mutex_unlock(&mutex); return 0; }",
    "lock kept on one path": "int f(int k) { sgx_thread_mutex_lock(&mutex); if (k) return 1;"
    "sgx_thread_mutex_unlock(&mutex); return 0; }",
    "another lock released": "int f(int k) { sgx_thread_mutex_lock(&mutex);"
    "sgx_thread_mutex_unlock(&other); return 0; }",
    "lock lent out": "int f(int k) { sgx_thread_mutex_unlock(&mutex);"
    "sgx_thread_mutex_lock(&mutex); return 0; }",
    "lock in a loop": "int f(int k) { while (k--) sgx_thread_mutex_lock(&mutex);"
    "sgx_thread_mutex_unlock(&mutex); return 0; }",
    "signal": "sgx_thread_cond_t c; int f(int k) { return sgx_thread_cond_signal(&c); }",
    "OCall": "int f(int k) { say(k); return 0; }",
    "always aborts": "int f(int k) { abort(); }",
    "undefined global": "extern void (*hook)(void); static void n(void) {} void (*z)(void) = n;"
    "int f(int k) { z(); hook(); return 0; }",
}

NO_EFFECTS = {
    "helper on a local": "static void w(int *p) { *p = g; } int f(int k) { w(&k); return k; }",
    "recursion": "static int r(int n) { return n ? r(n - 1) + g : 0; }"
    "int f(int k) { return r(k); }",
    "struct with both": "int f(int k) { struct { int *in, *out; } s = {&g, &k}; *s.out = *s.in;"
    "return k; }",
    "copy of state": "int f(int k) { struct pair p; memcpy(&p, &pair, sizeof p); return ++p.a; }",
    "bytes of a local": "int f(int k) { struct pair p = pair; ((char *)&p)[k] = 1; return p.a; }",
    "union of pointers": "int f(int k) { union { int *p; char *c; } u = {&k}; *u.c = 1;return k; }",
    "scratch memory": "static void *x(size_t n) { void *p = malloc(n); if (!p) abort(); return p; }"
    "int f(int k) { int **a = x(8), **b = x(8); *a = &g; *b = &k; **b = **a; free(a); free(b);"
    "return k; }",
    "lock": "int f(int k) { if (sgx_thread_mutex_lock(&mutex) != 0) return -1;"
    "if (k) goto out; k = g; out: sgx_thread_mutex_unlock(&mutex); return k; }",
    "lock in wrappers": "sgx_thread_mutex_t m[4];"
    "static void l(int i) { sgx_thread_mutex_lock(m + i); }"
    "static void u(int i) { sgx_thread_mutex_unlock(m + i); }"
    "int f(int k) { l(k % 4); int r = g; u(k % 4); return r; }",
    "counted reader": "atomic_uint epoch, in[2];"
    "static unsigned b(void) { unsigned e = epoch % 2; in[e]++; return e; }"
    "static void e(const unsigned *p) { in[*p]--; }"
    "int f(int k) { const unsigned p __attribute__((cleanup(e))) = b(); return g; }",
    "atomic load": "atomic_int a; int f(int k) { return atomic_load(&a); }",
    "assert": "int f(int k) { assert(k > 0); return g; }",
    "report and abort": "static void die(int k) { h++; say(k); abort(); }"
    "int f(int k) { if (k < 0) die(k); return g; }",
    "noreturn": "__attribute__((noreturn)) static void die(void) { if (h++) abort(); }"
    "int f(int k) { if (k < 0) die(); return g; }",
    "function table": "static int a(void) { return g; } static void w(int k) { g = k; }"
    "static struct { int (*get)(void); void (*set)(int); } t = {a, w};"
    "int f(int k) { return t.get(); }",
    "sizeof": "int f(int k) { __typeof__(g++) x = sizeof(g++); return x; }",
    "snprintf": 'int f(int k) { char b[9]; return snprintf(b, 9, "%d%%n", g); }',
    "fence": 'int f(int k) { __asm__ volatile("" ::: "memory"); return g; }',
    "division in assembly": "int f(int k) { unsigned low = g, high = 0;"
    '__asm__("div %2" : "+a"(low), "+d"(high) : "r"(k)); return low; }',
    "arithmetic in assembly": "int f(int k) { unsigned long a = g, b[2] = {0};"
    '__asm__ volatile("addq %1, 8(%2); adcq $0, %0" : "+r"(a) : "r"(a), "r"(b) : "cc");'
    "return a; }",
    "settled #if": "\n#define ON 1\nint f(int k) {\n#if !ON || SIZE_MAX < 9\ng++;\n#endif\n"
    "return 0; }",
}

NODES = """
struct link { struct link *next; };
struct a { int x, y; struct link link; };
struct b { int z; };
struct a *a; struct b *b; struct link *list; void *any; int *number;
__attribute__((constructor)) static void start(void) {
    a = malloc(sizeof *a); b = malloc(sizeof *b); list = &a->link; number = malloc(8);
}
"""
# f() changes what get() returns.
INVALIDATING = {
    "memset": ("memset(a, 0, sizeof *a);", "a->y"),
    "memset over members": ("memset(&a->x, 0, 8);", "a->y"),
    "memset of unknown size": ("memset(&a->x, 0, k);", "a->y"),
    "wider store": ("*(long *)&a->x = 1;", "a->y"),
    "as an array": ("((int *)a)[k] = 1;", "a->y"),
    "next member": ("(&a->x)[k] = 1;", "a->y"),
    "read as bytes": ("a->y = 1;", "((char *)a)[k]"),
    "read by memcmp": ("a->y = 1;", "memcmp(a, b, k)"),
    "assignment": ("*a = (struct a){0};", "a->link.next != 0"),
    "cast": ("((struct b *)a)->z = 1;", "a->x"),
    "cast and kept": ("if (k) b = (struct b *)a; else b->z = 1;", "a->x"),
    "kept as void": ("if (k) any = a; else ((struct b *)any)->z = 1;", "a->x"),
    "kept as a number": ("static long n; if (k) n = (long)a; else *(int *)n = 1;", "a->x"),
    "kept in a union": (
        "static union { struct a *a; struct b *b; } u; if (k) u.a = a; else u.b->z = 1;",
        "a->x",
    ),
    "kept by memcpy": ("if (k) memcpy(&b, &a, 8); else b->z = 1;", "a->x"),
    "kept through void **": ("if (k) *(void **)&b = a; else b->z = 1;", "a->x"),
    "one block, two types": ("if (k) b = (void *)(a = malloc(16)); else b->z = 1;", "a->x"),
    "untyped block": ("if (k) { any = malloc(16); a = any; b = any; } else b->z = 1;", "a->x"),
    "pointer to a member": ("if (k) number = &a->y; else *number = 1;", "a->y"),
    "from a member to the next": ("if (k) number = &a->x; else number[1] = 1;", "a->y"),
    "pointer to a global": ("if (k) number = &g; else *number = 1;", "g"),
    "global struct by pointer": (
        "static struct pair *p; if (k) p = &pair; else p->b = 1;",
        "pair.b",
    ),
    "container_of": ("container_of(list, struct a, link)->x = 1;", "a->x"),
    "shifted": ("((struct a *)((char *)a + 4))->x = 1;", "a->y"),
    "pool": ("static char pool[99]; if (k) a = (void *)pool; else pool[0] = 1;", "a->x"),
    "free": ("free(a);", "a->x"),
}
INDEPENDENT = {
    "another member": ("a->x = 1;", "a->y"),
    "another type": ("b->z = 1;", "a->x"),
    "another global": ("h = 1;", "g"),
    "a global that nothing points to": ("*number = 1;", "g"),
    "links": ("a->link.next = list; list = &a->link;", "a->x"),
    "container_of": ("container_of(list, struct a, link)->x = 1;", "a->y"),
    "memset of a member": ("memset(&a->x, 0, sizeof a->x);", "a->y"),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def derive(folder, code, get="g"):
    edl = "trusted { public int f(int k); public int get(int k); }; untrusted { void say(int k); };"
    text = f'{HEADERS}#include "e_t.h"\n{COMMON}{code}\nint get(int k) {{ return {get}; }}\n'
    return derive_from(folder, edl, {"e.c": text})


@cases(HIDDEN_WRITES)
def test_a_hidden_write_is_found(case, tmp_path):
    effects = derive(tmp_path, case)
    assert not effects.calls["f"].has_no_effects
    assert effects.calls["get"].has_no_effects
    assert effects.invalidation("f", "get")


@cases(OTHER_EFFECTS)
def test_other_effects_are_found(case, tmp_path):
    effects = derive(tmp_path, case)
    assert not effects.calls["f"].has_no_effects
    assert not effects.problems


@cases(NO_EFFECTS)
def test_a_harmless_call_has_no_effects(case, tmp_path):
    call = derive(tmp_path, case).calls["f"]
    assert call.has_no_effects, call


@pytest.mark.parametrize("mistake", ["g = = 1;", "g += nowhere;"])
def test_an_error_leaves_its_whole_file_unknown(mistake, tmp_path):
    effects = derive(tmp_path, f"int f(int k) {{ {mistake} return 0; }}")
    (problem,) = effects.problems
    assert effects.calls["f"].unknown == effects.calls["get"].unknown == problem


@cases(INVALIDATING)
def test_aliasing_invalidates(case, tmp_path):
    effects = derive(tmp_path, f"{NODES} int f(int k) {{ {case[0]} return 0; }}", case[1])
    assert not effects.calls["f"].unknown
    assert effects.invalidation("f", "get")


@cases(INDEPENDENT)
def test_separate_state_does_not_invalidate(case, tmp_path):
    effects = derive(tmp_path, f"{NODES} int f(int k) {{ {case[0]} return 0; }}", case[1])
    assert effects.calls["f"].writes
    assert effects.invalidation("f", "get") is None

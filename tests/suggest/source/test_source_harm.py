"""Which calls are shown to be harmless for any argument, and which to return."""

import pytest

from helpers.source_trees import derive_from

LIBC = "assert stdbool stdint stdlib string"
HEADERS = "".join(f"#include <{name}.h>\n" for name in LIBC.split())
COMMON = """#include "sgx_spinlock.h"
#include "e_t.h"
#define MIN(a, b) ({ __typeof__(a) x = (a), y = (b); x < y ? x : y; })
enum { N = 200 };
int t[N], big[1000], wide[256], grid[4][8], count, *kept;
struct row { int key, cells[4]; char name[8]; struct row *next; } rows[N];
sgx_spinlock_t lock, other;
static int clamp(int k) { return k < 0 ? 0 : k >= N ? N - 1 : k; }
static bool is_valid(int k) { return k >= 0 && k < N; }
static struct row *find(int k) { return is_valid(k) ? &rows[k] : NULL; }
static int *dangling(void) { int local = 0, *p = &local; return p; }
static int depth(int k) { return k ? depth(k - 1) : 0; }
static void die(void) { say(1); abort(); }
static void set(int *p) { *p = count; }
"""
LINE = (HEADERS + COMMON).count("\n") + 1

HARMLESS = [
    "return wide[k & 255];",
    "return wide[(uint8_t)k];",
    "return wide[u >> 24];",
    "return t[u % N];",
    "return t[(k % N + N) % N];",
    "return wide[(k * 31) & 255];",
    "if (k < 0 || k >= N) return -1; return t[k];",
    "if ((unsigned)k >= sizeof t / sizeof *t) return -1; return t[k];",
    "return u < N ? t[u] : 0;",
    "return u && u <= N ? t[u - 1] : 0;",
    "return t[clamp(k)];",
    "return t[MIN(u, N - 1u)];",
    "bool is_good = is_valid(k); return is_good ? t[k] : 0;",
    "struct row *row = find(k); return row ? row->cells[u & 3] : -1;",
    "struct row copy = rows[u % N]; return copy.key;",
    "return grid[k & 3][u % 8];",
    "int sum = 0; for (int i = 0; i < 1000; i++) sum += big[i]; return sum;",
    "for (int i = 999; i >= 0; i -= 3) if (big[i] == k) return i; return -1;",
    "for (size_t i = 1000; i-- > 0;) if (big[i] == k) return i; return -1;",
    "int i = 0; for (; i < 1000; i++) if (big[i]) break; return i < 1000 ? big[i] : 0;",
    "int i = 0; do k ^= t[i]; while (++i < N); return k;",
    "for (int *p = big; p != big + 1000; p++) if (*p == k) return 1; return 0;",
    "for (int i = 0; i < N; i++) for (int j = 0; j < 4; j++) k ^= rows[i].cells[j]; return k;",
    "int best = 0; for (int i = 1; i < N; i++) if (t[i] > t[best]) best = i; return t[best];",
    "int n = count; for (int i = 0; i < n && i < N; i++) k ^= t[i]; return k;",
    "for (int i = 0;; i++) if (i == N || t[i]) return i;",
    "int bits = 0; while (u) { bits += u & 1; u >>= 1; } return bits;",
    "int n = count; return n > 0 ? k / n : 0;",
    "return u ? 1000 % u : 0;",
    "return k / 7 + k % 3 + (int)(1.0 / k);",
    "switch (k) { case 0: case 199: return t[k]; default: return 0; }",
    "if (u >= N) goto out; k = t[u]; out: return k;",
    "k = clamp(k); assert(k < N); if (k < 0) abort(); return t[k];",
    "sgx_spin_lock(&lock); k = count; sgx_spin_unlock(&lock); return k;",
    "char name[8]; memcpy(name, rows[u % N].name, sizeof name); return name[0];",
]
NOT_SHOWN = {
    "return t[k];": "out of bounds",
    "return t[k % N];": "out of bounds",
    "return t[k & 255];": "out of bounds",
    "return wide[(char)k];": "out of bounds",
    "return k < N ? t[k] : 0;": "out of bounds",
    "return u <= N ? t[u] : 0;": "out of bounds",
    "return u + 1 < N ? t[u] : 0;": "out of bounds",
    "return (uint8_t)u < N ? t[u] : 0;": "out of bounds",
    "if (k < 0) k = -k; return t[k % N];": "out of bounds",
    "if (k < 0) return 0; k *= 4; return is_valid(k) ? t[k] : 0;": "out of bounds",
    "return count >= 0 && count < N ? t[count] : 0;": "out of bounds",
    "int i = 0; set(&i); return t[i];": "out of bounds",
    "int i; return t[i];": "out of bounds",
    "uint8_t i = 0; i--; return t[i];": "out of bounds",
    "return u++ < N ? t[u] : 0;": "out of bounds",
    "return rows[0].cells[u & 7];": "out of bounds",
    "return ((long *)t)[u % N];": "out of bounds",
    "int *p = big + (long)k * k; return p < big + 1000 ? *p : 0;": "out of bounds",
    "for (int i = 0; i <= N; i++) k ^= t[i]; return k;": "out of bounds",
    "for (int i = 0; i < count; i++) k ^= t[i]; return k;": "out of bounds",
    "int j = 0; for (int i = 0; i < N; i++, j += 2) k ^= t[j]; return k;": "out of bounds",
    "int a = 0, b = 0; for (int i = 0; i < 9; i++) { t[a]; a = b; b = k; } return 0;": "bounds",
    "int i = 0; while (i < 1000 && big[i]) i++; return big[i];": "out of bounds",
    "switch (k) { case 200: u = 0; case 1: return t[k]; } return 0;": "out of bounds",
    "if (u >= N) goto out; k = 0; out: return t[u];": "out of bounds",
    "return (t + (long)k * k * k)[1];": "out of bounds",
    "return find(k)->key;": "may be null",
    "return kept ? *kept : 0;": "null or dangling",
    "return rows[0].next->key;": "null or dangling",
    "return *dangling();": "null or dangling",
    "return *(int *)(long)k;": "null or dangling",
    'char *p = "text"; *p = 0; return 0;': "write to a constant",
    "return 100 / k;": "divide by zero",
    "return count ? 100 / count : 0;": "divide by zero",
    "int n = count; return n ? k / n : 0;": "by -1",
    "count %= k; return 0;": "divide by zero",
    "assert(k > 0); return k;": "it may call __assert",
    "if (k == 150) abort(); return k;": "it may call abort",
    "while (u != 1) u = u % 2 ? 3 * u + 1 : u / 2; return 0;": "not shown to end",
    "for (uint8_t i = 0; i < 256; i++) k ^= wide[i]; return k;": "not shown to end",
    "for (unsigned i = 0; i < u; i++) k ^= i; return k;": "not shown to end",
    "for (int i = 0; i < N;) { if (t[i]) continue; i++; } return 0;": "not shown to end",
    "for (int i = 0; i < N; i += k & 1); return 0;": "not shown to end",
    "for (int i = 0; i < 99999; i++) for (int j = 0; j < 99999; j++) k++; return 0;": "too many",
    "again: if (u--) goto again; return 0;": "not shown to end",
    "return depth(k);": "recursive",
    "char room[u % 9 + 1]; return sizeof room;": "variable array",
    "char room[1 << 20]; return room[0];": "overrun the stack",
    "free(malloc(8)); return 0;": "malloc is not known",
    "return strlen(rows[0].name);": "strlen is not known",
    "char name[8]; memcpy(name, big, u % 10); return 0;": "overrun a buffer",
    "if (k) say(k); return 0;": "the OCall say",
    "sgx_spin_lock(&lock); sgx_spin_lock(&other); sgx_spin_unlock(&other);"
    "sgx_spin_unlock(&lock); return 0;": "second lock",
}


def derive(folder, body, parameters="int k, unsigned u", declared=None, beside=""):
    edl = f"""trusted {{ public int f({declared or parameters}); public void g(void); }};
        untrusted {{ void say(int k); }};"""
    code = f"{HEADERS}{COMMON}int f({parameters}) {{ {body} }}\nvoid g(void) {{ {beside} }}"
    call = derive_from(folder, edl, {"e.c": code}).calls["f"]
    assert not call.unknown
    return call


@pytest.mark.parametrize("body", HARMLESS)
def test_an_ordinary_getter_is_harmless(body, tmp_path):
    call = derive(tmp_path, body)
    assert (call.harm, call.failure) == ("", "")


@pytest.mark.parametrize(("body", "why"), NOT_SHOWN.items())
def test_what_may_do_harm_is_named_with_its_line(body, why, tmp_path):
    harm = derive(tmp_path, body).harm
    assert why in harm
    assert harm.startswith("e.c:" if "depth" in body else f"e.c:{LINE}: ")


def test_an_if_with_a_start_is_not_taken_for_one_with_an_else(tmp_path):
    code = 'int t[4]; extern "C" int f(int k) { int i; if (i = 1; k) return t[k]; return i; }'
    call = derive_from(tmp_path, "trusted { public int f(int k); };", {"e.cpp": code}).calls["f"]
    assert call.harm


@pytest.mark.parametrize(
    ("attributes", "body", "is_harmless"),
    [
        ("out", "*p = 1;", True),
        ("out", "p[1] = 1;", False),
        ("in", "return *p;", False),
        ("in", "return p ? *p : 0;", True),
        ("out, count=n", "*p = 1;", False),
        ("out, count=n", "if (p) *p = 1;", True),
        ("out, count=n", "for (size_t i = 0; i < n; i++) p[i] = 1;", True),
        ("out, count=n", "for (size_t i = 0; i <= n; i++) p[i] = 1;", False),
        ("out, count=n", "for (size_t i = 0; i < n; i++) p[n - 1 - i] = 1;", True),
        ("out, size=n", "for (size_t i = 0; i < n; i++) p[i] = 1;", False),
        ("in, count=n", "for (size_t i = 0; i < n; i++) count ^= p[i];", False),
        ("in, count=n", "for (size_t i = 0; p && i < n; i++) count ^= p[i];", True),
        ("out, count=n", "if (n > N) n = N; memcpy(p, t, n * sizeof *p);", True),
        ("out, count=n", "if (n > N / 2) n = N / 2; memcpy(p, t, n * 8);", False),
        ("out, size=n", "memcpy(p, t, n < sizeof t ? n : sizeof t);", True),
        ("out, size=n", "memcpy(p, t, n);", False),
        ("out, size=n", "if (n >= sizeof *p) *p = 1;", True),
        ("out, size=n", "if (p) *p = 1;", False),
        ("user_check", "if (p) return *p;", False),
    ],
)
def test_a_buffer_must_be_used_within_its_size(attributes, body, is_harmless, tmp_path):
    parameters = "int *p, size_t n"
    call = derive(tmp_path, f"{body} return 0;", parameters, f"[{attributes}] {parameters}")
    assert (not call.harm) == is_harmless, call.harm


@pytest.mark.parametrize(
    ("beside", "is_harmless"),
    [
        ("sgx_spin_lock(&lock); count++; sgx_spin_unlock(&lock);", True),
        ("sgx_spin_lock(&lock); say(1); sgx_spin_unlock(&lock);", False),
        ("sgx_spin_lock(&lock); while (*(volatile int *)&count); sgx_spin_unlock(&lock);", False),
        ("sgx_spin_lock(&lock);", False),
        ("void absent(void); absent();", False),
    ],
)
def test_a_lock_is_harmless_only_if_nobody_holds_one_for_long(beside, is_harmless, tmp_path):
    body = "sgx_spin_lock(&lock); k = count; sgx_spin_unlock(&lock); return k;"
    assert (not derive(tmp_path, body, beside=beside).harm) == is_harmless


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("if (count == N) abort();", "it calls abort"),
        ("if (count == N) __builtin_trap();", "it calls __builtin_trap"),
        ("if (count == N) die();", "it calls abort"),
        ("void (*p)(void) = count ? abort : g; p();", "it calls abort"),
        ("count = depth(k);", "depth is recursive"),
        ("char room[u]; count = room[0];", "variable array"),
        ("kept = __builtin_alloca(u);", "alloca"),
        ("char room[1 << 20]; count = room[0];", "overrun the stack"),
        ("while (1) if (t[k++]) break;", "not shown to end"),
        ("for (k = 0;; k++) if (t[k]) break;", "not shown to end"),
        ("again: if (t[k++]) goto again;", "not shown to end"),
        ("assert(k < N); t[k] = 100 / k;", ""),
        ("if (k >= N) __builtin_unreachable();", ""),
        ("for (; k < count; k++) do t[k] = 0; while (0);", ""),
    ],
)
def test_what_may_keep_a_call_from_returning(body, why, tmp_path):
    failure = derive(tmp_path, f"{body} return 0;").failure
    assert why in failure
    assert bool(failure) == bool(why)


@pytest.mark.parametrize(
    ("body", "allocates", "keeps"),
    [
        ("kept = malloc(u);", True, True),
        ("char *p = malloc(u); if (k) return 1; free(p);", True, True),
        ("free(kept);", False, True),
        ("int sgx_sha256_msg(void *, int, void *); sgx_sha256_msg(t, 8, big);", True, False),
        ('char s[9]; __builtin_snprintf(s, 9, "%.1f", k / 2.0);', True, False),
        ('char s[9]; __builtin_snprintf(s, 9, "%d%%f", k);', False, False),
        ("count++;", False, False),
    ],
)
def test_what_a_call_does_to_the_heap(body, allocates, keeps, tmp_path):
    call = derive(tmp_path, f"{body} return 0;", beside="kept = malloc(4);")
    assert (bool(call.allocates), bool(call.keeps_memory)) == (allocates, keeps)

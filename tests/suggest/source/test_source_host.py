"""The facts about the function behind each OCall, about the whole host, and about its enclave."""

import json
import re
from dataclasses import asdict

import pytest

from callfold.edl import lay_out, read_edl
from callfold.suggest.source import derive_host_facts
from callfold.toolchain import select_backend
from helpers.source_trees import derive_from, write_tree
from helpers.support import callfold, callfold_json

ENCLAVE = '#include "e_t.h"\nvoid enter(void *p) {}\n'
C_HEADERS = """assert errno fcntl netdb poll pthread sched setjmp signal stdio stdarg stdlib string
    time unistd sys/ioctl sys/mman sys/shm sys/socket sys/stat sys/syscall sys/uio"""
C_HEAD = "#define _GNU_SOURCE 1\n" + "".join(f"#include <{h}.h>\n" for h in C_HEADERS.split())
C_HEAD += '#include "e_u.h"\n'
CXX_HEAD = '#include <atomic>\n#include <iostream>\n#include "e_u.h"\n'
MAIN = "\nint main(void) { return 0; }\n"
PARAMETERS = "int k, const char *text, void *buf, size_t size, void *raw"
DECLARED = """int k, [in, string] const char *text, [in, out, size=size] void *buf, size_t size,
    [user_check] void *raw"""


def facts_of(folder, files, ocalls=("serve",)):
    declared = "".join(f"int {name}({DECLARED});" for name in ocalls)
    edl = f"trusted {{ public void enter([user_check] void *p); }}; untrusted {{ {declared} }};"
    write_tree(folder, edl, {"e.c": ENCLAVE, **files})
    layout = lay_out(read_edl(folder / "e.edl"))
    return derive_host_facts(folder, layout, select_backend().include_dirs)


def served(folder, name, head, bodies):
    """Makes an OCall of each body, and returns the facts by body."""
    ocalls = {body: f"serve{number}" for number, body in enumerate(bodies)}
    text = "".join(f"int {n}({PARAMETERS}) {{ {body} return 0; }}\n" for body, n in ocalls.items())
    facts = facts_of(folder, {name: head + text + MAIN}, ocalls.values())
    return {body: facts.functions[ocall] for body, ocall in ocalls.items()}


def reasons_of(function):
    found = {fact for fact, why in asdict(function).items() if why and fact != "overwritten"}
    if function.unknown:
        assert len(found) == 8
        return {"unknown"}
    return found


C_HELPERS = """
int count, (*hook)(void); char *path; FILE *log_file; __thread int own; jmp_buf back;
pthread_mutex_t lock;
static int ask_again(const char *name) { return access(name, 0) && ask_again(name); }
static void say(FILE *to, const char *format, ...)
{ va_list list; va_start(list, format); vfprintf(to, format, list); va_end(list); }
"""
IN_C = {
    "return 2 * k;": "",
    "return 7 / k + text[k];": "",
    "return getpid() + getuid();": "",
    "return stat(text, buf);": "",
    "return fstat(k, buf) ? -errno : 0;": "",
    "struct stat s; return lstat(text, &s) ? -1 : s.st_size;": "",
    "return access(text, k);": "",
    "return !getcwd(buf, size);": "",
    "return readlink(text, buf, size);": "",
    "assert(k); return k;": "",
    "return errno;": "harm",
    "return k / (getppid() - 1);": "harm",
    "struct stat s; stat(text, &s); return ((char *)buf)[s.st_size];": "harm",
    "char small[8]; return stat(text, (void *)small);": "harm",
    "return stat(text, (void *)((char *)buf + getppid()));": "harm",
    "return readlink(text, buf, size + 1);": "harm",
    "assert(!access(text, 0));": "harm",
    "return count;": "state",
    "return *path;": "state harm",
    "return access(path, 0);": "state harm",
    "return *(int *)raw;": "state harm",
    "return **(int **)buf;": "state harm",
    "return *(int *)size;": "state harm",
    "return !getenv(text);": "state harm",
    "count = k;": "effects state",
    "return stat(text, raw);": "effects state harm",
    "*(void **)buf = malloc(8);": "effects state harm",
    "free(raw);": "effects state harm",
    "free(strdup(text));": "harm",
    'printf("%s", text); fflush(stdout);': "effects harm",
    "fputs(text, k ? stdout : stderr);": "effects harm",
    'say(stderr, "%s %d", text, k);': "effects harm",
    "for (int i = 0; i < k; i++) putchar(text[i]);": "effects harm",
    'say(stderr, "%s", (char *)raw);': "effects state harm",
    "fflush(k ? stdout : NULL);": "effects blocks harm",
    "fputs(text, raw);": "effects blocks harm",
    "fputs(text, log_file);": "effects state blocks harm",
    'FILE *f = fopen(text, "a"); fputs(text, f); fclose(f);': "effects blocks harm",
    "return lseek(k, size, SEEK_SET);": "effects harm",
    "return write(k, buf, size);": "effects blocks harm",
    "return fcntl(k, F_SETLK, buf);": "effects blocks harm",
    "return fcntl(k, F_SETFL, k);": "effects blocks harm",
    "return fcntl(k, k, size);": "effects state blocks harm",
    "return ioctl(k, FIONREAD, buf);": "effects blocks harm",
    "return poll(buf, 1, k);": "effects blocks harm",
    "return writev(k, buf, 1);": "effects state blocks harm",
    "while (access(text, 0)) {}": "blocks harm",
    "while (!count) {}": "state blocks harm",
    "return ask_again(text);": "effects blocks failure harm",
    "return time(0);": "clock harm",
    "return clock_gettime(CLOCK_MONOTONIC, buf);": "clock harm",
    "return rand();": "effects state clock harm",
    "return clock_gettime(k, buf);": "thread_bound clock harm",
    "return pthread_self();": "thread_bound harm",
    "return own;": "state thread_bound harm",
    "pthread_mutex_unlock(&lock);": "effects state thread_bound",
    "pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock);": (
        "effects state thread_bound blocks harm"
    ),
    "if (k) abort();": "effects failure",
    "if (k) { count++; abort(); }": "effects state failure harm",
    "if (k) _exit(1);": "effects failure harm",
    "enter(k, 0);": "effects state thread_bound blocks failure clock harm",
    "return hook();": "unknown",
    "return fork();": "unknown",
    "if (k) longjmp(back, 1);": "unknown",
    "return ioctl(k, size, buf);": "unknown",
}
OVERWRITES = {
    "return stat(text, buf);": True,
    "memset(buf, 0, size);": True,
    "return read(k, buf, size);": True,
    "return write(k, buf, size);": False,
    "return fcntl(k, F_SETLK, buf);": False,
    "*(int *)buf |= 1;": False,
    "__sync_fetch_and_add((int *)buf, 1);": False,
    "return *(int *)((long)buf ^ k);": False,
}
CXX_HELPERS = """
#include <iomanip>
int count; std::ostream *log_stream;
static std::ostream &counted(std::ostream &out) { count++; return out; }
"""
IN_CXX = {
    "std::cout << text;": "effects harm",
    "std::cerr << k << ' ' << size << 0.5 << text << std::endl << std::flush;": "effects harm",
    "std::cout << std::hex << std::setw(2) << std::setfill('0') << k;": "effects harm",
    "std::clog.write(text, 1).put('a').flush();": "effects harm",
    "std::cout << counted;": "effects state harm",
    "std::cout << (char *)raw;": "effects state harm",
    "if (k) throw k;": "effects failure",
    "*log_stream << text;": "unknown",
    "std::cout.width(k);": "unknown",
}


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    return served(tmp_path_factory.mktemp("c"), "app.c", C_HEAD + C_HELPERS, IN_C | OVERWRITES)


@pytest.fixture(scope="module")
def in_cxx(tmp_path_factory):
    return served(tmp_path_factory.mktemp("cxx"), "app.cpp", CXX_HEAD + CXX_HELPERS, IN_CXX)


@pytest.mark.parametrize("body", IN_C)
def test_what_a_function_in_c_may_do(body, in_c):
    assert reasons_of(in_c[body]) == set(IN_C[body].split()), in_c[body]


@pytest.mark.parametrize("body", IN_CXX)
def test_what_a_function_in_cxx_may_do(body, in_cxx):
    assert reasons_of(in_cxx[body]) == set(IN_CXX[body].split()), in_cxx[body]


@pytest.mark.parametrize("body", OVERWRITES)
def test_a_buffer_is_overwritten_only_if_it_is_never_read(body, in_c):
    assert in_c[body].overwritten == ({"buf"} if OVERWRITES[body] else set())


@pytest.mark.parametrize(("parameters", "is_known"), [("int k", True), ("char *k", False)])
def test_a_definition_may_leave_out_the_last_parameters(parameters, is_known, tmp_path):
    files = {"app.c": f"int serve({parameters}) {{ return !k; }}{MAIN}"}
    assert bool(facts_of(tmp_path, files).functions["serve"].unknown) != is_known


@pytest.mark.parametrize(
    ("elsewhere", "of_print", "of_query"),
    [
        ("setvbuf(stdout, NULL, _IONBF, 0);", "", ""),
        ("flockfile(stdout);", "thread_bound", ""),
        ("unshare(CLONE_FS);", "thread_bound", "thread_bound"),
        ("pthread_sigmask(SIG_BLOCK, 0, 0);", "thread_bound", "thread_bound"),
        ("static char room[99]; setbuf(stdout, room);", "state", ""),
        ("stdout = stderr;", "unknown", ""),
        ("FILE **stream = &stdout; *stream = 0;", "unknown", ""),
    ],
)
def test_the_rest_of_the_host_bears_on_a_function(elsewhere, of_print, of_query, tmp_path):
    head = f"{C_HEAD}void elsewhere(void) {{ {elsewhere} }}\n"
    prints, asks = served(tmp_path, "app.c", head, ["puts(text);", "stat(text, buf);"]).values()
    assert reasons_of(prints) - {"effects", "harm"} == set(of_print.split())
    assert reasons_of(asks) == set(of_query.split())


@pytest.mark.parametrize("change", ["rdbuf(nullptr)", "exceptions(std::ios::badbit)"])
def test_a_cxx_stream_that_the_host_changes_is_unknown(change, tmp_path):
    head = f"{CXX_HEAD}void elsewhere() {{ std::cout.{change}; }}\n"
    (prints,) = served(tmp_path, "app.cpp", head, ["std::cout << text;"]).values()
    assert f"the host uses std::ios::{change.partition('(')[0]}" in prints.unknown


def test_compile_commands_say_which_files_are_the_hosts(tmp_path):
    host = tmp_path / "app.c"
    host.write_text(f"int puts(const char *); int serve(void) {{ return puts(0); }}{MAIN}")
    commands = [
        {"directory": ".", "file": str(host), "command": "cc"},
        {"directory": ".", "file": "libc.c", "command": "cc -nostdinc"},
    ]
    files = {
        "compile_commands.json": json.dumps(commands),
        "libc.c": "int puts(const char *text) { return 0; }",
        "unbuilt.c": f"{C_HEAD}void f(void) {{ shmat(1, 0, 0); }}{MAIN}",
    }
    facts = facts_of(tmp_path / "build", files)
    assert (facts.files, facts.shares_memory) == ((host,), "")
    assert "it calls puts" in facts.functions["serve"].effects


def test_a_stand_in_for_a_function_of_the_c_library_is_not_relied_on(tmp_path):
    files = {
        "app.c": f"{C_HEAD}int serve({PARAMETERS}) {{ return fork(); }}{MAIN}",
        "stand_in.c": "int fork(void) { return 0; }",
    }
    assert "a library defines fork too" in facts_of(tmp_path, files).functions["serve"].unknown


ALL = "watches_memory shares_memory handles_signals"


def whole_host(facts):
    return {fact for fact in ALL.split() if getattr(facts, fact)}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("volatile int stop; int f(void) { stop = 0; return stop; }", ""),
        ("struct { int a; _Atomic int n[4]; } s; int f(int i) { return s.n[i]++ + s.n[1]; }", ""),
        ("int f(void) { volatile int n = 0; return n; }", ""),
        ("volatile int n; int f(void) { enter(0, (void *)&n); return n; }", "watches_memory"),
        ("volatile int n; long at = (long)&n; int f(void) { return n; }", "watches_memory"),
        ("volatile int n, *at; int f(void) { at = &n; return n; }", "watches_memory"),
        ("struct { volatile int a, b; } s; void *f(void) { s.a; return &s.b; }", "watches_memory"),
        ("int f(void) { volatile int n; enter(0, (void *)&n); return n; }", "watches_memory"),
        ("int f(volatile int *p) { return *p; }", "watches_memory"),
        ("int *p; void f(void) { __sync_fetch_and_add(p, 1); }", "watches_memory"),
        ("int n; void f(void) { *(int *volatile *)4096 = &n; }", "watches_memory"),
        ('void f(int *p) { while (*p) __asm__("" ::: "memory"); }', "watches_memory"),
        ("pthread_spinlock_t lock; void f(void) { pthread_spin_lock(&lock); }", ""),
        ("void f(pthread_spinlock_t *p) { pthread_spin_lock(p); }", "watches_memory"),
        ("void f(int *p) { *p = 1; __sync_synchronize(); }", "watches_memory"),
        ("void f(void) { mmap(0, 9, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }", ""),
        ("void f(void) { mmap(0, 9, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }", "shares_memory"),
        ("void f(int d) { mmap(0, 9, 1, MAP_PRIVATE, d, 0); }", "shares_memory"),
        ("void f(int flags) { mmap(0, 9, 3, flags, -1, 0); }", "shares_memory"),
        ("void *map = mmap;", "shares_memory"),
        ("void f(void) { shmat(1, 0, 0); }", "shares_memory"),
        ("void f(void) { signal(SIGPIPE, SIG_IGN); signal(SIGINT, SIG_DFL); }", ""),
        (
            "void f(void) { struct sigaction a; a.sa_handler = SIG_IGN; sigaction(2, &a, 0); }",
            "",
        ),
        ("void f(void) { signal(SIGINT, exit); }", "handles_signals"),
        (
            "void f(void) { struct sigaction a = {.sa_handler = exit}; sigaction(2, &a, 0); }",
            "handles_signals",
        ),
        (
            "void f(void) { struct sigaction a; a.sa_handler = exit; sigaction(2, &a, 0); }",
            "handles_signals",
        ),
        ("void f(struct sigaction *a) { sigaction(2, a, 0); }", "handles_signals"),
        ("long f(void) { return syscall(SYS_gettid); }", ""),
        ("long f(void) { return syscall(SYS_mmap); }", ALL),
        ('void f(void) { __asm__("syscall"); }', ALL),
        ("void missing(void); void f(void) { missing(); }", ALL),
        ("void f(void) {\n#ifdef SHARE\nshmat(1, 0, 0);\n#endif\n}", ALL),
        (
            "#include <sqlite3.h>\nvoid f(void) { sqlite3_open(0, 0); }",
            "shares_memory handles_signals",
        ),
        ("this is not C", ALL),
    ],
)
def test_what_a_host_in_c_does_anywhere(code, expected, tmp_path):
    facts = facts_of(tmp_path, {"app.c": C_HEAD + code + MAIN})
    assert whole_host(facts) == set(expected.split()), facts


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "std::atomic<bool> quit; std::atomic<int> n; bool f() { n++; quit = 1; return quit; }",
            "",
        ),
        (
            "#include <memory>\n#include <mutex>\n#include <thread>\nstd::mutex m;\n"
            "void f() { static auto p = std::make_shared<std::string>();\n"
            "std::lock_guard<std::mutex> g(m); std::thread([] { auto q = p; }).join(); }",
            "",
        ),
        ("void f(int n) { char zeros[n] = {0}; }", ""),
        ("#include <fstream>\n#include <sstream>\nstd::ifstream in; std::stringstream text;", ""),
        ("std::atomic<int> n; int f() { enter(0, &n); return n; }", "watches_memory"),
        ("int f(std::atomic<int> &n) { return n.load(); }", "watches_memory"),
        ("void f() { std::atomic_thread_fence(std::memory_order_seq_cst); }", "watches_memory"),
        (
            "#include <algorithm>\nvoid f(volatile int *p) { std::find(p, p + 2, 1); }",
            "watches_memory",
        ),
    ],
)
def test_what_a_host_in_cxx_does_anywhere(code, expected, tmp_path):
    facts = facts_of(tmp_path, {"app.cpp": CXX_HEAD + code + MAIN})
    assert whole_host(facts) == set(expected.split()), facts


SHARES = "#include <sys/shm.h>\n%s void share(void) { shmat(1, 0, 0); }"
CALLS_SYNC = "void sync(void); int main(void) { sync(); }"
READS_FLAG = f"volatile int flag; void *at(void); int f(void) {{ at(); return flag; }}{MAIN}"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ALL),
        ({"app.c": C_HEAD}, ALL),
        (
            {"app.c": CALLS_SYNC, "b.c": SHARES % "void share(void); void sync(void) { share(); }"},
            "shares_memory",
        ),
        ({"app.c": MAIN, "of_enclave.c": SHARES % ""}, ""),
        ({"app.c": MAIN, "start.c": SHARES % "__attribute__((constructor))"}, "shares_memory"),
        (
            {"app.c": "void share(void); int main(void) { share(); }", "b.c": SHARES % ""},
            "shares_memory",
        ),
        ({"app.c": READS_FLAG, "b.c": "static int flag; void *at(void) { return &flag; }"}, ""),
        (
            {"app.c": READS_FLAG, "b.c": "extern int flag; void *at(void) { return &flag; }"},
            "watches_memory",
        ),
    ],
)
def test_which_files_are_the_hosts(files, expected, tmp_path):
    facts = facts_of(tmp_path, files)
    assert whole_host(facts) == set(expected.split()), facts


@pytest.mark.parametrize(
    ("body", "touches"),
    [
        ("static int n; n += *copied; *copied = n;", False),
        ("static void *kept; kept = raw; tell(&kept);", False),
        ("*copied = *(int *)raw;", True),
        ("__sync_fetch_and_add((int *)raw, 1); __sync_fetch_and_sub((int *)raw, 1);", True),
        ("*(int *)number = 1;", True),
        ("*(int *)*copied = 1;", True),
        ("void *given; tell(&given); *(int *)given = 1;", True),
        ("void missing(void); missing();", True),
        ("int getpid(void); getpid();", True),
    ],
)
def test_whether_the_enclave_touches_the_host(body, touches, tmp_path):
    edl = """trusted {
        public void run([user_check] void *raw, [in, out] long *copied, long number); };
        untrusted { void *tell(void); };"""
    text = f'#include "e_t.h"\nvoid run(void *raw, long *copied, long number) {{ {body} }}'
    assert bool(derive_from(tmp_path, edl, {"e.c": text}).touches_host()) == touches


def test_the_command_shows_the_ocalls_only_of_a_tree_that_has_the_host(tmp_path):
    served(tmp_path, "app.c", C_HEAD, ["puts(text);", "stat(text, buf);"])
    arguments = ("edl", tmp_path / "e.edl", "--source", tmp_path)
    shown = callfold(*arguments).stdout
    assert re.search(r"has effects: app.c:\d+: it calls puts", shown)
    assert "never reads buf\n         harmless to repeat" in shown
    data = callfold_json(*arguments)
    assert data["ocalls"][1]["effects"]["overwritten"] == ["buf"]
    assert set(data["host"].values()) == {""}
    (tmp_path / "app.c").unlink()
    assert "effects" not in callfold_json(*arguments)["ocalls"][0]

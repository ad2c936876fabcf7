"""Source that is easy to misread or to break with a patch."""

from differential.generator.block import Block
from differential.generator.text import code, function
from differential.registry import ecall_twist, interlude, setting


@setting(0.1)
def host_in_cxx(program):
    program.is_cxx = True


@interlude(0.04)
def destructor_makes_ecall(block):
    block.program.is_cxx = True
    destructor = Block(block.part, index="turn")
    destructor.may_print = False
    destructor.call(block.part.plain_ecall("setter"))
    body = ["uint64_t sum = turn;", *destructor.lines, "total += sum;"]
    members = ["int turn;", "uint64_t &total;", function("~scope_guard()", body)]
    block.part.host_code.append(function("struct scope_guard", members) + ";")
    block.add(f"scope_guard guard = {{(int){block.index}, sum}};")


def _give_ordinary_names(program):
    names = program.random.sample(["get", "put", "find", "next", "flush", "graph", "gate"], 3)
    for ecall, name in zip(program.enclave.common.values(), names, strict=True):
        ecall.name = name
    return names


@setting(0.04)
def ecalls_named_like_members(program):
    """The struct comes before the ECalls' header, so a macro would rename only its uses."""
    names = _give_ordinary_names(program)
    members = " ".join(f"uint64_t (*{name})(uint64_t, uint64_t);" for name in names)
    program.extra_files["members.h"] = f"struct members {{ {members} }};\n"
    program.early_headers.append("members.h")
    program.main.part.host("static const struct members members = {mix, mix, mix};")
    program.main.add(f"sum = members.{names[0]}(sum, 1);")


@setting(0.05)
def ecalls_named_like_methods(program):
    """The method is defined in a file that knows no ECall, so a macro would break the link."""
    program.is_cxx = True
    name = _give_ordinary_names(program)[0]
    declaration = f"struct stream {{ int {name}(int number); }};"
    definition = f"int stream::{name}(int number) {{ return number + 1; }}"
    program.extra_files["stream.cpp"] = f"{declaration}\n{definition}\n"
    program.main.part.host(declaration)
    program.main.add(f"sum += stream().{name}(1);")


@interlude(0.08)
def arguments_change_on_the_way(block):
    """The loop overwrites the keys of its later rounds, directly or through a pointer."""
    later = f"({block.index} + 1) % KEY_COUNT"
    forms = [
        "keys[$later] = sum % 200;",
        "unsigned *later_key = keys + $later;\n*later_key ^= 1;",
        "memset(&keys[$later], sum & 3, 1);",
    ]
    block.call(block.part.ecall("updater", only_key=True), key=f"keys[{block.index} % KEY_COUNT]")
    block.add(block.random.choice(forms), later=later)


@interlude(0.06)
def switch_falls_through(block):
    with block.nested(f"switch ({block.index} % 4) {{") as cases:
        for label, end in (("case 0", "__attribute__((fallthrough));"), ("case 1", "break;")):
            with cases.nested(f"{label}: {{") as case:
                case.call(block.part.ecall(block.random.choice(["getter", "setter"])))
            cases.add(end)


@interlude(0.05)
def goto_skips_a_call(block):
    block.add(f"if ({block.condition()}) goto skipped;")
    with block.nested("{") as inner:
        inner.call(block.part.ecall("updater"))
    block.add("skipped:;")


@interlude(0.06)
def host_call_under_ifdef(block):
    block.program.defines.append("-DWITH_AUDIT")
    for head, role in (("#ifdef WITH_AUDIT", "setter"), ("#ifdef WITH_DEBUGGING", "updater")):
        with block.nested(head + "\n{", "}\n#endif") as inner:
            inner.call(block.part.plain_ecall(role))


@ecall_twist(0.05)
def enclave_write_under_ifdef(part, ecall):
    """Only the build's flags say that the call has an effect."""
    if part.first_time("the flag"):
        part.program.defines.append("-DCOUNT_CALLS")
    ecall.checks.append("#ifdef COUNT_CALLS\nstatic uint64_t count;\nvalue += count++ / 4;\n#endif")
    ecall.hints.clear()


@setting(0.05)
def file_also_built_without_sgx(program):
    part = program.main.part
    role = program.random.choice(["getter", "updater"])
    ecall = part.plain_ecall(role, only_key=True, result="int")
    source = """
        #include <stdint.h>
        #ifdef USE_SGX
        #include "store_u.h"
        #endif

        static int portable_step(uint64_t id, int key)
        {
        #ifdef USE_SGX
            int result = 0;
            $name(id, &result, key);
            return result;
        #else
            return (int)id + key;
        #endif
        }

        uint64_t portable_total(uint64_t id, int rounds)
        {
            uint64_t sum = 0;
            for (int i = 0; i < rounds; i++) {
                sum += portable_step(id, i & 3);
            }
            return sum;
        }
    """
    program.extra_files["portable.c"] = code(source, name=ecall.name) + "\n"
    program.builds_without_sgx.append("portable.c")
    program.defines.append("-DUSE_SGX")
    part.host("""
        #ifdef __cplusplus
        extern "C"
        #endif
        uint64_t portable_total(uint64_t id, int rounds);
    """)
    program.main.add("sum = mix(sum, portable_total(eid, (int)input_rounds));")

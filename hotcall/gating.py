"""Generates NAME_gate_u.h, which leads each ECall of a patched program through the gate."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from callfold.edl import Function, Interface, Parameter
from callfold.hotcall import ENTRY_ECALL, ROOT
from callfold.hotcall.thunks import c_function, refusal
from callfold.store.calls import SWITCHLESS_ECALLS

GATE_HEADER = ROOT / "gate/hotcall_gate.h"  # the glue includes a copy


def gate_parts(interface: Interface, excluded: Collection[str]) -> list[str]:
    """The header's text. Whoever includes it also defines HOTCALL_RULES."""
    stem, count = interface.stem, len(interface.ecalls)
    gated = {
        index: function
        for index, function in enumerate(interface.ecalls)
        if function.name not in (ENTRY_ECALL, *SWITCHLESS_ECALLS)
    }
    rules = "(struct hotcall_rules *_rules)"
    described = [line for i, f in gated.items() for line in _described(f, i, interface, excluded)]
    nests = "true" if any(ocall.allows for ocall in interface.ocalls) else "false"
    close = [f"hotcall_gate_close(&{stem}_gate, _eid);", "return sgx_destroy_enclave(_eid);"]
    return [
        f'#include "{interface.path.stem}_hotcall_u.h"\n#include "hotcall_gate.h"\n'
        '#include "sgx_urts.h"\n',
        f"enum {{ HOTCALL_ECALLS_{stem} = {count} }};\nstatic void hotcall_rules_{stem}{rules};\n",
        c_function(
            f"static void hotcall_describe_{stem}{rules}",
            [*described, f"hotcall_rules_{stem}(_rules);"],
        ),
        "/* Each file that includes this defines it, and the linker keeps one. */\n"
        f'extern struct hotcall_gate {stem}_gate __attribute__((visibility("default")));\n'
        f"__attribute__((weak)) struct hotcall_gate {stem}_gate = "
        f"{{hotcall_describe_{stem}, {ENTRY_ECALL}, {count}, {nests}, NULL}};\n",
        c_function(
            f"static inline sgx_status_t {stem}_destroy_enclave(sgx_enclave_id_t _eid)", close
        ),
        *(_stub(function, index, stem) for index, function in gated.items()),
    ]


def _word_names(function: Function) -> list[str]:
    names = ([p.name, f"{p.name}_length_"][: 1 + p.is_string] for p in function.parameters)
    return ["retval", *(name for own in names for name in own)]


def _described(
    function: Function, index: int, interface: Interface, excluded: Collection[str]
) -> Iterator[str]:
    void, words = function.result.is_void, _word_names(function)
    by_value = [p.type for p in function.parameters if not p.is_pointer]
    tests = [f"sizeof({ctype}) <= 8" for ctype in [*by_value, *[function.result] * (not void)]]
    fits = "false" if refusal(function, excluded) else " && ".join(dict.fromkeys(tests)) or "true"
    code = 0 if void else f"HOTCALL_CODE_({function.result})"
    yield f"hotcall_rule_ecall(_rules, {index}, {len(words)}, {code}, {fits});"
    for p in function.parameters:
        if p.is_pointer:
            extent = _extent(p, words) if p.is_copied and not interface.is_deep(p) else None
            rule = f"{index}, {words.index(p.name)}, {extent or 'HOTCALL_OPAQUE, 0, 0, 0'}"
            yield f"hotcall_rule_pointer(_rules, {rule});"


def _extent(p: Parameter, words: list[str]) -> str:
    role = "WRITTEN" if "in" not in p.flags else "BOTH" if "out" in p.flags else "READ"
    if p.is_string:
        return f"HOTCALL_{role}, 1, {words.index(p.name) + 1}, 0"
    given = (p.size, p.count)
    factors = [f"sizeof({p.element_type})"] * (p.size is None)
    factors += [str(n) for n in (*given, *p.dimensions) if n is not None and n not in words]
    size, count = (words.index(str(n)) if n in words else 0 for n in given)
    return f"HOTCALL_{role}, {' * '.join(factors) or 1}, {size}, {count}"


def _stub(function: Function, index: int, stem: str) -> str:
    """Parameters are named by number, so that none shadows anything of the program's."""
    name, void = function.name, function.result.is_void
    formals = ["sgx_enclave_id_t _eid", *[f"{function.result} *_result"] * (not void)]
    passed = ["_eid", *[f"({function.result} *)_visit.result"] * (not void)]
    words = ["0"]
    for k, p in enumerate(function.parameters):
        formals.append(replace(p, name=f"_{k}").declaration)
        passed.append(f"_{k}")
        widened = f"hotcall_widen_(&_{k}, HOTCALL_CODE_({p.type}))"
        words.append(f"(uintptr_t)_{k}" if p.is_pointer else widened)
        words += [f"hotcall_text_size_(_{k}, sizeof *_{k})"] * p.is_string
    body = [
        f"uint64_t _words[] = {{{', '.join(words)}}};",
        "struct hotcall_visit _visit;",
        f"if (hotcall_arrive(&_visit, &{stem}_gate, _eid, {index}, _words, "
        f"{'NULL' if void else '_result'})) {{",
        "    return _visit.status;",
        "}",
        f"return hotcall_leave(&_visit, {name}({', '.join(passed)}));",
    ]
    return "\n".join(
        [
            f"enum {{ hotcall_id_{name} = {index} }};",
            f"struct hotcall_words_{name} {{ uint64_t {', '.join(_word_names(function))}; }};",
            c_function(
                f"static inline sgx_status_t hotcall_gated_{name}({', '.join(formals)})", body
            )
            + f"#define {name} hotcall_gated_{name}\n",
        ]
    )

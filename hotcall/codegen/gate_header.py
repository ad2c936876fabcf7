"""Generates NAME_gate_u.h, which describes each call of a patched program to the engine."""

import hashlib
from collections.abc import Collection, Iterator

from callfold.edl import EdlFunction, Interface, Parameter
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.codegen.thunks import c_function, marshalling_struct, refusal
from callfold.store.trace.calls import SWITCHLESS_ECALLS, is_synchronisation

_HOOK = "hotcall_hook.h"


def is_patched(interface: Interface) -> bool:
    """Whether the EDL includes the header that redirects its proxies to the gate."""
    return any(include.header == _HOOK for include in interface.includes)


def gate_parts(interface: Interface, excluded: Collection[str]) -> list[str]:
    """Returns the sections of the header. A file that includes it must define HOTCALL_RULES."""
    stem, names = interface.stem, [function.name for function in interface.ecalls]
    rules = "struct hotcall_rules *hotcall_rules_"
    described = [
        line
        for index, function in enumerate(interface.ecalls)
        for line in _ecall_rules(function, index, interface, excluded)
    ]
    described += [
        line
        for index, ocall in enumerate(interface.ocalls)
        for line in _ocall_rules(ocall, index, interface)
    ]
    gate = (
        f"{{{_digest(interface)}, hotcall_describe_{stem}, hotcall_urts_ecall, {len(names)}, "
        f"{names.index(ENTRY_ECALL)}}}"
    )
    return [
        "#define HOTCALL_FOR_THE_GATE_\n"
        f'#include "{interface.path.stem}_hotcall_u.h"\n'
        "#undef HOTCALL_FOR_THE_GATE_\n"
        '#include "hotcall_gate.h"\n',
        f"/* The rules give the gate another name if the program has a {stem}_gate. */\n"
        f"#ifndef HOTCALL_GATE_NAME\n#define HOTCALL_GATE_NAME {stem}_gate\n#endif\n",
        "#ifndef CALLFOLD_HOTCALL_HOOK_H\n"
        f'#error "{interface.path.name} must import hotcall_gate.edl: run sgx_edger8r again"\n'
        "#endif\n",
        *(_declarations(function, index) for index, function in enumerate(interface.ecalls)),
        f"enum {{ HOTCALL_ECALLS_{stem} = {len(names)} }};\n"
        f"static void hotcall_rules_for_{stem}({rules});\n",
        c_function(
            f"static void hotcall_describe_{stem}({rules}, const void *hotcall_unused_)",
            [*described, f"hotcall_rules_for_{stem}(hotcall_rules_);", "(void)hotcall_unused_;"],
        ),
        "/* Each file that includes this has them, and the linker keeps one for each module. */\n"
        "HOTCALL_DECLARE_GATE(HOTCALL_GATE_NAME);\n"
        f"const struct hotcall_gate HOTCALL_GATE_NAME = {gate};\n"
        "const struct hotcall_gate *const hotcall_gate_of_module = &HOTCALL_GATE_NAME;\n",
        c_function(
            f"__attribute__((destructor)) static void hotcall_unload_{stem}(void)",
            ["hotcall_gate_unload(&HOTCALL_GATE_NAME);"],
        ),
    ]


def _digest(interface: Interface) -> str:
    text = repr([(function.name, function.members) for function in interface.ecalls])
    return f"UINT64_C(0x{hashlib.sha256(text.encode()).hexdigest()[:16]})"


def _declarations(function: EdlFunction, index: int) -> str:
    name = function.name
    return (
        f"enum {{ hotcall_id_{name} = {index} }};\n"
        f"struct hotcall_words_{name} {{ uint64_t {', '.join(_word_names(function))}; }};\n"
        f"{marshalling_struct(function, f'hotcall_ms_{name}')}\n"
    )


def _word_names(function: EdlFunction) -> list[str]:
    """Returns a name for each word of a call: the result, each parameter, and string lengths."""
    names = ["retval"]
    for parameter in function.parameters:
        names.append(parameter.name)
        if parameter.is_string:
            names.append(f"{parameter.name}_length_")
    return names


def _ecall_rules(
    function: EdlFunction, index: int, interface: Interface, excluded: Collection[str]
) -> Iterator[str]:
    """Yields the C statements that describe one ECall's fields and pointers to the engine.

    The runtime's and the SDK's own ECalls get no description. The engine assumes that an ECall
    without one may do anything.
    """
    if function.name in SWITCHLESS_ECALLS:
        yield f"HOTCALL_RULE_(SDK_ECALL, {index});"
    if function.name in (ENTRY_ECALL, *SWITCHLESS_ECALLS):
        return
    tag, words = f"hotcall_ms_{function.name}", _word_names(function)
    size = f"sizeof(struct {tag})" if function.members else "0"
    fits, is_switchless = _fits(function, size, excluded), int(function.switchless)
    yield f"HOTCALL_RULE_(ECALL, {index}, {size}, {fits}, {is_switchless});"
    for word, (ctype, member) in enumerate(function.members, 1 if function.result.is_void else 0):
        yield f"HOTCALL_FIELD_({index}, {word}, {tag}, {member}, {ctype});"
    for p in function.parameters:
        if p.is_pointer:
            is_flat = p.is_copied and not interface.is_deep(p)
            extent = _extent(p, words) if is_flat else "HOTCALL_OPAQUE"
            yield f"HOTCALL_RULE_(POINTER, {index}, {words.index(p.name)}, {extent});"


def _ocall_rules(ocall: EdlFunction, index: int, interface: Interface) -> Iterator[str]:
    """Yields the C statements that describe an OCall, if the runtime can copy its arguments."""
    if is_synchronisation(ocall.name):
        yield f"HOTCALL_RULE_(SDK_OCALL, {index});"
    pointers = [p for p in ocall.parameters if p.is_pointer]
    is_flat = all(p.is_copied and not interface.is_deep(p) for p in pointers)
    if not (may_leave_thread(ocall) and is_flat) or any("wstring" in p.flags for p in pointers):
        return
    tag = f"hotcall_ocall_ms_{ocall.name}"
    names = {p.name for p in ocall.parameters}

    def field(member: str, *, exists: bool) -> str:
        return f"HOTCALL_OCALL_FIELD_({tag}, {member})" if exists else "0"

    size = f"sizeof(struct {tag})" if ocall.members else "0"
    result = field("ms_retval", exists=not ocall.result.is_void)
    errno = field("ocall_errno", exists=ocall.propagates_errno)
    yield f"HOTCALL_RULE_(OCALL, {index}, {size}, {result}, {errno});"
    for p in ocall.parameters:
        offset = f"offsetof(struct {tag}, ms_{p.name})"
        if not p.is_pointer:
            yield f"HOTCALL_RULE_(OCALL_VALUE, {index}, {offset}, sizeof({p.type}));"
        elif p.is_string:
            yield f"HOTCALL_RULE_(OCALL_BUFFER, {index}, {offset}, {_role(p)} | HOTCALL_TEXT, 1);"
        else:
            extents = ", ".join(field(f"ms_{n}", exists=n in names) for n in (p.size, p.count))
            operands = f"{offset}, {_role(p)}, {_unit(p, names)}, {extents}"
            yield f"HOTCALL_RULE_(OCALL_BUFFER, {index}, {operands});"


def may_leave_thread(ocall: EdlFunction) -> bool:
    """Whether the EDL lets the runtime run the OCall on another thread than the enclave's."""
    return not (ocall.allows or ocall.switchless or is_synchronisation(ocall.name))


def _fits(function: EdlFunction, size: str, excluded: Collection[str]) -> str:
    """Returns a C constant expression that is true if the runtime can make the ECall."""
    if refusal(function, excluded):
        return "false"
    tests = [] if function.result.is_void else [f"sizeof({function.result}) <= 8"]
    if any(p.is_copied for p in function.parameters):
        tests.append(f"{size} <= 8 * HOTCALL_SCRATCH_WORDS")
    return " && ".join(tests) or "true"


def _extent(p: Parameter, words: list[str]) -> str:
    """Returns the operands of a POINTER rule that give a buffer's direction and size.

    The size is a constant number of bytes, multiplied by the values of up to two words of the call.
    These are given by index, and 0 means none.
    """
    if p.is_string:
        return f"{_role(p)}, 1, {words.index(p.name) + 1}"
    size, count = (words.index(str(n)) if n in words else 0 for n in (p.size, p.count))
    return f"{_role(p)}, {_unit(p, words)}, {size}, {count}"


def _role(p: Parameter) -> str:
    if "in" not in p.flags:
        return "HOTCALL_COPIED | HOTCALL_WRITTEN"
    return f"HOTCALL_COPIED | HOTCALL_{'BOTH' if 'out' in p.flags else 'READ'}"


def _unit(p: Parameter, parameters: Collection[str]) -> str:
    """Returns the product of those factors of a buffer's size that are not parameters."""
    factors = [f"sizeof({p.element_type})"] if p.size is None else []
    given = (p.size, p.count, *p.dimensions)
    factors += [str(n) for n in given if n is not None and n not in parameters]
    return " * ".join(factors) or "1"

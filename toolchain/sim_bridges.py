"""Generates the simulator's proxies and bridges, with edger8r's names, structs and tables."""

from callfold.edl import EdlFunction, Interface, Parameter
from callfold.edl.header import bridge_header, proxy_prototype
from callfold.toolchain.sim_buffers import declare_buffers, deep_copy_describers, string_size


def generate(interface: Interface) -> dict[str, str]:
    """Returns the text of each of the four generated files, by file name."""
    name = interface.path.stem
    return {
        f"{name}_t.h": bridge_header(interface, "trusted"),
        f"{name}_u.h": bridge_header(interface, "untrusted"),
        f"{name}_t.c": _trusted_source(interface),
        f"{name}_u.c": _untrusted_source(interface),
    }


def _trusted_source(interface: Interface) -> str:
    ecalls, ocalls = interface.ecalls, interface.ocalls
    entries = (
        f"{{(void *)sgx_{f.name}, {int(not f.public)}, {int(f.switchless)}}}," for f in ecalls
    )
    rows = (", ".join(str(int(e.name in o.allows)) for e in ecalls) + "," for o in ocalls)
    return _lines(
        f'#include "{interface.path.stem}_t.h"\n#include <errno.h>',
        '#include "sgx_lfence.h"\n#include "sgx_trts.h"\n#include "sim_marshal.h"',
        *map(_struct, ecalls + ocalls),
        *deep_copy_describers(interface),
        *(_ecall_bridge(function, interface) for function in ecalls),
        *(_ocall_proxy(function, index, interface) for index, function in enumerate(ocalls)),
        "const struct { size_t count; struct { void *bridge; uint8_t is_private, is_switchless; }",
        f"    ecalls[{len(ecalls)}]; }} g_ecall_table = {{{len(ecalls)}, {{",
        *entries,
        "}};",
        f"const struct {{ size_t count; uint8_t allowed[{len(ocalls) * len(ecalls) + 1}]; }}",
        f"g_dyn_entry_table = {{{len(ocalls)}, {{",
        *rows,
        "0}};",
    )


def _untrusted_source(interface: Interface) -> str:
    ocalls, stem = interface.ocalls, interface.stem
    bridges = ", ".join(f"(void *){stem}_{function.name}" for function in ocalls) or "NULL"
    return _lines(
        f'#include "{interface.path.stem}_u.h"\n#include <errno.h>',
        *map(_struct, interface.ecalls + ocalls),
        *(_ocall_bridge(function, stem) for function in ocalls),
        f"static const struct {{ size_t count; void *bridges[{len(ocalls) or 1}]; }}",
        f"ocall_table_{stem} = {{{len(ocalls)}, {{{bridges}}}}};",
        *(_ecall_proxy(function, index, stem) for index, function in enumerate(interface.ecalls)),
    )


def _ecall_proxy(function: EdlFunction, index: int, stem: str) -> str:
    body = [f"ms_{function.name}_t _ms;"] if function.members else []
    for p in function.parameters:
        body.append(f"_ms.ms_{p.name} = {_cast_if_pointer(p, p.name)};")
        if p.is_string:
            body.append(f"_ms.ms_{p.name}_len = {string_size(p)};")
    entry = "sgx_ecall_switchless" if function.switchless else "sgx_ecall"
    ms = "&_ms" if function.members else "NULL"
    body.append(f"sgx_status_t _status = {entry}(eid, {index}, &ocall_table_{stem}, {ms});")
    if not function.result.is_void:
        body.append("if (_status == SGX_SUCCESS && retval) *retval = _ms.ms_retval;")
    return _function(proxy_prototype(function), [*body, "return _status;"])


def _ecall_bridge(function: EdlFunction, interface: Interface) -> str:
    prototype = f"static sgx_status_t sgx_{function.name}(void *_outside)"
    if not function.members:
        return _bridge_without_struct(prototype, function)
    copied = [p for p in function.parameters if p.is_copied]
    body = [
        f"ms_{function.name}_t _ms;",
        "if (!_outside || !sgx_is_outside_enclave(_outside, sizeof _ms))",
        "    return SGX_ERROR_INVALID_PARAMETER;",
        "sgx_lfence();",
        "memcpy(&_ms, _outside, sizeof _ms);",
    ]
    if copied:
        body += [
            declare_buffers(function, interface),
            f"sgx_status_t _status = sim_ecall_begin(_buffers, {len(copied)});",
            "if (_status != SGX_SUCCESS) return _status;",
        ]
    arguments = [_argument(p, copied, f"_ms.ms_{p.name}") for p in function.parameters]
    target = "" if function.result.is_void else f"((ms_{function.name}_t *)_outside)->ms_retval = "
    body.append(f"{target}{function.name}({', '.join(arguments)});")
    end = f"sim_ecall_end(_buffers, {len(copied)})" if copied else "SGX_SUCCESS"
    return _function(prototype, [*body, f"return {end};"])


def _ocall_proxy(function: EdlFunction, index: int, interface: Interface) -> str:
    if not function.members:
        return _function(proxy_prototype(function), [f"return sgx_ocall({index}, NULL);"])
    copied = [p for p in function.parameters if p.is_copied]
    begin = f"sim_ocall_begin(_buffers, {len(copied)})" if copied else "SGX_SUCCESS"
    body = [declare_buffers(function, interface)] if copied else []
    body += [
        f"ms_{function.name}_t *_ms = sgx_ocalloc(sizeof *_ms);",
        f"sgx_status_t _status = _ms ? {begin} : SGX_ERROR_UNEXPECTED;",
        "if (_status == SGX_SUCCESS) {",
        *(f"    _ms->ms_{p.name} = {_argument(p, copied, p.name)};" for p in function.parameters),
        f"    _status = sgx_ocall({index}, _ms);",
        "}",
        "if (_status == SGX_SUCCESS) {",
    ]
    if not function.result.is_void:
        body.append("    if (retval) *retval = _ms->ms_retval;")
    if function.propagates_errno:
        body.append("    errno = _ms->ocall_errno;")
    body.append("}")
    if copied:
        body.append(f"_status = sim_ocall_end(_buffers, {len(copied)}, _status);")
    body += ["sgx_ocfree();", "return _status;"]
    return _function(proxy_prototype(function), body)


def _ocall_bridge(function: EdlFunction, stem: str) -> str:
    prototype = f"static sgx_status_t {stem}_{function.name}(void *_outside)"
    if not function.members:
        return _bridge_without_struct(prototype, function)
    arguments = ", ".join(_cast_if_pointer(p, f"_ms->ms_{p.name}") for p in function.parameters)
    target = "" if function.result.is_void else "_ms->ms_retval = "
    body = [f"ms_{function.name}_t *_ms = _outside;", f"{target}{function.name}({arguments});"]
    if function.propagates_errno:
        body.append("_ms->ocall_errno = errno;")
    return _function(prototype, [*body, "return SGX_SUCCESS;"])


def _bridge_without_struct(prototype: str, function: EdlFunction) -> str:
    refusal = "if (_outside) return SGX_ERROR_INVALID_PARAMETER;"
    return _function(prototype, [refusal, f"{function.name}();", "return SGX_SUCCESS;"])


def _argument(parameter: Parameter, copied: list[Parameter], value: str) -> str:
    """Returns the C expression that the callee gets: a buffer's copy, or else `value`."""
    if parameter.is_copied:
        return f"_buffers[{copied.index(parameter)}].copy"
    return _cast_if_pointer(parameter, value)


def _cast_if_pointer(parameter: Parameter, value: str) -> str:
    return f"(void *){value}" if parameter.is_pointer else value


def _struct(function: EdlFunction) -> str:
    members = " ".join(f"{ctype} {name};" for ctype, name in function.members)
    name = f"ms_{function.name}_t"
    return f"typedef struct {name} {{ {members} }} {name};" if members else ""


def _function(prototype: str, body: list[str]) -> str:
    return _lines("", prototype, "{", *(f"    {line}" for line in body), "}")


def _lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"

"""Generates the thunks: the functions through which the runtime makes ECalls inside the enclave."""

from collections.abc import Collection

from callfold.edl import EdlFunction, Interface
from callfold.hotcall import ENTRY_ECALL

MAX_ARGUMENTS = 16  # as in hotcall_wire.h

_PROLOGUE = """\
#include "{stem}_t.h"
#include "hotcall_thunk.h"

#pragma GCC diagnostic ignored "-Wcast-qual"
"""
_PARAMETERS = "const volatile uint64_t *_values, const uint8_t *_in, struct hotcall_context *_c"


def refusal(function: EdlFunction, excluded: Collection[str]) -> str | None:
    """Returns the error with which the runtime refuses an ECall, or None if the EDL allows it."""
    if not function.public or function.name == ENTRY_ECALL or function.name in excluded:
        return "SGX_ERROR_ECALL_NOT_ALLOWED"
    return "SGX_ERROR_FEATURE_NOT_SUPPORTED" if len(_arguments(function)) > MAX_ARGUMENTS else None


def generate_thunks(interface: Interface, excluded: Collection[str] = ()) -> str:
    """Returns a C file for the enclave, with the thunks and their table `hotcall_functions`."""
    parts = [_PROLOGUE.format(stem=interface.path.stem)]
    entries = []
    for index, function in enumerate(interface.ecalls):
        if status := refusal(function, excluded):
            entries.append(f"{{NULL, 0, {status}}}")
        else:
            parts.append(_thunk(function, index))
            thunk = f"{_fits(function, index)} ? hotcall_thunk_{index} : NULL"
            n_arguments = len(_arguments(function))
            entries.append(f"{{{thunk}, {n_arguments}, SGX_ERROR_FEATURE_NOT_SUPPORTED}}")
    table = "".join(f"    {entry},\n" for entry in entries)
    parts.append(f"const struct hotcall_callable hotcall_functions[] = {{\n{table}}};")
    parts.append(f"const size_t hotcall_n_functions = {len(entries)};\n")
    return "\n".join(parts)


def marshalling_struct(function: EdlFunction, tag: str) -> str:
    members = " ".join(f"{ctype} {name};" for ctype, name in function.members) or "char none;"
    return f"struct {tag} {{ {members} }};"


def c_function(prototype: str, body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"{prototype}\n{{\n{lines}}}\n"


def _arguments(function: EdlFunction) -> list[tuple[str, str]]:
    """Returns the type and name of each member of the marshalling struct except the result."""
    return function.members[0 if function.result.is_void else 1 :]


def _has_buffers(function: EdlFunction) -> bool:
    return any(parameter.is_copied for parameter in function.parameters)


def _fits(function: EdlFunction, index: int) -> str:
    """Returns a C constant expression that is true if the runtime can make the ECall.

    The result must fit in a word, and the struct of a call with buffers in the scratch space.
    """
    tests = [] if function.result.is_void else [f"sizeof({function.result}) <= 8"]
    if _has_buffers(function):
        tests.append(f"sizeof(struct hotcall_ms_{index}) <= 8 * HOTCALL_SCRATCH_WORDS")
    return f"({' && '.join(tests) or 1})"


def _thunk(function: EdlFunction, index: int) -> str:
    struct = f"struct hotcall_ms_{index}"
    body = [f"union {{ uint64_t words[(sizeof({struct}) + 7) / 8]; {struct} ms; }} _u = {{{{0}}}};"]
    body += [
        f"HOTCALL_TAKE(_u.ms.{name}, _values[_in[{position}]], _c)"
        for position, (_, name) in enumerate(_arguments(function))
    ]
    body.append("(void)_values, (void)_in, (void)_c, (void)_u;")
    if _has_buffers(function):
        body.append(f"hotcall_bridge({index}, _u.words, sizeof _u.words / 8, _c);")
    else:
        passed = [
            f"HOTCALL_POINTER(_u.ms.ms_{p.name})" if p.is_pointer else f"_u.ms.ms_{p.name}"
            for p in function.parameters
        ]
        target = "" if function.result.is_void else "_u.ms.ms_retval = "
        body.append(f"{target}{function.name}({', '.join(passed)});")
    body.append(f"return {0 if function.result.is_void else 'HOTCALL_WIDEN(_u.ms.ms_retval)'};")
    return (
        f"/* {function.name} */\n{marshalling_struct(function, f'hotcall_ms_{index}')}\n"
        + c_function(f"static uint64_t hotcall_thunk_{index}({_PARAMETERS})", body)
    )

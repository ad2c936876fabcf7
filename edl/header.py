"""Generates the headers NAME_t.h and NAME_u.h, with the same declarations as edger8r's."""

from callfold.edl.model import EdlFunction, Interface

# Every generated header includes these, so an EDL may use their types without naming them.
LIBC_HEADERS = ("stddef.h", "stdint.h", "stdlib.h", "string.h", "wchar.h")


def bridge_header(interface: Interface, side: str) -> str:
    """Returns the header for `side`, which is "trusted" or "untrusted".

    The header declares the functions that this side implements, and a proxy for each function of
    the other side.
    """
    own, remote = interface.ecalls, interface.ocalls
    if side == "untrusted":
        own, remote = remote, own
    guard = f"EDL_{interface.stem.upper()}_{side.upper()}_H"
    lines = [
        f"#ifndef {guard}\n#define {guard}",
        *(f"#include <{name}>" for name in LIBC_HEADERS),
        '#include "sgx_edger8r.h"',
        *(f'#include "{i.header}"' for i in interface.includes if i.side in (side, "both")),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        *map(str, interface.definitions),
        *(
            f"{f.result} {f.name}({_parameter_list([p.declaration for p in f.parameters])});"
            for f in own
        ),
        *(f"{proxy_prototype(function)};" for function in remote),
        "#ifdef __cplusplus\n}\n#endif\n#endif",
    ]
    return "\n".join(lines) + "\n"


def proxy_prototype(function: EdlFunction) -> str:
    parameters = ["sgx_enclave_id_t eid"] if function.is_ecall else []
    if not function.result.is_void:
        parameters.append(f"{function.result}* retval")
    parameters += [parameter.declaration for parameter in function.parameters]
    return f"sgx_status_t {function.name}({_parameter_list(parameters)})"


def _parameter_list(parameters: list[str]) -> str:
    return ", ".join(parameters) or "void"

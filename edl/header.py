"""The headers NAME_t.h and NAME_u.h, which declare what edger8r's do."""

from callfold.edl.model import Function, Interface


def bridge_header(interface: Interface, side: str) -> str:
    """`side` is "trusted" or "untrusted"."""
    own, remote = interface.ecalls, interface.ocalls
    if side == "untrusted":
        own, remote = remote, own
    guard = f"EDL_{interface.stem.upper()}_{side.upper()}_H"
    lines = [
        f"#ifndef {guard}\n#define {guard}",
        *(f"#include <{name}.h>" for name in ("stddef", "stdint", "stdlib", "string", "wchar")),
        '#include "sgx_edger8r.h"',
        *(f'#include "{i.header}"' for i in interface.includes if i.side in (side, "both")),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        *map(str, interface.definitions),
        *(f"{f.result} {f.name}({_list([p.declaration for p in f.parameters])});" for f in own),
        *(f"{proxy_prototype(function)};" for function in remote),
        "#ifdef __cplusplus\n}\n#endif\n#endif",
    ]
    return "\n".join(lines) + "\n"


def proxy_prototype(function: Function) -> str:
    parameters = ["sgx_enclave_id_t eid"] if function.is_ecall else []
    parameters += [] if function.result.is_void else [f"{function.result}* retval"]
    parameters += [parameter.declaration for parameter in function.parameters]
    return f"sgx_status_t {function.name}({_list(parameters)})"


def _list(parameters: list[str]) -> str:
    return ", ".join(parameters) or "void"

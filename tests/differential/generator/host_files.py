"""Lays the host's code out in files."""

from dataclasses import dataclass

from differential.generator import inputs
from differential.generator.text import code, function, paragraphs

_INCLUDE = '#include "host.h"'
_HEADER = """
    #ifndef HOST_H
    #define HOST_H

    #include "prelude.h"
    $includes

    #ifdef __cplusplus
    extern "C" {
    #endif

    $declarations

    #ifdef __cplusplus
    }
    #endif

    #endif
"""


@dataclass(frozen=True)
class Library:
    """A shared library that holds the wrappers, with its own copy of the ECalls' proxies."""

    cflags: str = ""
    ldflags: str = ""
    is_opened_late: bool = False  # by dlopen


def host_files(program):
    """The texts by file name. `library.c` is the only source that is not the program's own."""
    suffix = ".cpp" if program.is_cxx else ".c"
    main, *others = program.parts
    units = {part.name: part.host_code for part in others}
    files = {"host.h": _header(program)}
    if program.library:
        files["library.c"] = paragraphs([_INCLUDE, *_exported_wrappers(program)])
    units["wrappers"] = _own_wrappers(program)
    units["app"] = [_definitions(program), *main.host_code, _main(program)]
    if not program.has_several_files:
        units = {"app": [piece for unit in units.values() for piece in unit]}
    files |= {name + suffix: paragraphs([_INCLUDE, *unit]) for name, unit in units.items() if unit}
    return files | program.extra_files


def _input_names(program):
    return ["rounds", "salt", "secret", *program.switches]


def _variables(program):
    return [
        "const char *build_folder;",
        "unsigned keys[KEY_COUNT];",
        *(f"sgx_enclave_id_t {enclave.id_variable};" for enclave in program.enclaves),
        *(f"uint64_t {inputs.variable(name)};" for name in _input_names(program)),
        *dict.fromkeys(program.globals),
    ]


def _definitions(program):
    return "\n".join(_variables(program))


def _header(program):
    declarations = [f"extern {each}" for each in _variables(program)]
    declarations += [f"uint64_t run_{part.name}(void);" for part in program.parts[1:]]
    declarations += [f"{wrapper.signature()};" for wrapper in program.wrappers.values()]
    headers = [*program.early_headers, *(f"{enclave.name}_u.h" for enclave in program.enclaves)]
    includes = "\n".join(f'#include "{header}"' for header in headers)
    return code(_HEADER, includes=includes, declarations="\n".join(declarations)) + "\n"


def _main(program):
    reads = [
        f'{inputs.variable(name)} = read_input("{inputs.environment_name(name)}");'
        for name in _input_names(program)
    ]
    body = [
        "uint64_t sum = 0;",
        "require(argc == 2);",
        "build_folder = argv[1];",
        *reads,
        "for (int i = 0; i < KEY_COUNT; i++) keys[i] = mix(input_salt, i) % 200;",
        *program.start,
        'create_enclave(build_folder, "enclave.signed.so", &eid);',
        *program.main.lines,
        "return sum & 2;",
    ]
    return function("int main(int argc, char **argv)", body)


def _exported_wrappers(program):
    prefix = "late_" if program.library.is_opened_late else ""
    for wrapper in program.wrappers.values():
        signature = f'__attribute__((visibility("default"))) {wrapper.signature(prefix)}'
        yield function(signature, wrapper.body)


def _own_wrappers(program):
    wrappers = program.wrappers.values()
    if not program.library:
        return [function(wrapper.signature(), wrapper.body) for wrapper in wrappers]
    if program.library.is_opened_late:
        return [function(wrapper.signature(), [_call_by_dlsym(wrapper)]) for wrapper in wrappers]
    return []


def _call_by_dlsym(wrapper):
    found = f'((__typeof__({wrapper.name}) *)dlsym(opened_library, "late_{wrapper.name}"))'
    call = f"{found}({', '.join(wrapper.arguments)});"
    return call if wrapper.result == "void" else f"return {call}"

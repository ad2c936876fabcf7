"""How the program is split into files, compiled and linked."""

from differential.generator.cxx_state import CXX_SHAPES
from differential.generator.host_files import Library
from differential.registry import linkage, setting


@setting(0.3)
def true_hints(program):
    program.has_hints = True


@setting(0.2)
def cxx_enclave(program):
    program.enclave.shapes = CXX_SHAPES


@setting(0.4)
def wrapper_functions(program):
    program.uses_wrappers = True


@setting(0.2)
def several_files(program):
    program.has_several_files = True


@setting(0.3)
def other_optimisation(program):
    program.optimisation = program.random.choice(["-O0", "-O2"])


@setting(0.04)
def crlf_line_ends(program):
    program.line_end = "\r\n"


def _link_wrappers_as(program, library):
    program.uses_wrappers, program.library = True, library


@linkage(0.03)
def shared_library(program):
    _link_wrappers_as(program, Library())


@linkage(0.04)
def library_bound_symbolically(program):
    flag = program.random.choice(["-Wl,-Bsymbolic", "-Wl,-Bsymbolic-functions"])
    _link_wrappers_as(program, Library(ldflags=flag))


@linkage(0.03)
def library_with_version_script(program):
    program.extra_files["library.map"] = "{ global: call_*; late_*; local: *; };\n"
    _link_wrappers_as(program, Library(ldflags="-Wl,--version-script=src/library.map"))


@linkage(0.03)
def library_with_hidden_symbols(program):
    _link_wrappers_as(program, Library(cflags="-fvisibility=hidden"))


@linkage(0.03)
def library_opened_late(program):
    program.globals.append("void *opened_library;")
    program.start += [
        "char library_path[4096];",
        'snprintf(library_path, sizeof library_path, "%s/library/app", build_folder);',
        "require((opened_library = dlopen(library_path, RTLD_NOW)) != NULL);",
    ]
    _link_wrappers_as(program, Library(is_opened_late=True))

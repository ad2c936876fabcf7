"""The table of library functions, held against the headers of the SDK and of the C library."""

import os
from functools import cache
from pathlib import Path

import pytest
from clang.cindex import CursorKind, Index, TypeKind

from callfold.clang_driver import builtin_headers, find_clang
from callfold.suggest.source.libraries.library_table import HOST_MODELS, MODELS, model_of
from callfold.suggest.source.pointers.system_calls import SystemCalls
from helpers.support import needs_sdk

SDK_HEADERS = "tcrypto utils tseal tprotected_fs tkey_exchange dh trts thread cpuid spinlock"
LIBC_HEADERS = "ctype inttypes math stdio stdlib string time wchar wctype pthread"
HEADERS = [f"sgx_{name}.h" for name in SDK_HEADERS.split()]
HEADERS += [f"{name}.h" for name in LIBC_HEADERS.split()]
# A call of one of these leaves its ECall unknown. Most keep a pointer, or run code at another time.
LEFT_OUT = """
    asctime strtok mbrlen mbrtowc wcrtomb mbsrtowcs mbsnrtowcs wcsrtombs wcsnrtombs
    pthread_key_create pthread_key_delete pthread_getspecific pthread_setspecific pthread_create
    pthread_join pthread_exit sgx_ra_init_ex sgx_get_ossl_fips_sym sgx_rdpkru sgx_wrpkru
"""


@cache
def declared():
    """Returns each function of the headers, by name."""
    include = Path(os.environ["SGX_SDK"], "include")
    text = "".join(f"#include <{header}>\n" for header in HEADERS)
    flags = ["-nostdinc", f"-I{include}", f"-I{include / 'tlibc'}"]
    unit = Index.create().parse("all.c", flags, [("all.c", text)])
    assert [each.spelling for each in unit.diagnostics if each.severity >= 3] == []
    functions = (c for c in unit.cursor.get_children() if c.kind == CursorKind.FUNCTION_DECL)
    return {each.spelling: each for each in functions if not each.is_definition()}


def as_passed(function):
    """Returns the type of each argument. A struct of two words takes two."""
    types = [each.get_canonical() for each in function.type.argument_types()]
    is_split = [each.kind == TypeKind.RECORD and 8 < each.get_size() <= 16 for each in types]
    return [
        each for each, split in zip(types, is_split, strict=True) for _ in range(2 if split else 1)
    ]


def pointee(argument):
    """Returns what an argument points to, or None if it is no pointer."""
    if argument.kind == TypeKind.CONSTANTARRAY:
        return argument
    return argument.get_pointee() if argument.kind == TypeKind.POINTER else None


def mistakes(function, model):
    words, arguments = model.arguments.split(), as_passed(function)
    for index, argument in enumerate(arguments):
        word, target = words[index] if index < len(words) else "-", pointee(argument)
        if word == "...":
            return
        if word != "-" and not target:
            yield f"argument {index} is no pointer"
        elif target and word == "-" and not model.action and function.spelling not in IDENTITIES:
            yield f"argument {index} is a pointer that is not followed"
        elif target and "=" in word and target.get_size() > int(word.partition("=")[2]):
            yield f"argument {index} points to {target.get_size()} bytes"
        elif word[-1].isdigit() and "=" not in word and pointee(arguments[int(word[-1])]):
            yield f"the size of argument {index} is a pointer"
        is_output = target and not target.is_const_qualified() and word != "-"
        if is_output and word[0] == "r" and "w" not in word and function.spelling not in READ_ONLY:
            yield f"argument {index} is not const, and yet is only read"
    if len(words) > len(arguments) and not function.type.is_function_variadic():
        yield "it has fewer arguments"


IDENTITIES = {"sgx_is_within_enclave", "sgx_is_outside_enclave", "pthread_equal", "towctrans"}
IDENTITIES |= {"atexit"}  # its handler runs after the last ECall
IDENTITIES |= {"getc", "fgetc", "fread", "fgets"}  # any stream that is read may wait
READ_ONLY = {"sgx_aes_gcm128_enc_update", "epoll_ctl"}  # their input is not declared const


@needs_sdk
def test_every_function_of_the_headers_is_in_the_table_or_left_out_by_name():
    assert {name for name in declared() if not model_of(name)} == set(LEFT_OUT.split())


@needs_sdk
def test_each_entry_fits_its_declaration():
    entries = ((name, each) for name, each in declared().items() if name in MODELS)
    found = {name: list(mistakes(each, MODELS[name])) for name, each in entries}
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


def test_each_entry_for_a_host_fits_the_declaration_in_the_c_library():
    headers = """stdio stdlib unistd fcntl time signal sched poll netdb utime arpa/inet sys/stat
        sys/statfs sys/time sys/resource sys/random sys/utsname sys/socket sys/select sys/epoll
        sys/eventfd sys/file sys/uio sys/sendfile sys/ioctl"""
    text = "".join(f"#include <{header}.h>\n" for header in headers.split())
    flags = ["-D_GNU_SOURCE", "-U__GNUC__", f"-idirafter{builtin_headers(find_clang())}"]
    unit = Index.create().parse("all.c", flags, [("all.c", text)])
    functions = {each.spelling: each for each in unit.cursor.get_children()}
    assert [name for name in HOST_MODELS if name not in functions and name[:2] != "__"] == []
    entries = ((name, each) for name, each in functions.items() if name in HOST_MODELS)
    found = {name: list(mistakes(each, HOST_MODELS[name])) for name, each in entries}
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


@pytest.mark.parametrize(
    "action", sorted({model.action for model in (MODELS | HOST_MODELS).values()} - {""})
)
def test_each_action_has_its_method(action):
    assert callable(getattr(SystemCalls, f"_{action}"))

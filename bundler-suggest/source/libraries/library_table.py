"""One table of the functions of libc, of the C++ library, of the compiler and of the SDK.

An entry is used only where the tree has no definition of that name. tests/suggest/source/
test_library_table.py holds the table against the SDK's headers.
"""

import re
from functools import cache

from callfold.suggest.source.ir.operations import Symbol
from callfold.suggest.source.libraries import cxx_library, cxx_streams, libc, posix, sdk_libraries
from callfold.suggest.source.libraries.library_model import Model

# Libraries add these ECalls. They only run other ECalls, which are each analysed by themselves.
DISPATCHERS = ("hotcall_enter", "sl_init_switchless", "sl_run_switchless_tworker")

# A name with a space is one that the lowering gives to an instruction.
_INSTRUCTIONS = {
    "fence": Model(action="fence"),
    "alloca": Model(action="allocate_on_stack", reasons=("fails",)),
    "variable array": Model(action="allocate_on_stack", reasons=("fails",)),
    "atomic addition": Model(action="add"),
    "atomic subtraction": Model(action="subtract"),
    "inline assembly": Model(action="assembly"),
    "a division in assembly": Model(reasons=("fails",)),
    "landing pad": Model(action="catch"),
}
_INTRINSICS = {
    "memcpy memmove": Model("- - -", "copy"),
    "memset": Model("z2"),
    "__builtin_trap": Model(action="abort", reasons=("fails",)),
    "expect threadlocal launder strip ptr": Model(action="identity"),
    "assume prefetch stacksave stackrestore va_end invariant lifetime is objectsize": Model(),
    "va_start": Model(action="start_arguments"),
    "va_copy": Model("- -", "copy"),
    "readcyclecounter": Model(reasons=("varies", "clock")),
    "frameaddress returnaddress": Model(reasons=("varies", "address_as_number")),
}
_X86_INTRINSICS = {
    "rdtsc rdtscp rdrand rdseed": Model(reasons=("varies", "clock")),
    "lfence mfence sfence": Model(action="fence"),
    "pause": Model(reasons=("spins",)),
}


def _by_name(*tables: dict[str, Model]) -> dict[str, Model]:
    listed = (entry for table in tables for entry in table.items())
    return {name: model for names, model in listed for name in names.split()}


MODELS = _by_name(libc.MODELS, cxx_library.MODELS, sdk_libraries.MODELS) | _INSTRUCTIONS
HOST_MODELS = _by_name(posix.MODELS)
_BY_INTRINSIC, _BY_X86_INTRINSIC = _by_name(_INTRINSICS), _by_name(_X86_INTRINSICS)


@cache
def model_of(name: str, *, is_host: bool = False) -> Model | None:
    """An enclave has no system calls, so a function of such a name is its own or a library's."""
    if is_host:
        return HOST_MODELS.get(name) or stream_model(name) or model_of(name)
    if name.startswith("llvm.x86."):
        return next(filter(None, map(_BY_X86_INTRINSIC.get, name.split("."))), None)
    if name.startswith("llvm."):
        return _BY_INTRINSIC.get(name.split(".")[1])
    if name in MODELS or name == "__builtin_trap":
        return MODELS.get(name) or _BY_INTRINSIC[name]
    families = cxx_library.FAMILIES.items()
    return next((model for pattern, model in families if re.fullmatch(pattern, name)), None)


@cache
def stream_model(name: str) -> Model | None:
    families = cxx_streams.FAMILIES.items()
    return next((model for pattern, model in families if re.fullmatch(pattern, name)), None)


def model_for(symbol: Symbol) -> Model | None:
    return model_of(symbol.name, is_host=symbol.is_hosts)


def action_of(name: str) -> str:
    model = model_of(name)
    return model.action if model else ""


def is_constant_data(name: str) -> bool:
    """Whether it is a library's variable that never changes and leads to no effect."""
    return bool(re.fullmatch(cxx_library.CONSTANT_DATA, name))

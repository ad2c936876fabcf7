"""Which names the libraries of every host define, whether or not the table describes them."""

import ctypes
import re
from contextlib import suppress
from functools import cache

_SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", "libpthread.so.0", "librt.so.1", "libdl.so.2")
# These belong to the compiler, the C++ library, the SDK and callfold's runtime.
_OF_A_RUNTIME = re.compile(
    r"llvm\..*|__\w+|_Unwind_\w+|(?:at_quick_|at)exit|pthread_atfork|sgx_\w+|hotcall_\w+"
    r"|_Z(?:T[VITSC]|GV)?N?K?(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)\w*"
    r"|_Z(?:n[wa]|d[la]|T[IS]P?K?[a-z]$)\w*"
)


def is_of_the_system(name: str) -> bool:
    return bool(_OF_A_RUNTIME.fullmatch(name)) or any(hasattr(each, name) for each in _libraries())


@cache
def _libraries() -> list[ctypes.CDLL]:
    """The C library that callfold itself runs on says which names are those of a C library."""
    found = []
    for name in _SYSTEM_LIBRARIES:
        with suppress(OSError):
            found.append(ctypes.CDLL(name))
    return found

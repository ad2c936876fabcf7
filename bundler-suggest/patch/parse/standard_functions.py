"""The standard functions whose effects the patcher knows, each by its exact name.

An entry holds only for the system's own function, which `HostProgram.standard` checks.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from clang.cindex import Cursor

from callfold.suggest.source import cursors


class Ending(Enum):
    """How control leaves a function that does not return in the usual way."""

    BUG = auto()  # a failed `assert`, or undefined behaviour
    STOP = auto()  # the process ends at once
    EXIT = auto()  # the process runs its exit handlers, and then ends
    JUMP = auto()  # control continues elsewhere, as after `longjmp`


@dataclass(frozen=True)
class StandardFunction:
    """The effects of a standard function, besides reading what its pointer arguments point to."""

    fills: tuple[int, ...] = ()  # the positions of the arguments through which it writes
    format: int | None = None  # the position of its format, whose `%n` would write memory
    prints: bool = False
    allocates: bool = False
    varies: bool = False  # it keeps state or sets errno, so a call must not be repeated
    waits: bool = False  # it may wait for another thread or process
    lock: int = 0  # 1 if it takes the lock that its first argument names, -1 if it releases it
    ending: Ending | None = None


def _each(names: str, standard: StandardFunction) -> dict[str, StandardFunction]:
    return dict.fromkeys(names.split(), standard)


_BIT_COUNTS = " ".join(
    f"__builtin_{count}{width}"
    for count in ("clz", "ctz", "popcount", "ffs", "parity")
    for width in ("", "l", "ll")
)
_ALSO_BUILT_IN = {
    **_each(
        "strlen strnlen strcmp strncmp strchr strrchr strstr strspn strcspn", StandardFunction()
    ),
    **_each("memcmp memchr abs labs llabs fabs fabsf ffs", StandardFunction()),
    **_each("memcpy memmove memset strcpy strncpy strcat strncat", StandardFunction(fills=(0,))),
    "sprintf": StandardFunction(fills=(0,), format=1),
    "snprintf": StandardFunction(fills=(0,), format=2),
}
STANDARD = {
    **_ALSO_BUILT_IN,
    **{f"__builtin_{name}": standard for name, standard in _ALSO_BUILT_IN.items()},
    **_each(f"htons htonl ntohs ntohl {_BIT_COUNTS}", StandardFunction()),
    **_each("__builtin_bswap16 __builtin_bswap32 __builtin_bswap64", StandardFunction()),
    **_each("__builtin_expect __builtin_constant_p __builtin_prefetch", StandardFunction()),
    **_each("__builtin_va_start __builtin_va_copy __builtin_va_end", StandardFunction(fills=(0,))),
    **_each("__errno_location rand random atoi atol atoll strerror", StandardFunction(varies=True)),
    **_each("strtol strtoll strtoul strtoull strtod", StandardFunction(fills=(1,), varies=True)),
    **_each("malloc calloc realloc aligned_alloc free", StandardFunction(allocates=True)),
    **_each(
        "puts fputs putc fputc putchar fwrite fflush perror write", StandardFunction(prints=True)
    ),
    **_each("printf warn warnx", StandardFunction(format=0, prints=True)),
    **_each("fprintf dprintf", StandardFunction(format=1, prints=True)),
    **_each(
        "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock pthread_spin_lock "
        "pthread_spin_trylock pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_tryrdlock "
        "pthread_rwlock_trywrlock mtx_lock mtx_trylock mtx_timedlock sem_wait sem_trywait "
        "sem_timedwait",
        StandardFunction(waits=True, lock=1),
    ),
    **_each(
        "pthread_mutex_unlock pthread_spin_unlock pthread_rwlock_unlock mtx_unlock sem_post "
        "pthread_cond_wait pthread_cond_timedwait cnd_wait cnd_timedwait",
        StandardFunction(waits=True, lock=-1),
    ),
    **_each(
        "__assert_fail __assert_perror_fail __builtin_unreachable",
        StandardFunction(ending=Ending.BUG),
    ),
    **_each(
        "abort _exit _Exit __builtin_abort __builtin_trap", StandardFunction(ending=Ending.STOP)
    ),
    **_each("exit quick_exit err errx", StandardFunction(ending=Ending.EXIT)),
    **_each(
        "setjmp _setjmp sigsetjmp __sigsetjmp __builtin_setjmp getcontext setcontext swapcontext "
        "longjmp _longjmp siglongjmp __builtin_longjmp",
        StandardFunction(ending=Ending.JUMP),
    ),
}
FRESH_MEMORY = ("malloc", "calloc", "aligned_alloc")

_NORETURN_TYPE = re.compile(r"\)( __attribute__\(\(\w+\)\))* __attribute__\(\(noreturn\)\)$")
_NORETURN_DECLARATION = re.compile(r"\b_Noreturn\b|\[\[(gnu::)?noreturn]]")


def never_returns(function: Cursor) -> bool:
    """Whether a function's declaration says that it never returns.

    A function that returns a pointer to such a function has the same attribute in the spelling of
    its type, and does not count."""
    has_plain_result = "(" not in function.result_type.spelling
    if has_plain_result and _NORETURN_TYPE.search(function.type.spelling.removesuffix(" noexcept")):
        return True
    return bool(_NORETURN_DECLARATION.search(cursors.attributes(function)))

"""The functions of the C library and of POSIX threads, the SDK's and glibc's alike."""

from callfold.suggest.source.libraries.library_model import Model


def _in_three_precisions(names: str) -> str:
    return " ".join(f"{name} {name}f {name}l" for name in names.split())


# A domain or range error may set errno. Only a call that reads errno itself could notice, and
# such a call counts as depending on its thread.
_MATHEMATICS = _in_three_precisions("""
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1
    fabs fdim floor fma fmax fmin fmod hypot ilogb ldexp lgamma llrint llround log log10 log1p log2
    logb lrint lround nearbyint nextafter nexttoward pow remainder rint round scalbln scalbn sin
    sinh sqrt tan tanh tgamma trunc j0 j1 jn y0 y1 yn gamma drem scalb significand finite isinf
    isnan pow10 signbit __fpclassify __isfinite __isinf __isnan __isnormal __signbit
""")
_CHARACTERS = """
    isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper
    isxdigit tolower toupper toascii iswalnum iswalpha iswblank iswcntrl iswdigit iswgraph iswlower
    iswprint iswpunct iswspace iswupper iswxdigit towlower towupper iswctype towctrans btowc wctob
"""
_INTEGERS = "abs labs llabs imaxabs div ldiv lldiv imaxdiv ffs ffsl ffsll htonl htons ntohl ntohs"

MODELS = {
    f"{_MATHEMATICS} {_CHARACTERS} {_INTEGERS} pthread_equal": Model(),
    "__muldc3 __mulsc3 __divdc3 __divsc3": Model(),
    _in_three_precisions("frexp modf"): Model("- w=16"),
    "gamma_r gammaf_r gammal_r lgamma_r lgammaf_r lgammal_r": Model("- w=4"),
    _in_three_precisions("remquo"): Model("- - w=4"),
    _in_three_precisions("sincos"): Model("- w=16 w=16"),
    _in_three_precisions("nan"): Model("r"),
    "abort": Model(action="abort", reasons=("fails",)),
    # A correct program never gets to these.
    "__assert __assert_fail __stack_chk_fail": Model(action="abort"),
    "__errno __errno_location": Model(action="errno"),
    "__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc strerror": Model(action="constant"),
    # Memory
    "malloc calloc memalign aligned_alloc": Model(action="allocate"),
    "posix_memalign": Model("n"),
    "strdup strndup wcsdup": Model("r", "allocate"),
    "realloc": Model(action="reallocate"),
    "free": Model("f"),
    "memcpy memmove memcpy_verw memmove_verw memcpy_nochecks": Model("- - -", "copy", returns=0),
    "mempcpy": Model("- - -", "copy_to_end"),
    "memcpy_s memmove_s memcpy_verw_s memmove_verw_s": Model("- - - -", "copy"),
    "memset memset_verw": Model("z2", returns=0),
    "memset_s memset_verw_s": Model("z3"),
    "bzero explicit_bzero": Model("z1"),
    "bcopy": Model("r2 w2"),
    "memcmp bcmp consttime_memequal strncmp strncasecmp": Model("r2 r2"),
    "qsort": Model(action="sort", throws=True),
    "bsearch": Model(action="search", returns=1, throws=True),
    # Strings
    "strcmp strcasecmp strcoll strspn strcspn": Model("r r"),
    "wcscmp wcsncmp wcsncasecmp wcscoll wcsspn wcscspn wmemcmp": Model("r r"),
    "strlen strnlen wcslen wcsnlen atoi atol atoll atof wctype wctrans mblen mbsinit": Model("r"),
    "memchr memrchr strchr strrchr index rindex wcschr wcsrchr wmemchr": Model("r", returns=0),
    "strstr strpbrk wcsstr wcswcs wcspbrk": Model("r r", returns=0),
    "stpcpy": Model("w r", "point_into"),
    "strcpy wcscpy wcsncpy wmemcpy wmemmove": Model("w r", returns=0),
    "wmemset": Model("w", returns=0),
    "strncpy": Model("w2 r", returns=0),
    "stpncpy": Model("w2 r", "point_into"),
    "strtok_r wcstok": Model("- r", "split"),
    "strlcpy strxfrm": Model("w2 r"),
    "strlcat": Model("rw2 r"),
    "wcsxfrm mbstowcs wcstombs mbtowc": Model("w r"),
    "wctomb": Model("w"),
    "strcat strncat wcscat wcsncat": Model("rw r", returns=0),
    "strcpy_s strncpy_s": Model("w1 - r"),
    "strcat_s strncat_s": Model("rw1 - r"),
    "strerror_r": Model("- w2", returns=1),
    "strftime": Model("w1 - r r"),
    "difftime": Model(),
    "mktime": Model("rw"),
    "asctime_r": Model("r w=26", returns=1),
    "strptime": Model("r r w", returns=0),
    "strtol strtoll strtoul strtoull strtoimax strtoumax wcstol wcstoll wcstoul wcstoull "
    "__isoc23_strtol __isoc23_strtoll __isoc23_strtoul __isoc23_strtoull": Model("r e"),
    "strtod strtof strtold wcstod wcstof wcstold": Model("r e", reasons=("allocates",)),
    "snprintf sprintf_s": Model("w1 - r ..."),
    "sprintf": Model("w r ..."),
    "swprintf": Model("w - r ..."),
    "vswprintf": Model("w - r", "print_list"),
    "vsnprintf _vsprintf_s": Model("w1 - r", "print_list"),
    "_snprintf_s": Model("w1 - - r ..."),
    "_vsnprintf_s": Model("w1 - - r", "print_list"),
    "rand random srand srandom": Model(reasons=("clock",), state="the random number generator"),
    "time": Model("w=8", reasons=("varies", "clock")),
    "clock": Model(reasons=("varies", "clock")),
    # Threads
    "pthread_self": Model(reasons=("thread_bound",)),
    "_mm_pause": Model(reasons=("spins",)),
    "pthread_mutex_lock pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_spin_lock": Model(
        action="lock", reasons=("locks",)
    ),
    "pthread_mutex_unlock pthread_rwlock_unlock pthread_spin_unlock": Model(action="unlock"),
    "pthread_mutex_trylock pthread_rwlock_tryrdlock pthread_rwlock_trywrlock": Model(
        action="signal", reasons=("thread_bound", "varies")
    ),
    "pthread_cond_wait": Model(action="signal", reasons=("sleeps", "varies")),
    "pthread_cond_signal pthread_cond_broadcast pthread_cond_init pthread_cond_destroy "
    "pthread_mutex_init pthread_mutex_destroy pthread_rwlock_init pthread_rwlock_destroy": Model(
        action="signal"
    ),
    "pthread_once": Model("- c", "signal", reasons=("locks",)),
    "atexit __cxa_atexit": Model(state="the exit handlers"),
}

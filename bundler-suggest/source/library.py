"""What the functions of libc, of the compiler and of the SDK do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    # A word for each argument: r reads through it, w writes, z fills with one byte, - does
    # neither. A digit after the letter is the argument that holds the size. "..." reads the rest.
    arguments: str = ""
    action: str = ""  # what the interpreter does besides
    returns: int | None = None  # the argument into which its result points
    reasons: tuple[str, ...] = ()  # "locks", "spins", "sleeps", "thread_bound" or "varies"


_PURE = """
    abs labs llabs isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct
    isspace isupper isxdigit tolower toupper htonl htons ntohl ntohs bswap16 bswap32 bswap64
    clz clzl clzll ctz ctzl ctzll ffs ffsl ffsll popcount popcountl popcountll parity parityl
    fabs fabsf floor floorf ceil ceilf trunc round fmin fmax isnan isinf inf huge_val
    constant_p object_size prefetch va_start va_end va_copy ia32_lfence ia32_mfence ia32_sfence
    _mm_lfence _mm_mfence _mm_sfence __sync_synchronize __atomic_thread_fence __atomic_signal_fence
    __c11_atomic_thread_fence __c11_atomic_signal_fence __callfold_poll
    sgx_is_within_enclave sgx_is_outside_enclave sgx_thread_equal pthread_equal
    sgx_calc_sealed_data_size
"""
_MODELS = {
    _PURE: Model(),
    "abort trap unreachable __assert __assert_fail __stack_chk_fail": Model(action="abort"),
    "expect assume_aligned": Model(action="identity"),
    "__callfold_any": Model(action="lose"),
    "__callfold_step": Model(action="step"),
    "__callfold_next_argument": Model(action="next_argument"),
    "__errno __errno_location": Model(action="errno"),
    "__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc": Model(action="constant"),
    "malloc calloc memalign aligned_alloc": Model(action="allocate"),
    "strdup strndup": Model("r", "allocate"),
    "alloca": Model(action="allocate_on_stack"),
    "realloc": Model(action="reallocate"),
    "free": Model(action="free"),
    "memcpy memmove memcpy_verw memmove_verw": Model("- - -", "copy", returns=0),
    "memcpy_s memmove_s": Model("- - - -", "copy"),
    "memset": Model("z2", returns=0),
    "memset_s": Model("z3"),
    "bzero explicit_bzero": Model("z1"),
    "memcmp bcmp consttime_memequal strncmp strncasecmp": Model("r2 r2"),
    "strcmp strcasecmp strspn strcspn": Model("r r"),
    "strlen strnlen wcslen atoi atol": Model("r"),
    "memchr strchr strrchr": Model("r", returns=0),
    "strstr strpbrk": Model("r r", returns=0),
    "strcpy": Model("w r", returns=0),
    "strncpy": Model("w2 r", returns=0),
    "strlcpy": Model("w2 r"),
    "strcat strncat": Model("rw r", returns=0),
    "snprintf": Model("w1 - r ..."),
    "vsnprintf": Model("w1 - r", "read_arguments"),
    "add_overflow sub_overflow mul_overflow": Model("- - w"),
    "qsort": Model(action="sort"),
    "bsearch": Model(action="search", returns=1),
    "sgx_sha256_msg sgx_sha1_msg": Model("r1 - w"),
    "sgx_rijndael128_cmac_msg": Model("r r2 - w"),
    "sgx_rijndael128GCM_encrypt": Model("r r2 - w2 r5 - r7 - w"),
    "sgx_rijndael128GCM_decrypt": Model("r r2 - w2 r5 - r7 - r"),
    "sgx_aes_ctr_encrypt sgx_aes_ctr_decrypt": Model("r r2 - rw - w2"),
    "sgx_get_encrypt_txt_len sgx_get_add_mac_txt_len": Model("r"),
    "sgx_unseal_data": Model("r w rw w rw"),
    "sgx_seal_data": Model("- r0 - r2 - w4", reasons=("varies",)),
    "sgx_read_rand": Model("w1", reasons=("varies",)),
    "_rdrand16_step _rdrand32_step _rdrand64_step _rdseed32_step _rdseed64_step ia32_rdrand32_step "
    "ia32_rdrand64_step __rdtscp time": Model("w", reasons=("varies",)),
    "__rdtsc _rdtsc ia32_rdtsc readcyclecounter clock": Model(reasons=("varies",)),
    "sgx_thread_self pthread_self": Model(reasons=("thread_bound",)),
    "ia32_pause _mm_pause": Model(reasons=("spins",)),
    "sgx_thread_mutex_lock sgx_spin_lock sgx_thread_rwlock_rdlock sgx_thread_rwlock_wrlock "
    "pthread_mutex_lock pthread_rwlock_rdlock pthread_rwlock_wrlock": Model(
        action="lock", reasons=("locks",)
    ),
    "sgx_thread_mutex_unlock sgx_spin_unlock sgx_thread_rwlock_rdunlock sgx_thread_rwlock_wrunlock "
    "sgx_thread_rwlock_unlock pthread_mutex_unlock pthread_rwlock_unlock": Model(action="unlock"),
    "sgx_thread_mutex_trylock pthread_mutex_trylock": Model(
        action="signal", reasons=("thread_bound", "varies")
    ),
    "sgx_thread_cond_wait pthread_cond_wait": Model(action="signal", reasons=("sleeps", "varies")),
    "sgx_thread_cond_signal sgx_thread_cond_broadcast sgx_thread_cond_init sgx_thread_cond_destroy "
    "sgx_thread_mutex_init sgx_thread_mutex_destroy pthread_cond_signal pthread_cond_broadcast "
    "pthread_mutex_init pthread_mutex_destroy": Model(action="signal"),
}
_BY_NAME = {name: model for names, model in _MODELS.items() for name in names.split()}
# These are the compiler's only with its prefix; without, they could be anybody's.
_ONLY_BUILTIN = {"trap", "unreachable", "expect", "prefetch", "parity", "inf", "object_size"}
# ECalls that libraries add. They only run other ECalls, so they teach nothing about aliasing.
DISPATCHERS = ("hotcall_enter", "sl_init_switchless", "sl_run_switchless_tworker")


def model_of(name: str) -> Model | None:
    return None if name in _ONLY_BUILTIN else _BY_NAME.get(name.removeprefix("__builtin_"))


def is_known(name: str) -> bool:
    return model_of(name) is not None


def action_of(name: str) -> str:
    model = model_of(name)
    return model.action if model else ""

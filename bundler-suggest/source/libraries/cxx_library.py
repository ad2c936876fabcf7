"""The functions that libc++ and libstdc++ keep in their binaries, by their mangled names.

The containers are templates, so the analysis reads their code. The few of their functions that
move pointers and are not templates have stand-ins in stand_ins.c.
"""

from callfold.suggest.source.libraries.library_model import Model

_THROW = Model(action="throw_own", reasons=("fails",), throws=True)
_EXCEPTION = r"St(?:\d+\w+_error|9exception|9bad_alloc|8bad_cast|12out_of_range|16invalid_argument"
_EXCEPTION += r"|20bad_array_new_length)"

MODELS = {
    "__cxa_allocate_exception": Model(action="allocate_on_stack"),
    "__cxa_throw": Model(action="throw", reasons=("fails",), throws=True),
    "__cxa_rethrow __cxa_bad_cast __cxa_bad_typeid __cxa_throw_bad_array_new_length": _THROW,
    "__cxa_begin_catch __cxa_get_exception_ptr": Model(action="caught"),
    "__cxa_free_exception __cxa_end_catch": Model(),
    "__dynamic_cast": Model("r=8", "cast"),
    "_ZSt9terminatev __cxa_call_unexpected": Model(action="abort", reasons=("fails",)),
    # A correct program never gets to these.
    "__cxa_pure_virtual __cxa_deleted_virtual": Model(action="abort"),
    "__cxa_guard_acquire": Model("rw=8", reasons=("locks",)),
    "__cxa_guard_release __cxa_guard_abort": Model("rw=8"),
    "_ZNSt8ios_base4InitC1Ev _ZNSt8ios_base4InitD1Ev": Model(),
    # std::__next_prime, std::_Hash_bytes and std::_Prime_rehash_policy
    "_ZNSt3__112__next_primeEm": Model(),
    "_ZSt11_Hash_bytesPKvmm": Model("r1"),
    "_ZNKSt8__detail20_Prime_rehash_policy11_M_next_bktEm "
    "_ZNKSt8__detail20_Prime_rehash_policy14_M_need_rehashEmmm": Model("rw=16"),
    # libc++'s std::mutex
    "_ZNSt3__15mutex4lockEv": Model(action="lock", reasons=("locks",)),
    "_ZNSt3__15mutex6unlockEv": Model(action="unlock"),
    "_ZNSt3__15mutexD1Ev": Model(action="signal"),
    # libc++'s std::__shared_weak_count
    "_ZNSt3__119__shared_weak_countD2Ev _ZNSt3__114__shared_countD2Ev": Model(),
    # libstdc++'s std::allocator<char>, which has no state
    "_ZNSaIcEC1Ev _ZNSaIcEC2Ev _ZNSaIcEC1ERKS_ _ZNSaIcEC2ERKS_ _ZNSaIcED1Ev _ZNSaIcED2Ev": Model(),
}
# Each of these patterns stands for all the overloads of a name, or for many names.
FAMILIES = {
    r"_Zn[wa]m(St11align_val_t)?": Model(action="allocate", reasons=("fails",), throws=True),  # new
    r"_Zn[wa]m(St11align_val_t)?RKSt9nothrow_t": Model(action="allocate"),
    # libc++'s std::to_string of an integer always fits in the string itself.
    r"_ZNSt3__19to_stringE[ijlmxy]": Model("z=24"),
    r"_ZNSt3__1\dsto(i|u?ll?)E\w+": Model("R w=8", "throw_own", reasons=("fails",), throws=True),
    r"_Zd[la]Pv\w*": Model("f"),  # delete
    r"_Z(St|NSt3__1|NKSt3__1\d+\w+)\d+__throw_\w+": _THROW,
    rf"_ZN{_EXCEPTION}C[12]E\w+": Model("- R", "construct_exception"),
    rf"_ZN{_EXCEPTION}D[012]Ev": Model(),
    rf"_ZNK{_EXCEPTION}4whatEv": Model(action="constant"),
}
CONSTANT_DATA = (
    rf"_ZT[IS]\w+|_ZTVN10__cxxabiv1\w+|_ZTV{_EXCEPTION}|_ZSt7nothrow|__dso_handle"
    "|__libc_single_threaded|stdin|stdout|stderr"
)

"""The functions of the SDK's trusted libraries."""

from callfold.suggest.source.libraries.library_model import Model

# Such a function frees its memory again, but reports a failure if it finds none.
_SCRATCH = ("allocates",)
_RANDOM = ("varies", *_SCRATCH)


def _crypto(arguments: str) -> Model:
    return Model(arguments, reasons=_SCRATCH)


def _randomised(arguments: str) -> Model:
    return Model(arguments, reasons=_RANDOM)


def _file(arguments: str, action: str = "") -> Model:
    return Model(arguments, action, reasons=("locks", *_RANDOM), ocalls="u_sgxprotectedfs_")


def _attestation(arguments: str) -> Model:
    return Model(arguments, reasons=("locks", *_RANDOM), state="the attestation contexts")


_RUNTIME = {
    "sgx_is_within_enclave sgx_is_outside_enclave sgx_thread_equal": Model(),
    "sgx_is_enclave_crashed": Model(reasons=("varies",)),
    "sgx_read_rand": Model("w1", reasons=("varies",)),
    "sgx_cpuid sgx_cpuidex": Model("w=16", reasons=("varies",), ocalls="sgx_oc_cpuidex"),
    "sgx_thread_self": Model(reasons=("thread_bound",)),
    "sgx_thread_mutex_lock sgx_spin_lock sgx_thread_rwlock_rdlock sgx_thread_rwlock_wrlock": Model(
        action="lock", reasons=("locks",)
    ),
    "sgx_thread_mutex_unlock sgx_spin_unlock sgx_thread_rwlock_rdunlock sgx_thread_rwlock_wrunlock "
    "sgx_thread_rwlock_unlock": Model(action="unlock"),
    "sgx_thread_mutex_trylock sgx_thread_rwlock_tryrdlock sgx_thread_rwlock_trywrlock": Model(
        action="signal", reasons=("thread_bound", "varies")
    ),
    "sgx_thread_cond_wait": Model(action="signal", reasons=("sleeps", "varies")),
    "sgx_thread_cond_signal sgx_thread_cond_broadcast sgx_thread_cond_init sgx_thread_cond_destroy "
    "sgx_thread_mutex_init sgx_thread_mutex_destroy sgx_thread_rwlock_init "
    "sgx_thread_rwlock_destroy": Model(action="signal"),
}
_TCRYPTO = {
    "sgx_sha1_msg": _crypto("r1 - w=20"),
    "sgx_sha256_msg": _crypto("r1 - w=32"),
    "sgx_sha384_msg": _crypto("r1 - w=48"),
    "sgx_sha1_init sgx_sha256_init sgx_sha384_init sgx_ecc256_open_context": Model("n"),
    "sgx_sha1_update sgx_sha256_update sgx_sha384_update sgx_cmac128_update "
    "sgx_hmac256_update": Model("r1 - rw"),
    "sgx_sha1_get_hash": Model("rw w=20"),
    "sgx_sha256_get_hash": Model("rw w=32"),
    "sgx_sha384_get_hash": Model("rw w=48"),
    "sgx_sha1_close sgx_sha256_close sgx_sha384_close sgx_cmac128_close sgx_hmac256_close "
    "sgx_aes_gcm_close sgx_ecc256_close_context sgx_free_rsa_key": Model("f"),
    "sgx_rijndael128GCM_encrypt": _crypto("r=16 r2 - w2 r5 - r7 - w=16"),
    "sgx_rijndael128GCM_decrypt": _crypto("r=16 r2 - w2 r5 - r7 - r=16"),
    "sgx_aes_gcm_encrypt": _randomised("r1 - r3 - w3 rw6 - r8 - w=16"),
    "sgx_aes_gcm_decrypt": _crypto("r1 - r3 - w3 r6 - r8 - r=16"),
    "sgx_aes_gcm128_enc_init": Model("r=16 r2 - r4 - n"),
    "sgx_aes_gcm128_enc_update": Model("r1 - w1 rw"),
    "sgx_aes_gcm128_enc_get_mac": Model("w=16 rw"),
    "sgx_aes_ctr_encrypt sgx_aes_ctr_decrypt": _crypto("r=16 r2 - rw=16 - w2"),
    "sgx_rijndael128_cmac_msg": _crypto("r=16 r2 - w=16"),
    "sgx_cmac128_init": Model("r=16 n"),
    "sgx_cmac128_final": Model("rw w=16"),
    "sgx_hmac_sha256_msg": _crypto("r1 - r3 - w5"),
    "sgx_hmac256_init": Model("r1 - n"),
    "sgx_hmac256_final": Model("w1 - rw"),
    # An ECC context has scratch space, which each operation overwrites.
    "sgx_ecc256_create_key_pair": _randomised("w=32 w=64 rw"),
    "sgx_ecc256_check_point": _crypto("r=64 rw w=4"),
    "sgx_ecc256_compute_shared_dhkey": _crypto("r=32 r=64 w=32 rw"),
    "sgx_ecc256_calculate_pub_from_priv": _crypto("r=32 w=64"),
    "sgx_calculate_ecdsa_priv_key": _crypto("r1 - r3 - w5"),
    "sgx_ecdsa_sign": _randomised("r1 - r=32 w=64 rw"),
    "sgx_ecdsa_verify": _crypto("r1 - r=64 r=64 w=1 rw"),
    "sgx_ecdsa_verify_hash": _crypto("r=32 r=64 r=64 w=1 rw"),
    "sgx_rsa3072_sign": _crypto("r1 - r w=384"),
    "sgx_rsa3072_sign_ex": _crypto("r1 - r r w=384"),
    "sgx_rsa3072_verify": _crypto("r1 - r r=384 w=4"),
    "sgx_create_rsa_key_pair": _randomised("- - w0 w0 rw1 w0 w0 w0 w0 w0"),
    "sgx_create_rsa_priv1_key": Model("- - - r0 r1 r2 n"),
    "sgx_create_rsa_priv2_key": Model("- - r1 r r r r r n"),
    "sgx_create_rsa_pub1_key": Model("- - r0 r1 n"),
    "sgx_rsa_priv_decrypt_sha256": _crypto("r w rw=8 r4"),
    "sgx_rsa_pub_encrypt_sha256": _randomised("r w rw=8 r4"),
    "sgx_is_fips_approved_func": Model("- w=4"),
}
_SEALING_AND_REPORTS = {
    "sgx_calc_sealed_data_size": Model(),
    "sgx_get_encrypt_txt_len sgx_get_add_mac_txt_len": Model("r"),
    "sgx_seal_data": _randomised("- r0 - r2 - w4"),
    # The attributes are a struct of two words, and so count as two arguments.
    "sgx_seal_data_ex": _randomised("- - - - - r4 - r6 - w8"),
    "sgx_mac_aadata": _randomised("- r0 - w2"),
    "sgx_mac_aadata_ex": _randomised("- - - - - r4 - w6"),
    "sgx_unseal_data": _crypto("r w rw=4 w rw=4"),
    "sgx_unmac_aadata": _crypto("r w rw=4"),
    "sgx_create_report": _crypto("r=512 r=64 w=432"),
    "sgx_self_report": Model(action="constant"),
    "sgx_self_target": _crypto("w=512"),
    "sgx_verify_report sgx_verify_report2": _crypto("r"),
    "sgx_get_key": _crypto("r=512 w=16"),
}
_PROTECTED_FILES = {
    "sgx_fopen sgx_fopen_ex": _file("r r r=16", "allocate"),
    "sgx_fopen_auto_key": _file("r r", "allocate"),
    "sgx_fwrite": _file("r - - rw"),
    "sgx_fread": _file("w - - rw"),
    "sgx_ftell sgx_fseek sgx_fflush sgx_ferror sgx_feof sgx_clearerr sgx_fclear_cache "
    "sgx_fset_parallel_level": _file("rw"),
    "sgx_fclose": _file("f"),
    "sgx_remove": _file("r"),
    "sgx_fexport_auto_key": _file("r w=16"),
    "sgx_fimport_auto_key": _file("r r=16"),
}
_KEY_EXCHANGE = {
    "sgx_ra_init": _attestation("r=64 - w=4"),
    "sgx_ra_get_keys": _attestation("- - w=16"),
    "sgx_ra_close": _attestation(""),
    # These three are ECalls, which sgx_tkey_exchange.edl adds.
    "sgx_ra_get_ga": _attestation("- w=64"),
    "sgx_ra_proc_msg2_trusted": _attestation("- r r w w"),
    "sgx_ra_get_msg3_trusted": _attestation("- - r rw"),
    "sgx_dh_init_session": Model("- w=200"),
    "sgx_dh_responder_gen_msg1": _randomised("w=576 rw=200"),
    "sgx_LAv1_initiator_proc_msg1 sgx_LAv2_initiator_proc_msg1": _randomised("r=576 w=512 rw=200"),
    "sgx_dh_responder_proc_msg2": _crypto("r=512 rw rw=200 w=16 w"),
    "sgx_LAv1_initiator_proc_msg3 sgx_LAv2_initiator_proc_msg3": _crypto("r rw=200 w=16 w"),
}
MODELS = _RUNTIME | _TCRYPTO | _SEALING_AND_REPORTS | _PROTECTED_FILES | _KEY_EXCHANGE

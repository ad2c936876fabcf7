"""The names of the `sgx_status_t` values that a call can return."""

_NAMES = {
    0x0000: "SGX_SUCCESS",
    0x0001: "SGX_ERROR_UNEXPECTED",
    0x0002: "SGX_ERROR_INVALID_PARAMETER",
    0x0003: "SGX_ERROR_OUT_OF_MEMORY",
    0x0004: "SGX_ERROR_ENCLAVE_LOST",
    0x0005: "SGX_ERROR_INVALID_STATE",
    0x0008: "SGX_ERROR_FEATURE_NOT_SUPPORTED",
    0x0009: "SGX_PTHREAD_EXIT",
    0x000A: "SGX_ERROR_MEMORY_MAP_FAILURE",
    0x1001: "SGX_ERROR_INVALID_FUNCTION",
    0x1003: "SGX_ERROR_OUT_OF_TCS",
    0x1006: "SGX_ERROR_ENCLAVE_CRASHED",
    0x1007: "SGX_ERROR_ECALL_NOT_ALLOWED",
    0x1008: "SGX_ERROR_OCALL_NOT_ALLOWED",
    0x1009: "SGX_ERROR_STACK_OVERRUN",
    0x2001: "SGX_ERROR_INVALID_ENCLAVE",
    0x2002: "SGX_ERROR_INVALID_ENCLAVE_ID",
    0x2005: "SGX_ERROR_OUT_OF_EPC",
    0x400A: "SGX_ERROR_BUSY",
}

# The uRTS returns these without entering the enclave: a bad id, no free TCS, a lost enclave.
NEVER_ENTERED = frozenset({0x2002, 0x1003, 0x0004})


def status_name(status: int) -> str:
    return _NAMES.get(status, f"status {status & 0xFFFFFFFF:#06x}")

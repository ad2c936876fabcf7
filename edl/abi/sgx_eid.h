#ifndef CALLFOLD_SGX_EID_H
#define CALLFOLD_SGX_EID_H

#include <stdint.h>

typedef uint64_t sgx_enclave_id_t;

#endif

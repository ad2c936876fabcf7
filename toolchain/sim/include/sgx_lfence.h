#ifndef CALLFOLD_SGX_LFENCE_H
#define CALLFOLD_SGX_LFENCE_H

#define sgx_lfence __builtin_ia32_lfence

#endif

/* Loads its own enclave through the program's uRTS, as in-process attestation does. */
#include "../host.h"
#include "quoting_u.h"

void host_note(void)
{
}

__attribute__((visibility("default"))) void attest(const char *path)
{
    sgx_enclave_id_t eid = 0;
    OK(sgx_create_enclave(path, 1, NULL, NULL, &eid, NULL));
    for (int i = 0; i < 3; i++) {
        int quote = 0;
        OK(get_quote(eid, &quote, 1));
        printf("quote %d\n", quote);
    }
}

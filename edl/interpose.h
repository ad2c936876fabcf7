/* For a library that stands in front of the uRTS. */
#ifndef CALLFOLD_EDL_INTERPOSE_H
#define CALLFOLD_EDL_INTERPOSE_H

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "sgx_urts.h"

sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint8_t *sealed_key);

static inline int urts_name_object(struct dl_phdr_info *object, size_t size, void *result)
{
    const char *file = strrchr(object->dlpi_name, '/');
    (void)size;
    *(const char **)result = object->dlpi_name;
    return file && strstr(file, "_urts");
}

/* The function that the program would have called without us, or NULL. */
static inline void *urts_next(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    /* That misses a plug-in's uRTS, and any uRTS once we are injected. The handle is kept, so
     * that the code stays. */
    if (!function) {
        const char *urts;
        (void)dlerror();
        int found = dl_iterate_phdr(urts_name_object, &urts);
        void *library = found ? dlopen(urts, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        function = library ? dlsym(library, name) : NULL;
    }
    return function;
}

#endif

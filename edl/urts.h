/* What the SDK's ABI fixes but its headers do not declare, and how to name a uRTS. */
#ifndef CALLFOLD_EDL_URTS_H
#define CALLFOLD_EDL_URTS_H

#include <dlfcn.h>
#include <string.h>

#include "sgx_edger8r.h"

typedef sgx_status_t urts_bridge(void *ms);

struct urts_ocall_table {
    size_t count;
    urts_bridge *bridges[];
};

/* A bridge is told nothing but `ms`, so each slot of a table needs code of its own. Thunk i jumps
 * to `sgx_status_t handler(void *ms, uint32_t i)`, and so never shows up in a stack. */
// clang-format off
#define URTS_TEXT(token) #token
#define URTS_DEFINE_THUNKS(name, count, handler)                                                   \
    __asm__(".pushsection .text\n"                                                                 \
            ".balign 16\n"                                                                         \
            #name ":\n"                                                                            \
            ".set thunk_index, 0\n"                                                                \
            ".rept " URTS_TEXT(count) "\n"                                                         \
            "    endbr64\n"                                                                        \
            "    mov $thunk_index, %esi\n"                                                         \
            "    jmp " #handler "\n"                                                               \
            "    .balign 16\n"                                                                     \
            "    .set thunk_index, thunk_index + 1\n"                                              \
            ".endr\n"                                                                              \
            ".popsection\n");                                                                      \
    extern const char(name)[count][16] __attribute__((visibility("hidden")))
// clang-format on

/* The label for figures taken on the uRTS that was loaded from `path`. A runtime that is not
 * Intel's may name itself, by exporting this function. */
#define URTS_DESCRIBE "callfold_describe_backend"

static inline const char *urts_describe(void *library, const char *path)
{
    const char *(*describe)(void) = (const char *(*)(void))dlsym(library, URTS_DESCRIBE);
    if (describe) {
        return describe();
    }
    (void)dlerror(); /* the failed lookup is ours, not the program's */
    const char *name = strrchr(path, '/');
    name = name ? name + 1 : path;
    if (strstr(name, "sgx_urts_sim")) {
        return "Intel SGX SDK, simulation mode";
    }
    return strstr(name, "sgx_urts") ? "Intel SGX SDK, hardware mode" : "unknown runtime";
}

#endif

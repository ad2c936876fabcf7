/* The parts of the uRTS's ABI that the SDK's headers do not declare, and a label for each uRTS. */
#ifndef CALLFOLD_EDL_URTS_H
#define CALLFOLD_EDL_URTS_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "sgx_edger8r.h"

typedef sgx_status_t urts_bridge(void *ms);

struct urts_ocall_table {
    size_t count;
    urts_bridge *bridges[];
};

/* Defines the array `name` of `count` thunks, to stand in for the bridges of an OCall table. A
 * bridge gets only `ms` and not its OCall's id, so each slot needs code of its own. Thunk i jumps
 * to `sgx_status_t handler(void *ms, uint32_t i)`, and so never shows up in a stack trace. */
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

/* A uRTS that is not Intel's can give its own label by exporting a function of this name. */
#define URTS_DESCRIBE "callfold_describe_backend"

#define URTS_SDK_SIMULATION "Intel SGX SDK, simulation mode"

/* Where in a debug enclave the OCall that a thread is serving was made. */
struct urts_ocall_origin {
    const void *frame; /* a saved frame pointer, with a return address above it */
    const void *stack_top;
    const void *image; /* the enclave's ELF header */
    const char *file;
};

/* Such a uRTS can also export a function of this name and type. It returns false unless the thread
 * is serving the OCall `number` for a debug enclave that was loaded from a file. */
#define URTS_FIND_ORIGIN "callfold_find_ocall_origin"
typedef bool urts_find_origin(int number, struct urts_ocall_origin *origin);

/* Returns the label for figures that were measured on the uRTS `library`, loaded from `path`. */
static inline const char *urts_describe(void *library, const char *path)
{
    const char *(*describe)(void) = (const char *(*)(void))dlsym(library, URTS_DESCRIBE);
    if (describe) {
        return describe();
    }
    (void)dlerror(); /* clear the error, or the program would take it for its own */
    const char *name = strrchr(path, '/');
    name = name ? name + 1 : path;
    if (strstr(name, "sgx_urts_sim")) {
        return URTS_SDK_SIMULATION;
    }
    return strstr(name, "sgx_urts") ? "Intel SGX SDK, hardware mode" : "unknown runtime";
}

#endif

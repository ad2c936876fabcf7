/* ECalls and OCalls: choose a TCS, charge the set cost, change stacks. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

#include "enclave.h"

enum { PUBLISHED_CYCLES = 13473 };

struct crossing {
    _Alignas(16) struct sim_entry entry; /* first, so that an entry leads back here */
    struct enclave *enclave;
    struct tcs *tcs;
    struct crossing *outer;
    int ocall;           /* the one in progress */
    char *enclave_stack; /* where that OCall left the enclave's stack */
};

static __thread struct crossing *innermost;
static uint64_t cycles = PUBLISHED_CYCLES;
static char description[96];

__attribute__((constructor)) static void read_cost(void)
{
    const char *text = getenv("CALLFOLD_SIM_CYCLES");
    if (text && *text) {
        char *end;
        uint64_t given = strtoull(text, &end, 10);
        if (*end || given > UINT32_MAX) {
            fprintf(stderr, "callfold: CALLFOLD_SIM_CYCLES is not a cycle count; using %d\n",
                    PUBLISHED_CYCLES);
        } else {
            cycles = given;
        }
    }
    snprintf(description, sizeof description,
             "embedded simulator, %lu injected cycles per crossing", cycles);
}

EXPORT const char *callfold_describe_backend(void)
{
    return description;
}

/* Half of a round trip. */
static void charge(void)
{
    if (cycles) {
        for (uint64_t start = __rdtsc(); __rdtsc() - start < cycles / 2;) {
        }
    }
}

/* Stores the stack pointer in `*from`, and returns `function(argument)`, run on the stack `to`. */
sgx_status_t sim_call_on_stack(void *argument, void *function, char *to, char **from);
__asm__(".pushsection .text\n"
        ".type sim_call_on_stack, @function\n"
        "sim_call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rsp, (%rcx)\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size sim_call_on_stack, . - sim_call_on_stack\n"
        ".popsection\n");

static sgx_status_t ocall(struct sim_entry *entry, unsigned index, void *ms)
{
    struct crossing *crossing = (struct crossing *)entry;
    const struct urts_ocall_table *table = crossing->enclave->ocalls;
    if (!table || index >= table->count) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    urts_bridge *bridge =
        __atomic_load_n(&table->bridges[index], __ATOMIC_ACQUIRE); /* a tracer may patch it */
    int enclave_errno = errno;                                     /* a real enclave has its own */
    charge();
    crossing->ocall = (int)index;
    sgx_status_t status = sim_call_on_stack(ms, (void *)bridge, entry->host_stack - entry->borrowed,
                                            &crossing->enclave_stack);
    crossing->ocall = SIM_NO_OCALL;
    charge();
    errno = enclave_errno;
    return status;
}

static struct tcs *take_tcs(struct enclave *enclave)
{
    for (size_t i = 0; i < enclave->image->config->threads; i++) {
        struct tcs *tcs = &enclave->threads[i];
        if (!tcs->busy && !atomic_exchange(&tcs->busy, true)) {
            return tcs;
        }
    }
    return NULL;
}

static sgx_status_t enter(struct enclave *enclave, int index, void *ms)
{
    struct crossing *caller = innermost;
    while (caller && caller->enclave != enclave) {
        caller = caller->outer;
    }
    if (caller && caller->ocall == SIM_NO_OCALL) {
        return SGX_ERROR_ECALL_NOT_ALLOWED; /* from a signal handler */
    }
    struct tcs *tcs = caller ? caller->tcs : take_tcs(enclave);
    if (!tcs) {
        return SGX_ERROR_OUT_OF_TCS;
    }
    /* On the enclave's stack, so that it lasts if the program jumps out of an OCall. As with the
     * SDK, the thread then counts as inside that OCall for good. */
    char *top = caller ? caller->enclave_stack : tcs->stack_top;
    struct crossing *crossing = (struct crossing *)top - 1;
    *crossing = (struct crossing){
        .entry = {index, ms, caller ? caller->ocall : SIM_NO_OCALL, (uintptr_t)tcs, .ocall = ocall},
        .enclave = enclave,
        .tcs = tcs,
        .outer = innermost,
        .ocall = SIM_NO_OCALL,
    };
    innermost = crossing;
    charge();
    sgx_status_t status = sim_call_on_stack(&crossing->entry, (void *)enclave->image->enter,
                                            (char *)crossing, &crossing->entry.host_stack);
    charge();
    innermost = crossing->outer;
    if (!caller) {
        atomic_store_explicit(&tcs->busy, false, memory_order_release);
    }
    return status;
}

static sgx_status_t ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    if (index < 0) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    struct enclave *enclave = enclave_find(eid);
    if (!enclave) {
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    if (!enclave->ocalls) {
        enclave->ocalls = ocall_table;
    }
    sgx_status_t status = enclave->lost ? SGX_ERROR_ENCLAVE_LOST : enter(enclave, index, ms);
    if (enclave->lost) {
        status = SGX_ERROR_ENCLAVE_LOST;
    }
    enclave_release(enclave);
    return status;
}

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    return ecall(eid, index, ocall_table, ms);
}

/* With no workers, the SDK too falls back to an ordinary call. */
EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    return ecall(eid, index, ocall_table, ms);
}

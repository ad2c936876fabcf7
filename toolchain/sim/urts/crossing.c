/* Simulates entering and leaving an enclave. An ECall takes a TCS and switches to its stack, and an
 * OCall switches back to the host's. Each switch spins for a set number of cycles, in place of the
 * hardware's cost. */
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

#include "enclave.h"

enum { PUBLISHED_CYCLES = 13473 };

/* The state of one ECall. It lies on the host's stack, so a forked child has its own copy. */
struct crossing {
    struct sim_entry entry; /* comes first, so that its address can be cast to this struct's */
    struct visit *visit;
    int host_errno; /* the host's errno, saved while the enclave runs */
    int ocall;
    void *ocall_ms;
    jmp_buf abandon; /* ends the ECall with a status, without touching the enclave's stack */
};

/* The thread's innermost visit. Visits do not lie on the host's stack, so that they stay valid if
 * the program leaves an OCall by longjmp(). As with the SDK, the thread then counts as being inside
 * that OCall forever. */
static __thread struct visit *innermost;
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

EXPORT urts_find_origin callfold_find_ocall_origin;

bool callfold_find_ocall_origin(int number, struct urts_ocall_origin *origin)
{
    const struct visit *visit = innermost;
    if (!visit || visit->ocall != number || !visit->enclave->debug_file) {
        return false;
    }
    *origin = (struct urts_ocall_origin){visit->enclave_stack, visit->tcs->stack_top,
                                         visit->enclave->debug_image, visit->enclave->debug_file};
    return true;
}

/* Spins for the cost of one direction, which is half of a transition's cycles. */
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

/* The enclave uses the host's libc, and so the same errno. Each side's value is saved while the
 * other side runs. */
static void go_inside(struct crossing *crossing)
{
    charge();
    crossing->host_errno = errno;
    errno = crossing->visit->tcs->enclave_errno;
}

static void go_outside(struct crossing *crossing)
{
    crossing->visit->tcs->enclave_errno = errno;
    errno = crossing->host_errno;
    charge();
}

/* Claims the right to go on with the TCS after an OCall. After a fork inside the OCall, two
 * processes return from it, and this returns true for only the first. */
static bool resume_tcs(const struct visit *visit)
{
    uint64_t expected = visit->ocall_number;
    return atomic_compare_exchange_strong(&visit->tcs->awaited, &expected, 0);
}

/* Calls an OCall's bridge. This function runs on the host's stack. */
static sgx_status_t serve_ocall(struct crossing *crossing)
{
    struct visit *visit = crossing->visit;
    struct shared_state *shared = visit->enclave->shared;
    urts_bridge *bridge = __atomic_load_n(&visit->enclave->ocalls->bridges[crossing->ocall],
                                          __ATOMIC_ACQUIRE); /* a tracer may patch it */
    go_outside(crossing);
    visit->ocall = crossing->ocall;
    sgx_status_t status = bridge(crossing->ocall_ms);
    visit->ocall = SIM_NO_OCALL;
    if (shared->crashed) {
        _longjmp(crossing->abandon, SGX_ERROR_ENCLAVE_CRASHED);
    }
    if (!resume_tcs(visit)) {
        /* The SDK too treats the return from an OCall that it is not waiting for as a crash. */
        shared->crashed = true;
        _longjmp(crossing->abandon, SGX_ERROR_UNEXPECTED);
    }
    go_inside(crossing);
    return status;
}

static sgx_status_t ocall(struct sim_entry *entry, unsigned index, void *ms)
{
    struct crossing *crossing = (struct crossing *)entry;
    struct visit *visit = crossing->visit;
    const struct urts_ocall_table *table = visit->enclave->ocalls;
    if (!table || index >= table->count) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    crossing->ocall = (int)index;
    crossing->ocall_ms = ms;
    visit->ocall_number = ++visit->tcs->n_ocalls;
    atomic_store_explicit(&visit->tcs->awaited, visit->ocall_number, memory_order_release);
    return sim_call_on_stack(crossing, (void *)serve_ocall,
                             entry->host_stack - entry->ocalloc_bytes, &visit->enclave_stack);
}

/* Runs an ECall on the TCS of `visit`. Its frames go below those of any ECall that it is nested
 * in. */
static sgx_status_t run(struct visit *visit, int index, void *ms)
{
    struct crossing crossing;
    crossing.visit = visit;
    crossing.entry = (struct sim_entry){
        .index = index,
        .ms = ms,
        .inside_ocall = visit->ocall,
        .thread = (uintptr_t)visit->tcs,
        .ocall = ocall,
        .crashed = &visit->enclave->shared->crashed,
    };
    switch (_setjmp(crossing.abandon)) {
    case 0:
        break;
    case SGX_ERROR_ENCLAVE_CRASHED:
        return SGX_ERROR_ENCLAVE_CRASHED;
    default:
        return SGX_ERROR_UNEXPECTED;
    }
    visit->ocall = SIM_NO_OCALL;
    go_inside(&crossing);
    sgx_status_t status = sim_call_on_stack(&crossing.entry, (void *)visit->enclave->image->enter,
                                            visit->enclave_stack, &crossing.entry.host_stack);
    go_outside(&crossing);
    return status;
}

static sgx_status_t enter_nested(struct visit *visit, int index, void *ms)
{
    /* A nested ECall without an OCall in progress can only come from a signal handler. */
    if (visit->ocall == SIM_NO_OCALL || !resume_tcs(visit)) {
        return SGX_ERROR_ECALL_NOT_ALLOWED;
    }
    struct visit before = *visit;
    sgx_status_t status = run(visit, index, ms);
    *visit = before;
    visit->tcs->awaited = visit->ocall_number;
    return status;
}

static struct visit *take_tcs(struct enclave *enclave)
{
    for (size_t i = 0; i < enclave->image->config->threads; i++) {
        struct tcs *tcs = &enclave->shared->threads[i];
        if (!tcs->busy && !atomic_exchange(&tcs->busy, true)) {
            enclave->visits[i] = (struct visit){
                .enclave = enclave,
                .tcs = tcs,
                .outer = innermost,
                .ocall = SIM_NO_OCALL,
                .enclave_stack = tcs->stack_top,
            };
            return &enclave->visits[i];
        }
    }
    return NULL;
}

static sgx_status_t enter(struct enclave *enclave, int index, void *ms)
{
    if (enclave->shared->crashed) {
        return SGX_ERROR_ENCLAVE_CRASHED;
    }
    for (struct visit *visit = innermost; visit; visit = visit->outer) {
        if (visit->enclave == enclave) {
            return enter_nested(visit, index, ms);
        }
    }
    struct visit *visit = take_tcs(enclave);
    if (!visit) {
        return SGX_ERROR_OUT_OF_TCS;
    }
    if (!enclave->shared->entered) {
        enclave->shared->entered = true;
    }
    innermost = visit;
    sgx_status_t status = run(visit, index, ms);
    innermost = visit->outer;
    /* After a crash the TCS stays busy, since another process may still be running on it. */
    if (!enclave->shared->crashed) {
        atomic_store_explicit(&visit->tcs->busy, false, memory_order_release);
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

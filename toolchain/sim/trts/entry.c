/* The enclave's side of the boundary: dispatch, OCalls, and what counts as inside. */
#include <stdbool.h>
#include <sys/random.h>

#include "heap.h"
#include "sgx_edger8r.h"
#include "sgx_thread.h"
#include "sgx_trts.h"
#include "sim_boundary.h"

/* Defined by the generated bridges, the build and the linker. */
extern const struct {
    size_t count;
    struct {
        sgx_status_t (*bridge)(void *ms);
        uint8_t is_private, is_switchless;
    } ecalls[];
} g_ecall_table;
extern const struct {
    size_t n_ocalls;
    uint8_t allowed[]; /* a row of ECalls for each OCall */
} g_dyn_entry_table;
extern const struct sim_config sim_config;
extern void (*sim_constructors[])(void), (*sim_constructors_end[])(void);
extern __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

static struct {
    uintptr_t first, last;
} ranges[2];
static __thread struct sim_entry *current;
static sgx_spinlock_t constructing;
static _Atomic bool constructed;

static void load(char *memory, size_t size)
{
    ranges[0].first = (uintptr_t)__ehdr_start;
    ranges[0].last = (uintptr_t)_end - 1;
    ranges[1].first = (uintptr_t)memory;
    ranges[1].last = (uintptr_t)memory + size - 1;
    sim_heap_init(memory, sim_config.heap_bytes);
}

static void construct(void)
{
    sgx_spin_lock(&constructing);
    if (!constructed) {
        size_t bytes = (uintptr_t)sim_constructors_end - (uintptr_t)sim_constructors;
        for (size_t i = 0; i < bytes / sizeof *sim_constructors; i++) {
            sim_constructors[i]();
        }
        constructed = true;
    }
    sgx_spin_unlock(&constructing);
}

static sgx_status_t check(const struct sim_entry *entry)
{
    size_t index = (size_t)entry->index;
    if (index >= g_ecall_table.count) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    bool allowed = !g_ecall_table.ecalls[index].is_private;
    if (entry->inside_ocall != SIM_NO_OCALL) {
        size_t row = (size_t)entry->inside_ocall * g_ecall_table.count;
        allowed = constructed && g_dyn_entry_table.allowed[row + index];
    }
    return allowed ? SGX_SUCCESS : SGX_ERROR_ECALL_NOT_ALLOWED;
}

static sgx_status_t enter(struct sim_entry *entry)
{
    struct sim_entry *outer = current;
    current = entry;
    if (!constructed && entry->inside_ocall == SIM_NO_OCALL) {
        construct();
    }
    sgx_status_t status = check(entry);
    if (status == SGX_SUCCESS) {
        status = g_ecall_table.ecalls[entry->index].bridge(entry->ms);
    }
    current = outer;
    return status;
}

__attribute__((visibility("default")))
const struct sim_image callfold_sim_image = {SIM_VERSION, &sim_config, load, enter};

sgx_status_t sgx_ocall(unsigned int index, void *ms)
{
    if (!current) {
        return SGX_ERROR_OCALL_NOT_ALLOWED; /* a destructor, run by the unloading */
    }
    if (index >= g_dyn_entry_table.n_ocalls) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    return current->ocall(current, index, ms);
}

void *sgx_ocalloc(size_t size)
{
    if (!current || size > UINT32_MAX) {
        return NULL;
    }
    current->borrowed += (size + 15) & ~(size_t)15;
    return current->host_stack - current->borrowed;
}

void sgx_ocfree(void)
{
    if (current) {
        current->borrowed = 0;
    }
}

sgx_thread_t sgx_thread_self(void)
{
    return current ? current->thread : SGX_THREAD_T_NULL;
}

int sgx_thread_equal(sgx_thread_t a, sgx_thread_t b)
{
    return a == b;
}

int sgx_is_within_enclave(const void *address, size_t size)
{
    uintptr_t first = (uintptr_t)address, last = first + size - (size > 0);
    for (size_t i = 0; i < 2; i++) {
        if (first <= last && first >= ranges[i].first && last <= ranges[i].last) {
            return 1;
        }
    }
    return 0;
}

int sgx_is_outside_enclave(const void *address, size_t size)
{
    uintptr_t first = (uintptr_t)address, last = first + size - (size > 0);
    for (size_t i = 0; i < 2; i++) {
        if (last >= ranges[i].first && first <= ranges[i].last) {
            return 0;
        }
    }
    return first <= last;
}

sgx_status_t sgx_read_rand(unsigned char *bytes, size_t size)
{
    if (!bytes || !size) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    for (size_t done = 0; done < size; done += 256) { /* up to 256 bytes, it never falls short */
        if (getrandom(bytes + done, size - done < 256 ? size - done : 256, 0) < 0) {
            return SGX_ERROR_UNEXPECTED;
        }
    }
    return SGX_SUCCESS;
}

uint32_t sgx_spin_lock(sgx_spinlock_t *lock)
{
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) {
        __builtin_ia32_pause();
    }
    return 0;
}

uint32_t sgx_spin_unlock(sgx_spinlock_t *lock)
{
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
    return 0;
}

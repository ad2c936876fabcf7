/* The enclave's side of the simulated boundary. It dispatches ECalls, makes OCalls, and decides
 * which addresses are inside the enclave. */
#include <stdbool.h>
#include <sys/random.h>

#include "globals.h"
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
    uint8_t allowed[]; /* for each OCall, a row that says which ECalls it allows */
} g_dyn_entry_table;
extern const struct sim_config sim_config;
extern __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

/* The enclave's two address ranges: its library's code and globals, and its heap and stacks. */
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
        sim_run_constructors();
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
    if (entry->index == SIM_RUN_DESTRUCTORS) {
        current = NULL;
        sim_run_destructors();
        return SGX_SUCCESS;
    }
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

/* The linker's --wrap sends abort() and failed assertions to the wrappers below. They mark the
 * enclave as crashed, for the other processes that share it. */
__attribute__((noreturn)) void __real_abort(void);
__attribute__((noreturn)) void __real___assert_fail(const char *text, const char *file,
                                                    unsigned line, const char *function);

static void crash(void)
{
    if (current) {
        *current->crashed = true;
    }
}

void __wrap_abort(void)
{
    crash();
    __real_abort();
}

void __wrap___assert_fail(const char *text, const char *file, unsigned line, const char *function)
{
    crash();
    __real___assert_fail(text, file, line, function);
}

/* Before a call that does not return, AddressSanitizer unpoisons the thread's stack. It does not
 * know the enclave's stacks, so this wrapper unpoisons the current one for it. */
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t size);

void __wrap___asan_handle_no_return(void)
{
    char *here = __builtin_frame_address(0);
    if (sgx_is_within_enclave(here, 1)) {
        size_t to_end = ranges[1].last + 1 - (uintptr_t)here;
        __asan_unpoison_memory_region(here, to_end % (SIM_GUARD_BYTES + sim_config.stack_bytes));
    }
}

sgx_status_t sgx_ocall(unsigned int index, void *ms)
{
    if (!current) {
        return SGX_ERROR_OCALL_NOT_ALLOWED; /* the caller is a destructor, outside any ECall */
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
    current->ocalloc_bytes += (size + 15) & ~(size_t)15;
    return current->host_stack - current->ocalloc_bytes;
}

void sgx_ocfree(void)
{
    if (current) {
        current->ocalloc_bytes = 0;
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

/* An empty range counts as the one byte at its address. */
static uintptr_t last_byte(uintptr_t first, size_t size)
{
    return size ? first + size - 1 : first;
}

int sgx_is_within_enclave(const void *address, size_t size)
{
    uintptr_t first = (uintptr_t)address, last = last_byte(first, size);
    for (size_t i = 0; i < 2; i++) {
        if (first <= last && first >= ranges[i].first && last <= ranges[i].last) {
            return 1;
        }
    }
    return 0;
}

int sgx_is_outside_enclave(const void *address, size_t size)
{
    uintptr_t first = (uintptr_t)address, last = last_byte(first, size);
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
    /* getrandom() never returns fewer bytes than asked for, up to 256. */
    for (size_t done = 0; done < size; done += 256) {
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

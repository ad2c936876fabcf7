/* app ENCLAVE [CALLS], with the tracer recording or dormant.
 *
 * Makes the same ECall through it and past it, from a 16-frame stack. Or makes that many
 * calls back to back, and prints by how much its memory grew. */
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <unistd.h>

#include "../timing.h"
#include "tracer_u.h"

enum { FRAMES = 16, CALLS = 250, PAIRS = 40 };

static sgx_enclave_id_t eid;
static __typeof__(sgx_ecall) *past_tracer, *chosen;

__attribute__((noinline)) static void unwind(void)
{
    void *addresses[2 * FRAMES];
    if (unw_backtrace(addresses, 2 * FRAMES) != FRAMES) {
        abort();
    }
}

void unused(void)
{
}

/* What a generated proxy does, with a choice of entry point. */
__attribute__((noinline)) static void call(void)
{
    static const struct {
        size_t count;
        void (*bridges[1])(void);
    } ocalls = {1, {unused}};
    uint64_t ms[2] = {1, 2};
    check(chosen(eid, 0, &ocalls, ms));
}

/* Recurses until `action` will find FRAMES frames on the stack, counting its own. */
__attribute__((noinline)) static double time_at_depth(void (*action)(void))
{
    void *addresses[FRAMES];
    volatile double result; /* no tail call */
    if (unw_backtrace(addresses, FRAMES) < FRAMES - 1) {
        result = time_at_depth(action);
        return result;
    }
    double start = now();
    for (int i = 0; i < CALLS; i++) {
        action();
    }
    return (now() - start) / CALLS;
}

static double time_unwind(void)
{
    double sum = 0;
    for (int i = 0; i < PAIRS; i++) {
        sum += time_at_depth(unwind);
    }
    return sum / PAIRS;
}

/* In short alternating runs, since the machine's speed drifts by more than the difference. */
static double time_added(void)
{
    double sum = 0;
    usleep(20000); /* the collector catches up */
    for (int i = 0; i < PAIRS; i++) {
        chosen = sgx_ecall;
        sum += time_at_depth(call);
        chosen = past_tracer;
        sum -= time_at_depth(call);
    }
    return sum / PAIRS;
}

/* Not getrusage(), whose peak is inherited from the parent. */
static long resident_kib(void)
{
    char line[128] = "", *resident;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file)) {
        abort();
    }
    strtol(line, &resident, 10);
    return 4 * strtol(resident, NULL, 10);
}

int main(int argc, char **argv)
{
    static const struct timed cases[] = {{"added", time_added}, {"unwind", time_unwind}};
    Dl_info urts;
    if (argc < 2 || !dladdr(dlsym(RTLD_DEFAULT, "sgx_oc_cpuidex"), &urts)) {
        return 2;
    }
    __typeof__(dlsym) *libcs_dlsym = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"); /* not hooked */
    past_tracer = libcs_dlsym(dlopen(urts.dli_fname, RTLD_NOW | RTLD_NOLOAD), "sgx_ecall");
    long before = resident_kib();
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    if (argc == 2) {
        time_cases(cases, sizeof cases / sizeof *cases);
        return 0;
    }
    for (uint64_t i = strtoull(argv[2], NULL, 10); i > 0; i--) {
        check(empty(eid, i, 2));
    }
    printf("growth_kib %ld\n", resident_kib() - before);
    return 0;
}

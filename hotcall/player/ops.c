/* The operations of a tape. */
#include <time.h>

#include "hotcall.h"
#include "player.h"

enum { MAX_CACHES = 4096 };

uint64_t transitions;

static struct hotcall_cache *caches[MAX_CACHES];

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void start(bool wake)
{
    if (wake) {
        enclaves_wake_workers();
    }
    tape->transitions = transitions;
    tape->crossings = crossings;
    tape->nanoseconds = now();
}

static void stop(void)
{
    tape->nanoseconds = now() - tape->nanoseconds;
    tape->transitions = transitions - tape->transitions;
    tape->crossings = crossings - tape->crossings;
}

static void create_cache(const uint64_t a[6])
{
    if (a[0] < MAX_CACHES) {
        caches[a[0]] = hotcall_cache_create(a[1], a[2], a[3], (enum hotcall_policy)a[4]);
    }
    if (a[0] >= MAX_CACHES || !caches[a[0]]) {
        fail("cannot make a cache of %lu entries", a[1]);
    }
}

/* The buffer may be smaller than it was in the recording. */
static void give_buffer(const uint64_t a[6], const struct edl_call *ocall, const void *ms)
{
    const struct edl_field *fields = edl_fields(enclave->layout, ocall), *field = &fields[a[0]];
    uint64_t size = edl_buffer_size(fields, field, ms);
    if (size) {
        memcpy(edl_pointer(field, ms), (const void *)a[1], size < a[2] ? size : a[2]);
    }
}

static void make_call(const struct op *op)
{
    const uint64_t *a = op->a;
    transitions++;
    if (op->code == OP_ECALL) {
        *(uint64_t *)a[2] = enclave_ecall((int)a[0], (void *)a[1]);
    } else if (op->code == OP_HOT) {
        *(uint64_t *)a[4] = hotcall_call(enclave->runtime, (uint32_t)a[0], (const uint64_t *)a[1],
                                         a[2], (uint64_t *)a[3]);
    } else {
        *(uint64_t *)a[1] = hotcall_submit(enclave->runtime, (struct hotcall_program *)a[0], NULL);
    }
    ocalls_expect(NULL);
}

void run(const struct op *op, const struct edl_call *ocall, void *ms)
{
    for (uint64_t ticket = 0; op->code != OP_RETURN; op++) {
        const uint64_t *a = op->a;
        switch (op->code) {
        case OP_CREATE:
            enclave_create(a);
            break;
        case OP_USE:
            enclave_use(a[0]);
            break;
        case OP_IGNORE:
            enclave->ignored[a[0] % MAX_OCALLS] = true;
            break;
        case OP_START:
            start(a[0]);
            break;
        case OP_STOP:
            stop();
            break;
        case OP_MOVE:
            memcpy((void *)a[0], (const void *)a[1], a[2]);
            break;
        case OP_CACHE:
            create_cache(a);
            break;
        case OP_FIND:
            if (hotcall_cache_find(caches[a[0]], (void *)a[1], a[2], (void *)a[3], a[4], &ticket)) {
                op += a[5];
            }
            break;
        case OP_STORE:
            hotcall_cache_store(caches[a[0]], ticket, (void *)a[1], a[2], (void *)a[3], a[4]);
            break;
        case OP_CLEAR:
            hotcall_cache_clear(caches[a[0]]);
            break;
        case OP_EXPECT:
            ocalls_expect((const struct op *)a[0]);
            break;
        case OP_GIVE:
            if (ms) {
                memcpy((char *)ms + a[0], (const void *)a[1], a[2]);
            }
            break;
        case OP_GIVE_BUFFER:
            if (ms) {
                give_buffer(a, ocall, ms);
            }
            break;
        default:
            make_call(op);
        }
    }
}

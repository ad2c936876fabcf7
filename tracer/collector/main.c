/* callfold-collect TRACE
 *
 * Reads its settings and the packed layouts from standard input, prints the session's name, and
 * collects until standard input closes, as it also does if the recorder is killed. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "collector.h"

enum { COMMIT_NS = 200000000, BUSY_BYTES = RING_BYTES / 16, LONGEST_NAP_MS = 4 };
enum { LEAST_COST_SAMPLES = 16 };

/* As collector.py packs it. */
struct settings {
    uint64_t origin, layout_bytes, payloads, lossless;
    struct limits limits;
    uint64_t n_tables, tables[MAX_KNOWN_TABLES];
};

struct session *session;

_Noreturn void fail(const char *doing, const char *cause)
{
    if (session) {
        session->stopped = true;
    }
    printf("error %s: %s\n", doing, cause);
    exit(1);
}

void *need(void *memory)
{
    if (!memory) {
        fail("cannot collect", "out of memory");
    }
    return memory;
}

static void init_robust(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

/* Not a file in /dev/shm: that can fill up, which is a SIGBUS, and can be left behind. */
static int create_session(void)
{
    int fd = memfd_create("callfold-session", MFD_CLOEXEC);
    void *memory = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, sizeof *session) == 0) {
        memory = mmap(NULL, sizeof *session, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    if (memory == MAP_FAILED) {
        fail("cannot create shared memory", strerror(errno));
    }
    session = memory;
    if (getentropy(&session->token, sizeof session->token) ||
        getentropy(session->hash_key, sizeof session->hash_key)) {
        fail("cannot make a hash key", strerror(errno));
    }
    init_robust(&session->collector_alive);
    pthread_mutex_lock(&session->collector_alive);
    for (size_t i = 0; i < MAX_RINGS; i++) {
        init_robust(&session->rings[i].alive);
    }
    return fd;
}

static void collect(void)
{
    uint64_t committed = session_now();
    for (int nap = 0; recorder_listen(nap);) {
        recorder_ask();
        size_t bytes = rings_drain(false);
        nap = bytes > BUSY_BYTES ? 0 : bytes ? 1 : LONGEST_NAP_MS;
        if (session_now() - committed > COMMIT_NS) {
            database_commit();
            committed = session_now();
        }
    }
    session->stopped = true;
    rings_drain(true);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The median of the tracer's timings of itself; 0 if they are too few to trust. */
static uint32_t median_cost(bool inside)
{
    uint32_t costs[COST_SAMPLES], n = session->n_costs;
    n = n < COST_SAMPLES ? n : COST_SAMPLES;
    for (uint32_t i = 0; i < n; i++) {
        costs[i] = inside ? session->costs[i].inside : session->costs[i].total;
    }
    qsort(costs, n, sizeof *costs, ascending);
    return n < LEAST_COST_SAMPLES ? 0 : costs[n / 2];
}

int main(int argc, char **argv)
{
    struct settings settings;
    if (argc != 2 || !recorder_read(&settings, sizeof settings)) {
        fputs("callfold-collect is run by `callfold record`\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    int fd = create_session();
    session->payloads = settings.payloads;
    session->lossless = settings.lossless;
    session->n_tables = (uint32_t)settings.n_tables;
    memcpy(session->tables, settings.tables, sizeof settings.tables);
    if (settings.layout_bytes > MAX_LAYOUT_BYTES ||
        !recorder_read(session->layouts, settings.layout_bytes)) {
        fail("cannot use the EDL", "it is too large");
    }
    database_open(argv[1], settings.origin, settings.limits);
    printf("session %lx /proc/%d/fd/%d\n", session->token, getpid(), fd);

    collect();
    uint64_t expired = database_close();
    printf("done %u %lu %u %u %d %d\n", session->n_processes, expired, median_cost(true),
           median_cost(false), session->no_unwinder, session->ocalls_unseen);
    return 0;
}

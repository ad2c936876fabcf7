/* callfold-collect TRACE
 *
 * Reads its settings and the packed layouts from standard input, prints the session's name, and
 * collects until standard input closes, as it also does if the recorder is killed. */
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector.h"

enum { COMMIT_NS = 200000000, BUSY_BYTES = RING_BYTES / 16, LONGEST_SLEEP_MS = 4 };
enum { MIN_COST_SAMPLES = 16 };

/* This must match _SETTINGS in collector.py. */
struct settings {
    uint64_t origin, layout_bytes, payloads, patience_ns, counts_exits, samples_pages;
    struct limits limits;
    uint64_t n_tables, tables[MAX_KNOWN_TABLES];
};

struct session *session;
int session_fd;

_Noreturn void fail(const char *doing, const char *cause)
{
    if (session) {
        session->stopped = true;
    }
    printf("error %s: %s\n", doing, cause);
    exit(1);
}

void *check_allocated(void *memory)
{
    if (!memory) {
        fail("cannot collect", "out of memory");
    }
    return memory;
}

/* Returns how many rings the session can have. RLIMIT_FSIZE applies to its memfd too, although that
 * file is sparse. */
static size_t ring_count(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t n =
        limit.rlim_cur > sizeof *session ? (limit.rlim_cur - sizeof *session) / RING_BYTES : 0;
    if (n < 1) {
        return 1;
    }
    return n < MAX_RINGS ? n : MAX_RINGS;
}

/* Creates the session in a memfd, and returns its descriptor. A file in /dev/shm could be left
 * behind, and would bring a SIGBUS if that file system filled up. */
static int create_session(void)
{
    int fd = memfd_create("callfold-session", MFD_CLOEXEC);
    void *memory = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)session_ring_offset(ring_count())) == 0) {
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
    session_init_mutex(&session->collector_alive);
    pthread_mutex_lock(&session->collector_alive);
    /* Rings that lie beyond the end of the file are marked as taken, so that no thread uses
     * them. */
    for (size_t i = ring_count(); i < MAX_RINGS; i++) {
        session->rings[i].state = RING_CLAIMED;
    }
    return fd;
}

static void collect(void)
{
    uint64_t committed = session_now();
    for (int sleep_ms = 0; recorder_listen(sleep_ms);) {
        recorder_forward_queries();
        size_t bytes = rings_drain(false);
        if (bytes > BUSY_BYTES) {
            sleep_ms = 0;
        } else {
            sleep_ms = bytes ? 1 : LONGEST_SLEEP_MS;
        }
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

/* Returns the median of the tracer's timings of itself, or 0 if they are too few to trust. */
static uint32_t median_cost(bool inside)
{
    uint32_t costs[COST_SAMPLES], n = session->n_costs;
    n = n < COST_SAMPLES ? n : COST_SAMPLES;
    for (uint32_t i = 0; i < n; i++) {
        costs[i] = inside ? session->costs[i].inside : session->costs[i].total;
    }
    qsort(costs, n, sizeof *costs, ascending);
    return n < MIN_COST_SAMPLES ? 0 : costs[n / 2];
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
    session_fd = create_session();
    session->payloads = settings.payloads;
    session->patience_ns = settings.patience_ns;
    session->counts_exits = settings.counts_exits;
    session->samples_pages = settings.samples_pages;
    session->n_tables = (uint32_t)settings.n_tables;
    memcpy(session->tables, settings.tables, sizeof settings.tables);
    if (settings.layout_bytes > MAX_LAYOUT_BYTES ||
        !recorder_read(session->layouts, settings.layout_bytes)) {
        fail("cannot use the EDL", "it is too large");
    }
    database_open(argv[1], settings.origin, settings.limits);
    printf("session %lx /proc/%d/fd/%d %zu\n", session->token, getpid(), session_fd,
           offsetof(struct session, sampling));

    collect();
    uint64_t expired = database_close();
    printf("done %u %lu %u %u %d %lu %u %u %u\n", session->n_processes, expired, median_cost(true),
           median_cost(false), session->ocalls_unseen, session->incomplete, session->n_enclaves,
           session->creation_error, session->n_hosts);
    return 0;
}

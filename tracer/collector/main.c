/* callfold-collect TRACE ORIGIN_NS LAYOUT_BYTES [payloads] [lossless]
 *
 * Reads the packed layout from standard input, prints the session's name, and collects until
 * standard input closes, as it also does if the recorder is killed. Then it prints what it saw. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "collector.h"

enum { COMMIT_NS = 200000000, BUSY_BYTES = RING_BYTES / 16, LONGEST_NAP_MS = 4 };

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
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    uint64_t committed = session_now();
    for (int nap = 0; poll(&input, 1, nap) <= 0;) {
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

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("callfold-collect is run by `callfold record`\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int fd = create_session();
    for (int i = 4; i < argc; i++) {
        session->payloads |= strcmp(argv[i], "payloads") == 0;
        session->lossless |= strcmp(argv[i], "lossless") == 0;
    }
    size_t layout_bytes = strtoull(argv[3], NULL, 10);
    if (layout_bytes > MAX_LAYOUT_BYTES ||
        fread(session->layout, 1, layout_bytes, stdin) != layout_bytes) {
        fail("cannot use the EDL", "it is too large");
    }
    database_open(argv[1], strtoull(argv[2], NULL, 10));
    printf("session %lx:/proc/%d/fd/%d\n", session->token, getpid(), fd);
    fflush(stdout);

    collect();
    database_close();
    printf("done %u %d %d\n", session->n_processes, session->no_unwinder, session->ocalls_unseen);
    return 0;
}

/* Gives each enclave a fold of its own, from its first ECall to its end. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "preload.h"

enum { MAX_ENCLAVES = 1024 };

static struct enclave {
    _Atomic sgx_enclave_id_t eid; /* 0 if the entry is free */
    char *path;
    atomic_bool is_judged;
    struct fold *_Atomic fold;
    atomic_size_t users;
} enclaves[MAX_ENCLAVES];
static atomic_size_t n_enclaves;
/* Recursive: opening a fold may run the enclave's constructors, and an OCall of theirs may exit. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool is_exiting;

static struct enclave *find(sgx_enclave_id_t eid)
{
    for (size_t i = 0; i < n_enclaves; i++) {
        if (enclaves[i].eid == eid) {
            return &enclaves[i];
        }
    }
    return NULL;
}

static void with_fold(struct enclave *enclave, void (*action)(struct fold *))
{
    enclave->users++;
    struct fold *fold = enclave->fold;
    if (fold) {
        action(fold);
    }
    enclave->users--;
}

/* A call in flight may never return, so its fold is left to it. */
static void retire(struct enclave *enclave)
{
    with_fold(enclave, fold_stop);
    struct fold *fold = atomic_exchange(&enclave->fold, NULL);
    if (fold && !enclave->users) {
        fold_close(fold);
    }
}

static void before_exit(void)
{
    pthread_mutex_lock(&lock);
    is_exiting = true;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < n_enclaves; i++) {
        retire(&enclaves[i]);
    }
}

static void before_fork(void)
{
    for (size_t i = 0; i < n_enclaves; i++) {
        with_fold(&enclaves[i], fold_flush);
    }
}

/* The enclaves stay with the parent. The uRTS will say so, which no cache must hide. */
static void in_child(void)
{
    memset(enclaves, 0, n_enclaves * sizeof *enclaves);
    n_enclaves = 0;
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* After the uRTS has registered its own, so that ours run first. */
static void register_handlers(void)
{
    atexit(before_exit);
    pthread_atfork(before_fork, NULL, in_child);
}

static __attribute__((noinline)) void judge(struct enclave *enclave, const void *table,
                                            fold_entry *ordinary)
{
    int saved = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    pthread_mutex_lock(&lock);
    static bool is_opening; /* Intel's switchless library makes an ECall from within the first */
    if (!enclave->is_judged && !is_opening) {
        is_opening = true;
        if (!is_exiting) {
            enclave->fold = session_open_fold(enclave->eid, table, enclave->path, ordinary);
        }
        is_opening = false;
        enclave->is_judged = true;
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancelling, NULL);
    errno = saved;
}

sgx_status_t enclaves_ecall(sgx_enclave_id_t eid, int id, const void *table, void *ms,
                            fold_entry *entry, fold_entry *ordinary)
{
    struct enclave *enclave = eid ? find(eid) : NULL;
    if (enclave && !enclave->is_judged) {
        judge(enclave, table, ordinary);
    }
    if (!enclave || !enclave->fold) {
        return entry(eid, id, table, ms);
    }
    enclave->users++;
    struct fold *fold = enclave->fold;
    sgx_status_t status =
        fold && enclave->eid == eid ? fold_ecall(fold, id, ms, entry) : entry(eid, id, table, ms);
    enclave->users--;
    return status;
}

void enclaves_remove(sgx_enclave_id_t eid)
{
    struct enclave *enclave = eid ? find(eid) : NULL;
    if (enclave) {
        retire(enclave);
        pthread_mutex_lock(&lock);
        if (enclave->eid == eid) {
            free(enclave->path);
            enclave->eid = 0;
        }
        pthread_mutex_unlock(&lock);
    }
}

/* One form of sgx_create_enclave may call another, and only the outer one may know the file. */
void enclaves_add(sgx_enclave_id_t eid, const char *file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, register_handlers);
    enclaves_remove(eid);
    pthread_mutex_lock(&lock);
    struct enclave *enclave = find(0);
    if (!enclave && n_enclaves < MAX_ENCLAVES) {
        enclave = &enclaves[n_enclaves++];
    }
    if (enclave) {
        enclave->path = file ? realpath(file, NULL) : NULL;
        enclave->is_judged = false;
        enclave->eid = eid;
    }
    pthread_mutex_unlock(&lock);
    errno = saved;
}

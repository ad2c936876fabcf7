/* The link to `callfold run`, which has the plan and judges where it applies. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"

enum { POLL_US = 1000, PATIENCE_POLLS = 120000 };

static struct session *session;

/* At once, since a daemon may soon drop the right to open it. */
__attribute__((constructor)) static void join(void)
{
    const char *path = secure_getenv("CALLFOLD_RUN");
    int saved = errno, descriptor = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct stat file;
    if (descriptor >= 0 && !fstat(descriptor, &file) && (size_t)file.st_size > sizeof *session) {
        void *memory = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        if (memory != MAP_FAILED) {
            session = memory;
            session->n_processes++;
        }
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    errno = saved;
}

static uint64_t version_of(const char *path)
{
    struct stat file;
    return stat(path, &file) ? 0 : file.st_ino + file.st_mtim.tv_sec + file.st_mtim.tv_nsec;
}

static void describe(struct question *question, const struct urts_ocall_table *table,
                     const char *enclave)
{
    Dl_info symbol;
    struct link_map *object;
    if (table && dladdr1(table, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
        realpath(*object->l_name ? object->l_name : "/proc/thread-self/exe", question->program)) {
        question->table = (uintptr_t)table - object->l_addr;
    } else {
        question->program[0] = '\0';
    }
    question->n_ocalls = table ? table->count : 0;
    snprintf(question->enclave, sizeof question->enclave, "%s", enclave ? enclave : "");
    question->version = 31 * version_of(question->program) + version_of(question->enclave);
}

static const struct question *post(const struct question *mine)
{
    size_t from = offsetof(struct question, version), size = sizeof *mine - from;
    for (size_t i = 0; i < session->n_questions && i < MAX_QUESTIONS; i++) {
        const struct question *other = &session->questions[i];
        if (other->state && !memcmp((char *)other + from, (char *)mine + from, size)) {
            return other;
        }
    }
    size_t index = session->n_questions++;
    if (index >= MAX_QUESTIONS) {
        return NULL;
    }
    struct question *question = &session->questions[index];
    memcpy((char *)question + from, (char *)mine + from, size);
    question->state = QUESTION_ASKED;
    return question;
}

static bool is_answered(const struct question *question)
{
    for (int i = 0; i < PATIENCE_POLLS && question->state != QUESTION_ANSWERED; i++) {
        pid_t supervisor = (pid_t)session->supervisor;
        if (!supervisor || (kill(supervisor, 0) && errno == ESRCH)) {
            break;
        }
        usleep(POLL_US);
    }
    return question->state == QUESTION_ANSWERED;
}

struct fold *session_open_fold(sgx_enclave_id_t eid, const struct urts_ocall_table *table,
                               const char *path, fold_entry *ecall)
{
    struct question *mine = session ? calloc(1, sizeof *mine) : NULL;
    if (!mine) {
        return NULL;
    }
    describe(mine, table, path);
    const struct question *question = post(mine);
    free(mine);
    struct fold *fold = NULL;
    if (question && is_answered(question)) {
        if (question->answer == ANSWER_REFUSED) {
            return NULL;
        }
        fold = fold_open(&(struct fold_setup){
            .plan = (const struct fold_plan *)&session->tallies[session->n_tallies],
            .tallies = session->tallies,
            .totals = &session->totals,
            .eid = eid,
            .table = table,
            .ecall = ecall,
            .runtime_ecall = (int)question->answer,
            .verify = session->verify,
            .deadlines = true,
        });
    }
    session->n_unfolded += !fold;
    return fold;
}

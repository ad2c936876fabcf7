/* Talks to `callfold run` through shared memory. That process has the plan, and decides which
 * enclaves the plan applies to. */
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"

enum { POLL_US = 1000, MAX_POLLS = 120000 };

static struct session *session;
static bool sees_supervisor; /* false if its pid is not visible, as in another PID namespace */

static bool has_gone(pid_t pid)
{
    return kill(pid, 0) && errno == ESRCH;
}

/* Maps the session as soon as the library is loaded, because a daemon may soon drop the privileges
 * that opening it needs. */
__attribute__((constructor)) static void join_session(void)
{
    int saved = errno;
    char *name = secure_getenv("CALLFOLD_RUN"), *locations = "";
    uint64_t token = name ? strtoull(name, &locations, 16) : 0;
    session = *locations == ':' ? shared_memory_map(token, locations + 1, 0) : NULL;
    if (session) {
        session->n_processes++;
        sees_supervisor = !has_gone((pid_t)session->supervisor);
    }
    errno = saved;
}

uint64_t session_file_version(const char *path)
{
    struct stat file;
    if (!path || stat(path, &file)) {
        return 0;
    }
    return file.st_ino + file.st_ctim.tv_sec * UINT64_C(1000000000) + file.st_ctim.tv_nsec;
}

/* Fills in a question. The program is the executable or library that holds the OCall table. */
static void describe(struct question *question, const struct urts_ocall_table *table,
                     const char *enclave, uint64_t loaded)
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
    question->version = session_file_version(question->program);
    question->loaded = loaded;
}

/* Adds a question to the session, unless some process has asked the same already. Returns the
 * shared question to wait on, or NULL if the table is full. */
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

/* Waits for the answer. It gives up after about two minutes, or when `callfold run` has ended. */
static bool await_answer(const struct question *question)
{
    for (int i = 0; i < MAX_POLLS && question->state != QUESTION_ANSWERED; i++) {
        pid_t supervisor = (pid_t)session->supervisor;
        if (!supervisor || (sees_supervisor && has_gone(supervisor))) {
            break;
        }
        usleep(POLL_US);
    }
    return question->state == QUESTION_ANSWERED;
}

static struct audit shared_audit(void)
{
    return (struct audit){&session->totals, session->tallies, session->n_tallies, session->verify};
}

bool session_prepare(const struct engine_request *request, struct enclave_file file,
                     struct engine_setup *setup)
{
    struct question *mine = session ? calloc(1, sizeof *mine) : NULL;
    if (!mine) {
        return false;
    }
    describe(mine, request->table, file.path, file.version);
    const struct question *question = post(mine);
    free(mine);
    if (!question || !await_answer(question)) {
        session->totals.unfolded++;
        return false;
    }
    *setup = packed_setup((const struct packed_plan *)&session->tallies[session->n_tallies]);
    setup->ecall = (engine_entry *)request->context;
    setup->runtime_ecall = (int)question->answer;
    setup->audit = shared_audit();
    return question->answer != ANSWER_REFUSED;
}

EXPORT struct audit callfold_run_audit(sgx_enclave_id_t eid)
{
    if (!session) {
        return (struct audit){0};
    }
    engine_leave_alone(eid);
    session->n_patched++;
    return shared_audit();
}

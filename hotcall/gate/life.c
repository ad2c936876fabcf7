/* Starts and stops a gate, and sees that no queued call is lost to an exit or a fork. */
#include "gate.h"

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct hotcall_rules *all;

static void drain(struct hotcall_rules *rules)
{
    if (!hotcall_thread.is_inside) {
        hotcall_queue_flush(rules);
    }
}

static void flush_all(bool keep_locked)
{
    for (struct hotcall_rules *rules = all; rules; rules = rules->next) {
        lock(&rules->lock);
        drain(rules);
        if (!keep_locked) {
            unlock(&rules->lock);
        }
    }
}

static void close_runtimes(struct hotcall_rules *rules)
{
    hotcall_close(rules->hot == rules->ordinary ? NULL : rules->hot);
    hotcall_close(rules->ordinary);
    rules->hot = rules->ordinary = NULL;
}

/* Also when a library is unloaded, after which no thread may be left in its code. */
static void at_exit(void)
{
    if (hotcall_is_locking) {
        return;
    }
    flush_all(false);
    if (!hotcall_thread.is_inside && !pthread_mutex_trylock(&opening)) {
        for (struct hotcall_rules *rules = all; rules; rules = rules->next) {
            if (!rules->eid) {
                close_runtimes(rules);
            }
        }
        pthread_mutex_unlock(&opening);
    }
}

static void let_go(struct hotcall_rules *rules)
{
    rules->closed = rules->eid;
    rules->eid = 0;
    rules->clock++;
    hotcall_answers_clear(rules);
}

static void before_fork(void)
{
    flush_all(true);
}

static void in_parent(void)
{
    for (struct hotcall_rules *rules = all; rules; rules = rules->next) {
        unlock(&rules->lock);
    }
}

/* A child has lost the enclave, and each of its calls must say so. */
static void in_child(void)
{
    for (struct hotcall_rules *rules = all; rules; rules = rules->next) {
        rules->has_timer = rules->timer_sleeps = false;
        rules->carrier = NULL;
        rules->queue.calls.n = 0; /* the parent makes what came in during the flush */
        sem_init(&rules->alarm, 0, 0);
        if (rules->eid) {
            let_go(rules);
        }
    }
    in_parent();
}

static struct hotcall_rules *describe(struct hotcall_gate *gate)
{
    struct hotcall_rules *rules =
        hotcall_gate_allocate(NULL, sizeof *rules + gate->n_ecalls * sizeof *rules->ecalls);
    rules->gate = gate;
    sem_init(&rules->alarm, 0, 0);
    gate->describe(rules);
    for (unsigned id = 0; id < gate->n_ecalls; id++) {
        if (rules->ecalls[id].answers.capacity) {
            hotcall_answers_open(&rules->ecalls[id]);
        }
    }
    if (!all) {
        atexit(at_exit);
        pthread_atfork(before_fork, in_parent, in_child);
    }
    rules->next = all;
    all = rules;
    return rules;
}

/* The last enclave's runtimes are freed only now: its calls may have raced with its end. */
static void start(struct hotcall_rules *rules, sgx_enclave_id_t eid)
{
    const char *route = getenv("HOTCALL_ROUTE");
    bool is_dedicated = route && !strcmp(route, "dedicated");
    bool wants_worker = rules->all_hot = is_dedicated || (route && !strcmp(route, "hot"));
    for (unsigned id = 0; id < rules->gate->n_ecalls && !route; id++) {
        wants_worker |= rules->ecalls[id].is_hot;
    }
    close_runtimes(rules);
    rules->hot = rules->ordinary = hotcall_open(eid, rules->gate->enter, HOTCALL_ORDINARY);
    if (!rules->ordinary) {
        return;
    }
    /* On a worker's thread, the gate could not tell a nested call from a new one. */
    if (wants_worker && !rules->gate->may_nest) {
        struct hotcall *hot =
            hotcall_open(eid, rules->gate->enter, is_dedicated ? HOTCALL_DEDICATED : HOTCALL_HOT);
        rules->hot = hot ? hot : rules->ordinary;
    }
    for (unsigned id = 0; id < HOTCALL_MAX_OCALLS && (!route || rules->all_hot); id++) {
        if (rules->hot_ocalls && rules->hot_ocalls[id]) {
            hotcall_choose_ocall(rules->ordinary, id, rules->hot_ocalls[id]);
        }
    }
    rules->eid = eid;
}

struct hotcall_rules *hotcall_gate_open(struct hotcall_gate *gate, sgx_enclave_id_t eid)
{
    struct hotcall_rules *rules = READ_ONCE(gate->rules);
    if (eid && !(rules && rules->eid)) {
        pthread_mutex_lock(&opening);
        rules = gate->rules ? gate->rules : describe(gate);
        if (!rules->eid && eid != rules->closed) {
            start(rules, eid);
        }
        WRITE_ONCE(gate->rules, rules);
        pthread_mutex_unlock(&opening);
    }
    return eid && rules->eid == eid ? rules : NULL;
}

void hotcall_gate_flush(struct hotcall_gate *gate)
{
    struct hotcall_rules *rules = READ_ONCE(gate->rules);
    if (rules && !hotcall_is_locking) {
        lock(&rules->lock);
        drain(rules);
        unlock(&rules->lock);
    }
}

void hotcall_gate_close(struct hotcall_gate *gate, sgx_enclave_id_t eid)
{
    if (hotcall_is_locking) {
        return;
    }
    pthread_mutex_lock(&opening);
    struct hotcall_rules *rules = gate->rules;
    if (rules && eid && rules->eid == eid) {
        lock(&rules->lock);
        drain(rules);
        let_go(rules);
        hotcall_timer_stop(rules);
        unlock(&rules->lock);
        if (!hotcall_thread.is_inside) {
            hotcall_stop(rules->hot);
            hotcall_stop(rules->ordinary);
        }
    }
    pthread_mutex_unlock(&opening);
}

/* The engine applies a plan to a program's ECalls, from any number of threads and processes, by the
 * rules in docs/plans.md. This header is all that its two front ends, packed/ and gate/, see. Its
 * functions take the locks that they need. */
#ifndef ENGINE_H
#define ENGINE_H

#include "audit.h"
#include "hotcall_engine.h"
#include "urts.h"

struct engine; /* each enclave has its own engine */
typedef __typeof__(sgx_ecall) engine_entry;

/* Says which transitions are offered to the switchless worker: those that the plan names, none, or
 * all. The last two differ as HOTCALL_HOT and HOTCALL_DEDICATED do. */
enum engine_routing {
    ROUTE_BY_RULES,
    ROUTE_ALL_ORDINARY,
    ROUTE_ALL_HOT,
    ROUTE_ALL_DEDICATED,
};

/* What a front end tells the engine about one enclave, before its first ECall. */
struct engine_setup {
    /* The engine calls this once, and the front end states each rule by hotcall_rules_add(). */
    void (*describe)(struct hotcall_rules *rules, const void *context);
    const void *context;
    uint64_t interface; /* a graph runs ahead only if it was begun for this interface */
    size_t n_ecalls;
    int runtime_ecall;   /* the id of hotcall_enter; if it is negative, only caches apply */
    engine_entry *ecall; /* the uRTS's sgx_ecall */
    enum engine_routing routing;
    int64_t deadline_us; /* overrides the rules' deadline for the queue, unless negative */
    struct audit audit;
};

/* The file that an enclave was loaded from. Both members are zero if the file is not known. */
struct enclave_file {
    const char *path;
    uint64_t version;
};

/* An ECall as its proxy would pass it to the uRTS. `entry` is the uRTS's function that the proxy
 * meant to call. */
struct engine_request {
    sgx_enclave_id_t eid;
    int id;
    const struct urts_ocall_table *table;
    void *ms;
    engine_entry *entry;
    /* The engine calls this at an enclave's first ECall, with signals blocked, to have `setup`
     * filled in. If it returns false, the enclave is not folded. */
    bool (*prepare)(const struct engine_request *request, struct enclave_file file,
                    struct engine_setup *setup);
    const void *context;
};

/* Tells the engine that this process has just created an enclave. No other enclave is folded,
 * because it may be shared with a process that the engine knows nothing of. */
void engine_announce(sgx_enclave_id_t eid, struct enclave_file file);
/* Keeps an enclave from being folded. It has no effect after the enclave's first ECall. */
void engine_leave_alone(sgx_enclave_id_t eid);
/* Loads the rules and starts the workers now, rather than at the first ECall. Returns false if the
 * enclave is not folded. */
bool engine_open(const struct engine_request *request);
/* Takes the place of sgx_ecall: answers the call, queues it, or makes it. */
sgx_status_t engine_ecall(const struct engine_request *request);
/* Makes the queued calls, and wipes all that the engine keeps for the enclave. Call it before the
 * enclave is destroyed. */
void engine_close(sgx_enclave_id_t eid);

/* Makes the queued calls of every enclave that has this interface. */
void engine_flush(uint64_t interface);
/* Flushes every enclave that has this interface, and then stops the engine from running the front
 * end's code or its own threads for them, so that the front end can be unloaded. */
void engine_retire(uint64_t interface);

/* Returns the runtime that owns an enclave's workers, or NULL. It is meant for benchmarks. */
struct hotcall *engine_workers(sgx_enclave_id_t eid);
/* Returns how many calls are queued. It reads without the lock, and is meant for benchmarks. */
size_t engine_queued(sgx_enclave_id_t eid);
/* Returns 0, unless this thread is running an OCall ahead of the enclave. It then returns 1 for the
 * OCall that is expected next, 2 for the one after that, and so on. A replay needs to know. */
size_t engine_answer_number(void);

#endif

/* The gate, which `callfold patch` puts before a program's ECalls. It applies the rules that the
 * patch states, and hands out the answers of graphs that ran ahead. docs/patch.md has examples. */
#ifndef HOTCALL_GATE_H
#define HOTCALL_GATE_H

#include "hotcall.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { HOTCALL_BATCH = 4096 }; /* the rounds of a loop that go in one graph */

/* A call is its words: the result, and then the arguments as for hotcall_call(). */
struct hotcall_rules;
struct hotcall_trip;

/* NAME_gate_u.h defines one. */
struct hotcall_gate {
    void (*describe)(struct hotcall_rules *rules);
    sgx_status_t (*enter)(sgx_enclave_id_t eid, void *request);
    unsigned n_ecalls;
    bool may_nest; /* an OCall may make ECalls */
    struct hotcall_rules *rules;
};

struct hotcall_flight {
    uint64_t clock;
    bool is_tracked, writes, is_alone, is_nested;
};

struct hotcall_visit {
    struct hotcall_gate *gate;
    unsigned id;
    uint64_t *words;
    void *result;
    sgx_status_t status;
    uint64_t spare_result;
    struct hotcall_flight flight;
};

/* True if the gate dealt with the call. If not, make it, and leave with its status. The first
 * call starts the runtime, and ties the gate to its enclave; other enclaves' calls pass by. */
bool hotcall_arrive(struct hotcall_visit *visit, struct hotcall_gate *gate, sgx_enclave_id_t eid,
                    unsigned id, uint64_t *words, void *result);
sgx_status_t hotcall_leave(struct hotcall_visit *visit, sgx_status_t status);
/* Makes the calls that are queued. */
void hotcall_gate_flush(struct hotcall_gate *gate);
/* That, and stops the workers. It must precede the enclave's end. */
void hotcall_gate_close(struct hotcall_gate *gate, sgx_enclave_id_t eid);

/* The rest is for the macros below. */

enum hotcall_role { HOTCALL_IDENTITY, HOTCALL_READ, HOTCALL_WRITTEN, HOTCALL_BOTH, HOTCALL_OPAQUE };
typedef void hotcall_after(struct hotcall_graph *graph, const hotcall_value *words);
typedef void hotcall_ahead(struct hotcall_graph *graph, const void *rounds, size_t n);

void hotcall_rule_ecall(struct hotcall_rules *rules, unsigned id, unsigned n_words,
                        unsigned result_code, bool fits);
/* It leads to `unit` bytes, times the words `size` and `count` unless they are 0. */
void hotcall_rule_pointer(struct hotcall_rules *rules, unsigned id, unsigned word,
                          enum hotcall_role role, uint64_t unit, unsigned size, unsigned count);
void hotcall_rule_queue(struct hotcall_rules *rules, size_t capacity, uint64_t deadline_us);
void hotcall_rule_defer(struct hotcall_rules *rules, unsigned id, int64_t result, bool is_checked);
void hotcall_rule_cache(struct hotcall_rules *rules, unsigned id, size_t entries,
                        enum hotcall_policy policy);
void hotcall_rule_only(struct hotcall_rules *rules, unsigned id, int64_t result);
void hotcall_rule_stale(struct hotcall_rules *rules, unsigned id, unsigned writer);
void hotcall_rule_where(struct hotcall_rules *rules, unsigned word, unsigned writers_word);
void hotcall_rule_through(struct hotcall_rules *rules, unsigned word, unsigned creator);
void hotcall_rule_origin(struct hotcall_rules *rules, unsigned creator, unsigned id,
                         unsigned parent);
void hotcall_rule_origin_ends(struct hotcall_rules *rules, unsigned creator, unsigned id,
                              unsigned word);
void hotcall_rule_watch(struct hotcall_rules *rules, unsigned id, unsigned word, uint64_t *latest);
void hotcall_rule_after(struct hotcall_rules *rules, unsigned id, hotcall_after *after);
void hotcall_rule_undo(struct hotcall_rules *rules, unsigned id, unsigned destroyer);
void hotcall_rule_hot(struct hotcall_rules *rules, unsigned id);
void hotcall_rule_hot_ocall(struct hotcall_rules *rules, unsigned id, hotcall_ocall_bridge *bridge);

void hotcall_trip_asked(struct hotcall_graph *graph);
void hotcall_trip_made(struct hotcall_graph *graph);
hotcall_value hotcall_trip_room(struct hotcall_graph *graph, size_t size);
void *hotcall_trip_copy(struct hotcall_graph *graph, const void *bytes, size_t size);
hotcall_value hotcall_trip_rounds(struct hotcall_graph *graph, size_t n);
hotcall_value hotcall_trip_elements(struct hotcall_graph *graph, unsigned word, size_t width,
                                    hotcall_value count, size_t most);
void hotcall_trip_stop(struct hotcall_graph *graph);

void hotcall_gather(const void *round, size_t size);
size_t hotcall_n_gathered(void);
enum { HOTCALL_GATED }; /* as an `eid`: whichever enclave the gate serves */
/* While one graph has made calls ahead, the thread's others are skipped. */
enum hotcall_span {
    HOTCALL_ASKING,
    HOTCALL_MAKING,
    HOTCALL_SEQUENCE,
    HOTCALL_REASKING,
    HOTCALL_ASKING_NOW
};
uint64_t hotcall_ahead_begin(struct hotcall_gate *gate, sgx_enclave_id_t eid, hotcall_ahead *build,
                             enum hotcall_span span);
void hotcall_ahead_end(const uint64_t *serial);

#ifdef __cplusplus
}
#endif

/* Words are widened by their own type's sign. */
static inline uint64_t hotcall_widen_(const void *value, unsigned code)
{
    unsigned size = code & HOTCALL_SIZE;
    uint64_t sign = code & HOTCALL_SIGNED ? (uint64_t)1 << (8 * size - 1) : 0, word = 0;
    __builtin_memcpy(&word, value, size);
    return (word ^ sign) - sign;
}

/* Rounds are compared by their bytes. Where padding differs, a graph only asks more. */
#if defined __GNUC__ && __GNUC__ >= 11
#define HOTCALL_CLEAR_PADDING_(object) __builtin_clear_padding(object)
#else
#define HOTCALL_CLEAR_PADDING_(object) (void)0
#endif

/* An ECall's name is a macro here, so each of these pastes it before passing it on. */
// clang-format off
#define HOTCALL_WORD_AT_(words, name) ((unsigned)(offsetof(struct words, name) / sizeof(uint64_t)))

/* Rules, in the block after HOTCALL_RULES. A result is called `retval`. */
#define HOTCALL_RULES(name, n_ecalls)                                                              \
    HOTCALL_ASSERT_(HOTCALL_ECALLS_##name == (n_ecalls),                                           \
                    "the EDL has changed: say what its new ECalls make stale, and count them");    \
    static void hotcall_rules_##name(__attribute__((unused)) struct hotcall_rules *hotcall_rules_)
/* What a user_check pointer is: only a name; so many bytes; or `unit` bytes times parameters. */
#define HOTCALL_NAME(function, pointer)                                                            \
    hotcall_rule_pointer(hotcall_rules_, hotcall_id_##function,                                    \
                         HOTCALL_WORD_AT_(hotcall_words_##function, pointer), HOTCALL_IDENTITY, 0, 0, 0)
#define HOTCALL_OBJECT(function, pointer, role, bytes)                                             \
    hotcall_rule_pointer(hotcall_rules_, hotcall_id_##function,                                    \
                         HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, bytes, 0, 0)
#define HOTCALL_ARRAY(function, pointer, role, unit, count)                                        \
    hotcall_rule_pointer(hotcall_rules_, hotcall_id_##function,                                    \
                         HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, unit, 0,       \
                         HOTCALL_WORD_AT_(hotcall_words_##function, count))
/* Here `retval` stands for 1. */
#define HOTCALL_BUFFER(function, pointer, role, unit, size, count)                                 \
    hotcall_rule_pointer(hotcall_rules_, hotcall_id_##function,                                    \
                         HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, unit,          \
                         HOTCALL_WORD_AT_(hotcall_words_##function, size),                         \
                         HOTCALL_WORD_AT_(hotcall_words_##function, count))
#define HOTCALL_QUEUE(capacity, deadline_us) hotcall_rule_queue(hotcall_rules_, capacity, deadline_us)
/* The program gets `result` at once. Another result, later, is a failure unless it is ignored. */
#define HOTCALL_DEFER(function, result)                                                            \
    hotcall_rule_defer(hotcall_rules_, hotcall_id_##function, result, true)
#define HOTCALL_DEFER_IGNORING(function, result)                                                   \
    hotcall_rule_defer(hotcall_rules_, hotcall_id_##function, result, false)
#define HOTCALL_CACHE(function, entries, policy)                                                   \
    hotcall_rule_cache(hotcall_rules_, hotcall_id_##function, entries, policy)
#define HOTCALL_CACHE_ONLY(function, result)                                                       \
    hotcall_rule_only(hotcall_rules_, hotcall_id_##function, result)
/* `writer` drops the cached answers of `function`: all, or those that meet each HOTCALL_WHERE. */
#define HOTCALL_STALE(function, writer, ...)                                                       \
    do {                                                                                           \
        __attribute__((unused)) typedef struct hotcall_words_##function hotcall_cached_;           \
        __attribute__((unused)) typedef struct hotcall_words_##writer hotcall_writer_;             \
        hotcall_rule_stale(hotcall_rules_, hotcall_id_##function, hotcall_id_##writer);            \
        __VA_ARGS__;                                                                               \
    } while (0)
#define HOTCALL_ALL (void)0
#define HOTCALL_WHERE(cached, writers)                                                             \
    hotcall_rule_where(hotcall_rules_, offsetof(hotcall_cached_, cached) / sizeof(uint64_t),       \
                       offsetof(hotcall_writer_, writers) / sizeof(uint64_t))
/* As HOTCALL_STALE, but each HOTCALL_WHERE names a parameter with which `creator` made the
 * writer's `handle`. If the gate does not know those, it drops all. */
#define HOTCALL_STALE_BY_ORIGIN(function, writer, handle, creator, ...)                            \
    do {                                                                                           \
        __attribute__((unused)) typedef struct hotcall_words_##function hotcall_cached_;           \
        __attribute__((unused)) typedef struct hotcall_words_##creator hotcall_writer_;            \
        hotcall_rule_stale(hotcall_rules_, hotcall_id_##function, hotcall_id_##writer);            \
        hotcall_rule_through(hotcall_rules_, HOTCALL_WORD_AT_(hotcall_words_##writer, handle),     \
                             hotcall_id_##creator);                                                \
        __VA_ARGS__;                                                                               \
    } while (0)
/* The gate remembers the arguments with which `creator` made each handle. Every other function that
 * makes such a handle must be named: it shares the origin of its `parent`, or it has none. */
#define HOTCALL_ORIGIN(creator)                                                                    \
    hotcall_rule_origin(hotcall_rules_, hotcall_id_##creator, hotcall_id_##creator, 0)
#define HOTCALL_SAME_ORIGIN(creator, function, parent)                                             \
    hotcall_rule_origin(hotcall_rules_, hotcall_id_##creator, hotcall_id_##function,               \
                        HOTCALL_WORD_AT_(hotcall_words_##function, parent))
#define HOTCALL_NO_ORIGIN(creator, function)                                                       \
    hotcall_rule_origin(hotcall_rules_, hotcall_id_##creator, hotcall_id_##function, 0)
/* `function` destroys its `handle`; or it may destroy or make any. */
#define HOTCALL_ORIGIN_ENDS(creator, function, handle)                                             \
    hotcall_rule_origin_ends(hotcall_rules_, hotcall_id_##creator, hotcall_id_##function,          \
                             HOTCALL_WORD_AT_(hotcall_words_##function, handle))
#define HOTCALL_ORIGINS_END(creator, function)                                                     \
    hotcall_rule_origin_ends(hotcall_rules_, hotcall_id_##creator, hotcall_id_##function, 0)
/* HOTCALL_LATEST gives what was last passed as `parameter` to any function that is watched for it.
 * HOTCALL_WATCHED declares that, before the graphs. A function is watched for one parameter. */
#define HOTCALL_WATCH(function, parameter)                                                         \
    hotcall_rule_watch(hotcall_rules_, hotcall_id_##function,                                      \
                       HOTCALL_WORD_AT_(hotcall_words_##function, parameter), &hotcall_latest_##parameter)
#define HOTCALL_WATCHED(parameter) static uint64_t hotcall_latest_##parameter
#define HOTCALL_LATEST(parameter) __atomic_load_n(&hotcall_latest_##parameter, __ATOMIC_RELAXED)
#define HOTCALL_PREFETCH(function)                                                                 \
    hotcall_rule_after(hotcall_rules_, hotcall_id_##function, hotcall_after_##function)
/* What was created ahead, and then not asked for, is destroyed, unless it is 0 or negative. */
#define HOTCALL_UNDO(function, destroyer)                                                          \
    hotcall_rule_undo(hotcall_rules_, hotcall_id_##function, hotcall_id_##destroyer)
#define HOTCALL_SWITCHLESS(function) hotcall_rule_hot(hotcall_rules_, hotcall_id_##function)
#define HOTCALL_SWITCHLESS_OCALL(function)                                                         \
    hotcall_rule_hot_ocall(hotcall_rules_, HOTCALL_OCALL_ID_##function, hotcall_bridge_##function)

/* In graphs. The answer to an ASK goes into its cache. That of a MAKE waits for the thread to
 * make the same call, and the program aborts if it does not, unless the call can be undone. */
#define HOTCALL_ASK(function, ...) HOTCALL_LOG_(asked, HOTCALL_ADD_##function(__VA_ARGS__), HOTCALL_FRESH_)
#define HOTCALL_MAKE(function, ...) HOTCALL_LOG_(made, HOTCALL_ADD_##function(__VA_ARGS__), HOTCALL_FRESH_)
#define HOTCALL_LOG_(how, call, result)                                                            \
    (__extension__({ HOTCALL_TAKE_(result, call); hotcall_trip_##how(hotcall_graph_); result; }))
/* A call's output buffer; and, outside of loops, one that starts as a copy. */
#define HOTCALL_ROOM(type, size) HOTCALL_RESULT_(type, hotcall_trip_room(HOTCALL_HERE_, size))
#define HOTCALL_COPY(type, bytes, size) ((type)hotcall_trip_copy(HOTCALL_HERE_, bytes, size))

/* The graph that follows each run of `function`, with that call's words. */
#define HOTCALL_AFTER(function)                                                                    \
    static void hotcall_after_##function(struct hotcall_graph *hotcall_graph_,                     \
                                         __attribute__((unused)) const hotcall_value *hotcall_words_)
#define HOTCALL_ITS(function, type, name)                                                          \
    HOTCALL_RESULT_(type, hotcall_words_[HOTCALL_WORD_AT_(hotcall_words_##function, name)])
#define HOTCALL_FOR_EACH_IN(function, type, element, list, count, most)                            \
    HOTCALL_LOOP_(element, HOTCALL_RESULT_(type, hotcall_trip_elements(HOTCALL_HERE_,              \
                  HOTCALL_WORD_AT_(hotcall_words_##function, list), sizeof(type),                  \
                  HOTCALL_WORD_(count), most)), HOTCALL_FRESH_)

/* A graph that runs ahead of the code that makes its calls, on a `struct name` for each round. */
#define HOTCALL_AHEAD_GRAPH(name)                                                                  \
    static void name##_graph(struct hotcall_graph *hotcall_graph_, const void *hotcall_rounds_,    \
                             size_t hotcall_n_)
/* One that other files run, with only its declaration. */
#define HOTCALL_SHARED_GRAPH(name)                                                                 \
    __attribute__((weak)) void name##_graph(struct hotcall_graph *hotcall_graph_,                  \
                                            const void *hotcall_rounds_, size_t hotcall_n_)
#define HOTCALL_DECLARE_GRAPH(name) hotcall_ahead name##_graph __asm__(#name "_graph")
#define HOTCALL_FOR_EACH_ROUND(name)                                                               \
    for (const struct name *hotcall_all_ = (const struct name *)hotcall_rounds_; hotcall_all_;     \
         hotcall_all_ = NULL)                                                                      \
        HOTCALL_LOOP_(hotcall_i_, HOTCALL_RESULT_(size_t, hotcall_trip_rounds(HOTCALL_HERE_, hotcall_n_)), \
                      HOTCALL_FRESH_)
#define HOTCALL_ROUND(member) HOTCALL_GET(hotcall_all_, hotcall_n_, hotcall_i_, .member)
/* A sequence is one round, whose members are plain. */
#define HOTCALL_ONCE(name) HOTCALL_FOR_EACH_ROUND(name)
#define HOTCALL_GIVEN(member) (hotcall_all_->member)
#define HOTCALL_STOP hotcall_trip_stop(HOTCALL_HERE_)

/* Adds a round, from its members in order. */
#define HOTCALL_GATHER(name, ...)                                                                  \
    (__extension__({                                                                               \
        struct name hotcall_round_ = {__VA_ARGS__};                                                \
        HOTCALL_CLEAR_PADDING_(&hotcall_round_);                                                   \
        hotcall_gather(&hotcall_round_, sizeof hotcall_round_);                                    \
    }))
/* For a loop that may end long before its header says. Its later rounds make their own calls. */
#define HOTCALL_HAS_ENOUGH (hotcall_n_gathered() >= (size_t)16 * HOTCALL_BATCH)
/* Each runs the graph over the rounds that were gathered, for the loop that follows it. The first
 * is for graphs that only ask, and does nothing for as long as the caches have the answers. */
#define HOTCALL_ASK_AHEAD(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_ASKING)
#define HOTCALL_MAKE_AHEAD(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_MAKING)
/* As the first, but it asks again for the rounds to come if their answers go stale. The loop
 * must be sure to ask just what was gathered, or else destroy nothing that it asks about. */
#define HOTCALL_KEEP_ASKING(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_REASKING)
/* As the first, but it asks at once: the loop may free the buffers of the rounds that it passes. */
#define HOTCALL_ASK_NOW(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_ASKING_NOW)
#define HOTCALL_AHEAD_(gate, eid, name, span)                                                      \
    for (uint64_t hotcall_##name __attribute__((cleanup(hotcall_ahead_end), unused)) =             \
             hotcall_ahead_begin(&(gate), eid, name##_graph, span), hotcall_once_##name = 1;       \
         hotcall_once_##name; hotcall_once_##name = 0)
/* Likewise for a sequence, which ends with its last call. */
#define HOTCALL_RUN_AHEAD(gate, eid, name)                                                         \
    hotcall_ahead_begin(&(gate), eid, name##_graph, HOTCALL_SEQUENCE)
// clang-format on

#endif

/* The macros that `callfold patch` writes into a program: the rules for its ECalls, and the graphs
 * that run ahead of its loops. The gate passes both to the engine. docs/patch.md has examples.
 *
 * In these macros, `function` is the name of an ECall, and its parameters go by their names in the
 * EDL. Its result is called `retval`. A name that ends in an underscore is private. */
#ifndef CALLFOLD_HOTCALL_GATE_H
#define CALLFOLD_HOTCALL_GATE_H

#include "hotcall_engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Describes one patched EDL to the engine. The generated NAME_gate_u.h defines it as NAME_gate. */
struct hotcall_gate {
    uint64_t interface; /* a digest of the EDL */
    /* Adds the layout of each ECall, and then the rules of the HOTCALL_RULES block. */
    void (*describe)(struct hotcall_rules *rules, const void *unused);
    /* Calls the uRTS's sgx_ecall, bypassing the gate. */
    sgx_status_t (*ecall)(sgx_enclave_id_t eid, int id, const void *table, void *ms);
    unsigned n_ecalls;
    int runtime_ecall; /* the id of hotcall_enter */
};

#pragma GCC visibility push(default)
/* Makes the deferred calls now, in every enclave that has this gate's EDL. */
void hotcall_gate_flush(const struct hotcall_gate *gate);
/* Returns the runtime through which the engine makes this enclave's hot calls, or NULL if there is
 * none. Pass it to hotcall_count(). */
struct hotcall *hotcall_gate_workers(sgx_enclave_id_t eid);
/* Stops the engine from running this gate's rules and graphs, whose code is about to be unloaded. A
 * destructor in NAME_gate_u.h calls it. */
void hotcall_gate_unload(const struct hotcall_gate *gate);
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

static inline void hotcall_rule_(struct hotcall_rules *rules, enum hotcall_rule_kind kind,
                                 uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                                 uint64_t f)
{
    struct hotcall_rule rule = {(uint64_t)kind, {a, b, c, d, e, f}};
    hotcall_rules_add(rules, rule);
}

/* Returns the gate's digest. In a library that has no rules of its own, `gate` is NULL; the digest
 * 0 matches no enclave, so that library's graphs are skipped. */
static inline uint64_t hotcall_interface_(const struct hotcall_gate *gate)
{
    return gate ? gate->interface : 0;
}

#ifdef __cplusplus
extern "C++" {
template <class Map>
typename Map::mapped_type *hotcall_find_(Map &map, const typename Map::key_type &key)
{
    static typename Map::mapped_type absent;
    typename Map::iterator found = map.find(key);
    if (found != map.end()) {
        return &found->second;
    }
    hotcall_ahead_has_enough(0);
    return &absent;
}
}
#endif

/* The engine compares gathered rounds byte by byte, so their padding is zeroed where the compiler
 * can do that. Elsewhere equal rounds may look different, which only makes a graph ask again. */
#if defined __GNUC__ && __GNUC__ >= 11
#define HOTCALL_CLEAR_PADDING_(object) __builtin_clear_padding(object)
#else
#define HOTCALL_CLEAR_PADDING_(object) (void)0
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): they take names and types
/* Gives the index of a parameter among a call's words. NAME_gate_u.h defines a struct
 * hotcall_words_FUNCTION for each ECall, with one uint64_t for each word. */
#define HOTCALL_WORD_AT_(words, name) ((unsigned)(offsetof(struct words, name) / sizeof(uint64_t)))
#define HOTCALL_RULE_(kind, ...)                                                                   \
    HOTCALL_RULE_PADDED_(HOTCALL_RULE_##kind, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define HOTCALL_RULE_PADDED_(kind, a, b, c, d, e, f, ...)                                          \
    hotcall_rule_(hotcall_rules_, kind, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c),               \
                  (uint64_t)(d), (uint64_t)(e), (uint64_t)(f))
/* NAME_gate_u.h uses this to say where a word lies in the marshalling struct `ms`. */
#define HOTCALL_FIELD_(id, word, ms, member, type)                                                 \
    HOTCALL_RULE_(WORD, id, word, offsetof(struct ms, member),                                     \
                  (HOTCALL_CODE_(type) & HOTCALL_SIGNED) | sizeof(type))
/* Gives a member of the OCall's marshalling struct `ms` as a field, for the rules about OCalls. */
#define HOTCALL_OCALL_FIELD_(ms, member)                                                           \
    ((uint64_t)offsetof(struct ms, member) << 16 | sizeof(((struct ms *)0)->member) |              \
     (HOTCALL_CODE_(__typeof__(((struct ms *)0)->member)) & HOTCALL_SIGNED))

/* ---- Rules, which belong in the block that follows HOTCALL_RULES. ---- */

/* Begins the block of rules for the EDL called `name`. `n_ecalls` is how many ECalls the EDL had
 * when the rules were written. If that number changes, the build fails, since a new ECall may make
 * cached answers stale. */
#define HOTCALL_RULES(name, n_ecalls)                                                              \
    HOTCALL_ASSERT_(HOTCALL_ECALLS_##name == (n_ecalls),                                           \
                    "the EDL has changed: say what its new ECalls make stale, and count them");    \
    static void hotcall_rules_for_##name(                                                          \
        __attribute__((unused)) struct hotcall_rules *hotcall_rules_)
/* Has `callfold run` count the rules that follow towards the plan's suggestion `id`. */
#define HOTCALL_SUGGESTION(id) HOTCALL_RULE_(SUGGESTION, id)

/* Declares that the user_check parameter `pointer` only serves as a name: `function` neither reads
 * nor writes the memory behind it. */
#define HOTCALL_NAME(function, pointer)                                                            \
    HOTCALL_RULE_(POINTER, hotcall_id_##function,                                                  \
                  HOTCALL_WORD_AT_(hotcall_words_##function, pointer), HOTCALL_IDENTITY)
/* Declares that the user_check parameter `pointer` is a zero-terminated string that `function`
 * reads. Each character has `unit` bytes. */
#define HOTCALL_STRING(function, pointer, unit)                                                    \
    HOTCALL_RULE_(POINTER, hotcall_id_##function,                                                  \
                  HOTCALL_WORD_AT_(hotcall_words_##function, pointer),                             \
                  HOTCALL_READ | HOTCALL_TEXT, unit)
/* Declares that the user_check parameter `pointer` points to a fixed number of `bytes`. `role` says
 * what `function` does with them: HOTCALL_READ, HOTCALL_WRITTEN or HOTCALL_BOTH. */
#define HOTCALL_OBJECT(function, pointer, role, bytes)                                             \
    HOTCALL_RULE_(POINTER, hotcall_id_##function,                                                  \
                  HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, bytes)
/* Declares that the user_check parameter `pointer` points to `unit` bytes times the value of the
 * parameter `count`. `role` is HOTCALL_READ, HOTCALL_WRITTEN or HOTCALL_BOTH. */
#define HOTCALL_ARRAY(function, pointer, role, unit, count)                                        \
    HOTCALL_RULE_(POINTER, hotcall_id_##function,                                                  \
                  HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, unit,                 \
                  HOTCALL_WORD_AT_(hotcall_words_##function, count))
/* Declares that the user_check parameter `pointer` points to `unit` bytes times the values of the
 * two parameters `size` and `count`. `role` is HOTCALL_READ, HOTCALL_WRITTEN or HOTCALL_BOTH. */
#define HOTCALL_BUFFER(function, pointer, role, unit, size, count)                                 \
    HOTCALL_RULE_(POINTER, hotcall_id_##function,                                                  \
                  HOTCALL_WORD_AT_(hotcall_words_##function, pointer), role, unit,                 \
                  HOTCALL_WORD_AT_(hotcall_words_##function, size),                                \
                  HOTCALL_WORD_AT_(hotcall_words_##function, count))

/* Lets up to `capacity` deferred calls wait in the queue. They are made at the latest when the
 * oldest has waited for `deadline_us` microseconds; 0 sets no deadline. */
#define HOTCALL_QUEUE(capacity, deadline_us) HOTCALL_RULE_(QUEUE, capacity, deadline_us)
/* Defers calls of `function`: a call that is sure to succeed is queued until the next transition,
 * and the program gets `result` at once. If the real result turns out to differ, the engine reports
 * a failure. */
#define HOTCALL_DEFER(function, result) HOTCALL_RULE_(DEFER, hotcall_id_##function, result, true)
/* Defers calls of `function` as HOTCALL_DEFER does, but accepts any real result. */
#define HOTCALL_DEFER_IGNORING(function, result)                                                   \
    HOTCALL_RULE_(DEFER, hotcall_id_##function, result, false)
/* Declares that `function` waits for nothing outside the enclave. So other calls may be deferred
 * while it is running. */
#define HOTCALL_BESIDE(function) HOTCALL_RULE_(BESIDE, hotcall_id_##function)
/* Declares that the bridge of `function` may run out of enclave heap for its buffers. A call is
 * then deferred only if a call with buffers at least as large has succeeded, and no
 * HOTCALL_KEEPS_MEMORY function has been called since. */
#define HOTCALL_NEEDS_MEMORY(function) HOTCALL_RULE_(NEEDS_MEMORY, hotcall_id_##function)
/* Declares that `function` may leave less of the enclave's heap free than it found. See
 * HOTCALL_NEEDS_MEMORY. */
#define HOTCALL_KEEPS_MEMORY(function) HOTCALL_RULE_(KEEPS_MEMORY, hotcall_id_##function)

/* Memoizes `function`: a cache of `entries` answers serves repeated calls. `policy` is HOTCALL_LRU
 * or HOTCALL_FIFO. Every ECall that can change an answer needs a HOTCALL_STALE rule. */
#define HOTCALL_MEMOIZE(function, entries, policy)                                                 \
    HOTCALL_RULE_(CACHE, hotcall_id_##function, entries, policy, true)
/* Gives the getter `function` a cache for graphs to fill with HOTCALL_ASK. The cache works like
 * that of HOTCALL_MEMOIZE, except in how `callfold run` credits its hits to suggestions. */
#define HOTCALL_CACHE(function, entries, policy)                                                   \
    HOTCALL_RULE_(CACHE, hotcall_id_##function, entries, policy, false)
/* Has the cache of `function` store only the answers whose result is `result`. This rule must come
 * after the one that creates the cache. */
#define HOTCALL_CACHE_ONLY(function, result) HOTCALL_RULE_(ONLY, hotcall_id_##function, result)
/* Declares that each call of the ECall `invalidator` drops cached answers of `function`. The last
 * argument is HOTCALL_ALL, or a list of HOTCALL_WHERE conditions that an answer must all meet to be
 * dropped. For example, this rule has set(key, value) drop the answer of get(key) alone:
 *
 *     HOTCALL_STALE(get, set, HOTCALL_WHERE(key, key)); */
#define HOTCALL_STALE(function, invalidator, ...)                                                  \
    do {                                                                                           \
        __attribute__((unused)) typedef struct hotcall_words_##function hotcall_cached_;           \
        __attribute__((unused)) typedef struct hotcall_words_##invalidator hotcall_invalidator_;   \
        HOTCALL_RULE_(STALE, hotcall_id_##function, hotcall_id_##invalidator);                     \
        __VA_ARGS__;                                                                               \
    } while (0)
/* As the last argument of HOTCALL_STALE, drops every cached answer. */
#define HOTCALL_ALL (void)0
/* In a HOTCALL_STALE, selects the answers of the calls whose parameter `cached` had the same value
 * as the invalidator's `parameter`. */
#define HOTCALL_WHERE(cached, parameter)                                                           \
    HOTCALL_RULE_(WHERE, offsetof(hotcall_cached_, cached) / sizeof(uint64_t),                     \
                  offsetof(hotcall_invalidator_, parameter) / sizeof(uint64_t))
/* In a HOTCALL_STALE, limits a HOTCALL_WHERE to the calls of the invalidator whose `parameter` is
 * from `least` to `greatest`. Any other call of the invalidator drops every cached answer. */
#define HOTCALL_WITHIN(parameter, least, greatest)                                                 \
    HOTCALL_RULE_(WITHIN, offsetof(hotcall_invalidator_, parameter) / sizeof(uint64_t), least,     \
                  greatest)
/* Works as HOTCALL_STALE does, for an `invalidator` that names its object only by its parameter
 * `handle`. The second name in each HOTCALL_WHERE is a parameter of `creator`, and stands for the
 * argument with which that handle was created. If the engine does not know the handle's origin, it
 * drops every answer. `creator` needs a HOTCALL_ORIGIN rule. */
#define HOTCALL_STALE_BY_ORIGIN(function, invalidator, handle, creator, ...)                       \
    do {                                                                                           \
        __attribute__((unused)) typedef struct hotcall_words_##function hotcall_cached_;           \
        __attribute__((unused)) typedef struct hotcall_words_##creator hotcall_invalidator_;       \
        HOTCALL_RULE_(STALE, hotcall_id_##function, hotcall_id_##invalidator);                     \
        HOTCALL_RULE_(THROUGH, HOTCALL_WORD_AT_(hotcall_words_##invalidator, handle),              \
                      hotcall_id_##creator);                                                       \
        __VA_ARGS__;                                                                               \
    } while (0)
/* Has the engine remember the origin of each handle that `creator` returns: the arguments of that
 * call. Every other ECall that returns such a handle needs a HOTCALL_SAME_ORIGIN or a
 * HOTCALL_NO_ORIGIN rule. */
#define HOTCALL_ORIGIN(creator) HOTCALL_RULE_(ORIGIN, hotcall_id_##creator, hotcall_id_##creator)
/* Declares that `function` returns a handle of the kind that `creator` makes, with the same origin
 * as the handle in its parameter `parent`. */
#define HOTCALL_SAME_ORIGIN(creator, function, parent)                                             \
    HOTCALL_RULE_(ORIGIN, hotcall_id_##creator, hotcall_id_##function,                             \
                  HOTCALL_WORD_AT_(hotcall_words_##function, parent))
/* Declares that `function` returns a handle of the kind that `creator` makes, of unknown origin. */
#define HOTCALL_NO_ORIGIN(creator, function)                                                       \
    HOTCALL_RULE_(ORIGIN, hotcall_id_##creator, hotcall_id_##function)
/* Declares that `function` destroys the handle of `creator` that is in its parameter `handle`. The
 * engine then forgets that handle's origin. */
#define HOTCALL_ORIGIN_ENDS(creator, function, handle)                                             \
    HOTCALL_RULE_(ORIGIN_ENDS, hotcall_id_##creator, hotcall_id_##function,                        \
                  HOTCALL_WORD_AT_(hotcall_words_##function, handle))
/* Declares that `function` may destroy or create any of the handles of `creator`. The engine then
 * forgets every origin. */
#define HOTCALL_ORIGINS_END(creator, function)                                                     \
    HOTCALL_RULE_(ORIGIN_ENDS, hotcall_id_##creator, hotcall_id_##function)

/* Has the engine keep the latest argument that the program passed to `function` as `parameter`.
 * `slot`, from 0 to 63, is the number by which HOTCALL_LATEST reads it. */
#define HOTCALL_WATCH(function, parameter, slot)                                                   \
    HOTCALL_RULE_(WATCH, hotcall_id_##function,                                                    \
                  HOTCALL_WORD_AT_(hotcall_words_##function, parameter), slot)
/* Makes `function` a trigger: the getters of the graph HOTCALL_AFTER(name) run right after each of
 * its calls, in the same transition. */
#define HOTCALL_PREFETCH(function, name)                                                           \
    HOTCALL_RULE_(PREFETCH, hotcall_id_##function, (uintptr_t)hotcall_after_##name)
/* Declares that the ECall `destroyer` destroys a handle that `function` returns. If a graph creates
 * a handle ahead and the program never makes that call, the engine destroys the handle, unless it
 * is 0 or negative. */
#define HOTCALL_UNDO(function, destroyer)                                                          \
    HOTCALL_RULE_(UNDO, hotcall_id_##function, hotcall_id_##destroyer)
/* Sends calls of the ECall `function` through the worker that polls inside the enclave. */
#define HOTCALL_SWITCHLESS(function) HOTCALL_RULE_(HOT, hotcall_id_##function)
/* Has a worker outside the enclave run the OCall `function`, which must not block, make ECalls, or
 * care which thread runs it. */
#define HOTCALL_SWITCHLESS_OCALL(function) HOTCALL_RULE_(HOT_OCALL, HOTCALL_OCALL_ID_##function)
/* Works as HOTCALL_SWITCHLESS_OCALL does, but only while the process has one thread, so that
 * `function` may block. */
#define HOTCALL_SWITCHLESS_OCALL_ALONE(function)                                                   \
    HOTCALL_RULE_(HOT_OCALL, HOTCALL_OCALL_ID_##function, true)

/* Posts the OCall `function`, from which the enclave needs nothing back: it is queued, and
 * runs when any thread next leaves the enclave, or after 20 ms. */
#define HOTCALL_POST(function) HOTCALL_RULE_(POST, HOTCALL_OCALL_ID_##function, false)
/* Posts `function` as HOTCALL_POST does, but only while the process has one thread. */
#define HOTCALL_POST_ALONE(function) HOTCALL_RULE_(POST, HOTCALL_OCALL_ID_##function, true)
/* Runs the effect-free OCall `function` ahead of the enclave, wherever it came next the last two
 * times. The enclave takes the answer if it passes the same arguments again. */
#define HOTCALL_ANSWER(function) HOTCALL_RULE_(ANSWER, HOTCALL_OCALL_ID_##function, false)
/* Answers `function` as HOTCALL_ANSWER does, but only while the process has one thread. */
#define HOTCALL_ANSWER_ALONE(function) HOTCALL_RULE_(ANSWER, HOTCALL_OCALL_ID_##function, true)
/* Declares that the OCall `function` never reads its [in, out] parameter `buffer`. An answer then
 * fits whatever the enclave has left in that buffer. */
#define HOTCALL_OVERWRITES(function, buffer)                                                       \
    HOTCALL_RULE_(OVERWRITES, HOTCALL_OCALL_ID_##function,                                         \
                  offsetof(struct hotcall_ocall_ms_##function, ms_##buffer))
/* Posts the OCall `function` although it has a result, and tells the enclave the one that it is
 * expected to have. If it has another, the next HOTCALL_CHAIN_END OCall fails in its place.
 * `result` is a HOTCALL_RETURNS or a HOTCALL_RETURNS_ITS, and `condition` is HOTCALL_ALWAYS or a
 * HOTCALL_IF_ITS. For example:
 *
 *     HOTCALL_CHAIN(seek, HOTCALL_RETURNS_ITS(offset), HOTCALL_IF_ITS(whence, SEEK_SET)); */
#define HOTCALL_CHAIN(function, result, condition)                                                 \
    do {                                                                                           \
        struct hotcall_chained_ { struct hotcall_ocall_ms_##function ms; };                        \
        HOTCALL_RULE_(CHAIN, HOTCALL_OCALL_ID_##function, result, condition);                      \
    } while (0)
#define HOTCALL_RETURNS(constant) 0, constant
#define HOTCALL_RETURNS_ITS(parameter) HOTCALL_OCALL_FIELD_(hotcall_chained_, ms.ms_##parameter), 0
#define HOTCALL_ALWAYS 0, 0
#define HOTCALL_IF_ITS(parameter, value)                                                           \
    HOTCALL_OCALL_FIELD_(hotcall_chained_, ms.ms_##parameter), value
/* Lets the OCall `function` report that a chained one has failed: it is then not made, and returns
 * -1 with that one's errno. */
#define HOTCALL_CHAIN_END(function) HOTCALL_RULE_(CHAIN_END, HOTCALL_OCALL_ID_##function)
/* Holds the OCall `function`, which has no result and no output, if a call that a graph makes ahead
 * makes it. It runs when the program comes to that call. */
#define HOTCALL_HOLD(function) HOTCALL_RULE_(HOLD, HOTCALL_OCALL_ID_##function)

/* ---- Graphs, which may also use the macros of hotcall_macros.h. ----
 *
 * The engine builds a graph once and runs it many times, so plain C in it must be constant. */

/* Adds a call of the getter `function`, and returns its result. The answer goes into the getter's
 * cache, where the program's own call finds it. */
#define HOTCALL_ASK(function, ...)                                                                 \
    HOTCALL_LOG_(asked, HOTCALL_ADD_##function(__VA_ARGS__), HOTCALL_FRESH_)
/* Adds a call of `function` that is made ahead of the program, and returns its result. The answer
 * waits for this thread to make the same call. If the thread does not, the program aborts, unless a
 * HOTCALL_UNDO rule lets the engine undo the call. */
#define HOTCALL_MAKE(function, ...)                                                                \
    HOTCALL_LOG_(made, HOTCALL_ADD_##function(__VA_ARGS__), HOTCALL_FRESH_)
/* These work as HOTCALL_ASK and HOTCALL_MAKE do, for strings that differ from round to round. Each
 * string is followed by its size, as HOTCALL_TEXT_SIZE gave it when the round was gathered. */
#define HOTCALL_ASK_SIZED(function, ...)                                                           \
    HOTCALL_LOG_(asked, HOTCALL_SIZED_##function(HOTCALL_FRESH_, __VA_ARGS__), HOTCALL_FRESH_)
#define HOTCALL_MAKE_SIZED(function, ...)                                                          \
    HOTCALL_LOG_(made, HOTCALL_SIZED_##function(HOTCALL_FRESH_, __VA_ARGS__), HOTCALL_FRESH_)
#define HOTCALL_LOG_(how, call, result)                                                            \
    (__extension__({ HOTCALL_TAKE_(result, call); hotcall_step_##how(hotcall_graph_); result; }))
/* Returns a fresh buffer of `size` bytes, to pass as a call's output. `type` is the pointer's type,
 * and `size` is plain. */
#define HOTCALL_OUTPUT(type, size) HOTCALL_RESULT_(type, hotcall_step_output(HOTCALL_HERE_, size))
/* Returns a plain pointer of `type` to a copy of the `size` bytes at `bytes`, to pass as an output
 * buffer that starts with those contents. Use it only outside of loops. The graph is then built for
 * each run. */
#define HOTCALL_COPY(type, bytes, size) ((type)hotcall_step_copy(HOTCALL_HERE_, bytes, size))
/* Returns the argument that HOTCALL_WATCH last kept in `slot`, as it is when the graph runs. */
#define HOTCALL_LATEST(slot) HOTCALL_RESULT_(uint64_t, hotcall_step_latest(HOTCALL_HERE_, slot))
/* Returns the argument that HOTCALL_WATCH last kept in `slot` as a plain number, to size a
 * HOTCALL_OUTPUT. A size too large to cache becomes 0. The graph is built again when the slot
 * changes. */
#define HOTCALL_LATEST_SIZE(slot) hotcall_step_latest_size(HOTCALL_HERE_, slot)

/* Begins the definition of a prefetch's graph, whose block asks the getters. HOTCALL_PREFETCH
 * attaches the graph to its trigger by `name`. */
#define HOTCALL_AFTER(name)                                                                        \
    static void hotcall_after_##name(struct hotcall_graph *hotcall_graph_,                         \
                                     __attribute__((unused)) const hotcall_value *hotcall_words_,  \
                                     __attribute__((unused)) const void *hotcall_context_)
/* In a HOTCALL_AFTER graph, returns the parameter `name` of the trigger `function`, as a `type`.
 * The name `retval` gives the trigger's result. */
#define HOTCALL_ITS(function, type, name)                                                          \
    HOTCALL_RESULT_(type, hotcall_words_[HOTCALL_WORD_AT_(hotcall_words_##function, name)])
/* In a HOTCALL_AFTER graph, runs the body that follows for each `element`, of `type`, that the
 * trigger `function` wrote to its output parameter `list`. The loop takes the first `count`
 * elements, but no more than `most`, and skips those that are 0. */
#define HOTCALL_FOR_EACH_IN(function, type, element, list, count, most)                            \
    HOTCALL_LOOP_(element, HOTCALL_RESULT_(type, hotcall_step_elements(HOTCALL_HERE_,              \
                  HOTCALL_WORD_AT_(hotcall_words_##function, list), sizeof(type),                  \
                  HOTCALL_WORD_(count), most)), HOTCALL_FRESH_)

/* Begins the definition of a bundle's graph, which runs ahead of a loop or a sequence. The program
 * must define `struct name`, whose members are the arguments that are gathered for one round. */
#define HOTCALL_AHEAD_GRAPH(name)                                                                  \
    static void name##_graph(struct hotcall_graph *hotcall_graph_, const void *hotcall_rounds_,    \
                             __attribute__((unused)) size_t hotcall_n_,                            \
                             __attribute__((unused)) const void *hotcall_context_)
/* Begins the definition of a graph as HOTCALL_AHEAD_GRAPH does, but not a static one: other files
 * can run it after HOTCALL_DECLARE_GRAPH. */
#define HOTCALL_SHARED_GRAPH(name)                                                                 \
    __attribute__((weak)) void name##_graph(struct hotcall_graph *hotcall_graph_,                  \
                                            const void *hotcall_rounds_,                           \
                                            __attribute__((unused)) size_t hotcall_n_,             \
                                            __attribute__((unused)) const void *hotcall_context_)
/* Declares a graph that another file defines with HOTCALL_SHARED_GRAPH. */
#define HOTCALL_DECLARE_GRAPH(name) hotcall_ahead name##_graph __asm__(#name "_graph")
/* Declares NAME_gate, for a file that does not include NAME_gate_u.h. If no file of the same
 * program or library defines the gate, the graphs that name it are skipped. */
#define HOTCALL_DECLARE_GATE(gate)                                                                 \
    extern const struct hotcall_gate gate __attribute__((weak, visibility("hidden")))
/* In a bundle's graph, has `callfold run` count the graph towards the plan's suggestion `id`. */
#define HOTCALL_COUNT_AS(id) hotcall_step_suggestion(hotcall_graph_, id)
/* In the bundle's graph `name`, runs the body that follows for each gathered round. */
#define HOTCALL_FOR_EACH_ROUND(name)                                                               \
    for (const struct name *hotcall_all_ = (const struct name *)hotcall_rounds_; hotcall_all_;     \
         hotcall_all_ = NULL)                                                                      \
        HOTCALL_LOOP_(hotcall_i_, HOTCALL_RESULT_(size_t, hotcall_step_rounds(HOTCALL_HERE_)),     \
                      HOTCALL_FRESH_)
/* Returns `member` of the current round's struct, in a HOTCALL_FOR_EACH_ROUND or HOTCALL_ONCE. */
#define HOTCALL_ROUND(member) HOTCALL_GET(hotcall_all_, hotcall_n_, hotcall_i_, .member)
/* In the graph `name` of a sequence, runs the body that follows for the sequence's one round. */
#define HOTCALL_ONCE(name) HOTCALL_FOR_EACH_ROUND(name)
/* In a HOTCALL_ONCE, returns `member` of the gathered struct as a plain value, for where a graph
 * value will not do, such as a string. The graph is then built for each run. */
#define HOTCALL_GIVEN(member) ((hotcall_step_given(hotcall_graph_), hotcall_all_)->member)
/* Leaves the loop over the rounds, and skips the later batches too. It stands where the program's
 * own loop would end early. */
#define HOTCALL_STOP hotcall_step_stop(HOTCALL_HERE_)

/* ---- Statements for the program's own code, just before a loop or a sequence. ---- */

/* Gathers one round for the graph `name`. The other arguments initialize a `struct name`. */
#define HOTCALL_GATHER(name, ...)                                                                  \
    (__extension__({                                                                               \
        struct name hotcall_round_ = {__VA_ARGS__};                                                \
        HOTCALL_CLEAR_PADDING_(&hotcall_round_);                                                   \
        hotcall_ahead_gather(&hotcall_round_, sizeof hotcall_round_);                              \
    }))
/* Returns the size in bytes, with the terminator, of a string of `type`, or 0 if it is NULL. */
#define HOTCALL_TEXT_SIZE(type, text) hotcall_text_size_(text, sizeof *(type)0)
/* In a HOTCALL_GATHER, returns a pointer of `type` to a snapshot of the `size` bytes at `bytes`,
 * for an input buffer that the next round fills again. The snapshot lasts until the loop ends. */
#define HOTCALL_SNAPSHOT(type, bytes, size) ((type)hotcall_ahead_snapshot(bytes, size))
/* In C++ code that gathers, returns the address of `map[key]`, and inserts nothing. If the map
 * lacks the key, it returns the address of an empty element, and neither this round nor a later one
 * is gathered. Those rounds make their own calls, so the program inserts the key when it did. */
#define HOTCALL_FIND(...) hotcall_find_(__VA_ARGS__)
/* Declares `saved`, and copies the bytes of `variable` into it, even if they are not set yet. */
#define HOTCALL_SAVE(saved, variable)                                                              \
    unsigned char saved[sizeof(variable)];                                                         \
    hotcall_ahead_save(saved, &(variable), sizeof(variable))
/* Gives `variable` the bytes that HOTCALL_SAVE took, and wipes `saved`. */
#define HOTCALL_RESTORE(saved, variable) hotcall_ahead_restore(saved, &(variable), sizeof(variable))
/* Is true, after a HOTCALL_GATHER, once 16 batches are gathered or no more rounds can be. It cuts
 * the gathering short for a loop that may end long before its header says. No later round is gathered,
 * even by an outer loop. The rounds that were not gathered make their own calls. */
#define HOTCALL_HAS_ENOUGH hotcall_ahead_has_enough((size_t)16 * HOTCALL_BATCH)
/* As the `eid` of the macros below, stands for the enclave that the loop's first ECall goes to. */
enum { HOTCALL_GATED };
/* Goes in front of a loop, and has the graph `name` ask its getters for the gathered rounds. The
 * graph runs at the loop's first call that no cache answers, and so not at all if the caches have
 * every answer. `gate` is NAME_gate, and `eid` is the enclave's id or HOTCALL_GATED. */
#define HOTCALL_ASK_AHEAD(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_ASKING)
/* Goes in front of a loop, and has the graph `name` make the calls of the gathered rounds, in one
 * transition for each batch. The loop's own calls then take the answers in order. `gate` is
 * NAME_gate, and `eid` is the enclave's id or HOTCALL_GATED. */
#define HOTCALL_MAKE_AHEAD(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_MAKING)
/* Works as HOTCALL_ASK_AHEAD does, but if the answers go stale during the loop, the graph asks
 * again for the remaining rounds. Either the loop must be sure to ask exactly what was gathered, or
 * it must destroy nothing that the graph asks about. */
#define HOTCALL_KEEP_ASKING(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_REASKING)
/* Works as HOTCALL_ASK_AHEAD does, but the graph runs at once, before the loop begins. Use it if
 * the loop may free the input buffers of the rounds that it has passed. */
#define HOTCALL_ASK_NOW(gate, eid, name) HOTCALL_AHEAD_(gate, eid, name, HOTCALL_ASKING_NOW)
#define HOTCALL_AHEAD_(gate, eid, name, form)                                                      \
    for (uint64_t hotcall_##name __attribute__((cleanup(hotcall_ahead_end), unused)) =             \
             HOTCALL_BEGIN_(gate, eid, name, form), hotcall_once_##name = 1;                       \
         hotcall_once_##name; hotcall_once_##name = 0)
#define HOTCALL_BEGIN_(gate, eid, name, form)                                                      \
    hotcall_ahead_begin(hotcall_interface_(&(gate)), eid, name##_graph, NULL, form)
/* Is a statement that goes before a sequence of ECalls, and has the graph `name` make them in one
 * transition. The program's own calls then take the answers in order, and the last of them ends the
 * sequence. `gate` is NAME_gate, and `eid` is the enclave's id or HOTCALL_GATED. */
#define HOTCALL_RUN_AHEAD(gate, eid, name) HOTCALL_BEGIN_(gate, eid, name, HOTCALL_SEQUENCE)
/* Works as HOTCALL_MAKE_AHEAD does, but only while the process has one thread and shares its
 * enclave with no other process; otherwise the loop makes its own calls. Use it if the loop's
 * output would let another thread or process see that later calls have already run. */
#define HOTCALL_MAKE_AHEAD_ALONE(gate, eid, name)                                                  \
    HOTCALL_AHEAD_(gate, eid, name, HOTCALL_MAKING | HOTCALL_IF_ALONE)
/* Works as HOTCALL_RUN_AHEAD does, but only while the process has one thread and shares its enclave
 * with no other process; otherwise the sequence makes its own calls. */
#define HOTCALL_RUN_AHEAD_ALONE(gate, eid, name)                                                   \
    HOTCALL_BEGIN_(gate, eid, name, HOTCALL_SEQUENCE | HOTCALL_IF_ALONE)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif

/* The memory through which the engine folds OCalls. All of it lies outside the enclave.
 *
 * An enclave has one `post_queue`, so that posted OCalls keep their order whichever threads made
 * them. Each transition has a `mailbox`, which comes in with its request, and says what that thread
 * may do in place of an exit. */
#ifndef HOTCALL_MAILBOX_H
#define HOTCALL_MAILBOX_H

#include "hotcall_wire.h"

/* These limits must match predict/ocall_folding.py and store/plan/foldable_ocalls.py. */
enum {
    MAX_OCALL_STRUCT = 256, /* the largest marshalling struct of a folded OCall, in bytes */
    MAX_OCALL_BUFFERS = 6,
    POST_QUEUE_WORDS = 1 << 15,
    MAX_POST_WORDS = 1 << 13, /* of one posted OCall, with its head and its buffers */
    MAX_ANSWERS = 8,
    MAX_QUESTION_WORDS = 512, /* of the copies of all OCalls that are answered at one exit */
    ANSWER_WORDS = 4096,
};

/* A member of a marshalling struct is named by a "field": its offset shifted left by this much,
 * plus its type code. The field 0 names no member. */
enum { FIELD_SHIFT = 16 };

/* A pointer whose target the proxy copies. The target has `unit` bytes times the values of the
 * fields `size` and `count`, or is a string of chars if `unit` is 0. */
struct ocall_buffer {
    uint64_t offset, unit, size, count;
};

struct ocall_layout {
    uint64_t struct_size, n_buffers;
    struct ocall_buffer buffers[MAX_OCALL_BUFFERS];
};

/* What a thread may do in place of an exit. */
enum permission {
    MAY_POST = 1,
    MAY_CHAIN = 2,
    MAY_GO_HOT = 4,
    /* These two are given only while the process has no other thread. */
    MAY_POST_ALONE = 8,
    MAY_GO_HOT_ALONE = 16,
};

/* Says how the enclave may spare one OCall its exit. */
struct post_rule {
    uint64_t needs;     /* the permission that posting it takes, or 0 if it is never posted */
    uint64_t hot_needs; /* likewise for sending it to the worker */
    /* A chained OCall is posted only if the field `guard` equals `guard_value`. The enclave's
     * `result` then gets the value of the field `source`, or `constant` if there is none. */
    uint64_t result, source, constant, guard, guard_value;
    uint64_t errno_field;
    struct ocall_layout layout;
};

/* A posted OCall begins with this head. The copy that capture() makes of it follows. */
struct post_head {
    uint64_t n_words, id;
    uint64_t mailbox;
    uint64_t position; /* in a graph, the value at POSITION_VALUE when the OCall was made */
};
enum { POST_HEAD_WORDS = sizeof(struct post_head) / 8, POSITION_VALUE = 1 };

/* The bits of a queue's `lock`. The host changes only the first and the enclave only the second, so
 * a queue that is closed and opened again under a stalled thread stays that thread's. */
enum { QUEUE_OPEN = 1, QUEUE_TAKEN = 2 };

/* A ring of posted OCalls. `tail` and `head` count words and only grow. A post is never split: one
 * that begins near the ring's end runs on into the spare words behind it. */
struct post_queue {
    _Alignas(64) uint64_t lock; /* a thread of the enclave takes it to post, if it is open */
    uint64_t tail;              /* where the posted OCalls end */
    uint64_t head;              /* where those that have run end */
    uint64_t epoch;             /* goes up whenever a thread enters or returns to the enclave */
    _Alignas(64) uint64_t words[POST_QUEUE_WORDS + MAX_POST_WORDS];
};

/* An answer is a run of words: this head, and then `n_checks + n_writes` pieces. It fits an OCall
 * if each of the first pieces equals the OCall's memory, and the others are then written there.
 *
 * A piece begins with the words `pointer` and `size`. It covers the first `size` bytes of the
 * marshalling struct if `pointer` is 0, and otherwise of the buffer whose address lies at the
 * offset `pointer - 1`. A mask and a value follow for each 8 bytes, and only masked bits count. */
struct answer_head {
    uint64_t id, host_errno, n_checks, n_writes;
};

struct mailbox {
    _Alignas(64) uint64_t permissions;
    uint64_t queue, rules, n_rules; /* the addresses of a post_queue, and of post_rules by id */
    uint64_t is_attached;           /* the enclave sets this while it may use the mailbox */
    uint64_t host_errno;
    /* The enclave takes the answers in order, and only while the queue's `tail` and `epoch` are as
     * they were when the host gave them. `next` is where the next one begins. */
    uint64_t n_answers, n_taken, next, tail, epoch;
    uint64_t answers[ANSWER_WORDS];
};

#endif

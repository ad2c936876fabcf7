/* The collector: a process of its own, which moves records from the rings into the trace. */
#ifndef CALLFOLD_COLLECTOR_H
#define CALLFOLD_COLLECTOR_H

#include "session.h"

/* A call whose records are being joined into one row. */
struct row {
    int64_t id, thread, function, parent, stack; /* 0 stands for NULL */
    uint64_t start, end;                         /* `end` is 0 while it is unfinished */
    uint64_t delay;
    uint32_t status;
    int route;
    struct exit_causes causes;
    const struct edl_call *layout;
    const struct edl_field *fields;
    unsigned char arguments[EDL_MAX_MS_BYTES];
    unsigned char *buffers;
    size_t buffers_size, buffers_capacity;
};

/* main.c */
extern struct session *session;
extern int session_fd;
_Noreturn void fail(const char *doing, const char *cause);
void *check_allocated(void *memory); /* returns `memory`, or fails if it is NULL */

/* recorder.c: the collector prints lines to the recorder, and reads structs from it. */
bool recorder_read(void *data, size_t size);
void recorder_forward_queries(void);
bool recorder_listen(int timeout_ms); /* returns false once the recorder has hung up */

/* rings.c: empties every ring, and returns the most bytes that any one of them held. With `last`,
 * it also closes every ring. */
size_t rings_drain(bool last);

/* database.c: the tables are those of store/trace/schema.sql. */
struct limits {
    uint64_t bytes, last_ns; /* 0 for none */
};
void database_open(const char *path, uint64_t origin, struct limits limits);
uint64_t database_origin(void);
void database_commit(void);
uint64_t database_close(void); /* returns how many calls grew too old to keep */
int64_t database_thread(const struct ring *ring);
int64_t database_function(const struct enter_record *record);
int64_t database_stack(int64_t parent, struct stack_frame frame);
void database_enclave(const struct enclave_record *record, int32_t pid);
void database_element(uint64_t hash, uint64_t value);
void database_call(const struct row *row);

/* elements.c: finds the list elements that come back as arguments. */
void elements_remember(const struct buffer_record *record);
void elements_reveal(const struct row *row);

/* map.c: a map from a pair of numbers to a number. map_at() adds a missing key with the value 0,
 * whereas map_find() returns NULL. */
struct map {
    void *root;
    size_t size;
};
int64_t *map_at(struct map *map, uint64_t a, uint64_t b);
int64_t *map_find(const struct map *map, uint64_t a, uint64_t b);
void map_clear(struct map *map);

#endif

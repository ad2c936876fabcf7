/* Memoization: a cache of fixed size outside the enclave, safe across threads. The enclave can
 * attach to one, and then store and invalidate with the same functions as the program. */
#ifndef HOTCALL_CACHE_H
#define HOTCALL_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct hotcall_cache;

enum hotcall_policy { HOTCALL_FIFO, HOTCALL_LRU };

/* In the program only. */

/* Holds `entries` keys of up to `key_bytes`, each with a value of up to `value_bytes`. */
struct hotcall_cache *hotcall_cache_create(size_t entries, size_t key_bytes, size_t value_bytes,
                                           enum hotcall_policy policy);

/* On a hit, copies the value out. On a miss, gives a ticket: make the call, and store its result
 * with that ticket. If an invalidation came in between, the result may be stale and is dropped. */
bool hotcall_cache_find(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket);
void hotcall_cache_store(struct hotcall_cache *cache, uint64_t ticket, const void *key,
                         size_t key_size, const void *value, size_t value_size);

/* What to hand the enclave, as a user_check pointer. It lasts as long as the cache. */
void *hotcall_cache_memory(struct hotcall_cache *cache);

/* On both sides. Call them once the enclave's state has changed. */

/* Stores a value that is known to be the current one, and so voids every ticket. */
void hotcall_cache_update(struct hotcall_cache *cache, const void *key, size_t key_size,
                          const void *value, size_t value_size);
void hotcall_cache_forget(struct hotcall_cache *cache, const void *key, size_t key_size);
/* Forgets each entry whose value begins with these bytes. It looks at every entry. */
void hotcall_cache_forget_value(struct hotcall_cache *cache, const void *value, size_t size);
void hotcall_cache_clear(struct hotcall_cache *cache);
/* The enclave must destroy its attachment before the program destroys the cache. */
void hotcall_cache_destroy(struct hotcall_cache *cache);

/* In the enclave only. */

/* NULL if `memory` is no cache outside the enclave, or the heap is full. */
struct hotcall_cache *hotcall_cache_attach(void *memory);
/* The same, but empties the cache, which only the enclave fills from then on. It keeps a copy on
 * its heap to check against: NULL also if that would take more than `max_bytes`. */
struct hotcall_cache *hotcall_cache_own(void *memory, size_t max_bytes);
/* Whether every entry of an owned cache is, at this moment, one that the enclave stored and has
 * not invalidated. It cannot see a change that was undone, nor what the program did with a hit. */
bool hotcall_cache_is_intact(struct hotcall_cache *cache);

#ifdef __cplusplus
}
#endif

#endif

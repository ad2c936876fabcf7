/* A cache for memoizing ECalls. It has a fixed size, lies outside the enclave, and may be shared by
 * threads. The enclave can attach to a cache, and then update and invalidate entries with the same
 * functions as the program. */
#ifndef CALLFOLD_HOTCALL_CACHE_H
#define CALLFOLD_HOTCALL_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct hotcall_cache;

/* Which entry a full cache evicts: the first that was stored, or the least recently used. */
enum hotcall_policy { HOTCALL_FIFO, HOTCALL_LRU };

/* ---- Only the program may call these functions. ---- */

/* Creates a cache of `entries` entries, each with a key of up to `key_bytes` and a value of up to
 * `value_bytes`. Returns NULL if `entries` is 0, a size is above INT32_MAX, or memory has run
 * out. */
struct hotcall_cache *hotcall_cache_create(size_t entries, size_t key_bytes, size_t value_bytes,
                                           enum hotcall_policy policy);

/* Looks up `key`. If its value has exactly `value_size` bytes, copies that to `value` and returns
 * true. Otherwise returns false and sets `*ticket`: make the call, and then pass its result and the
 * ticket to hotcall_cache_store(). */
bool hotcall_cache_find(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket);
/* Stores `value` under `key`, after hotcall_cache_find() has missed and handed out `ticket`. If the
 * cache has had any invalidation since that miss, the value may be stale, and is not stored. Nor is
 * it stored if it does not fit, or if the enclave owns the cache. */
void hotcall_cache_store(struct hotcall_cache *cache, uint64_t ticket, const void *key,
                         size_t key_size, const void *value, size_t value_size);

/* Returns the address of the cache's memory, which stays valid until the cache is destroyed. Pass
 * it to the enclave as a user_check pointer, for hotcall_cache_attach() or hotcall_cache_own(). */
void *hotcall_cache_memory(struct hotcall_cache *cache);

/* ---- Both the program and the enclave may call these functions. ----
 *
 * All but hotcall_cache_destroy() are invalidations. Call them after the enclave's state has
 * changed. Each voids every ticket that hotcall_cache_find() has handed out. */

/* Replaces the value of `key` with one that is known to be current (write-through). If the value
 * does not fit, or the program calls this on a cache that the enclave owns, the key is only
 * removed. */
void hotcall_cache_update(struct hotcall_cache *cache, const void *key, size_t key_size,
                          const void *value, size_t value_size);
/* Removes the entry for `key`, if there is one. */
void hotcall_cache_forget(struct hotcall_cache *cache, const void *key, size_t key_size);
/* Removes each entry whose value begins with the `size` bytes at `value`. It scans every entry. */
void hotcall_cache_forget_value(struct hotcall_cache *cache, const void *value, size_t size);
/* Removes every entry. */
void hotcall_cache_clear(struct hotcall_cache *cache);
/* In the program, wipes and frees the cache. In the enclave, frees only the enclave's attachment to
 * it, which must happen before the program destroys the cache. A NULL cache is ignored. */
void hotcall_cache_destroy(struct hotcall_cache *cache);

/* ---- Only the enclave may call these functions. ---- */

/* Attaches the enclave to the program's cache, given the address from hotcall_cache_memory().
 * Returns NULL if `memory` is not a cache outside the enclave, or if the enclave's heap is full. */
struct hotcall_cache *hotcall_cache_attach(void *memory);
/* Attaches as hotcall_cache_attach() does, and empties the cache. From then on only the enclave
 * fills the cache, and it keeps a copy on its heap for hotcall_cache_is_intact(). Returns NULL if
 * attaching fails, or if that copy would take more than `max_bytes` or than the heap has left. */
struct hotcall_cache *hotcall_cache_own(void *memory, size_t max_bytes);
/* Returns whether every entry of the cache is, at this moment, one that the enclave stored and has
 * not invalidated. It is always false for a cache that did not come from hotcall_cache_own(). The
 * check cannot see tampering that was undone, nor what the program did with a hit. */
bool hotcall_cache_is_intact(struct hotcall_cache *cache);

#ifdef __cplusplus
}
#endif

#endif

/* The enclave's side of Open vSwitch's locking rules: one writer at a time, and any number of
 * readers beside it, protected by RCU. The switch follows the same rules outside, but the
 * enclave cannot rely on that. */
#pragma once

/* The rest of the block is a reader. It never waits, and nothing it can reach is freed. */
#define READ_SCOPE                                                                                 \
    const unsigned int read_phase __attribute__((cleanup(sync_read_end), unused)) =                \
        sync_read_begin()

/* The rest of the block is the only writer. Only a writer may call ovsrcu_postpone() or
 * ovsrcu_synchronize(). */
#define WRITE_SCOPE                                                                                \
    const int write_token __attribute__((cleanup(sync_write_end), unused)) = sync_write_begin()

unsigned int sync_read_begin(void);
void sync_read_end(const unsigned int *phase);
int sync_write_begin(void);
void sync_write_end(const int *token);

/* Between these, which nest and are for writers, postponed work stays postponed. */
void sync_hold_reclaim(void);
void sync_release_reclaim(void);

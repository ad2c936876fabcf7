/* The part of a session through which traced processes have their working sets sampled.
 *
 * The recorder takes the samples from outside. A process only says when it begins to use an
 * enclave, and when that enclave is about to go. working_set/sample_requests.py has the same
 * layout. */
#ifndef CALLFOLD_SAMPLING_H
#define CALLFOLD_SAMPLING_H

#include <stdatomic.h>
#include <stdint.h>

enum { SAMPLE_REQUESTS = 1024, SAMPLING_PAGE = 4096, FLUSH_PAGES = 256 };

enum sample_event { SAMPLE_FIRST_CALL, SAMPLE_DESTROY, SAMPLE_PROCESS_EXIT };

struct sample_request {
    _Atomic uint64_t asked;    /* The process writes its ticket here, after all the rest. */
    _Atomic uint64_t answered; /* The recorder copies the ticket here when it is done. */
    uint64_t event, pid, enclave, eid;
    uint64_t flush_pages; /* the address of `sampling.flush_pages` in the process */
};

struct sampling {
    _Atomic uint64_t is_on;
    _Atomic uint64_t n_requests; /* Tickets count from 1, and choose their slots in rotation. */
    struct sample_request requests[SAMPLE_REQUESTS];
    /* The recorder faults these pages in and drops them again, which flushes the process's TLB. */
    _Alignas(SAMPLING_PAGE) unsigned char flush_pages[FLUSH_PAGES][SAMPLING_PAGE];
};

#endif

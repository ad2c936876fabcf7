/* What the switch and the enclave agree on, besides requests.edl. */
#ifndef REQUESTS_TYPES_H
#define REQUESTS_TYPES_H

#include "flowtable_types.h"

/* In place of a priority: every rule that the match covers, but for the hidden ones. */
enum { FT_LOOSE = -1 };

/* The enclave's memory is spent, and nothing has changed. */
enum { FT_NO_ROOM = -4 };

enum ft_add_option { FT_CHECK_OVERLAP = 1, FT_MAY_EVICT = 2, FT_RANKED = 4 };

enum ft_outcome { FT_ADDED, FT_REPLACED, FT_EVICTED, FT_OVERLAPS, FT_TABLE_FULL };

#endif

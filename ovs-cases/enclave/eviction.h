/* Eviction groups. Everything here is for writers. */
#pragma once

#include "objects.h"

void eviction_init(struct eviction *eviction);
void eviction_destroy(struct eviction *eviction);

/* Takes `rule` out of its group, if it is in one. */
void eviction_leave(struct rule *rule);

#ifndef FLOWS_H
#define FLOWS_H

#include <stdint.h>

enum { MAX_FLOWS = 256 };

/* 0 is no flow. A flow without a cookie is the switch's own, and hidden from its users. */
typedef uint64_t flow_t;

#endif

#ifndef SHELVES_H
#define SHELVES_H

#include <stdint.h>

enum { SHELVES = 8 };

typedef uint64_t item_t;

#endif

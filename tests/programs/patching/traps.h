#ifndef TRAPS_H
#define TRAPS_H

#include <stdint.h>

struct trap {
    const char *name;
    int64_t (*run)(int n);
};

extern const struct trap traps[]; /* ends with a null name */

#endif

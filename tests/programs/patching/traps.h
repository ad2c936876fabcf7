#ifndef TRAPS_H
#define TRAPS_H

#include <stdint.h>

struct trap {
    const char *name;
    int64_t (*run)(int n);
};

// clang-format off
#define TRAP(function) {#function, function}
// clang-format on

extern const struct trap traps[], copies[]; /* each ends with a null name */

#endif

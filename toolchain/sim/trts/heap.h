#ifndef CALLFOLD_SIM_HEAP_H
#define CALLFOLD_SIM_HEAP_H

#include <stddef.h>

void sim_heap_init(char *memory, size_t size);

#endif

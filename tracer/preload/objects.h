/* The program and the libraries that it has loaded. */
#ifndef CALLFOLD_OBJECTS_H
#define CALLFOLD_OBJECTS_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct object {
    const char *name; /* empty for the program */
    uintptr_t bias;   /* the run-time address minus the link-time address */
    const void *start;
    const uint8_t *eh_frame_header; /* NULL if the object has no .eh_frame_hdr */
};

/* Finds the object that holds an address. Returns false if none does, as for generated code. */
bool object_at(uintptr_t address, struct object *object);
bool object_has_go_code(const struct object *object);

#pragma GCC visibility pop

#endif

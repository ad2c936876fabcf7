#ifndef ABI_TYPES_H
#define ABI_TYPES_H

typedef struct {
    char tag;
    double weight;
    short spare;
} item_t;
typedef int *int_pointer_t;
typedef int triple_t[3];
typedef signed char tiny_t;

#endif

#ifndef TALLY_TYPES_H
#define TALLY_TYPES_H

typedef struct {
    long count;
    long sum;
} tally_t;

#endif

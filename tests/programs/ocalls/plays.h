/* What the enclave can be asked to do, and the types of its OCalls. */
#ifndef PLAYS_H
#define PLAYS_H

enum play {
    SAY,
    WRITE_RECORDS,
    PASS_ERRNO,
    SWAP_ERRNO,
    KEEP_ERRNO,
    TAKE_TURNS,
    ABORT,
    TRAP,
    BREAK,
    FAULT,
    DIVIDE,
    OVERFLOW,
    SAY_FOR_EVER,
    ASK_IF_STOPPABLE,
    FLOOD,
    DUMP_ODD_BUFFERS,
    DUMP_SECRET,
    VISIT,
    LEAVE,
    ASK,
    ASK_AROUND_POST,
    ASK_AROUND_THREAD,
    RESIZE_FOR_OTHER,
    ASK_FOR_MISSING,
    SEEK_AND_PUT,
    SEEK_ALONE,
};

enum { N_LANES = 3, SECRET_BYTE = 0xc7, SECRET_BYTES = 96 };

struct status {
    long size;
    char untouched[5]; /* the host never writes these */
    unsigned char pattern[2];
};

struct wide {
    double half;
    long double third;
    char letter;
};

#endif

/* An enclave has no <sys/stat.h> or <fcntl.h>. These structs have the sizes of Linux's own, which
 * Debian's SQLite was compiled with, so the bytes pass between it and the kernel unchanged. */
#ifndef EXAMPLES_SQLITE_FILES_H
#define EXAMPLES_SQLITE_FILES_H

#include <stdint.h>

/* This stands for a struct stat. */
struct file_status {
    uint64_t words[18];
};

/* This stands for a struct flock, with its padding spelled out. */
struct file_lock {
    int16_t type, whence;
    int32_t padding;
    int64_t start, length;
    int32_t pid, more_padding;
};

#endif

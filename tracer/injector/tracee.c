/* The target's memory and signal masks. */
#include <sys/uio.h>
#include <unistd.h>

#include "injector.h"

bool memory_read(uint64_t address, void *data, size_t size)
{
    return pread(job.memory, data, size, (off_t)address) == (ssize_t)size;
}

bool memory_write(uint64_t address, const void *data, size_t size)
{
    return pwrite(job.memory, data, size, (off_t)address) == (ssize_t)size;
}

/* Returns false once the target has exited or called exec. The open /proc/PID/mem stays with the
 * old address space, and then reads as empty. */
bool same_program(void)
{
    char byte;
    return memory_read(job.dlopen, &byte, 1);
}

/* Reads up to the first page that the thread itself could not read, such as a stack's guard page.
 * Returns the number of bytes. */
size_t read_accessible(pid_t tid, uint64_t address, void *data, size_t size)
{
    struct iovec here = {data, size}, there = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &here, 1, &there, 1, 0);
    return got < 0 ? 0 : (size_t)got;
}

uint64_t signal_mask(pid_t tid)
{
    uint64_t mask = 0;
    ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask);
    return mask;
}

void set_signal_mask(pid_t tid, uint64_t mask)
{
    ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

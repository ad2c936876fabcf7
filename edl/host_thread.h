/* Finds the current thread and its errno in a way that survives Intel's simulation mode. Code that
 * runs on the program's threads needs this, because the simulation tampers with thread-local
 * storage in two ways.
 *
 * First, it points the word at %fs:0 into the enclave, and leaves it so once the enclave has
 * handled an exception. The usual `errno` is found through that word. Second, it does not move the
 * segment itself, so an enclave's __thread variables overwrite those of the first library that has
 * any. So callfold's libraries have no __thread variable, and find their thread through %fs:0x10,
 * as pthread_self() does. */
#ifndef CALLFOLD_EDL_HOST_THREAD_H
#define CALLFOLD_EDL_HOST_THREAD_H

#include <errno.h>
#include <stddef.h>

static inline char *host_thread(void)
{
    char *thread;
    __asm__("mov %%fs:0x10, %0" : "=r"(thread));
    return thread;
}

/* The offset of errno from host_thread(), which is the same on every thread. It is 0 until the
 * constructor has run. The symbol is weak so that the files of one library share one copy. */
__attribute__((weak, visibility("hidden"))) ptrdiff_t host_errno_offset;

__attribute__((constructor)) static void find_host_errno(void)
{
    __atomic_store_n(&host_errno_offset, (char *)&errno - host_thread(), __ATOMIC_RELAXED);
}

static inline int *host_errno_place(void)
{
    ptrdiff_t offset = __atomic_load_n(&host_errno_offset, __ATOMIC_RELAXED);
    return offset ? (int *)(host_thread() + offset) : &errno;
}

#undef errno
#define errno (*host_errno_place())

#endif

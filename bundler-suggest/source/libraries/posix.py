"""The functions that only a host has: those of files, sockets, streams and the process.

A function that is left out, such as fork, kill, longjmp or mmap, leaves its OCall unknown.
"""

from callfold.suggest.source.libraries.library_model import Model

_QUERY = ("query", "varies")
_CLOCK = ("clock", "varies")
_ACTS = ("system", "varies")
_WAITS = (*_ACTS, "sleeps")
_PRINTS = ("system", "stream")
_ON_STREAM = (*_ACTS, "stream")
_WAITS_ON_STREAM = (*_WAITS, "stream")

# The proof of harmlessness relies on each output of a query having its size here.
_QUERIES = {
    "getpid getppid getuid geteuid getgid getegid getpgrp getpgid getsid getpagesize "
    "getdtablesize sysconf fpathconf isatty": Model(reasons=_QUERY),
    "access euidaccess eaccess pathconf": Model("r", reasons=_QUERY),
    "faccessat": Model("- r", reasons=_QUERY),
    "stat stat64 lstat lstat64": Model("r w=144", reasons=_QUERY),
    "fstat fstat64": Model("- w=144", reasons=_QUERY),
    "fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64": Model("- r w=144", reasons=_QUERY),
    "__fxstat __fxstat64": Model("- - w=144", reasons=_QUERY),
    "statfs statfs64": Model("r w=120", reasons=_QUERY),
    "fstatfs fstatfs64": Model("- w=120", reasons=_QUERY),
    "readlink": Model("r w2", reasons=_QUERY),
    "readlinkat": Model("- r w3", reasons=_QUERY),
    "getcwd": Model("w1", returns=0, reasons=_QUERY),
    "gethostname": Model("w", reasons=_QUERY),
    "uname": Model("w=390", reasons=_QUERY),
    "getrlimit getrlimit64": Model("- w=16", reasons=_QUERY),
    "getsockname getpeername": Model("- w rw=4", reasons=_QUERY),
}
_PROCESS = {
    "gettimeofday": Model("w=16 w=8", reasons=_CLOCK),
    "clock_gettime": Model("- w=16", "read_clock", reasons=_CLOCK),
    "getrusage": Model("- w=144", reasons=(*_CLOCK, "thread_bound")),
    "getrandom getentropy": Model("w1", reasons=(*_CLOCK, "sleeps")),
    "gettid sched_getcpu": Model(reasons=("thread_bound", "varies")),
    "sigemptyset sigfillset": Model("z=128"),
    "sigaddset sigdelset": Model("rw=128"),
    "sigprocmask pthread_sigmask": Model("- r=128 w=128", reasons=(*_ACTS, "thread_bound")),
    "getenv secure_getenv": Model("r", "constant", reasons=("environment", "varies")),
    "localtime_r gmtime_r": Model("r=8 w=56", returns=1, reasons=("environment", "varies")),
    "sleep usleep sched_yield": Model(reasons=_WAITS),
    "nanosleep": Model("r=16 w=16", reasons=(*_WAITS, "clock")),
    "exit": Model(reasons=(*_WAITS, "fails", "thread_bound"), state="the exit handlers"),
    "_exit _Exit": Model(reasons=(*_ACTS, "fails")),
}
_FILES = {
    "unlink remove rmdir mkdir mkfifo chmod chown lchown chdir truncate truncate64": Model(
        "r", reasons=_ACTS
    ),
    "unlinkat mkdirat fchmodat fchownat futimens": Model("- r", reasons=_ACTS),
    "rename link symlink utime utimes": Model("r r", reasons=_ACTS),
    "renameat": Model("- r - r", reasons=_ACTS),
    "close dup dup2 dup3 lseek lseek64 fsync fdatasync sync ftruncate ftruncate64 fchmod fchown "
    "fchdir umask fallocate fallocate64 posix_fallocate posix_fallocate64 posix_fadvise "
    "posix_fadvise64": Model(reasons=_ACTS),
    "pipe pipe2": Model("w=8", reasons=_ACTS),
    "mkstemp mkstemp64": Model("rw", reasons=(*_ACTS, "clock")),
    # Opening a FIFO waits for its other end.
    "open open64 creat creat64": Model("r", reasons=_WAITS),
    "openat openat64": Model("- r", reasons=_WAITS),
    "flock lockf lockf64": Model(reasons=_WAITS),
    "write pwrite pwrite64": Model("- r2", reasons=_WAITS),
    "read pread pread64": Model("- w2", reasons=_WAITS),
    "writev pwritev pwritev64": Model("- r", "gather", reasons=_WAITS),
    "readv preadv preadv64": Model("- r", "scatter", reasons=_WAITS),
    "sendfile sendfile64": Model("- - rw=8", reasons=_WAITS),
    "dprintf": Model("- r ...", reasons=_WAITS),
    "fcntl fcntl64": Model(action="control_file", reasons=_WAITS),
    "ioctl": Model(action="control_device", reasons=_WAITS),
}
_SOCKETS = {
    "socket listen shutdown epoll_create epoll_create1 eventfd": Model(reasons=_ACTS),
    "socketpair": Model("- - - w=8", reasons=_ACTS),
    "bind": Model("- r2", reasons=_ACTS),
    "connect send": Model("- r2", reasons=_WAITS),
    "sendto": Model("- r2 - - r5", reasons=_WAITS),
    "recv": Model("- w2", reasons=_WAITS),
    "recvfrom": Model("- w2 - - w rw=4", reasons=_WAITS),
    "accept accept4": Model("- w rw=4", reasons=_WAITS),
    "setsockopt": Model("- - - R", reasons=_ACTS),
    "getsockopt": Model("- - - rw rw=4", reasons=_ACTS),  # Reading SO_ERROR clears it.
    "select": Model("- rw rw rw rw=16", reasons=(*_WAITS, "clock")),  # It stores the time left.
    "poll": Model("rw", reasons=_WAITS),
    "epoll_ctl": Model("- - - r", reasons=_ACTS),
    "epoll_wait": Model("- w", reasons=_WAITS),
    "getaddrinfo": Model("r r r n", reasons=(*_WAITS, "environment")),
    "freeaddrinfo": Model("f"),
    "gai_strerror": Model(action="constant"),
    "inet_addr": Model("r"),
    "inet_pton": Model("- r w"),
    "inet_ntop": Model("- r w3", returns=2),
}
_STREAMS = {
    "putchar": Model(reasons=_PRINTS),
    "puts perror": Model("r", reasons=_PRINTS),
    "printf": Model("r ...", reasons=_PRINTS),
    "vprintf": Model("r", "print_list", reasons=_PRINTS),
    "fputc putc": Model("- s", reasons=_PRINTS),
    "fputs": Model("r s", reasons=_PRINTS),
    "fwrite": Model("r - - s", reasons=_PRINTS),
    "fprintf": Model("s r ...", reasons=_PRINTS),
    "vfprintf": Model("s r", "print_list", reasons=_PRINTS),
    "fflush": Model(action="flush", reasons=_PRINTS),
    "fclose fseek fseeko fseeko64 ftell ftello ftello64 rewind feof ferror clearerr fileno": Model(
        "s", reasons=_ON_STREAM
    ),
    "fopen fopen64": Model("r r", "open_stream", reasons=_WAITS),
    "fdopen": Model("- r", "open_stream", reasons=_ACTS),
    "getchar fgetc getc": Model(reasons=_WAITS_ON_STREAM),
    "fread": Model("w", reasons=_WAITS_ON_STREAM),
    "fgets": Model("w1", returns=0, reasons=_WAITS_ON_STREAM),
}

MODELS = _QUERIES | _PROCESS | _FILES | _SOCKETS | _STREAMS

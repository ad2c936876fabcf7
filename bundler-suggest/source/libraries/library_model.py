"""The form in which the table describes a library's function."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    """What a function does, as far as the analysis needs to know.

    `arguments` has a word for each argument, and later ones count as "-":

    | word | the function                                                          |
    |------|-----------------------------------------------------------------------|
    | -    | does not follow it                                                    |
    | r, w | reads or writes bytes through it; "rw" does both                      |
    | R    | reads through it, and through the pointers that it finds there        |
    | z    | fills the memory with one byte                                        |
    | e    | stores through it a pointer into the first argument, as strtol does   |
    | n    | stores through it a pointer to a new block, such as a context         |
    | f    | frees it                                                              |
    | c    | calls it, with pointers to memory of the library's own                |
    | s    | uses it as a FILE, which may wait unless it is stdout or stderr       |
    | o    | prints to it, which is known only of std::cout, cerr and clog         |
    | ...  | prints this argument and all later ones by a format                   |

    A suffix gives the size: "r2" reads as many bytes as argument 2 says, counting from 0, and
    "w=32" writes 32. Without one, the function may go on to the end of the array or the object.
    """

    arguments: str = ""
    action: str = ""  # what it does besides; pointers/ has a method for each
    returns: int | None = None  # the argument into which its result points
    # Any of "locks", "spins", "sleeps", "thread_bound", "varies", "allocates" and "fails".
    # For a host there are also "system" (it acts on the world outside the program), "query" (it
    # only asks the kernel), "stream" (it uses one), "environment" (it reads it) and "clock" (it
    # reads one, or random numbers).
    reasons: tuple[str, ...] = ()
    state: str = ""  # the name of the library's own state that it reads and writes
    ocalls: str = ""  # it may make each of the EDL's OCalls whose name begins with this
    throws: bool = False

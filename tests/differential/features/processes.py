"""fork, exec, and the ways to end.

Whether a child loses the enclave or shares it depends on the backend. Either way the parent waits
for the child, so only one of them prints at a time.
"""

from differential.generator.block import Block
from differential.generator.text import function
from differential.registry import context, ending

_WAIT = """
    static int wait_for(pid_t child)
    {
        int status = 0;
        require(child > 0 && waitpid(child, &status, 0) == child);
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
"""


@context(0.12)
def in_forked_child(block, part):
    """With another salt, the child writes what the parent has not. If it ends early with threads
    at work, the schedule decides what it leaves in a shared enclave, so the parent stops."""
    block.part.host(_WAIT)
    block.add(
        """
        sum = mix(sum, $run);
        fflush(NULL);
        pid_t helper = $fork();
        if (helper == 0) {
            input_salt++;
            show("child", $run);
            fflush(NULL);
            $leave(0);
        }
        int helper_status = wait_for(helper);
        show("child's status", helper_status);
        fflush(stdout);
        if (helper_status && $has_threads) _exit(8);
        sum = mix(sum, $run);
        """,
        run=part.run,
        has_threads=int(part.threads > 1),
        leave=block.random.choice(["exit", "_exit"]),
        fork="fork" if part.threads > 1 else block.random.choice(["fork", "_Fork"]),
    )


@context(0.05)
def child_goes_on(block, part):
    """As a daemon does, after it has created its enclave."""
    block.part.host(_WAIT)
    block.add(
        """
        sum = mix(sum, $run);
        fflush(NULL);
        pid_t successor = fork();
        if (successor != 0) _exit(wait_for(successor));
        sum = mix(sum, $run);
        """,
        run=part.run,
    )


@ending(0.08)
def enclave_is_never_destroyed(block):
    block.call(block.part.enclave.common["setter"])


@ending(0.05)
def ends_by_underscore_exit(block):
    block.call(block.part.enclave.common["setter"])
    block.add("fflush(stdout);\n_exit(sum & 6);")


@ending(0.05)
def ends_by_exec(block):
    block.call(block.part.enclave.common["setter"])
    block.add('fflush(stdout);\nexecl("/bin/sh", "sh", "-c", "echo replaced", (char *)NULL);')


@ending(0.06)
def ecalls_at_exit(block):
    """The handler is older than the runtime, so it runs after any that the runtime registers."""
    handler = Block(block.part)
    handler.may_print = False  # a failed check would call `exit` a second time
    for role in ("getter", "setter", "getter"):
        handler.call(block.part.enclave.common[role])
    body = ["uint64_t sum = 0;", *handler.lines, 'show("at exit", sum);']
    block.part.host_code.append(function("static void last_words(void)", body))
    block.program.start.append("atexit(last_words);")
    block.call(block.part.enclave.common["setter"])

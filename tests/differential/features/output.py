"""Output between the calls, which shows how far the program got and what it knew by then."""

from differential.registry import interlude


@interlude(0.25)
def buffered_output(block):
    block.add('show("so far", sum);')


@interlude(0.15)
def flushed_output(block):
    block.add('show("done", sum);\nfflush(stdout);')


@interlude(0.15)
def file_output(block):
    block.part.before.add('journal = fopen("journal", "a");\nrequire(journal != NULL);')
    block.part.after.add("fclose(journal);")
    block.program.globals.append("FILE *journal;")
    block.add('fprintf(journal, "%llx\\n", (unsigned long long)sum);')
    if block.random.random() < 0.5:
        block.add("fflush(journal);")


@interlude(0.1)
def errno_across_calls(block):
    """Only a common ECall will do: on the simulator, the enclave's own errno is the host's."""
    block.add("errno = EDOM;")
    block.call(block.random.choice(list(block.part.enclave.common.values())))
    block.add("sum = mix(sum, errno);")

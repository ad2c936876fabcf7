"""What holds on the traced input, and on no other."""

from dataclasses import replace

from differential.features.output import flushed_output
from differential.generator.parameters import integer
from differential.registry import ecall_twist, interlude


@ecall_twist(0.12)
def rare_abort(part, ecall):
    one_in = part.random.choice([3, 7, 19])
    condition = part.rarely(ecall, "aborts", one_in=one_in, ends_program=True)
    ecall.checks.append(f"if ({condition}) abort();")
    ecall.hints.clear()
    if part.first_time("output before an abort"):
        part.interludes.append(flushed_output)
        # Where an abort ends only the enclave, the schedule decides how far the other threads got.
        # So the program must end before it prints their sums.
        part.enclave.add_written("void ping(void)", "")
        part.called.add("ping")
        part.after.lines.insert(0, "check(ping(eid));")


@ecall_twist(0.1)
def rare_error_result(part, ecall):
    """A setter's result is then constant only in the trace."""
    ecall.checks.append(f"if ({part.rarely(ecall, 'fails')}) {ecall.give_up}")
    ecall.hints.pop("returns", None)


@ecall_twist(0.07)
def rare_write(part, ecall):
    """A getter then has no effects only in the trace."""
    state = part.states[0]
    place = part.random.choice(state.places).replace("key", "(uint8_t)value")
    ecall.checks.append(f"if ({part.rarely(ecall, 'writes')}) {place} += value;")
    ecall.hints.clear()


@ecall_twist(0.08)
def constant_in_trace(part, ecall):
    """Several calls then get one constant, which on other inputs is another for each."""
    argument = f"{part.program.switch('other_table')} * {part.random.randint(1, 9)}"
    ecall.parameters.append(integer("table", "uint32_t", argument))


@ecall_twist(0.08)
def equal_in_trace(part, ecall):
    """A key then equals an earlier call's key or result only in the trace."""
    argument = f"$value + {part.program.switch('shifted')} * {part.random.randint(1, 3)}"
    ecall.parameters = [
        replace(each, argument=argument) if each.name == "key" else each
        for each in ecall.parameters
    ]


@interlude(0.1)
def untraced_writer(block):
    switch = block.program.switch("other_writer")
    with block.branch(f"{switch} && {block.index} % 4 == 1") as rare:
        rare.call(block.part.ecall(block.random.choice(["setter", "updater"])))


@interlude(0.15)
def early_exit(block):
    ways_out = ["return sum;", "exit(6);"]
    if block.in_loop:
        ways_out += ["break;", "continue;"]
    way_out = block.random.choice(ways_out)
    switch = block.program.switch("leaves", ends_program=way_out == "exit(6);")
    with block.branch(f"{switch} && {block.index} > 6 && ({block.condition()})") as rare:
        rare.add(way_out)

"""Allocations that fail.

Each either fits with hundreds of KiB to spare, or lacks as much. So a runtime that takes a little
of the heap for itself changes no outcome.
"""

from differential.generator.text import code
from differential.registry import ecall_twist, interlude

_HEAP_MIB = 2
# The simulator reuses a freed block only for one of its size, so the scratch block has it too.
_MOST_OF_THE_HEAP = "1400 << 10"
_TOO_BIG_FOR_THE_REST = "768 << 10"


def _ballast(part):
    """The ECall `set_ballast(on)`, which takes most of the heap or gives it back."""
    part.program.heap_mib = _HEAP_MIB
    name = part.program.fresh("ballast")
    part.enclave.declarations.append(f"static void *{name};")
    body = "free($name);\n$name = on ? malloc($size) : NULL;\nreturn $name != NULL;"
    ecall = part.enclave.add_written(
        "int set_$name(int on)", body, name=name, size=_MOST_OF_THE_HEAP
    )
    part.after.call(ecall, on="0")
    return ecall


@ecall_twist(0.08)
def failing_malloc(part, ecall):
    if part.first_time("the ballast"):
        set_ballast = _ballast(part)
        part.before.call(set_ballast, on=part.program.switch("heap_is_full"))

        def make_room(block):
            with block.branch(f"{block.index} / 2 == 5") as once:
                once.call(set_ballast, on="0")

        part.interludes.append(make_room)
    check = """
        uint8_t *scratch = malloc($size);
        if (!scratch) $give_up
        fill(scratch, 64 + value % 64, value);
        value = digest(scratch, 64 + value % 64);
        free(scratch);
    """
    ecall.checks.append(code(check, size=_MOST_OF_THE_HEAP, give_up=ecall.give_up))
    ecall.hints.clear()


@interlude(0.08)
def failing_bridge_copy(block):
    """The host sends a buffer again, in pieces, if the bridge has no room for it."""
    part = block.part
    part.before.call(_ballast(part), on="1")
    part.enclave.add_written(
        "void absorb([in, size=size] const uint8_t *bytes, size_t size)",
        "uint8_t key = bytes[0];\n$place += bytes[size - 1] + size + key;",
        place=block.random.choice(part.states[0].places),
    )
    part.called.add("absorb")
    part.host(
        """
        static uint8_t upload[$size];

        static void send_upload(size_t size)
        {
            sgx_status_t status = absorb(eid, upload, size);
            if (status != SGX_ERROR_OUT_OF_MEMORY) {
                check(status);
                return;
            }
            for (size_t sent = 0; sent < size; sent += 32 << 10) {
                check(absorb(eid, upload + sent, 32 << 10));
            }
        }
        """,
        size=_TOO_BIG_FOR_THE_REST,
    )
    block.add(
        "upload[0] = $index;\nsend_upload($switch && $index / 2 == 4 ? sizeof upload : 64);",
        index=block.index,
        switch=block.program.switch("big_upload"),
    )

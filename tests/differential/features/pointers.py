"""Host memory that the enclave reaches without a copy by the bridge."""

from differential.generator.parameters import Parameter
from differential.registry import ecall_twist

_REFILL = "fill(host_line, sizeof host_line, $value);"


@ecall_twist(0.12)
def pointer_in_struct(part, ecall):
    part.program.globals += ["uint8_t host_line[16];", "struct slice host_slice;"]
    if part.first_time("the slice"):
        part.before.add("host_slice.bytes = host_line;\nhost_slice.length = sizeof host_line;")
    edl, member, argument = part.random.choice(
        [
            ("[in] const struct slice *slice", "slice->", "&host_slice"),
            ("struct slice slice", "slice.", "host_slice"),
        ]
    )
    seen = f"digest({member}bytes, {member}length)"
    ecall.parameters.append(Parameter("slice", edl, seen, prepare=_REFILL, argument=argument))
    ecall.hints.clear()


@ecall_twist(0.12)
def pointer_in_integer(part, ecall):
    part.program.globals.append("uint8_t host_line[16];")
    if part.random.random() < 0.6:
        use = {"seen": "digest((const uint8_t *)address, 16)", "prepare": _REFILL}
    else:
        use = {"store": "fill((uint8_t *)address, 16, value);", "outcome": "digest(host_line, 16)"}
    argument = "(uint64_t)host_line"
    ecall.parameters.append(Parameter("address", "uint64_t address", argument=argument, **use))
    ecall.hints.clear()


@ecall_twist(0.06)
def kept_pointer(part, ecall):
    """The enclave reads or writes through a pointer that an earlier call gave it."""
    if part.first_time("the mailbox"):
        part.program.globals.append("uint64_t host_mailbox;")
        part.enclave.declarations.append("static uint64_t *mailbox;")
        keep = part.enclave.add_written(
            "void keep_mailbox([user_check] uint64_t *given)", "mailbox = given;"
        )
        part.before.call(keep, given="&host_mailbox")
    if part.random.random() < 0.5:
        use = {"seen": "*mailbox", "prepare": "host_mailbox = $value;"}
    else:
        use = {"store": "*mailbox += value;", "outcome": "host_mailbox"}
    ecall.parameters.append(Parameter("mailbox", "", **use))
    ecall.hints.clear()


@ecall_twist(0.08)
def user_check_buffer(part, ecall):
    role = part.random.choice(["in", "out", "inout"])
    ecall.parameters.append(
        Parameter(
            "outside",
            "[user_check] uint8_t *outside",
            seen="" if role == "out" else "digest(outside, 8)",
            prepare="uint8_t $local[8];\nfill($local, sizeof $local, $value);",
            argument="$local",
            outcome="digest($local, sizeof $local)",
            role=f'{{ role = "{role}", size = 8 }}',
        )
    )
    if role != "in":
        # Before any early return, since the role "out" says that all of it is written.
        ecall.checks.insert(0, "fill(outside, 8, value);")
    ecall.hints.pop("idempotent", None)

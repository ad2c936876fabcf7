"""OCalls, and the ECalls that are made inside them."""

from differential.generator.block import Block
from differential.generator.text import code
from differential.registry import context, ecall_twist


@ecall_twist(0.12)
def rare_ocall(part, ecall):
    """The call depends on nothing more than before, so what its hints say of the state holds."""
    part.ocall("void warn(uint64_t about)", 'show("warning", about);')
    ecall.checks.append(f"if ({part.rarely(ecall, 'warns')}) warn(value);")
    ecall.hints.pop("idempotent", None)
    part.program.has_hints |= part.random.random() < 0.5


@ecall_twist(0.06)
def ocall_with_result(part, ecall):
    """The answer changes with every call, and depends on the thread that makes it."""
    part.ocall("uint32_t next_ticket(void)", "static __thread uint32_t last;\nreturn ++last / 4;")
    ecall.checks.append("uint32_t ticket = 0;\nnext_ticket(&ticket);\nvalue = mix(value, ticket);")
    ecall.hints.clear()


@ecall_twist(0.05)
def ocall_with_errno(part, ecall):
    body = 'return which ? close(-1) : unlink("no-such-file");'
    part.ocall("int try_system_call(int which)", body, "propagate_errno")
    check = """
        int outcome = 0;
        if (try_system_call(&outcome, value & 1) == SGX_SUCCESS) value = mix(value, errno);
    """
    ecall.checks.append(code(check))
    ecall.hints.clear()


@ecall_twist(0.08)
def nested_writer(part, ecall):
    """An OCall calls back in, and changes what other calls have answered."""
    if part.first_time("the callback"):
        callback = Block(part, index="turn")
        for role in ("setter", "getter"):
            callback.call(part.plain_ecall(role))
        allowed = ", ".join(each.name for each in part.enclave.ecalls[-2:])
        body = "\n".join(["uint64_t sum = turn;", *callback.lines, 'show("callback", sum);'])
        part.ocall("void call_back(uint8_t turn)", body, f"allow({allowed})")
    is_rare = part.random.random() < 0.5
    condition = part.rarely(ecall, "calls_back") if is_rare else "value % 4 == 0"
    ecall.checks.append(f"if ({condition}) call_back(value);")
    ecall.hints.clear()


@context(0.07)
def inside_ocall(block, part):
    names = {ecall.name for ecall in part.enclave.ecalls}
    allowed = ", ".join(sorted(part.called & names))
    part.ocall("void on_visit(void)", f'show("visited", {part.run});', f"allow({allowed})")
    block.add(f"sum = mix(sum, {part.run});")
    block.call(part.enclave.add_written("void visit(void)", "on_visit();"))
    block.add(f"sum = mix(sum, {part.run});")

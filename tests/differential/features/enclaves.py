"""More than one enclave: side by side, or one after another."""

from differential.generator.enclave import Enclave
from differential.registry import context, ecall_twist, interlude


@interlude(0.08)
def second_edl(block):
    program, random = block.program, block.random
    vault = program.second_enclave = Enclave("vault", "vault_eid", program.fresh)
    vault.add_common(random)
    program.start.append('create_enclave(build_folder, "vault/enclave.signed.so", &vault_eid);')
    if random.random() < 0.7:
        program.finish.append("sgx_destroy_enclave(vault_eid);")
    # Seldom, since a plan is for the enclave with the most calls.
    with block.every(3) as seldom:
        seldom.call(vault.common["getter"])
    with block.every(10) as seldom:
        seldom.call(vault.common[random.choice(["setter", "updater"])])
    with block.part.after.loop("12") as loop:
        loop.call(vault.common["updater"])
        with loop.branch() as chosen:
            chosen.call(vault.common["getter"])


@interlude(0.1)
def twin_enclave(block):
    """The same questions go to two enclaves of one EDL, whose states differ."""
    program, part = block.program, block.part
    program.globals.append("sgx_enclave_id_t twin_eid;")
    program.start.append('create_enclave(build_folder, "enclave.signed.so", &twin_eid);')
    program.finish.append("sgx_destroy_enclave(twin_eid);")
    getter = part.plain_ecall("getter", only_key=True)
    for enclave_id in block.random.sample(["eid", "twin_eid"], 2):
        block.call(getter, enclave_id=enclave_id, key=f"({block.index} & 1)")
    with block.every(7) as seldom:
        seldom.call(part.plain_ecall("setter"), enclave_id="twin_eid")


@context(0.1)
def after_creating_again(block, part):
    block.add(f"sum = mix(sum, {part.run});")
    with block.nested("{") as lost:
        lost.may_print = False  # the second call fails, and the program goes on
        lost.call(part.enclave.common["getter"], key="1")
        lost.add("check(sgx_destroy_enclave(eid));")
        lost.call(part.enclave.common[block.random.choice(["getter", "setter"])], key="1")
        with lost.loop("12") as refused:  # an ECall that the trace never sees enter
            refused.call(part.plain_ecall("getter", only_key=True), key="1")
    block.add('create_enclave(build_folder, "enclave.signed.so", &eid);')
    block.add(f"sum = mix(sum, {part.run});")


@ecall_twist(0.06)
def edited_after_the_plan(part, ecall):
    """A later version of the enclave counts the calls, and an old plan must not hide them."""
    marker = "/* Nothing is counted. */"
    ecall.checks.append(marker)
    part.program.revision = marker, "static uint64_t calls; value += calls++;"

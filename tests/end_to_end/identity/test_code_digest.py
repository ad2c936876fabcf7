"""The digest of an enclave's own code: what changes it, and what does not."""

from dataclasses import replace

import pytest

from callfold.toolchain import EnclaveSpec, build_enclave
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.operands import UnreadableError, references_in
from callfold.tracer.identity.digests import code_digest, image_digest
from helpers.plain_enclave import build_plain_enclave, signed_again
from helpers.support import PROGRAMS


def digest(enclave):
    return code_digest(Binary(enclave))


@pytest.mark.parametrize(
    ("name", "flag"), [("ledger", "-O0"), ("ledger", "-O2"), ("ledger", "-O3"), ("objects", "-O2")]
)
def test_the_runtime_and_the_folder_do_not_count(edited, tmp_path, name, flag):
    source = PROGRAMS / name
    spec = EnclaveSpec(source / f"{name}.edl", list(source.glob("enclave.c*")), cflags=[flag])
    linked = build_enclave(spec, tmp_path / "linked").enclave
    plain = build_plain_enclave(replace(edited(name=name), cflags=[flag]), tmp_path / "plain")
    assert image_digest(Binary(linked)) != image_digest(Binary(plain))
    assert digest(linked) == digest(plain)


CHANGES = {
    "a constant": ("account & 7];", "account & 3];"),
    "a constant in memory": ("1.25", "1.75"),
    "a helper": ("amount / 50", "amount / 51"),
    "a function behind a pointer": ("return -value", "return ~value"),
    "the order of pointers": ("{doubled, negated}", "{negated, doubled}"),
    "a constant table": ("17, 19}", "17, 23}"),
    "initial data": ("20, 30}", "20, 30, 0, 0, 0, 0, 1}"),
    "a string": ("opened", "opener"),
    "a string after its first zero": ("twice", "twine"),
    "which variable": ("return deposits;", "return bonus;"),
    "a constructor": ("bonus = 4", "bonus = 5"),
    "a direction": ("[in, size=16]", "[in, out, size=16]"),
    "a size": ("size=16", "size=12"),
    "a private call": ("public int audit", "int audit"),
    "an allowed call": ("*text);", "*text) allow(deposit);"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_counts(ledger, edited, tmp_path, change):
    changed = build_enclave(edited(*CHANGES[change]), tmp_path / "out").enclave
    assert digest(changed) != digest(ledger.enclave)


def test_the_type_that_is_caught_counts(programs, edited, tmp_path):
    spec = edited("catch (const std::invalid_argument", "catch (const std::logic_error", "objects")
    assert digest(build_enclave(spec, tmp_path).enclave) != digest(programs("objects").enclave)


def test_a_table_that_is_reached_from_before_its_start_counts(tmp_path):
    def built(last):
        edl, source = tmp_path / "e.edl", tmp_path / "enclave.c"
        edl.write_text("enclave { trusted { public int pick(long i); }; };")
        source.write_text(
            f"__attribute__((used)) static int table[4] = {{1, 2, 3, {last}}};\n"
            "int pick(long i) {\n"
            '    int *base; __asm__("lea table-4(%%rip), %0" : "=r"(base)); return base[i];\n'
            "}\n"
        )
        return digest(build_plain_enclave(EnclaveSpec(edl, [source]), tmp_path / str(last)))

    assert built(4) != built(5)


def test_a_stripped_copy_has_the_same_image_but_no_code_digest(ledger, tmp_path):
    copy = Binary(signed_again(ledger.enclave, tmp_path, stripped=True))
    assert image_digest(copy) == image_digest(Binary(ledger.enclave))
    with pytest.raises(UnreadableError, match="stripped"):
        code_digest(copy)


def test_an_instruction_that_capstone_lacks_is_still_followed():
    # vpdpbssd 0x100(%rip), %xmm1, %xmm2; call +0x200
    code = bytes.fromhex("c4e2735015 00010000 e8 00020000")
    assert [each.target for each in references_in(code, 0x1000)] == [0x1109, 0x120E]
    with pytest.raises(UnreadableError):
        list(references_in(b"\x06", 0x1000))

"""The HotCall runtime, and the code that applies a plan with it or measures one."""

from pathlib import Path

from callfold.edl.model import ENTRY_ECALL as ENTRY_ECALL

ROOT = Path(__file__).parent
INCLUDE_DIR = ROOT / "include"
ENCLAVE_LDFLAGS = ("-Wl,--wrap=sgx_ocall",)  # lets the runtime intercept OCalls to make them hot


def sources(half: str) -> list[Path]:
    """Returns the C files of the runtime's "trusted" or "untrusted" half."""
    return sorted((ROOT / half).glob("*.c"))

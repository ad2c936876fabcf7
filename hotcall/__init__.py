"""The HotCall runtime, and the replay of a plan on it."""

from pathlib import Path

from callfold.edl.model import ENTRY_ECALL as ENTRY_ECALL

ROOT = Path(__file__).parent
INCLUDE_DIR = ROOT / "include"
ENCLAVE_LDFLAGS = ("-Wl,--wrap=sgx_ocall",)  # for hot OCalls


def sources(half: str) -> list[Path]:
    """The C files of the "trusted" or the "untrusted" half, or of a patched program's "gate"."""
    return sorted((ROOT / half).glob("*.c"))

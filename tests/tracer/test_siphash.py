import ctypes
import os
import subprocess
import sys

import pytest

from helpers.support import ROOT

MESSAGES = [bytes(range(1, 1 + size)) for size in range(1, 26)]


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="needs Python's SipHash-1-3")
def test_the_keyed_hash_is_siphash_1_3(tmp_path):
    """With a seed of 0, Python hashes bytes with the same function and an all-zero key."""
    library = tmp_path / "siphash.so"
    command = ["cc", "-shared", "-fPIC", "-Dstatic=", "-Dinline=", "-x", "c", "-o", library]
    subprocess.run([*command, ROOT / "tracer/siphash.h"], check=True)
    siphash = ctypes.CDLL(library).siphash
    siphash.restype = ctypes.c_int64

    def hashes(key):
        return [siphash(key, message, ctypes.c_size_t(len(message))) for message in MESSAGES]

    script = [sys.executable, "-c", f"print(*map(hash, {MESSAGES}))"]
    expected = subprocess.check_output(script, env=os.environ | {"PYTHONHASHSEED": "0"})
    assert hashes(bytes(16)) == list(map(int, expected.split()))
    assert set(hashes(bytes(16))).isdisjoint(hashes(b"\1" + bytes(15)))

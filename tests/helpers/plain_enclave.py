"""Builds and signs an enclave as its own Makefile would, without the HotCall runtime."""

import os
import shutil
import subprocess
from unittest import mock

from callfold.edl import read_edl
from callfold.toolchain import select_backend, tools


def build_plain_enclave(spec, folder):
    """The generated files, with the program's proxies, are left in `folder` too."""
    backend = select_backend()
    folder.mkdir(parents=True, exist_ok=True)
    search_path = [*spec.include_dirs, spec.edl.parent, *backend.include_dirs]
    backend.generate(read_edl(spec.edl, search_path), search_path, folder)
    flags = [*tools.include_flags([folder, *spec.include_dirs, spec.edl.parent]), *spec.cflags]
    archives = [source for source in spec.sources if source.suffix == ".a"]
    sources = [source for source in spec.sources if source not in archives]
    objects = tools.compile_all(
        [*sources, folder / f"{spec.edl.stem}_t.c"],
        lambda source: [*flags, *backend.enclave_cflags(source)],
        folder / "trusted",
    )
    with mock.patch("callfold.hotcall.ENCLAVE_LDFLAGS", ()):
        backend.link([*objects, *archives], spec, folder, folder / "enclave.signed.so")
    return folder / "enclave.signed.so"


def signed_again(enclave, folder, *, stripped=False):
    """A copy in `folder`. With Intel's SDK it is stripped first, and signed with a new key."""
    folder.mkdir(parents=True, exist_ok=True)
    copy, sdk = folder / enclave.name, os.environ.get("SGX_SDK")
    unsigned = next(enclave.parent.rglob("enclave.so")) if sdk else enclave
    shutil.copy(unsigned, copy)
    if stripped:
        subprocess.run(["strip", copy], check=True)
    if sdk:
        key, config = folder / "key.pem", unsigned.with_name("enclave.config.xml")
        tools.run(["openssl", "genrsa", "-3", "-out", key, "3072"], "making a key", quiet=True)
        files = ["-key", key, "-config", config, "-enclave", copy.rename(folder / "unsigned.so")]
        tools.run([f"{sdk}/bin/x64/sgx_sign", "sign", *files, "-out", copy], "signing", quiet=True)
    return copy

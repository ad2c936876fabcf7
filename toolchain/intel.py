"""Intel's SGX SDK as a backend, in simulation mode or, with SGX_MODE=HW, on hardware."""

import os
from collections.abc import Sequence
from pathlib import Path

from callfold import hotcall
from callfold.edl import Interface
from callfold.errors import CallfoldError
from callfold.toolchain import tools
from callfold.toolchain.backend import Backend, EnclaveSpec

_EXPORTS = (
    "g_global_data_sim",
    "g_global_data",
    "enclave_entry",
    "g_peak_heap_used",
    "g_peak_rsrv_mem_committed",
)


class IntelSdk(Backend):
    def __init__(self, root: Path, mode: str) -> None:
        if mode not in ("SIM", "HW"):
            raise CallfoldError(f"SGX_MODE is '{mode}': it must be SIM or HW")
        self._root = root.absolute()
        self._suffix = "_sim" if mode == "SIM" else ""
        for needed in ("bin/x64/sgx_edger8r", "bin/x64/sgx_sign", "include/sgx_urts.h"):
            if not (root / needed).exists():
                raise CallfoldError(
                    f"SGX_SDK is {root}, which has no {needed}: "
                    "correct it, or unset it to use the embedded simulator"
                )
        libraries = self._root / "lib64"
        self.name = f"Intel SGX SDK, {'simulation' if mode == 'SIM' else 'hardware'} mode"
        self.on_hardware = mode == "HW"
        self.include_dirs = [self._root / "include"]
        self.app_ldflags = [f"-L{libraries}", f"-lsgx_urts{self._suffix}", "-pthread"]
        # Unlike DT_RUNPATH, DT_RPATH also applies to the libraries that the uRTS needs. Hardware
        # mode gets no rpath: the SDK's libsgx_urts.so is only a stub to link against, and the real
        # library is the system's.
        if mode == "SIM":
            self.app_ldflags.append(f"-Wl,--disable-new-dtags,-rpath,{libraries}")

    def generate(self, interface: Interface, search_path: Sequence[Path], folder: Path) -> None:
        command: list[str | Path] = [self._root / "bin/x64/sgx_edger8r"]
        command += ["--search-path", os.pathsep.join(str(path.absolute()) for path in search_path)]
        command += ["--trusted-dir", folder, "--untrusted-dir", folder, interface.path]
        tools.run(command, "sgx_edger8r")

    def enclave_cflags(self, source: Path) -> list[str]:
        include = self._root / "include"
        folders = [include, include / "tlibc"]
        flags = ["-nostdinc", "-fpie", "-fvisibility=hidden", "-fstack-protector"]
        if tools.is_cxx(source):
            folders.append(include / "libcxx")
            flags.append("-nostdinc++")
        return flags + [f"-isystem{folder}" for folder in folders]

    def link(self, objects: Sequence[Path], spec: EnclaveSpec, folder: Path, target: Path) -> None:
        exports, unsigned = folder / "enclave.lds", folder / "enclave.so"
        exports.write_text(f"{{ global: {'; '.join(_EXPORTS)}; local: *; }};\n")
        libraries = ("tstdc", "pthread", "tcxx", "tcrypto", f"tservice{self._suffix}")
        tools.run(
            [
                *tools.compiler([]),
                *objects,
                *hotcall.ENCLAVE_LDFLAGS,
                *("-nostdlib", "-nodefaultlibs", "-nostartfiles", f"-L{self._root}/lib64"),
                *("-Wl,--whole-archive", f"-lsgx_trts{self._suffix}", "-Wl,--no-whole-archive"),
                *("-Wl,--start-group", *(f"-lsgx_{name}" for name in libraries), "-Wl,--end-group"),
                "-Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined",
                "-Wl,-pie,-eenclave_entry,--export-dynamic,--defsym,__ImageBase=0,--gc-sections",
                *("-Xlinker", f"--version-script={exports}"),
                *("-o", unsigned),
            ],
            "linking the enclave",
        )
        self._sign(unsigned, spec, folder, target)

    def _sign(self, unsigned: Path, spec: EnclaveSpec, folder: Path, target: Path) -> None:
        """Signs with a key made for this build, which is good only for a debug enclave."""
        key, config = folder / "debug-key.pem", folder / "enclave.config.xml"
        if not key.exists():
            tools.run(["openssl", "genrsa", "-3", "-out", key, "3072"], "making a key", quiet=True)
        settings = {
            "TCSNum": spec.threads,
            "TCSPolicy": 1,
            "HeapMaxSize": hex(spec.heap_bytes),
            "StackMaxSize": hex(spec.stack_bytes),
        }
        elements = "".join(f"  <{name}>{value}</{name}>\n" for name, value in settings.items())
        config.write_text(f"<EnclaveConfiguration>\n{elements}</EnclaveConfiguration>\n")
        command: list[str | Path] = [self._root / "bin/x64/sgx_sign", "sign", "-key", key]
        command += ["-enclave", unsigned, "-config", config, "-out", target]
        tools.run(command, "signing the enclave", quiet=True)

"""The embedded simulator as a backend. It has the SDK's ABI, and protects nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

from callfold import edl, hotcall
from callfold.edl import Interface
from callfold.paths import native_file
from callfold.toolchain import sim_bridges, tools
from callfold.toolchain.archives import build_archive
from callfold.toolchain.backend import Backend, EnclaveSpec

_SIM = Path(__file__).with_name("sim")


class Simulator(Backend):
    def __init__(self) -> None:
        urts = native_file("callfold.toolchain", "libcallfold_urts.so")
        self.name = "embedded simulator, which protects nothing"
        self.tuning = os.environ.get("CALLFOLD_SIM_CYCLES", "")
        self.include_dirs = [_SIM / "include", Path(edl.__file__).with_name("abi")]
        self.app_ldflags = [str(urts), f"-Wl,-rpath,{urts.parent}", "-pthread"]

    def generate(self, interface: Interface, search_path: Sequence[Path], folder: Path) -> None:
        for name, text in sim_bridges.generate(interface).items():
            (folder / name).write_text(text, encoding="utf-8")

    def enclave_cflags(self, source: Path) -> list[str]:
        return ["-fPIC", "-fvisibility=hidden", *tools.include_flags(self.include_dirs)]

    def link(self, objects: Sequence[Path], spec: EnclaveSpec, folder: Path, target: Path) -> None:
        config = folder / "sim_config.c"
        config.write_text(
            '#include "sim_boundary.h"\nconst struct sim_config sim_config = '
            f"{{{spec.threads}, {spec.heap_bytes}, {spec.stack_bytes}}};\n"
        )
        exports = folder / "enclave.lds"
        exports.write_text("{ global: callfold_sim_image; local: *; };\n")
        # Without -fno-builtin-malloc, gcc turns the heap's own functions into calls to themselves.
        flags = [*self.enclave_cflags(config), "-fno-builtin-malloc"]
        runtime = build_archive(sorted(_SIM.glob("trts/*.c")), flags, folder / "libtrts.a")
        tools.run(
            [
                *tools.compiler(spec.sources),
                "-shared",
                *objects,
                *tools.compile_all([config], self.enclave_cflags, folder / "trts"),
                *hotcall.ENCLAVE_LDFLAGS,
                runtime,
                *_static_cxx_flags(spec.sources),
                "-lm",
                "-Wl,--wrap=abort,--wrap=__assert_fail,--wrap=__asan_handle_no_return",
                "-Wl,-u,callfold_sim_image,--gc-sections,--no-undefined,-z,now,-z,relro",
                *("-Xlinker", f"--version-script={exports}"),
                *("-T", _SIM / "trts/enclave.ld"),
                *("-o", target),
            ],
            "linking the enclave",
        )


def _static_cxx_flags(sources: Sequence[Path]) -> list[str]:
    """Returns the flag that links libstdc++ statically into a C++ enclave, where that is possible.

    With the shared libstdc++, `new` would allocate from the host's heap. A build with a sanitizer
    keeps the shared library: the sanitizer has its own `new`, and throws through that library.
    """
    compiler = tools.compiler(sources)
    if not any(map(tools.is_cxx, sources)) or any(w.startswith("-fsanitize=") for w in compiler):
        return []
    question = [*compiler, "-print-file-name=libstdc++.a"]
    found = Path(tools.run(question, "looking for libstdc++", quiet=True).strip())
    return ["-static-libstdc++"] if found.is_absolute() else []

"""The steps of a build, which are the same on both backends."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold import hotcall
from callfold.edl import Interface, read_edl
from callfold.edl.reading.preprocess import preprocess
from callfold.errors import CallfoldError
from callfold.hotcall.codegen.gate_header import is_patched
from callfold.hotcall.codegen.glue import generate_glue
from callfold.toolchain import tools
from callfold.toolchain.backend import Backend, EnclaveSpec
from callfold.toolchain.intel import IntelSdk
from callfold.toolchain.runtime_library import build_library, copy_gate
from callfold.toolchain.simulator import Simulator

_PAGE = 4096
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


@dataclass(frozen=True)
class BuiltEnclave:
    enclave: Path
    app_cflags: list[str]  # the flags that find the generated, SDK and runtime headers
    app_ldflags: list[str]  # the flags that link the proxies, the runtime and the uRTS


def select_backend() -> Backend:
    """Returns Intel's SDK if `SGX_SDK` is set, or else the embedded simulator."""
    if root := os.environ.get("SGX_SDK"):
        return IntelSdk(Path(root), os.environ.get("SGX_MODE") or "SIM")
    return Simulator()


def build_enclave(spec: EnclaveSpec, out_dir: Path, backend: Backend | None = None) -> BuiltEnclave:
    """Builds `out_dir/enclave.signed.so`, with the HotCall runtime linked in."""
    backend = backend or select_backend()
    _check_sources(spec.sources)
    if spec.heap_bytes % _PAGE or spec.stack_bytes % _PAGE:
        raise CallfoldError(f"the heap and the stack must be multiples of {_PAGE} bytes")
    folder = out_dir.absolute() / "generated"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CallfoldError(f"cannot write to {out_dir}: {error.strerror}") from error

    own_dirs = [*spec.include_dirs, spec.edl.parent, hotcall.INCLUDE_DIR]
    search_path = [*own_dirs, *backend.include_dirs]
    interface = _with_runtime(spec.edl, search_path, folder)
    backend.generate(interface, search_path, folder)
    for name, text in generate_glue(interface, spec.excluded).items():
        (folder / name).write_text(text, encoding="utf-8")

    includes = tools.include_flags([folder, *own_dirs])
    generated = [folder / f"{spec.edl.stem}_t.c", folder / f"{spec.edl.stem}_hotcall_t.c"]
    archives = [source for source in spec.sources if source.suffix == ".a"]

    def trusted_flags(source: Path) -> list[str]:
        flags = [*includes, *spec.cflags]
        if source in generated:
            # edger8r checks even a narrow count for overflow, and -Wextra warns of that check.
            flags.append("-Wno-type-limits")
        return flags + backend.enclave_cflags(source)

    objects = tools.compile_all(
        [*(source for source in spec.sources if source not in archives), *generated],
        trusted_flags,
        folder / "trusted",
        write_commands=True,
    )
    enclave = out_dir.absolute() / "enclave.signed.so"
    archives.append(build_library("trusted", backend, folder))
    backend.link([*objects, *map(Path.absolute, archives)], spec, folder, enclave)

    app_cflags = includes + tools.include_flags(backend.include_dirs)
    defines = [flag for flag in spec.cflags if flag.startswith(("-D", "-U"))]
    # A proxy that tail-calls sgx_ecall leaves no stack frame, and its caller's frame may then
    # vanish too. The tracer needs both.
    flags = ["-fPIC", *app_cflags, *defines, "-fno-optimize-sibling-calls"]
    proxies = folder / f"{spec.edl.stem}_u.c"
    objects = tools.compile_all([proxies], lambda _: flags, folder / "untrusted")
    libraries = [
        tools.archive(objects, folder / "libapp.a"),
        build_library("untrusted", backend, folder),
    ]
    app_ldflags = list(map(str, libraries))
    if is_patched(interface):
        app_ldflags += [str(copy_gate(folder)), "-Xlinker", f"-rpath={folder}:$ORIGIN/generated"]
    return BuiltEnclave(enclave, app_cflags, [*app_ldflags, *backend.app_ldflags])


def build_app(
    sources: Sequence[Path],
    built: BuiltEnclave,
    cflags: Sequence[str] = (),
    ldflags: Sequence[str] = (),
) -> Path:
    """Builds the program `app`, beside its enclave."""
    _check_sources(sources)
    app = built.enclave.with_name("app")
    flags = [*built.app_cflags, *cflags]
    objects = tools.compile_all(
        sources, lambda _: flags, app.parent / "generated/app", write_commands=True
    )
    command = [*tools.compiler(sources), *map(str, objects), *built.app_ldflags, *ldflags]
    tools.run([*command, "-o", app], "linking the program")
    return app


def _check_sources(sources: Sequence[Path]) -> None:
    for source in sources:
        if not source.is_file():
            raise CallfoldError(f"cannot read {source}: no such file")


def _with_runtime(edl: Path, search_path: Sequence[Path], folder: Path) -> Interface:
    """Returns the user's interface plus the runtime's ECall, from a copy of the EDL in `folder`.

    The copy imports the runtime last, so that no call's id changes.
    """
    interface = read_edl(edl, search_path)
    if not any(function.public for function in interface.ecalls):
        raise CallfoldError(f"{edl} has no public ECall, so nothing could enter the enclave")
    before, brace, after = _COMMENT.sub(r"\1 ", preprocess(edl).text).rpartition("}")
    extended = folder / edl.name
    extended.write_text(f'{before}from "hotcall.edl" import *;\n{brace}{after}', encoding="utf-8")
    return read_edl(extended, search_path)

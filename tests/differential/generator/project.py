"""A finished program: its files, how to build them, and what to run it on."""

from dataclasses import dataclass
from pathlib import Path

from differential.generator import inputs
from differential.generator.host_files import host_files

_COPIED = ["shared.h", "prelude.h"]

# `callfold build` gives every enclave the ECall hotcall_enter, and a program can have but one.
_SECOND_PROXIES = '#define hotcall_enter vault_hotcall_enter\n#include "vault_u.c"\n'


@dataclass(frozen=True)
class Project:
    """Paths start in the project's folder, whose `src` is the tree that callfold reads.

    In the commands' words, {out} is a build's folder, and {warnings} holds flags such as -Wall.
    """

    features: list[str]
    files: dict[str, str]
    builds: list[list[str]]  # the arguments of each `callfold build`
    edls: list[str]
    hints: str | None
    patch_options: list[str]  # what a user would tell `callfold patch` about the build
    inputs: dict[str, dict[str, str]]
    secret: int  # of the traced input
    builds_without_sgx: list[str]
    revised_files: dict[str, str]  # as they are after an edit that the plan does not know of

    def build_arguments(self, out, warnings=""):
        return [[word.format(out=out, warnings=warnings) for word in each] for each in self.builds]

    def write(self, folder, files=None):
        for name, text in (files or self.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())


def project_of(program):
    host = host_files(program)
    sources = host | {name: Path(__file__).with_name(name).read_text() for name in _COPIED}
    for enclave in program.enclaves:
        sources |= {f"{enclave.name}.edl": enclave.edl(), f"{enclave.name}.c": enclave.source()}
    if cxx_source := program.enclave.cxx_source():
        sources["store_objects.cpp"] = cxx_source
    files = {f"src/{name}": text.replace("\n", program.line_end) for name, text in sources.items()}
    if program.has_hints:
        files["hints.toml"] = program.enclave.hints()
    patch_options = ["--cflags", " ".join(program.defines)] if program.defines else []
    if program.second_enclave:
        files["vault_proxies.c"] = _SECOND_PROXIES
        patch_options += ["-I", "{out}/vault/generated"]
    revised = {}
    if program.revision:
        revised["src/store.c"] = files["src/store.c"].replace(*program.revision)

    environments = inputs.choose_inputs(program.seed, program.switches.values())
    own = [f"src/{name}" for name in host if name.endswith((".c", ".cpp")) and name != "library.c"]
    return Project(
        features=program.features,
        files=files,
        builds=_builds(program, own),
        edls=[f"src/{enclave.name}.edl" for enclave in program.enclaves],
        hints="hints.toml" if program.has_hints else None,
        patch_options=patch_options,
        inputs=environments,
        secret=int(environments["traced"][inputs.environment_name("secret")]),
        builds_without_sgx=[f"src/{name}" for name in program.builds_without_sgx],
        revised_files=revised,
    )


def _builds(program, sources):
    builds, includes, ldflags = [], [], "-pthread"
    if program.second_enclave:
        builds.append(_build(program, "vault", "{out}/vault"))
        includes = ["-I", "{out}/vault/generated"]
        sources = [*sources, "vault_proxies.c"]
    if library := program.library:
        # With -shared, the "program" that `callfold build` links is a library.
        options = ["--app", "src/library.c", "--ldflags", f"-shared {library.ldflags}", *includes]
        builds.append(_build(program, "store", "{out}/library", options, f"-fPIC {library.cflags}"))
        ldflags += " -rdynamic -ldl" if library.is_opened_late else " -rdynamic '{out}/library/app'"
    options = ["--app", *sources, "--ldflags", ldflags, *includes]
    options += ["--threads", str(program.tcs_count), "--heap-mib", str(program.heap_mib)]
    return [*builds, _build(program, "store", "{out}", options)]


def _build(program, enclave, output, options=(), cflags=""):
    cflags = " ".join([program.optimisation, *program.defines, cflags, "{warnings}"])
    files = ["--edl", f"src/{enclave}.edl", "--enclave", f"src/{enclave}.c"]
    if enclave == "store" and program.enclave.cxx_source():
        files.append("src/store_objects.cpp")
    return [*files, "-o", output, "--cflags", cflags, *options]

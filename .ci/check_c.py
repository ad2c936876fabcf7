"""Checks the C with gcc's warnings, clang-tidy and clang-format.

Arguments limit the check to those paths. The switch's C needs Open vSwitch's headers, so only its
format is checked here, and `callfold.ovs.lint` compiles it.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from callfold.edl import read_edl
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.codegen.glue import generate_glue
from callfold.paths import cache_dir
from callfold.toolchain import sim_bridges
from callfold.toolchain.tools import files_read

FOLDERS = ["edl", "store", "tracer", "hotcall", "toolchain", "examples", "bench", "tests/programs"]
INCLUDES = ["edl", "edl/abi", "tracer", "hotcall/include", "toolchain/sim/include"]
FLAGS = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", *(f"-I{d}" for d in INCLUDES)]
TIDY_VERSION = subprocess.check_output(["clang-tidy", "--version"])


@cache
def generated_headers(folder: Path) -> Path:
    """Generates the headers of the EDL files in `folder`, and returns the folder that has them."""
    target = Path("build/lint") / folder
    target.mkdir(parents=True, exist_ok=True)
    for edl in folder.glob("*.edl"):
        interface = read_edl(edl, [Path(include) for include in INCLUDES])
        has_runtime = any(function.name == ENTRY_ECALL for function in interface.ecalls)
        glue = generate_glue(interface) if has_runtime else {}
        for name, text in (sim_bridges.generate(interface) | glue).items():
            (target / name).write_text(text)
    return target


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout + done.stderr)
    return not done.returncode


def find(folders: list[str], *patterns: str) -> list[Path]:
    """Returns the matching files, limited to the paths on the command line if there are any."""
    chosen = [Path(name) for name in sys.argv[1:]]
    found = [
        path for folder in folders for pattern in patterns for path in Path(folder).rglob(pattern)
    ]
    return sorted(path for path in found if not chosen or any(map(path.is_relative_to, chosen)))


def is_clean(source: Path, flags: list[str]) -> bool:
    """Returns whether `source` passes gcc and clang-tidy.

    clang-tidy takes seconds a file, so a pass is cached under a hash of every file that gcc read.
    """
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "checked.o")
        if not passes(["gcc", *flags, "-MD", "-c", str(source), "-o", str(compiled)]):
            return False
        settings = [folder / ".clang-tidy" for folder in source.parents]
        inputs = [*map(Path, files_read(compiled)), *filter(Path.exists, settings)]
    command = ["clang-tidy", "--quiet", str(source), "--", *flags]
    key = repr((TIDY_VERSION, command, [(path, path.read_bytes()) for path in inputs]))
    passed = cache_dir() / "clang-tidy" / hashlib.sha256(key.encode()).hexdigest()
    if not passed.exists() and passes(command):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return passed.exists()


def main() -> None:
    formatted = find([*FOLDERS, "ovs-cases", "tests/ovs"], "*.[ch]", "*.cpp")
    if not formatted:
        sys.exit(f"there is no C in {' '.join(sys.argv[1:])}")
    results = [passes(["clang-format", "--dry-run", "--Werror", *map(str, formatted)])]
    sources = find(FOLDERS, "*.c", "*.cpp")
    flags = [[*FLAGS, f"-I{s.parent}", f"-isystem{generated_headers(s.parent)}"] for s in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results += pool.map(is_clean, sources, flags)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

"""Checks the C with gcc's warnings, clang-tidy and clang-format. The switch's C needs the headers
of Open vSwitch, so `callfold.ovs.lint` compiles that."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from callfold.edl import read_edl
from callfold.hotcall import ENTRY_ECALL
from callfold.hotcall.glue import generate_glue
from callfold.toolchain import sim_bridges

ROOMS = ["edl", "store", "tracer", "hotcall", "toolchain", "examples", "bench", "tests/programs"]
INCLUDES = ["edl", "edl/abi", "tracer", "hotcall/include", "toolchain/sim/include"]
FLAGS = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", *(f"-I{d}" for d in INCLUDES)]


def generated_headers(folder: Path) -> Path:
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


def find(rooms: list[str], *patterns: str) -> list[Path]:
    chosen = [Path(name) for name in sys.argv[1:]]
    found = [path for room in rooms for pattern in patterns for path in Path(room).rglob(pattern)]
    return sorted(path for path in found if not chosen or any(map(path.is_relative_to, chosen)))


formatted = find([*ROOMS, "ovs-cases", "tests/ovs"], "*.[ch]", "*.cpp")
commands = [["clang-format", "--dry-run", "--Werror", *map(str, formatted)]]
for source in find(ROOMS, "*.c", "*.cpp"):
    flags = [*FLAGS, f"-I{source.parent}", f"-isystem{generated_headers(source.parent)}"]
    commands.append(["gcc", *flags, "-c", str(source), "-o", os.devnull])
    commands.append(["clang-tidy", "--quiet", str(source), "--", *flags])
with ThreadPoolExecutor(os.cpu_count()) as pool:
    sys.exit(not all(list(pool.map(passes, commands))))

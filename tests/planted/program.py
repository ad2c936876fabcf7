"""Puts plants together into one program, builds it and records it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from callfold.store import Frame
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.support import Program
from planted.noise import OPTIMISATION
from planted.plant import Plant
from planted.registry import Shape

_ENCLAVE_PRELUDE = """\
#include <string.h>
#include "planted_t.h"

static int total;

static inline void sink(int value)
{
    __atomic_fetch_add(&total, value, __ATOMIC_RELAXED);
}

static inline int mix(int value)
{
    unsigned bits = (unsigned)value * 2654435761U;
    return (int)(((bits ^ bits >> 15) * 2246822519U) >> 2);
}

/* At least 200 µs on any processor: each step waits for two multiplications. */
static inline void long_work(int value)
{
    for (int i = 0; i < 120000; i++) {
        value = mix(value + i);
    }
    sink(value);
}
"""


@dataclass(frozen=True)
class Recording:
    plants: list[Plant]
    places: dict[str, Frame]  # by mark
    source: Path
    trace: Path


def record(shapes: Sequence[Shape], seed: int, folder: Path) -> Recording:
    """Successive seeds take the optimisation levels in turn."""
    # A plant's noise depends on nothing but the seed and its shape, so it can be run alone.
    plants = [Plant(s.__name__, f"{s.__name__}_", Random(f"{seed} {s.__name__}")) for s in shapes]
    for shape, plant in zip(shapes, plants, strict=True):
        shape(plant)
    source = folder / "source"
    source.mkdir(parents=True)
    edl, enclave, app = (source / name for name in ("planted.edl", "enclave.c", "app.c"))
    edl.write_text(_edl(plants))
    enclave.write_text("\n".join([_ENCLAVE_PRELUDE, *(c for p in plants for c in p.enclave_code)]))
    app.write_text(_app(plants, seed))

    built = build_enclave(EnclaveSpec(edl, [enclave], cflags=["-O1"]), folder)
    flags = [OPTIMISATION[seed % len(OPTIMISATION)], "-D_GNU_SOURCE", f"-I{Path(__file__).parent}"]
    program = Program(source, edl, build_app([app], built, flags), built.enclave)
    program.record(folder / "trace.db", options=["--lossless"])
    return Recording(plants, _marked_places(app), source, folder / "trace.db")


def _edl(plants: Sequence[Plant]) -> str:
    trusted = "".join(f"        {line}\n" for plant in plants for line in plant.trusted)
    untrusted = "".join(f"        {line}\n" for plant in plants for line in plant.untrusted)
    return (
        f"enclave {{\n    trusted {{\n{trusted}    }};\n    untrusted {{\n{untrusted}    }};\n}};\n"
    )


def _app(plants: Sequence[Plant], seed: int) -> str:
    def threads(plant: Plant) -> int:
        return sum(1 << thread for thread in plant.random.sample(range(3), plant.threads))

    return "\n".join(
        [
            '#include "prelude.h"\n#include "planted_u.h"\n',
            *(code for plant in plants for code in plant.app_code),
            "static const struct plant plants[] = {",
            *(f"    {{{plant.prefix}run, {threads(plant)}}}," for plant in plants),
            "};\n",
            f"int main(void)\n{{\n    return run_all(plants, {len(plants)}, {seed});\n}}\n",
        ]
    )


def _marked_places(app: Path) -> dict[str, Frame]:
    places, function = {}, ""
    for number, line in enumerate(app.read_text().split("\n"), 1):
        if heading := re.match(r"\w.* \**(\w+)\(", line):
            function = heading[1]
        for mark in re.findall(r"// @(\w+)", line):
            places[mark] = Frame(function, str(app), number)
    return places

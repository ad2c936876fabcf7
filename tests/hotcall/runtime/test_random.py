"""A random graph does exactly what its calls do one by one: the same calls, in the same order and
with the same arguments, and the same results in the program's memory."""

import os

import pytest

from helpers.random_programs import source
from helpers.support import PROGRAMS

SEEDS = range(int(os.environ.get("CALLFOLD_TEST_SEEDS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("suffix", "route"), [("c", "ordinary"), ("cpp", "hot")])
def test_random_graphs_equal_their_calls(run_case, tmp_path, monkeypatch, seed, suffix, route):
    monkeypatch.setenv("CALLFOLD_SIM_CYCLES", "0")
    program = tmp_path / f"random.{suffix}"
    program.write_text(source(f"{suffix}{seed}", n_programs=30))
    flags = [
        "-O0",
        "-g0",
        "-ftrack-macro-expansion=0",
        "-w",
        "-fwrapv",
        "-fno-sanitize=all",
        f"-I{PROGRAMS / 'runtime'}",
    ]
    assert run_case(program, route, "programs", flags) == "passed\n"

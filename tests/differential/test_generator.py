"""The generator is repeatable, reaches every feature, and writes programs that are well defined."""

import os
import subprocess
import sys

import pytest

from differential.generator.assembly import generate
from differential.generator.recipe import Recipe
from differential.registry import FEATURES
from differential.runner.behaviour import observe
from differential.runner.commands import Commands
from helpers.support import ROOT, STRICT, needs_simulator

pytestmark = pytest.mark.slow

_PRINT_PROGRAMS = """
from differential.generator.assembly import generate
from differential.generator.recipe import Recipe
print([generate(Recipe(seed)) for seed in range(30)])
"""


def test_a_seed_gives_the_same_program_in_any_process():
    def programs(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(ROOT / "tests")}
        return subprocess.check_output([sys.executable, "-c", _PRINT_PROGRAMS], env=environment)

    assert programs("1") == programs("2")


def test_seeds_differ_and_reach_every_feature():
    projects = [generate(Recipe(seed)) for seed in range(200)]
    assert {name for project in projects for name in project.features} == set(FEATURES)
    assert len({project.files["src/store.c"] for project in projects}) == len(projects)


def test_dropping_a_feature_keeps_the_others():
    recipe = Recipe(1, added=frozenset({"rare_abort"}))
    with_it = generate(recipe).features
    without_it = generate(Recipe(1, recipe.added, dropped=recipe.added)).features
    assert "rare_abort" in with_it
    assert without_it == [name for name in with_it if name != "rare_abort"]


@needs_simulator
@pytest.mark.parametrize("seed", range(2))
def test_all_features_together_are_well_defined(seed, tmp_path):
    """Contexts, linkages and endings exclude their like, so the seed still chooses those."""
    combinable = [
        name for name, each in FEATURES.items() if each.kind not in ("context", "linkage", "ending")
    ]
    project = generate(Recipe(seed, added=frozenset(combinable)))
    project.write(tmp_path)
    commands = Commands(tmp_path)
    flags = " ".join([*STRICT, "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"])
    for words in project.build_arguments(tmp_path / "plain", flags):
        done = commands.callfold("build", *words)
        assert done.returncode == 0, done.stderr
    for name, variables in project.inputs.items():
        first, second = (observe(commands, name, tmp_path / "plain", variables) for _ in range(2))
        assert first == second
        assert first.signal in (None, "SIGABRT")

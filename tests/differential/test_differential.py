"""Generated programs behave alike plain, folded and patched. `make fuzz` tries new seeds."""

import functools

import pytest

from differential.generator.recipe import Recipe
from differential.runner.trial import try_seed

pytestmark = pytest.mark.slow

SEEDS = range(10)


@pytest.fixture(scope="module")
def trial_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("differential")
    return functools.cache(lambda seed: try_seed(Recipe(seed), root))


@pytest.mark.parametrize("seed", SEEDS)
def test_folding_changes_nothing(seed, trial_of):
    trial = trial_of(seed)
    if trial.report.findings:
        pytest.fail("\n".join(trial.failure()), pytrace=False)


def test_most_programs_are_folded(trial_of):
    """To fold nothing would pass the test above."""
    reports = [trial_of(seed).report for seed in SEEDS]
    assert sum(report.folds("run") or report.folds("patch") for report in reports) > len(SEEDS) / 2


def test_some_programs_have_their_ocalls_posted(trial_of):
    assert any("posted" in trial_of(seed).report.ocall_folds for seed in SEEDS)


def test_a_program_with_files_and_logs_has_ocalls_answered_ahead(tmp_path):
    trial = try_seed(Recipe(2, added=frozenset({"file_records", "logged_updates"})), tmp_path)
    if trial.report.findings:
        pytest.fail("\n".join(trial.failure()), pytrace=False)
    assert trial.report.ocall_folds >= {"posted", "answered ahead"}

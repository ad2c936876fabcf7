"""One seed from recipe to verdict, with what a person needs to repeat a failure."""

import os
import shlex
import shutil
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from differential.generator.assembly import generate
from differential.generator.recipe import Recipe
from differential.registry import FEATURES
from differential.runner.comparison import Report, compare


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    features: list[str]
    report: Report
    folder: Path
    callfold: str | None
    seconds: float

    def failure(self):
        """The lines that describe it."""
        command = ["python", "-m", "differential", *self.recipe.options()]
        if self.callfold:
            command += ["--callfold", self.callfold]
        return [
            *map(str, self.report.findings),
            f"features: {' '.join(self.features)}",
            f"kept in:  {self.folder}",
            f"repeat:   PYTHONPATH=tests {shlex.join(command)}",
        ]


def try_seed(recipe, root, callfold=None):
    return _try_in(root / f"seed-{recipe.seed}", recipe, callfold)


def _try_in(folder, recipe, callfold):
    """Works in `folder`, and replaces what an earlier trial left there."""
    if os.environ.get("SGX_SDK"):
        unfit = {name for name, feature in FEATURES.items() if feature.needs_simulator}
        project = generate(replace(recipe, dropped=recipe.dropped | unfit))
    else:
        project = generate(recipe)
    shutil.rmtree(folder, ignore_errors=True)
    start = time.monotonic()
    report = compare(project, folder, callfold)
    return Trial(recipe, project.features, report, folder, callfold, time.monotonic() - start)


def shrink(trial):
    """Drops each feature without which the first finding still shows. Dropping a twist changes its
    part's random choices too, so a feature that stays is not always a cause."""
    wanted = trial.report.findings[0]

    def still_fails(recipe):
        with tempfile.TemporaryDirectory(prefix="callfold-shrink-") as scratch:
            findings = _try_in(Path(scratch, "program"), recipe, trial.callfold).report.findings
        return any((each.stage, each.kind) == (wanted.stage, wanted.kind) for each in findings)

    recipe, tried = trial.recipe, set()
    # Dropping a context or an ending may let another take its place, so the list is made anew.
    while untried := [name for name in generate(recipe).features if name not in tried]:
        name = min(untried, key=lambda name: FEATURES[name].kind != "scene")  # whole parts first
        tried.add(name)
        smaller = replace(recipe, dropped=recipe.dropped | {name})
        if still_fails(smaller):
            recipe = smaller
    folder = trial.folder.with_name(f"{trial.folder.name}-shrunk")
    return _try_in(folder, recipe, trial.callfold)

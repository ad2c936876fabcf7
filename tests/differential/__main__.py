"""Many seeds: `PYTHONPATH=tests python -m differential --seeds 0..99`."""

import re
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from differential.generator.recipe import Recipe
from differential.registry import FEATURES
from differential.runner.comparison import OCALL_FOLDS
from differential.runner.trial import shrink, try_seed


def _seeds(_context, _option, text):
    if not (match := re.fullmatch(r"(\d+)(?:\.\.(\d+))?", text)):
        raise click.BadParameter("give one seed, or FIRST..LAST")
    if not (seeds := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise click.BadParameter("the last seed is before the first")
    return seeds


def _features(_context, _option, text):
    names = frozenset(filter(None, text.split(",")))
    if unknown := names - set(FEATURES):
        raise click.BadParameter(f"no {min(unknown)} among {', '.join(sorted(FEATURES))}")
    return names


def _print_trial(trial):
    counts = ", ".join(f"{count} {stage}" for stage, count in trial.report.ecalls.items())
    if trial.report.ocall_folds:
        counts += f"; OCalls: {', '.join(sorted(trial.report.ocall_folds))}"
    verdict = "FAILED" if trial.report.findings else "same"
    print(f"seed {trial.recipe.seed}: {verdict}; ECalls: {counts}; {trial.seconds:.1f} s")
    if trial.report.findings:
        print(*(f"    {line}" for line in trial.failure()), sep="\n")
    sys.stdout.flush()


def _print_summary(trials):
    def share(label, holds):
        count = sum(bool(holds(trial.report)) for trial in trials)
        print(f"{label:<28}{count:>5} of {len(trials)} ({count / len(trials):.0%})")

    print()
    share("failed", lambda report: report.findings)
    share("  by the generator's fault", lambda r: any(f.stage == "generator" for f in r.findings))
    share("folded", lambda report: report.folds("run") or report.folds("patch"))
    share("  under run", lambda report: report.folds("run"))
    share("  by the patch", lambda report: report.folds("patch"))
    share("folded OCalls", lambda report: report.ocall_folds)
    for way in OCALL_FOLDS:
        share(f"  {way}", lambda report, way=way: way in report.ocall_folds)
    print(f"{sum(trial.seconds for trial in trials) / len(trials):.1f} s a program")


@click.command()
@click.option("--seeds", required=True, callback=_seeds, metavar="A..B", help="Both included.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many programs at a time.")
@click.option("--keep", type=Path, metavar="DIR", help="Keep failing programs here, by seed.")
@click.option("--keep-all", is_flag=True, help="Keep those that pass too.")
@click.option("--callfold", envvar="CALLFOLD", metavar="CMD", help="Another callfold to test.")
@click.option("--with", "added", default="", callback=_features, help="Features to add: a,b.")
@click.option("--without", "dropped", default="", callback=_features, help="Features to drop.")
@click.option("--shrink", "shrinks", is_flag=True, help="Drop what a failure does not need.")
def main(seeds, jobs, keep, keep_all, callfold, added, dropped, shrinks):
    """Check that generated programs behave alike plain, under `callfold run` and patched."""
    root = (keep or Path(tempfile.mkdtemp(prefix="callfold-differential-"))).absolute()
    recipes = [Recipe(seed, added, dropped) for seed in seeds]
    trials = []
    with ProcessPoolExecutor(jobs) as pool:
        for trial in pool.map(partial(try_seed, root=root, callfold=callfold), recipes):
            trials.append(trial)
            _print_trial(trial)
            if trial.report.findings and shrinks:
                print("  shrunk:", *shrink(trial).failure(), sep="\n    ", flush=True)
            if not (trial.report.findings or keep_all):
                shutil.rmtree(trial.folder)
    _print_summary(trials)
    if any(root.iterdir()):
        print(f"the programs are in {root}")
    elif not keep:
        root.rmdir()
    sys.exit(any(trial.report.findings for trial in trials))


if __name__ == "__main__":
    main()

"""Recall and precision over many seeds: `PYTHONPATH=tests python -m planted`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from callfold.analyzer import analyze
from callfold.store import read_trace
from planted.program import record
from planted.scoring import Score, Verdict, judge
from planted.shapes import HELD_OUT, KNOWN

_TARGET = 0.95


def row(name: str, verdicts: Sequence[Verdict]) -> None:
    score = Score.of(verdicts)
    planted, reported = score.found + score.missed, score.found + score.incidental + score.false
    recall = f"{score.recall:.1%}" if planted else "-"
    precision = f"{score.precision:.1%}" if reported else "-"
    print(f"  {name:<28}{planted:>8}{recall:>9}{reported:>10}{precision:>11}")


def table(title: str, names: Sequence[str], verdicts: Sequence[Verdict]) -> None:
    print(f"\n{title:<30}{'planted':>8}{'recall':>9}{'reported':>10}{'precision':>11}")
    for name in names:
        row(name, [verdict for verdict in verdicts if name in (verdict.kind, verdict.shape)])


@click.command()
@click.option("--seeds", default=12, show_default=True, help="How many programs.")
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--keep", type=Path, help="Keep the programs and traces in this new folder.")
@click.option("--explain", is_flag=True, help="Print each miss and each false pattern.")
@click.argument("names", nargs=-1, type=click.Choice([s.__name__ for s in KNOWN + HELD_OUT]))
def main(seeds: int, first: int, keep: Path | None, explain: bool, names: Sequence[str]) -> None:
    """Score the analyzer on generated programs, with all shapes or with the named ones."""
    for title, registered in (("Known shapes", KNOWN), ("Held-out shapes", HELD_OUT)):
        shapes = [shape for shape in registered if not names or shape.__name__ in names]
        if not shapes:
            continue
        verdicts = []
        for seed in range(first, first + seeds):
            with tempfile.TemporaryDirectory(prefix="callfold-planted-") as temporary:
                folder = (keep or Path(temporary)).absolute() / f"{title[0].lower()}{seed}"
                recording = record(shapes, seed, folder)
                for verdict in judge(recording, analyze(read_trace(recording.trace)).patterns):
                    verdicts.append(verdict)
                    if explain and verdict.remark:
                        print(f"seed {seed}:", *verdict, flush=True)
        table(f"{title}, {seeds} seeds", [shape.__name__ for shape in shapes], verdicts)
        table("By kind", sorted({verdict.kind for verdict in verdicts}), verdicts)
        row("all", verdicts)
        score = Score.of(verdicts)
        holds = min(score.recall, score.precision) >= _TARGET
        print(f"  target at least {_TARGET:.0%} of both: {'holds' if holds else 'MISSED'}")


main()

"""Runs `make bench`, which prints each cost beside a yardstick that was timed in the same run."""

import tempfile
from pathlib import Path

import click

from of_analyzer import analyzer
from of_ocalls import ocalls
from of_patterns import patterns
from of_prediction import prediction
from of_runtime import runtime
from of_switch import folded, patched, pipeline
from of_tracer import flood, tracer
from of_tui import tui

# Each benchmark takes a folder to work in, and prints its figures with their targets.
BENCHMARKS = {
    "tracer": tracer,
    "flood": flood,
    "runtime": runtime,
    "ocalls": ocalls,
    "analyzer": analyzer,
    "prediction": prediction,
    "patterns": patterns,
    "run": folded,
    "patch": patched,
    "pipeline": pipeline,
    "tui": tui,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run these benchmarks, or all of them."""
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="callfold-bench-") as folder:
            BENCHMARKS[name](Path(folder))


if __name__ == "__main__":
    main()

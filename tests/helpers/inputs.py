"""For the tests of bad input: commands in this process, the format-1 files, and seeded examples."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from callfold.ui.main import cli

FORMAT_1 = Path(__file__).parents[1] / "store/format-1"
# `make fuzz` sets this: so many times as many examples, and new ones in each run.
FUZZ_FACTOR = int(os.environ.get("CALLFOLD_FUZZ_FACTOR", "0"))


def examples(n):
    return settings(
        max_examples=n * max(FUZZ_FACTOR, 1),
        derandomize=not FUZZ_FACTOR,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def mutations(draw, text, *more):
    """`text` with a few words or lines dropped, repeated, or changed for others or for `more`."""
    for _ in range(draw(st.integers(1, 2))):
        pattern = draw(st.sampled_from([r".*\n", r'"[^"\n]*"', r"\d+", r"\w+", r"\S"]))
        if spots := list(re.finditer(pattern, text)):
            spot = draw(st.sampled_from(spots))
            others = st.sampled_from([other[0] for other in spots])
            new = draw(others | st.sampled_from(["", spot[0] * 2, *more]))
            text = text[: spot.start()] + new + text[spot.end() :]
    return text


def command(*arguments):
    """Its output. It raises what `callfold` would print as an error."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def format_1_trace(path, change=""):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript((FORMAT_1 / "trace.sql").read_text() + change)
    return path


def reading_commands(trace, folder):
    """Every command that reads a trace without a terminal, and writes only into `folder`."""
    plan = FORMAT_1 / "folding-plan.toml"
    endings = ("csv", "folded", "pftrace", "pprof", "parquet")
    return [
        ["report", trace, "--all"],
        ["report", trace, "--json"],
        ["diff", trace, trace],
        ["suggest", trace, "--all", "-o", folder / "plan.toml"],
        ["graph", trace, "-o", folder / "calls.dot"],
        ["graph", trace, "--plan", plan, "-o", folder / "plan.dot"],
        *(["export", trace, "-o", folder / f"out.{ending}"] for ending in endings),
        ["export", trace, "--plan", plan, "-o", folder / "out.html"],
    ]

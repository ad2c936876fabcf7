import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from callfold.store import read_trace
from helpers.hosts import Hosts


@pytest.fixture(scope="session")
def hazards(programs):
    return programs("hazards", threads=4)


@pytest.fixture(scope="session")
def hosts():
    # Not in pytest's own folder, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="callfold-hosts-") as folder:
        Path(folder).chmod(0o755)
        yield Hosts(Path(folder))


@pytest.fixture
def trace_path(tmp_path):
    return tmp_path / "trace.db"


@pytest.fixture
def recorded(hazards, trace_path):
    """Records one case of the hazards program."""

    def record(*case, **options):
        done = hazards.record(trace_path, *case, **options)
        trace = read_trace(trace_path)
        return SimpleNamespace(
            trace=trace,
            stdout=done.stdout,
            stderr=done.stderr,
            counts=Counter(call.name for call in trace.calls),
            named=lambda name: [call for call in trace.calls if call.name == name],
        )

    return record

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from callfold.examples import EXAMPLES
from helpers.support import ROOT, callfold
from helpers.tui_driver import FixedTrace

# A second thread, with OCalls, a failure and an ECall that never returned.
_MORE = """
INSERT INTO threads VALUES (2, 24471, 24472, 'worker');
INSERT INTO functions VALUES (8, 1, 'ocall', 9, 'log_line');
INSERT INTO calls (id, thread, function, parent, start, duration, status, switchless) VALUES
    (200, 2, 1, NULL, 144200000, 300000, 0, 0), (201, 2, 8, 200, 144250000, 60000, 0, 0),
    (202, 2, 8, 200, 144400000, 40000, 0, 0), (203, 2, 2, NULL, 144700000, 9000, 4099, 0),
    (204, 2, 2, NULL, 144900000, NULL, NULL, 0);
"""


@pytest.fixture
def opened_trace(tmp_path, monkeypatch):
    """Makes an `OpenTrace` of the frozen trace of format 1, changed by the given SQL."""
    monkeypatch.setenv("CALLFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for variable in ("NO_COLOR", "COLORFGBG", "TEXTUAL_THEME"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.c").write_text("".join(f"    step({n});\n" for n in range(1, 80)))

    def make(sql="", kind=FixedTrace, source=Path("src")):
        with closing(sqlite3.connect(tmp_path / "trace.db")) as db:
            db.executescript((ROOT / "tests/store/format-1/trace.sql").read_text() + _MORE + sql)
        return kind(Path("trace.db"), tmp_path, source)

    return make


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    """The command that runs the example."""
    folder = tmp_path_factory.mktemp("flows")
    callfold("build", *EXAMPLES["flows"].build_options(), "-o", folder)
    return [folder / "app", folder / "enclave.signed.so"]

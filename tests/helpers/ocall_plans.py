"""Suggestions for tests/programs/ocalls, and the ways to run that program."""

import re
import resource
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from callfold.hotcall.run.run_session import Counts, open_session
from callfold.store import read_plan
from helpers.support import PROGRAMS

_POSTED = ["say", "tick", "dump", "set_errno", "resize", "wake_host", "leave", "say_if_stoppable"]
POST = f"""kind = "post"
    calls = [{", ".join(f'{{ call = "{name}" }}' for name in _POSTED)}]"""
ANSWER = """kind = "answer"
    calls = [{ call = "file_status", overwrites = ["found"] }, { call = "get_errno" },
             { call = "widen" }, { call = "is_child" }]"""
CHAIN = """kind = "chain"
    call = "seek"
    result = "offset"
    if = { whence = 0 }
    ends = ["put", "seek"]"""
HOT = 'kind = "switchless"\nocalls = ["swap_errno"]'
EVERY_FOLD = POST, ANSWER, CHAIN, HOT

# The numbers of `enum play`, by name.
PLAYS = {
    name: number
    for number, name in enumerate(
        re.findall(r"^    ([A-Z_]+),$", (PROGRAMS / "ocalls/plays.h").read_text(), re.MULTILINE)
    )
}
# The limit is only there so that a hang ends.
_TIME_LIMIT = ["timeout", "--signal=KILL", "120"]

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@dataclass
class Ending:
    """What a run left behind. The last three are not compared, and only `run` has the last two."""

    printed: str
    status: int
    data: bytes
    complaints: str = field(compare=False)
    counts: Counts | None = field(default=None, compare=False)
    tallies: list = field(default_factory=list, compare=False)

    @property
    def lines(self):
        return self.printed.splitlines()


def run_plain(app, *arguments, env=None):
    with tempfile.TemporaryDirectory() as folder:
        words = [*_TIME_LIMIT, app, *map(str, arguments)]
        done = subprocess.run(
            words, capture_output=True, text=True, check=False, cwd=folder, env=env
        )
        status = done.returncode if done.returncode >= 0 else 128 - done.returncode
        return Ending(done.stdout, status, Path(folder, "data").read_bytes(), done.stderr)


def run_folded(app, plan_file, *arguments, verify=False):
    """Does what `callfold run` does, without the command's reading of symbols."""
    plan = read_plan(plan_file)
    with open_session(plan, lambda _: len(plan.layout.ecalls), verify=verify) as session:
        ending = run_plain(app, *arguments, env=session.environment)
    ending.counts, ending.tallies = session.counts, session.tallies
    return ending


def copy_of_source(folder):
    """Returns a copy of the program's folder, which a patch may change."""
    shutil.copy(PROGRAMS / "host.h", folder)
    return shutil.copytree(PROGRAMS / "ocalls", folder / "ocalls")

"""Takes a program with one hazard through callfold with default settings, for end_to_end/cases."""

import re
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from helpers.patching import Project
from helpers.support import callfold

TRACED, UNTRACED = 0, 1
ABORTED = 128 + signal.SIGABRT  # on the simulator, an enclave's `abort` ends the process
TABLE = {
    "edl": "trusted { public int get(int key); public void put(int key, int value); };",
    "enclave": """
        static int table[256];
        int get(int key) { return table[key & 255]; }
        void put(int key, int value) { table[key & 255] = value; }
    """,
}
_LIBC = "#include <errno.h>\n#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"
_BEFORE_WORK = """#include <stdio.h>
#include <unistd.h>
#include "sgx_urts.h"
#include "e_u.h"

static sgx_enclave_id_t eid;

static inline void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        printf("enclave error %#x\\n", status);
        exit(3);
    }
}
"""
_MAIN = """
int main(int argc, char **argv)
{
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    work(atoi(argv[2]));
    sgx_destroy_enclave(eid);
    return 0;
}
"""
# Only there so that a hang ends. A hung program may have every other signal blocked.
_TIME_LIMIT = ["timeout", "--signal=KILL", "60"]

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


class Outcome(NamedTuple):
    printed: str
    status: int
    files: dict


class Transitions(NamedTuple):
    """The ECalls that the program makes, and what they take under `run` and when patched."""

    plain: int
    run: int
    patched: int


def lines(values):
    return "".join(f"{value}\n" for value in values)


class Case(Project):
    """Records `work(TRACED)`, makes the plan, and builds the program plain and patched.

    `app` defines `work(int untraced)`, and may use `eid` and `check`. `files` go beside it.
    """

    def __init__(self, folder, *, edl, enclave, app, files=(), app_name="app.c", build_options=()):
        sources = {
            "e.edl": f"enclave {{\n{dedent(edl)}\n}};\n",
            "enclave.c": f'{_LIBC}#include "e_t.h"\n{dedent(enclave)}',
            app_name: _LIBC + _BEFORE_WORK + dedent(app) + _MAIN,
            **{name: dedent(text) for name, text in dict(files).items()},
        }
        super().__init__(folder, sources, "-fno-inline", build_options, [TRACED])
        self.plain_command = self.command()
        self.fold()

    def fold(self, *options):
        """Makes the plan, and patches the tree. `patch` must refuse if nothing is on."""
        self.advice = self.suggest(*options)
        self.patch_said = self.patch("--apply", status=0 if self.on() else 1).stderr
        self.patched_command = self.build("patched") if self.on() else None

    def on(self):
        """The kind and the calls of each suggestion that is on."""
        return {_title(each) for each in self._suggestions() if each["enabled"]}

    def why_not(self, title):
        """Why a rewrite such as "defer put" is off or declined. It must not be on."""
        assert title not in self.on()
        off = (each for each in self._suggestions() if _title(each) == title)
        needs = [f"{need['name']}: {need['why']}" for each in off for need in each["needs"]]
        declined = [each["reason"] for each in self.advice["declined"] if _title(each) == title]
        return lines(needs + declined)

    def expect(self, which, printed, status=0, files=()):
        """On this input the program must do just this: plain, under `run`, and patched."""
        expected = Outcome(printed, status, dict(files))
        assert self.outcome(self.plain_command, which) == expected
        assert self.outcome(self.plain_command, which, folded=True) == expected
        if self.patched_command:
            assert self.outcome(self.patched_command, which) == expected

    def outcome(self, command, which, folded=False):
        cwd = Path(tempfile.mkdtemp(dir=self.folder))
        words = [*_TIME_LIMIT, *command, str(which)]
        if folded:
            done = callfold("run", self.plan, "--", *words, status=None, cwd=cwd)
        else:
            done = subprocess.run(words, capture_output=True, text=True, check=False, cwd=cwd)
        files = {file.name: file.read_text() for file in cwd.iterdir()}
        status = done.returncode if done.returncode >= 0 else 128 - done.returncode
        return Outcome(done.stdout, status, files)

    def transitions(self, which):
        calls, run = self.tally(self.plain_command, which)
        return Transitions(calls, run, self.tally(self.patched_command, which)[1])

    def tally(self, command, which):
        """The ECalls that a build makes and their transitions, from the summary of `run`."""
        words = [*_TIME_LIMIT, *command, which]
        said = callfold("run", self.plan, "--", *words, cwd=self.folder).stderr
        counts = re.search(r"([\d,]+) ECalls took ([\d,]+)", said)
        assert counts, said
        return [int(count.replace(",", "")) for count in counts.groups()]

    def _suggestions(self):
        return self.advice["suggestions"] + self.advice["patch_only"]


class KeptSourceCase(Case):
    """Undoes the patch once it is built, so that the source fits the plain build again."""

    def fold(self, *options):
        kept = shutil.copytree(self.src, self.folder / "kept")
        super().fold(*options)
        shutil.rmtree(self.src)
        kept.rename(self.src)


def _title(suggestion):
    return " ".join([suggestion["kind"], *suggestion["calls"]])

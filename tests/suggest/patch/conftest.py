import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from callfold.store import read_plan, read_trace, write_plan
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from helpers.patching import with_bundles_on
from helpers.support import PROGRAMS, STRICT, callfold

SOURCES = ("app.c", "bank.c", "traps.c", "copies.c")
QUIET = {**os.environ, "HOTCALL_ROUTE": "ordinary", "HOTCALL_DEADLINE_US": "0"}


@dataclass(frozen=True)
class Bank:
    """tests/programs/patching, copied and built."""

    tree: Path
    command: list

    @classmethod
    def build(cls, tree):
        spec = EnclaveSpec(tree / "patching.edl", [tree / "enclave.c"], cflags=STRICT)
        built = build_enclave(spec, tree.with_name(f"{tree.name}-built"))
        flags = [*STRICT, "-Wshadow", "-fno-inline", "-fno-optimize-sibling-calls"]
        app = build_app([tree / name for name in SOURCES], built, flags, ["-pthread"])
        return cls(tree, [app, built.enclave])

    def run(self, *arguments, **environment):
        command = [*self.command, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "env": QUIET | environment}
        done = subprocess.run(command, check=True, **options)
        assert not done.stderr
        return done.stdout

    def transitions(self, *arguments):
        trace = self.tree.with_suffix(".db")
        callfold(
            "record", "-f", "--lossless", "-o", trace, "--", *self.command, *arguments, env=QUIET
        )
        return len(read_trace(trace).calls)

    def patched(self, patch, tree):
        shutil.copytree(self.tree, tree)
        subprocess.run(["patch", "-s", "-p1"], input=patch.text, cwd=tree, check=True)
        return Bank.build(tree)


@pytest.fixture(scope="session")
def bank(tmp_path_factory):
    return Bank.build(
        shutil.copytree(PROGRAMS / "patching", tmp_path_factory.mktemp("bank") / "bank")
    )


@pytest.fixture(scope="session")
def plan_file(bank):
    trace, plan = (bank.tree.with_name(name) for name in ("trace.db", "plan.toml"))
    options = ["--edl", bank.tree / "patching.edl", "--hints", bank.tree / "patching.hints.toml"]
    callfold("record", "--lossless", "-o", trace, *options, "--", *bank.command, 30)
    callfold("suggest", trace, "-o", plan)
    write_plan(with_bundles_on(read_plan(plan)), plan)
    return plan


@pytest.fixture(scope="session")
def plan(plan_file):
    return read_plan(plan_file)

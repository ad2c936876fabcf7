"""The whole flow where every name has a space and letters beyond ASCII, in the C locale."""

import os
import runpy
import shutil
import subprocess

from callfold import examples
from callfold.store import read_plan
from helpers.inputs import command
from helpers.support import ROOT, callfold

NAME = "flöws 流"


def install(folder):
    for package, source in runpy.run_path(str(ROOT / "setup.py"))["TOP_FOLDERS"].items():
        shutil.copytree(ROOT / source, folder.joinpath(*package.split(".")), dirs_exist_ok=True)


def copy_example(folder):
    """As an editor on Windows would save its EDL and hints."""
    shutil.copytree(examples.ROOT / "common", folder.parent / "common")
    folder.mkdir()
    for path in (examples.ROOT / "flows").iterdir():
        text = path.read_text().replace('#include "flows', f'#include "{NAME}')
        text = text.replace('include "flows.h"', f'include "{NAME}.h"')
        saved = {} if path.suffix in (".c", ".h") else {"encoding": "utf-8-sig", "newline": "\r\n"}
        name = path.name.replace("flows", NAME).replace("app", "my äpp")
        (folder / name).write_text(text, **saved)


def test_from_the_build_to_the_patch(tmp_path):
    site, source, out = (tmp_path / f"{word} é" for word in ("site", "source", "out"))
    install(site)
    copy_example(source)
    trace, plan, edl = out / "ä ?#%.db", out / "ä plan.toml", source / f"{NAME}.edl"
    options = {"env": os.environ | {"LC_ALL": "C", "PYTHONPATH": str(site)}, "cwd": tmp_path}
    sources = ["--edl", edl, "--enclave", source / "enclave.c", "--app", source / "my äpp.c"]
    program = [out / "app", out / "enclave.signed.so"]

    command("build", *sources, "-o", out)
    described = ["--edl", edl, "--hints", source / f"{NAME}.hints.toml", "--payloads"]
    plain = callfold("record", "-o", trace, *described, "--", *program, **options).stdout
    assert (
        "my äpp.c" in callfold("suggest", trace, "--source", source, "-o", plan, **options).stdout
    )
    assert "derived" in {suggestion.basis for suggestion in read_plan(plan).suggestions}
    replayed = callfold("replay", trace, plan, "--rounds", 1, "--total", **options)
    assert f"loading {program[1]}" in replayed.stderr
    folded = callfold("run", plan, "--", *program, **options)
    assert (folded.stdout, "ECalls took" in folded.stderr) == (plain, True)
    for verb, name in (("export", "é x.html"), ("graph", "é x.svg")):
        command(verb, trace, "-o", out / name)
        assert "delete_flows" in (out / name).read_text()

    assert (
        "bundle in forward"
        in callfold("patch", plan, "--source", source, "--apply", "--all", **options).stderr
    )
    command("build", *sources, "-o", out)
    assert subprocess.check_output(program, text=True) == plain

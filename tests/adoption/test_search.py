"""`record`, `suggest` and `patch` find what they are not told, and use nothing that is in doubt."""

import json
import os
import shutil
import subprocess

import pytest

from callfold.store import read_plan, read_trace
from helpers.support import not_sanitized

pytestmark = [pytest.mark.slow, not_sanitized]

APP, EDL = ["./app", "./enclave.so"], "Enclave/Tally.edl"
FOUND = f"callfold: found the EDL {EDL} (with -I Include)\n"


@pytest.fixture
def made(project):
    project.run("make")
    return project


def record(project, *options, command=APP):
    """Returns the notes, and the size of `tally_read`'s buffer if the trace has arguments."""
    said = project.callfold("record", "-f", *options, "--", *command).stderr
    (enclave,) = read_trace(project.root / "trace.db").enclaves
    return said, enclave.layout and enclave.layout.by_name["tally_read"].parameters[0].buffer.size


def suggest(project, *options):
    """Returns the notes, and the plan's `[patch]` table."""
    said = project.callfold("suggest", "trace.db", "-o", "plan.toml", *options).stderr
    return said, read_plan(project.root / "plan.toml").patching


def backdate(path):
    os.utime(path, (1, 1))


def touch_after(path, other):
    os.utime(path, (other.stat().st_mtime + 1,) * 2)


def test_record_finds_the_edl_unless_an_option_says_otherwise(made):
    said, size = record(made, "--payloads", command=["env", "A=1", *APP])
    assert said.startswith(FOUND)
    assert size == 16
    assert record(made, "--edl", EDL)[0].startswith(f"callfold: reading {EDL} (with -I Include)\n")
    said, size = record(made, "--no-search")
    assert ("found" in said, size) == (False, None)

    shutil.copytree(made.root / "Enclave", made.root / "Mine")
    assert "found" not in record(made, "--edl", "Mine/Tally.edl", "-I", "Include")[0]
    assert read_trace(made.root / "trace.db").enclaves[0].edl == str(made.root / "Mine/Tally.edl")
    assert "tally_t is unknown" in made.callfold("record", "-f", "-I", "App", "--", *APP).stderr


def test_record_takes_the_hints_beside_an_edl_that_it_found(made):
    def hinted(*options):
        said = record(made, *options)[0]
        return said, list(read_trace(made.root / "trace.db").enclaves[0].hints.effects)

    hints = made.root / "Enclave/Tally.hints.toml"
    hints.write_text('[calls.tally_read]\nreads = ["tally"]\nwrites = []\n')
    said, calls = hinted()
    assert ("found the hints Enclave/Tally.hints.toml" in said, calls) == (True, ["tally_read"])
    assert hinted("--edl", EDL)[1] == []

    hints.write_text("[calls.no_such_call]\nwrites = []\n")
    said, calls = hinted()
    assert ("going on without the hints" in said, calls) == (True, [])


def test_record_finds_the_edl_of_a_running_process(project):
    project.replace(
        "App/main.c", "add_all(eid);", 'puts(""); fflush(stdout); for (;;) add_all(eid);'
    )
    project.run("make")
    with subprocess.Popen(APP, cwd=project.root, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            options = ["-p", process.pid, "--duration", 0.05, "--timeout", 60]
            assert project.callfold("record", *options).stderr.startswith(FOUND)
        finally:
            process.kill()
    assert read_trace(project.root / "trace.db").enclaves[0].layout.ecalls[1].name == "tally_add"


def test_record_goes_on_without_an_edl_that_is_in_doubt(made):
    def doubt():
        said, size = record(made)
        assert size is None
        return said.splitlines()[0].partition("without Tally.edl, which --edl can name: ")[2]

    edl, app = made.root / EDL, made.root / "app"
    original = edl.read_text()
    (made.root / "Old").mkdir()
    shutil.copy(made.root / "Enclave/Counting.edl", made.root / "Old")
    (made.root / "Old/Tally.edl").write_text(original.replace("[out]", "[in]"))
    assert doubt() == f"both {EDL} and Old/Tally.edl fit the program"
    edl.write_text(original.replace("tally_read", "tally_show"))
    touch_after(edl, app)
    assert doubt() == f"{EDL} is newer than app"
    shutil.rmtree(made.root / "Old")
    backdate(edl)
    assert doubt().startswith(f"{EDL} does not fit the program: ECall 0 is tally_show")

    edl.write_text(original)
    backdate(edl)
    for name in ("Enclave/Counting.edl", "Include/tally_types.h"):
        touch_after(made.root / name, app)
        assert doubt() == f"{name} is newer than app"
        backdate(made.root / name)
    made.replace("Include/tally_types.h", "long sum;", "long sum, more;")
    backdate(made.root / "Include/tally_types.h")
    assert "does not fit the program: tally_read has a parameter 'tally' of another" in doubt()
    refused = made.callfold("record", "-f", "--payloads", "--", *APP, status=2)
    assert "--payloads needs an --edl" in refused.stderr


def test_nothing_is_found_or_said_without_debug_information(made):
    made.run("strip", "--strip-debug", "app", "enclave.so")
    said, size = record(made)
    assert (len(said.splitlines()), size) == (1, None)
    record(made, "--edl", EDL, "-I", "Include")
    said, patching = suggest(made)
    assert ("found" in said, patching.source) == (False, None)
    assert "name it with --source" in made.callfold("patch", "plan.toml", status=2).stderr


def test_a_build_outside_the_tree_is_followed(project, tmp_path):
    project.run("cmake", "-B", tmp_path / "elsewhere")
    project.run("cmake", "--build", tmp_path / "elsewhere")
    said, size = record(project, command=["../elsewhere/app", "../elsewhere/enclave.so"])
    assert (said.startswith(FOUND), size) == (True, 16)
    assert suggest(project)[1].source.root == str(project.root)


def test_compile_commands_give_a_folder_that_only_has_imports(project):
    (project.root / "Imports").mkdir()
    (project.root / "Enclave/Counting.edl").rename(project.root / "Imports/Counting.edl")
    sources = ["--enclave", "Enclave/tally.c", "--app", "App/main.c", "-o", "out"]
    project.callfold("build", "--edl", EDL, "-I", "Imports", "-I", "Include", *sources)
    said, size = record(project, command=["out/app", "out/enclave.signed.so"])
    assert said.startswith(f"callfold: found the EDL {EDL} (with -I Imports -I Include)\n")
    assert size == 16
    assert suggest(project)[1].analysed


def test_the_enclaves_own_commands_give_the_folder_of_a_trusted_librarys_edl(made):
    (made.root / "Library").mkdir()
    (made.root / "Enclave/Counting.edl").rename(made.root / "Library/Counting.edl")
    command = {"directory": str(made.root), "file": "Enclave/Tally_t.c", "command": "cc -ILibrary"}
    (made.root / "Enclave/compile_commands.json").write_text(json.dumps([command]))
    said, size = record(made)
    assert said.startswith(f"callfold: found the EDL {EDL} (with -I Include -I Library)\n")
    assert size == 16
    assert suggest(made)[1].analysed


def test_an_import_that_no_compiler_needs_is_sought_in_the_project(made):
    (made.root / "Library").mkdir()
    (made.root / "Enclave/Counting.edl").rename(made.root / "Library/Counting.edl")
    assert record(made)[0].startswith(f"callfold: found the EDL {EDL} (with -I Include -I Library)")
    assert suggest(made)[1].analysed


def test_suggest_finds_the_source_and_patch_takes_it_from_the_plan(made, tmp_path):
    record(made)
    said, patching = suggest(made, "--cflags=-DSMALL")
    assert said.startswith("callfold: found the source in . (with -I Include)\n")
    assert str(made.root / "Enclave/tally.c") in patching.analysed
    done = made.callfold("patch", "plan.toml")
    assert "the plan's source is in . (with -I Include), with -DSMALL\n" in done.stderr
    assert "+++ b/App/main.c" in done.stdout

    copy = shutil.copytree(made.root, tmp_path / "copy")
    refused = made.callfold("patch", "plan.toml", "--apply", cwd=copy, status=2)
    assert f"--apply would change {made.root}" in refused.stderr
    made.callfold("patch", "plan.toml", "--source", ".", "--apply", cwd=copy)
    assert [(tree / "App/Tally_rules.h").exists() for tree in (made.root, copy)] == [False, True]

    made.replace("plan.toml", "-DSMALL", "-fplugin=none.so")
    assert "give --cflags again" in made.callfold("patch", "plan.toml", status=2).stderr
    assert suggest(made, "--source", "Enclave")[1].source.root == str(made.root / "Enclave")
    assert suggest(made, "--no-search")[1].analysed == {}


def test_suggest_goes_on_without_a_source_that_is_in_doubt(project):
    def doubt():
        said, patching = suggest(project)
        assert (patching.source, patching.analysed) == (None, {})
        return said.splitlines()[0].partition("enclave's source, which --source can name: ")[2]

    (project.root / "Include/step.h").write_text("#define STEP 1\n")
    project.replace("Enclave/tally.c", "\nstatic", '#include "step.h"\nstatic')
    project.run("make")
    record(project)
    for name in ("Enclave/tally.c", "Include/step.h"):
        touch_after(project.root / name, project.root / "enclave.so")
        assert doubt() == f"{name} is newer than enclave.so"
        backdate(project.root / name)
    project.append("enclave.so", "x")
    assert doubt() == "enclave.so is not the traced file any more"


def test_a_namesake_of_a_library_function_is_not_trusted(project, tmp_path):
    library = tmp_path / "library.c"
    library.write_text("int scaled(int n) { static int calls; return n * ++calls; }\n")
    project.run("cc", "-fPIC", "-c", library, "-o", library.with_suffix(".o"))
    project.replace("Makefile", "= -shared", f"= -shared {library.with_suffix('.o')}")
    project.replace("Enclave/tally.c", "\nstatic", "int scaled(int n);\nstatic")
    project.replace("Enclave/tally.c", "+= amount", "+= scaled(amount)")
    (project.root / "Enclave/mock.c").write_text("int scaled(int n) { return n; }\n")
    project.run("make")
    record(project)
    said, patching = suggest(project)
    assert "the enclave's debug information does not name Enclave/mock.c\n" in said
    assert patching.analysed == {}

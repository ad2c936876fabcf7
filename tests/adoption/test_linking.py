"""One line in the EDL and one or two in the build link the runtime, or the gate."""

import pytest

from callfold.store import read_trace
from helpers.support import not_sanitized

pytestmark = [pytest.mark.slow, not_sanitized]

OUTPUT = "reading\n100 amounts make 5050\n"
MADE, CMAKE_MADE = ["./app", "./enclave.so"], ["build/app", "build/enclave.so"]
GRAPH = """\
    struct hotcall *runtime = hotcall_open(eid, hotcall_enter, HOTCALL_ORDINARY);
    struct hotcall_report report;
    HOTCALL_BUNDLE(runtime, &report) {
        HOTCALL_FOR(i, 101) {
            HOTCALL(tally_add, i);
        }
    }
    hotcall_close(runtime);
"""
LOOP = "    for (int i = 1; i <= 100; i++) {\n        tally_add(eid, i);\n    }\n"
GRAPH_OUTPUT = "reading\n101 amounts make 5050\n"


def use_a_graph(project):
    project.import_runtime()
    project.replace("App/main.c", '"Tally_u.h"', '"Tally_hotcall_u.h"')
    project.replace("App/main.c", LOOP, GRAPH)


def include_fragment(project, prefix):
    project.append("Makefile", f"include {prefix}/share/hotcall/hotcall.mk\n")


def use_package(project, prefix, arguments="EDL Enclave/Tally.edl ENCLAVE enclave PROGRAM app"):
    found = f"find_package(HotCall REQUIRED PATHS {prefix})"
    project.replace("CMakeLists.txt", "# The package is found here.", found)
    project.append("CMakeLists.txt", f"hotcall_link({arguments})\n")


def cmake(project):
    project.run("cmake", "-B", "build")
    return project.run("cmake", "--build", "build")


def swap_imported_ecalls(project):
    """Changes two ids, in a file that the project's own rules do not know of."""
    calls = ["public void tally_add(int amount);", "public void tally_take(int amount);"]
    project.replace("Enclave/Counting.edl", "\n        ".join(calls), " ".join(calls[::-1]))


def has_swapped_ecalls(header):
    return header.read_text().index("tally_take") < header.read_text().index("tally_add")


def recorded(project, command):
    """Returns what the program prints, and how many transitions it makes."""
    printed = project.callfold("record", "-f", "--", *command).stdout
    return printed, len(read_trace(project.root / "trace.db").calls)


def test_a_makefile_links_the_runtime_by_one_line(project, prefix):
    project.run("make")
    assert recorded(project, MADE) == (OUTPUT, 102)
    use_a_graph(project)
    include_fragment(project, prefix)
    project.run("make", "-j2")  # over the objects of the plain build
    assert recorded(project, MADE) == (GRAPH_OUTPUT, 3)
    assert "libhotcall_gate" not in project.run("readelf", "-d", "app")
    assert "Nothing to be done" in project.run("make")

    swap_imported_ecalls(project)
    project.run("make")
    assert project.run(*MADE) == GRAPH_OUTPUT
    assert has_swapped_ecalls(project.root / "App/Tally_u.h")

    project.run("make", "clean")
    assert not (project.root / "hotcall-glue").exists()


def test_the_enclaves_variables_may_have_another_name(project, prefix):
    use_a_graph(project)
    project.replace("Makefile", "Enclave_", "Tally_")
    project.append("Makefile", "HOTCALL_ENCLAVE := Tally\n")
    include_fragment(project, prefix)
    project.run("make")
    assert recorded(project, MADE) == (GRAPH_OUTPUT, 3)


def test_the_programs_folder_need_not_be_among_its_include_folders(project, prefix):
    use_a_graph(project)
    project.replace("Makefile", " -IApp", "")
    include_fragment(project, prefix)
    project.run("make")
    assert project.run(*MADE) == GRAPH_OUTPUT


def test_an_excluded_ecall_is_refused(project, prefix):
    use_a_graph(project)
    include_fragment(project, prefix)
    project.run("make", "HOTCALL_GLUE_FLAGS=--exclude tally_take")
    glue = (project.root / "hotcall-glue/Tally_hotcall_u.h").read_text()
    assert "HOTCALL_ID_tally_add" in glue
    assert "HOTCALL_ID_tally_take" not in glue


def test_the_fragment_names_what_is_wrong(project, prefix, tmp_path):
    fragment = prefix / "share/hotcall/hotcall.mk"
    assert "must come last" in project.run("make", "-f", fragment, "-f", "Makefile", status=2)
    include_fragment(project, prefix)
    assert 'no EDL here has `from "hotcall.edl"' in project.run("make", status=2)
    project.import_runtime()

    said = project.run("make", "MITIGATION_CFLAGS=-B/bin -mindirect-branch-register", status=2)
    assert '--enclave-cflags="-B/bin -mindirect-branch-register"' in said
    (tmp_path / "bin/x64").mkdir(parents=True)
    (tmp_path / "bin/x64/sgx_sign").touch()
    said = project.run("make", f"SGX_SDK={tmp_path}", status=2)
    assert "built for the embedded simulator" in said

    project.replace("Enclave/Tally.edl", "Counting.edl", "Gone.edl")
    assert "cannot find Gone.edl" in project.run("make", status=2)
    (project.root / "Other.edl").write_text('enclave { from "hotcall.edl" import *; };')
    assert "set HOTCALL_EDL to one of them" in project.run("make", status=2)
    assert not list(project.root.glob("*/*.o"))


def test_cmake_links_the_runtime_by_two_lines(project, prefix):
    use_a_graph(project)
    use_package(project, prefix)
    cmake(project)
    assert recorded(project, CMAKE_MADE) == (GRAPH_OUTPUT, 3)
    assert "Building" not in cmake(project)
    swap_imported_ecalls(project)
    project.run("cmake", "--build", "build")
    assert project.run(*CMAKE_MADE) == GRAPH_OUTPUT
    assert has_swapped_ecalls(project.root / "build/Tally_u.h")
    assert has_swapped_ecalls(project.root / "build/Tally_t.h")


def test_cmake_finds_a_file_that_is_generated_in_the_source_folder(project, prefix):
    use_a_graph(project)
    use_package(project, prefix)
    generated = "OUTPUT ${PROJECT_SOURCE_DIR}/Tally_t.c WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}"
    project.replace("CMakeLists.txt", "OUTPUT Tally_t.c Tally_t.h", generated)
    project.replace(
        "CMakeLists.txt", "include_directories(Include", "include_directories(. Include"
    )
    cmake(project)
    assert recorded(project, CMAKE_MADE) == (GRAPH_OUTPUT, 3)


def test_cmake_links_the_gate_once_the_program_is_patched(project, prefix):
    project.import_runtime()
    use_package(project, prefix)
    cmake(project)
    assert recorded(project, CMAKE_MADE) == (OUTPUT, 102)
    project.callfold("suggest", "trace.db")
    project.callfold("patch", "plan.toml", "--apply")
    project.run("cmake", "--build", "build")
    assert recorded(project, CMAKE_MADE) == (OUTPUT, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ENCLAVE enclave", "hotcall_link takes EDL FILE"),
        ("EDL Enclave/Tally.edl PROGRAM ap", "there is no target ap yet"),
        ("EDL Enclave/Tally.edl PROGRAM other", "call it for other in"),
        ("EDL Enclave/Tally.edl ENCLAVE enclave", "does not import the runtime"),
    ],
)
def test_the_package_names_what_is_wrong(project, prefix, arguments, message):
    project.append("App/CMakeLists.txt", "add_executable(other main.c)\n")
    project.append("CMakeLists.txt", "add_subdirectory(App)\n")
    use_package(project, prefix, arguments)
    assert message in " ".join(project.run("cmake", "-B", "build", status=1).split())


def test_a_patch_makes_the_makefile_link_the_gate(project):
    project.run("make")
    project.callfold("record", "--", *MADE)
    project.callfold("suggest", "trace.db")
    project.callfold("patch", "plan.toml", "-o", "fold.patch")
    assert "no further edit" in (project.root / "fold.patch").read_text()
    project.run("patch", "-p1", "-i", "fold.patch")
    project.run("make")
    assert recorded(project, MADE) == (OUTPUT, 3)

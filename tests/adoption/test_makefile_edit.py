"""A patch edits a Makefile only if including hotcall.mk is sure to be enough."""

import pytest

from callfold.suggest.patch.emit.makefile_include import makefile_edits
from callfold.suggest.patch.file_edits import edited


def edits_of(project):
    return makefile_edits(project.root, project.root / "Enclave/Tally.edl")


def test_the_lines_go_after_an_unfinished_last_line(project):
    makefile = project.root / "Makefile"
    before = makefile.read_bytes().rstrip()
    makefile.write_bytes(before)
    added = edited(makefile, edits_of(project)).removeprefix(before)
    assert added.startswith(b"\n\n# These lines link the HotCall runtime")
    assert b"\ninclude $(HOTCALL_PREFIX)/share/hotcall/hotcall.mk\n" in added


def test_a_makefile_that_has_the_include_is_left_alone(project):
    project.append("Makefile", "include /opt/hotcall/share/hotcall/hotcall.mk\n")
    assert edits_of(project) == []


def test_an_edl_that_lies_deeper_is_named(project):
    project.replace("Makefile", "Enclave/", "src/Enclave/")
    (edit,) = makefile_edits(project.root, project.root / "src/Enclave/Tally.edl")
    assert "\nHOTCALL_EDL := src/Enclave/Tally.edl\n" in edit.text


def test_the_makefile_may_lie_below_the_root_of_the_tree(project):
    edits = makefile_edits(project.root.parent, project.root / "Enclave/Tally.edl")
    assert edits == edits_of(project)


def test_variables_that_are_named_after_the_edl_are_pointed_out(project):
    project.replace("Makefile", "Enclave_", "Tally_")
    (edit,) = edits_of(project)
    assert "\nHOTCALL_ENCLAVE := Tally\n" in edit.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Enclave_Link_Flags", "LDFLAGS"),
        ("$(App_C_Flags) -c", "-c"),
        ("&& $(SGX_EDGER8R)", "&& sgx_edger8r"),
        ("Enclave/Tally_t.o", "obj/Tally_t.o"),
        ("App_Name :=", "# App_Name :="),
        ("clean:", "clean::"),
        ("clean:", "other:\n\t$(SGX_EDGER8R) Other.edl\nclean:"),
        ("$(SIM_APP_LDFLAGS)", "-lhotcall_untrusted"),
    ],
)
def test_another_style_is_left_to_the_user(project, old, new):
    project.replace("Makefile", old, new)
    assert edits_of(project) is None


def test_a_folder_of_the_project_is_not_installed_into(project):
    (project.root / "hotcall-runtime").mkdir()
    assert edits_of(project) is None

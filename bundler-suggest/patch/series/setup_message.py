"""Writes the message of a series' first commit, which says what the build needs."""

from callfold.suggest.patch.series.mail import LONGEST_SUBJECT, Message, paragraph
from callfold.suggest.patch.series.workspace import Workspace

_HOOK_STEP = (
    '`#include "hotcall_hook.h"` in each file that creates or destroys the enclave: this tree has '
    "none that creates it, and the gate folds only an enclave whose creation it has seen"
)


def setup_message(workspace: Workspace, steps: list[str]) -> Message:
    edl = workspace.edl.name
    subject = f"Route the ECalls of {edl} through HotCall"
    about = (
        "Each ECall costs an enclave transition. HotCall, callfold's runtime, lets several calls "
        f"share one. With this import, every ECall of {edl} passes HotCall's gate, which follows "
        f"the rules in {workspace.gate_setup.rules_path.name}. The next commits add those rules; "
        "this one changes no transition."
    )
    return Message(
        subject if len(subject) <= LONGEST_SUBJECT else "Route the ECalls through HotCall",
        [paragraph(about), paragraph("The build needs:", steps)],
    )


def build_steps(workspace: Workspace, *, lacks_linking: bool) -> list[str]:
    """Returns what the user must still do, each in words that follow "the build needs"."""
    is_inside = workspace.edl.is_relative_to(workspace.root)
    edl = workspace.edl.relative_to(workspace.root) if is_inside else workspace.edl.name
    steps = ["no further edit: the Makefile includes hotcall.mk, which runs callfold"]
    if lacks_linking:
        steps = [
            "nothing more if callfold builds the program, and otherwise the runtime, from "
            "`callfold runtime install PREFIX`",
            "with a Makefile like Intel's, `include PREFIX/share/hotcall/hotcall.mk` at its end",
            "with CMake, `find_package(HotCall REQUIRED PATHS PREFIX)` and "
            f"`hotcall_link(EDL {edl} ENCLAVE target PROGRAM target)`",
            f"with any other tool, the glue {workspace.name}_hotcall_t.c and pkg-config's flags, "
            "as callfold's docs/runtime.md shows",
        ]
    if not workspace.gate_setup.shows_creation:
        steps.insert(0, _HOOK_STEP)
    if not is_inside:
        steps.insert(0, f'`from "hotcall_gate.edl" import *;` last in {edl}')
    return steps

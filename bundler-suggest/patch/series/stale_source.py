"""Refuses a tree that differs from the source for which a plan was made."""

import re
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import source_digest
from callfold.store import Plan
from callfold.suggest.patch.file_edits import best_matches, source_files
from callfold.suggest.patch.series.workspace import Workspace


def check_fresh(plan: Plan, workspace: Workspace) -> None:
    if changed := workspace.changed_files():
        raise CallfoldError(
            f"{', '.join(changed)} changed since the program was traced: build and record it "
            "again, or pass --force"
        )
    for side, digests in (("enclave", plan.patching.analysed), ("host", plan.host_sources)):
        if changed := _changed_files(digests, workspace.root):
            raise CallfoldError(
                f"the {side}'s {', '.join(changed)} changed since the plan was made: run "
                "`callfold suggest` again, or pass --force"
            )
    if other := _other_enclave(plan, workspace):
        raise CallfoldError(
            f"{other}, and a patch folds every enclave of {workspace.edl.name}: give that one an "
            "EDL of its own, use `callfold run`, or pass --force if the plan holds for both"
        )


def _other_enclave(plan: Plan, workspace: Workspace) -> str:
    """Returns evidence that the program may load a different enclave behind the same proxies, or
    ""."""
    if plan.patching.other_enclaves:
        return "the traced program also loaded another enclave file with this interface"
    tree, analysed = workspace.tree, set(plan.patching.analysed.values())
    if not analysed:
        return ""
    for ecall in workspace.interface.ecalls:
        definition = re.compile(rf"\b{ecall.name}\s*\([^;{{}}]*\)\s*{{")
        definers = [
            path
            for path in tree.mentioning(ecall.name)
            if f"{workspace.name}_t.h" in tree.text(path) and definition.search(tree.text(path))
        ]
        others = [path for path in definers if source_digest(path) not in analysed]
        if others and len(others) < len(definers):
            return f"{others[0]} has another definition of {ecall.name} than was analysed"
    return ""


def _changed_files(digests: dict[str, str], root: Path) -> list[str]:
    """Returns the names of the source files that have changed since they were analysed.

    The tree may be a copy, so each file is looked for in the tree first, and else at the path where
    it was analysed."""
    files = source_files(root)
    analysed = [Path(name) for name in digests]
    changed = []
    for path in analysed:
        namesakes = best_matches(str(path), (each for each in files if each.name == path.name))
        copies = [copy for copy in namesakes if path in best_matches(str(copy), analysed)]
        if (path.is_relative_to(root) or not copies) and path.is_file():
            copies = [path]
        if copies and digests[str(path)] not in map(source_digest, copies):
            changed.append(path.name)
    return changed

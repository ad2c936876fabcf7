"""Groups a patch's changes into a few commits, and writes them as a mailbox for `git am`.

The rules of one kind share a commit. So do the graphs of one file that rest on the same
assumptions, since a reviewer accepts or rejects them together. A commit only adds lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from callfold.store import Plan, Rewrite
from callfold.store.plan.plan import Origin
from callfold.suggest.patch import file_edits
from callfold.suggest.patch.emit.line_numbers import LineNumbers
from callfold.suggest.patch.emit.makefile_include import makefile_edits
from callfold.suggest.patch.series import setup_message
from callfold.suggest.patch.series.changes import Change, PatchOutcome, contents_with, graph_rules
from callfold.suggest.patch.series.commit_messages import Messages
from callfold.suggest.patch.series.mail import Message, mail
from callfold.suggest.patch.series.workspace import Workspace

# The kinds that share a commit, in the series' order. An origin must precede every cache, whose
# rules may refer to it.
_RULE_COMMITS = (
    ("defer",),
    ("origin", "memoize"),
    ("prefetch", "guess"),
    ("post",),
    ("answer",),
    ("chain",),
    ("switchless",),
)


@dataclass(frozen=True)
class Commit:
    subject: str
    rewrites: list[Rewrite]  # empty for the commit that brings the runtime in
    replaced: list[Rewrite]  # the prefetches whose savings its graphs take over


@dataclass(frozen=True)
class Patch:
    outcomes: list[PatchOutcome]
    text: bytes = b""  # the series as a mailbox for `git am`; empty if nothing could be patched
    # The contents of each patched file, by its path in the tree.
    files: dict[Path, bytes] = field(default_factory=dict)
    build_steps: list[str] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)

    @property
    def git_command(self) -> str:
        """The command that applies the series. Plain `git am` would strip carriage returns."""
        return "git am --keep-cr" if b"\r\n" in self.text else "git am"


def write_series(
    workspace: Workspace, lines: LineNumbers, plan: Plan, changes: Sequence[Change], signer: str
) -> Patch:
    """Returns the patch that has `changes`, and completes their outcomes."""
    needed = {rewrite.id for rewrite in graph_rules(plan, changes).plan.suggestions}
    replaced = [change.outcome for change in changes if change.outcome.rewrite.id not in needed]
    for outcome in replaced:
        outcome.status, outcome.reason = "covered", "the graphs fetch all that it would"
    changes = [change for change in changes if change.outcome.rewrite.id in needed]
    root, rules = workspace.root, graph_rules(plan, changes)
    build_edits = makefile_edits(root, workspace.edl)
    build_files = {edit.path: file_edits.edited(edit.path, [edit]) for edit in build_edits or ()}
    steps = setup_message.build_steps(workspace, lacks_linking=build_edits is None)
    edited = [*contents_with(workspace, lines, rules, changes), *build_files]
    original = {path: path.read_bytes() for path in edited if path.exists()}
    contents = original | build_files | contents_with(workspace, lines, rules, [])

    setup = setup_message.setup_message(workspace, steps)
    mails: list[tuple[Message, bytes]] = [(setup, file_edits.diff(root, original, contents))]
    commits, applied = [Commit(setup.subject, [], [])], list[Change]()
    messages = Messages(plan, rules.plan, [outcome.rewrite for outcome in replaced])
    for group in _grouped(changes):
        start = contents
        for change in group:
            applied.append(change)
            before, contents = contents, contents | contents_with(workspace, lines, rules, applied)
            change.outcome.diff = file_edits.diff(root, before, contents).decode(errors="replace")
        message = messages.of(group)
        mails.append((message, file_edits.diff(root, start, contents)))
        own = [change.outcome.rewrite for change in group]
        taken_over = dict.fromkeys(each for r in own for each in messages.replaced_by(r))
        commits.append(Commit(message.subject, own, list(taken_over)))
    mailbox = b"".join(
        mail(f"{number}/{len(mails)}", message, diff, signer)
        for number, (message, diff) in enumerate(mails, 1)
    )
    files = {path.relative_to(root): source for path, source in contents.items()}
    return Patch([change.outcome for change in changes], mailbox, files, steps, commits)


def _grouped(changes: Sequence[Change]) -> list[list[Change]]:
    """Returns the changes of each commit. The graphs come last, since they rely on the rules."""
    by_kind = sorted(changes, key=lambda change: not isinstance(change.outcome.rewrite, Origin))
    groups = [[c for c in by_kind if c.outcome.rewrite.kind in kinds] for kinds in _RULE_COMMITS]
    by_place: dict[object, list[Change]] = {}
    for change in changes:
        if graph := change.graph:
            needs = frozenset(need.name for need in graph.needs)
            key = graph.site.function.path, bool(graph.ahead.made), needs
            by_place.setdefault(key, []).append(change)
    return [*filter(None, groups), *by_place.values()]

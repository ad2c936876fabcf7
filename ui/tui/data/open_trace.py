"""The trace that the browser has open, and the commands that the views run on it."""

import json
import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from callfold.analyzer.metrics.costs import PROFILES
from callfold.analyzer.metrics.working_sets import DEFAULT_EPC_BYTES
from callfold.errors import CallfoldError
from callfold.paths import write_file
from callfold.progress import Progress
from callfold.store import Selection
from callfold.toolchain import load_calibration
from callfold.ui.tui.data.choices import Choice, Choices
from callfold.ui.tui.data.jobs import Finished, others_paused, run_module
from callfold.ui.tui.data.patch_preview import PatchPreview
from callfold.ui.tui.data.replays import Replay
from callfold.ui.tui.data.summary import PatternRow, Summary, patterns_from_json
from callfold.ui.tui.data.summary_cache import ADVICE, PATTERNS, SUMMARY, entry_for, filling
from callfold.ui.tui.data.tracks import Tracks

_DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, EOFError)


@dataclass
class OpenTrace:
    trace: Path
    scratch: Path  # a private folder, which the caller removes after the browser has ended
    source: Path | None = None
    include_dirs: Sequence[Path] = ()
    selection: Selection = field(default_factory=Selection)
    profile: str = "published"
    patch_options: Sequence[str] = ()
    epc_bytes: int = DEFAULT_EPC_BYTES
    handlers: Sequence[str] = ()
    may_search: bool = True  # whether the planner may look for a source that no option names
    next_steps: dict[Path, str] = field(default_factory=dict)  # saved file → command to run next

    def __post_init__(self) -> None:
        costs = PROFILES.get(self.profile) or load_calibration()
        options = self.selection, self.profile, costs, self.epc_bytes, sorted(self.handlers)
        # This is the trace's folder in the cache. It exists once the trace has been analysed.
        self.entry = entry_for(self.trace, *options, self.include_dirs)
        # Commands run side by side, so each gets a plan file of its own.
        self._plan_files: Iterator[Path] = (self.scratch / f"plan-{n}.toml" for n in count())

    def cached(self) -> tuple[Summary, Tracks] | None:
        """Returns the cached analysis, or None if it is missing or damaged."""
        with suppress(*_DAMAGE):
            os.utime(self.entry)
            return Summary.from_json((self.entry / SUMMARY).read_text()), Tracks(self.entry)
        return None

    def cached_patterns(self, tracks: Tracks) -> list[PatternRow] | None:
        """Returns the cached patterns, if there are any, and gives `tracks` their loops."""
        with suppress(*_DAMAGE):
            patterns = patterns_from_json((self.entry / PATTERNS).read_text())
            tracks.load_loops()
            return patterns
        return None

    def cached_choices(self) -> Choices | None:
        """Returns the cached suggestions that need no source, if there are any."""
        with suppress(*_DAMAGE):
            return Choices.of(json.loads((self.entry / ADVICE).read_text()))
        return None

    def cache_choices(self, choices: Choices) -> None:
        with suppress(CallfoldError):
            write_file(self.entry / ADVICE, json.dumps(choices.advice), private=True)

    async def analyse(self, progress: Progress) -> tuple[Summary, Tracks]:
        options = [f"--epc={self.epc_bytes}", *(f"--request={name}" for name in self.handlers)]
        with filling(self.entry) as folder:
            await self._analyse_with("summarize", folder, options, progress)
        if not (analysed := self.cached()):
            raise CallfoldError(f"cannot read the analysis back from {self.entry}")
        return analysed

    async def find_patterns(self, tracks: Tracks, progress: Progress) -> list[PatternRow]:
        await self._analyse_with("pattern_search", self.entry, [], progress)
        if (patterns := self.cached_patterns(tracks)) is None:
            raise CallfoldError(f"cannot read the patterns back from {self.entry}")
        return patterns

    async def suggest(self, progress: Progress, *, in_full: bool) -> Choices:
        """Runs `callfold suggest`. Unless `in_full`, it skips the source and the bundles."""
        plan, options = next(self._plan_files), [*self._selecting(), *self._include_options()]
        if not in_full:
            options += ["--no-search", "--no-bundles"]
        elif self.source:
            options += [f"--source={self.source}", *self.patch_options]
        elif not self.may_search:
            options.append("--no-search")
        arguments = ["suggest", self.trace.absolute(), "--json", "-o", plan, *options]
        done = await self.callfold(arguments, progress)
        # For a trace without arguments, `suggest` fails and writes no plan, but still prints JSON.
        advice = done.json()
        advice["plan"] = plan.read_text(encoding="utf-8") if plan.exists() else ""
        advice["notes"] = [note for note in done.notes if str(plan) not in note]
        return Choices.of(advice)

    async def replay(
        self, choices: Choices, chosen: Sequence[Choice], rounds: int, progress: Progress
    ) -> Replay:
        """Replays the chosen suggestions together."""
        plan = self._write_chosen_plan(choices)
        options = ["--json", "--total", f"--rounds={rounds}", f"--profile={self.profile}"]
        options += Selection(self.selection.start, self.selection.end).options
        options += [f"--only={number}" for number in sorted(choice.id for choice in chosen)]
        # If results differ, `replay` fails, but still prints JSON that says where.
        with others_paused():
            done = await self.callfold(["replay", self.trace.absolute(), plan, *options], progress)
        return Replay.of(done.json(), chosen, [n for n in done.notes if str(plan) not in n])

    async def patch(
        self, choices: Choices, ids: Collection[int], tree: Path, progress: Progress
    ) -> PatchPreview:
        diff = self.scratch / "made.patch"
        diff.write_bytes(b"")
        options = [f"--source={tree}", f"--only={','.join(map(str, sorted(ids)))}", "--json"]
        options += [*self._include_options(), *self.patch_options]
        # If nothing could be patched, `patch` fails, but still prints JSON that says why.
        done = await self.callfold(
            ["patch", self._write_chosen_plan(choices), "-o", diff, *options], progress
        )
        text = diff.read_bytes().decode(errors="surrogateescape")
        choices.take_patch(outcomes := done.json()["suggestions"])
        return PatchPreview(text, tree, outcomes)

    def save_plan(self, choices: Choices, path: Path) -> None:
        write_file(path, choices.chosen_plan(), private=True)
        self.next_steps[path] = f"callfold run {shlex.quote(str(path))} -- CMD"

    def save_patch(self, patch: PatchPreview, path: Path) -> None:
        write_file(path, patch.diff)
        command = ["patch", "-p1", "-d", str(patch.source), "-i", str(path.absolute())]
        self.next_steps[path] = shlex.join(command)

    async def callfold(self, arguments: Sequence[object], progress: Progress) -> Finished:
        return await run_module("callfold.ui", arguments, self.scratch, progress)

    async def _analyse_with(
        self, module: str, folder: Path, options: Sequence[str], progress: Progress
    ) -> None:
        arguments = [self.trace.absolute(), folder, *self._selecting(), *options]
        (await run_module(f"{__package__}.{module}", arguments, self.scratch, progress)).check()

    def _write_chosen_plan(self, choices: Choices) -> Path:
        (plan := next(self._plan_files)).write_text(choices.chosen_plan(), encoding="utf-8")
        return plan

    def _include_options(self) -> list[str]:
        return [f"-I{folder}" for folder in self.include_dirs]

    def _selecting(self) -> list[str]:
        return [f"--profile={self.profile}", *self.selection.options]

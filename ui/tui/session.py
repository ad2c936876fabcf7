"""One open trace, and the commands that the views run on it."""

import asyncio
import json
import math
import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from callfold.analyzer.costs import PROFILES
from callfold.errors import CallfoldError
from callfold.paths import replacing
from callfold.progress import Progress
from callfold.store import Selection
from callfold.toolchain import load_calibration
from callfold.ui.tui.advice import Advice
from callfold.ui.tui.cache import ADVICE, PLAN, SUMMARY, entry_for, filling
from callfold.ui.tui.jobs import Finished, run_module
from callfold.ui.tui.summary import Summary
from callfold.ui.tui.tracks import Tracks

_PLANNED = 50_000  # calls
_HIGHEST = 3  # folders above a source file, to look for the root of its tree


class Patch(NamedTuple):
    diff: str
    source: Path
    notes: list[str]  # what became of each suggestion; the last sums up


@dataclass
class Session:
    trace: Path
    scratch: Path  # a private folder that outlives the session
    source: Path | None = None
    include_dirs: Sequence[Path] = ()
    selection: Selection = field(default_factory=Selection)
    profile: str = "published"
    patch_options: Sequence[str] = ()
    next_steps: dict[Path, str] = field(default_factory=dict)  # for each file that was written

    def __post_init__(self) -> None:
        costs = PROFILES.get(self.profile) or load_calibration()
        self.entry = entry_for(self.trace, self.selection, self.profile, costs)

    def cached(self) -> tuple[Summary, Tracks] | None:
        with suppress(OSError, ValueError, KeyError, TypeError, EOFError):
            os.utime(self.entry)
            return Summary.from_json((self.entry / SUMMARY).read_text()), Tracks(self.entry)
        return None

    def cached_advice(self) -> Advice | None:
        """None also with a source tree, which may have changed since."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            data = json.loads((self.entry / ADVICE).read_text())
            return None if self.source else Advice.of(data, data["plan"])
        return None

    async def analyse(self, progress: Progress) -> tuple[Summary, Tracks]:
        with filling(self.entry) as folder:
            arguments = [self.trace.absolute(), folder, *self._choices()]
            (await run_module("callfold.ui.tui.digest", arguments, self.scratch, progress)).check()
        if not (analysed := self.cached()):
            raise CallfoldError(f"cannot read the analysis back from {self.entry}")
        return analysed

    async def suggest(self, progress: Progress) -> Advice:
        plan, end = self.scratch / PLAN, self._end_of_planning()
        options = [*self._choices(), *[f"--to={end}"] * bool(end), *self._includes()]
        options += [f"--source={self.source}"] * bool(self.source)
        done = await self.callfold(
            ["suggest", self.trace.absolute(), "--json", "-o", plan, *options], progress
        )
        # It also fails if the trace has no arguments, and then there is advice but no plan.
        data = json.loads(done.output or done.check().output)
        data["plan"] = plan.read_text(encoding="utf-8") if plan.exists() else ""
        cut = f"These are for the first {_PLANNED:,} calls, up to {end:.3f} s: see --from and --to."
        data["notes"] = [cut] * bool(end) + [note for note in done.notes if str(plan) not in note]
        if not self.source:
            with suppress(CallfoldError), replacing(self.entry / ADVICE) as file:
                file.write_text(json.dumps(data))
        return Advice.of(data, data["plan"])

    async def replay(self, advice: Advice, progress: Progress) -> None:
        ids, plan = advice.enabled_ids, self.scratch / PLAN
        plan.write_text(advice.plan, encoding="utf-8")
        options = ["--json", f"--profile={self.profile}", *(f"--only={n}" for n in sorted(ids))]
        options += [f"--to={end}"] if (end := self._end_of_planning()) else []
        done = await self.callfold(["replay", self.trace.absolute(), plan, *options], progress)
        # It also fails if results differ, and then its JSON says where.
        advice.take_replay(json.loads(done.output or done.check().output), ids)

    async def patch(self, advice: Advice, ids: Collection[int], progress: Progress) -> Patch:
        files = [choice.place.file for choice in advice.choices if choice.id in ids]
        source, plan = self.source or _tree_of(files), self.scratch / PLAN
        plan.write_text(advice.plan, encoding="utf-8")
        options = [f"--source={source}", f"--only={','.join(map(str, sorted(ids)))}"]
        options += [*self._includes(), *self.patch_options]
        done = await self.callfold(["patch", plan, *options], progress)
        return Patch(done.check().output, source, done.notes)

    async def save_plan(self, advice: Advice, path: Path) -> None:
        plan = await asyncio.to_thread(advice.plan_with, advice.enabled_ids)
        self._write(path, plan, f"callfold run {shlex.quote(str(path))} -- CMD")

    def save_patch(self, patch: Patch, path: Path) -> None:
        command = ["patch", "-p1", "-d", str(patch.source), "-i", str(path.absolute())]
        self._write(path, patch.diff, shlex.join(command))

    def _write(self, path: Path, text: str, next_step: str) -> None:
        if path.exists() and path.samefile(self.trace):
            raise CallfoldError(f"{path} is the trace itself: choose another name")
        with replacing(path) as file:
            file.write_bytes(text.encode(errors="surrogateescape"))
        self.next_steps[path] = f"wrote {path}; next: {next_step}"

    async def callfold(self, arguments: Sequence[object], progress: Progress) -> Finished:
        return await run_module("callfold.ui", arguments, self.scratch, progress)

    def _end_of_planning(self) -> float:
        """In seconds, if the trace is too long to wait for and the user chose no end; else 0."""
        if self.selection.end < math.inf or not (analysed := self.cached()):
            return 0
        summary, tracks = analysed
        starts = [tracks.start[track.first : track.end][: _PLANNED + 1] for track in summary.tracks]
        earliest = np.sort(np.concatenate(starts))
        return int(earliest[_PLANNED - 1]) / 1e9 if len(earliest) > _PLANNED else 0

    def _includes(self) -> list[str]:
        return [f"-I{folder}" for folder in self.include_dirs]

    def _choices(self) -> list[str]:
        chosen = self.selection
        return [
            f"--profile={self.profile}",
            f"--from={chosen.start}",
            *[f"--to={chosen.end}"] * (chosen.end < math.inf),
            *(f"--thread={thread}" for thread in chosen.threads),
        ]


def _tree_of(files: Sequence[str]) -> Path:
    """The nearest folder that holds these files and an EDL."""
    if not (found := [Path(file).absolute().parent for file in files if os.path.isfile(file)]):
        lack = f"cannot find {files[0] or 'the source'}"
        raise CallfoldError(f"{lack}: start again with --source DIR, the program's source tree")
    common = Path(os.path.commonpath(found))
    above = [common, *common.parents][:_HIGHEST]
    return next((f for f in above if any(f.glob("*.edl")) or any(f.glob("*/*.edl"))), common)

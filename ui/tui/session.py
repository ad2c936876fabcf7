"""One open trace, and the commands that the views run on it."""

import json
import math
import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from callfold.analyzer.costs import PROFILES
from callfold.errors import CallfoldError
from callfold.paths import write_file
from callfold.progress import Progress
from callfold.store import Selection
from callfold.toolchain import load_calibration
from callfold.ui.tui.advice import Advice
from callfold.ui.tui.cache import ADVICE, SUMMARY, entry_for, filling
from callfold.ui.tui.jobs import Finished, run_module
from callfold.ui.tui.patches import Patch
from callfold.ui.tui.summary import PLANNED, Summary
from callfold.ui.tui.tracks import Tracks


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

    async def suggest(self, summary: Summary, progress: Progress) -> Advice:
        trace, plan = await self._to_plan(summary, progress), self.scratch / "suggested.toml"
        options = [*self._choices(), *self._includes()]
        options += [f"--source={self.source}"] * bool(self.source)
        done = await self.callfold(["suggest", trace, "--json", "-o", plan, *options], progress)
        # It also fails if the trace has no arguments, and then there is advice but no plan.
        data = done.json()
        data["plan"] = plan.read_text(encoding="utf-8") if plan.exists() else ""
        data["notes"] = [note for note in done.notes if str(plan) not in note]
        if summary.planned_ns is not None and self.selection.end == math.inf:
            first = f"the first {PLANNED:,} calls, up to {summary.planned_ns / 1e9:.3f} s"
            data["notes"].insert(0, f"The suggestions are for {first}: see --from and --to.")
        if not self.source:
            with suppress(CallfoldError):
                write_file(self.entry / ADVICE, json.dumps(data), private=True)
        return Advice.of(data, data["plan"])

    async def replay(self, summary: Summary, advice: Advice, progress: Progress) -> None:
        ids, plan = advice.enabled_ids, self._written(advice)
        options = ["--json", f"--profile={self.profile}", *(f"--only={n}" for n in sorted(ids))]
        options += [f"--from={self.selection.start}"] * (self.selection.start > 0)
        trace = await self._to_plan(summary, progress)
        # It also fails if results differ, and then its JSON says where.
        done = await self.callfold(["replay", trace, plan, *options], progress)
        advice.take_replay(done.json(), ids)

    async def patch(
        self, advice: Advice, ids: Collection[int], tree: Path, progress: Progress
    ) -> Patch:
        diff = self.scratch / "made.patch"
        diff.write_bytes(b"")
        options = [f"--source={tree}", f"--only={','.join(map(str, sorted(ids)))}", "--json"]
        options += [*self._includes(), *self.patch_options]
        # It also fails if nothing could be patched, and then its JSON says why.
        done = await self.callfold(["patch", self._written(advice), "-o", diff, *options], progress)
        text = diff.read_bytes().decode(errors="surrogateescape")
        return Patch(text, tree, done.json()["suggestions"])

    def save_plan(self, advice: Advice, path: Path) -> None:
        write_file(path, advice.chosen_plan(), private=True)
        self.next_steps[path] = f"callfold run {shlex.quote(str(path))} -- CMD"

    def save_patch(self, patch: Patch, path: Path) -> None:
        write_file(path, patch.diff)
        command = ["patch", "-p1", "-d", str(patch.source), "-i", str(path.absolute())]
        self.next_steps[path] = shlex.join(command)

    async def callfold(self, arguments: Sequence[object], progress: Progress) -> Finished:
        return await run_module("callfold.ui", arguments, self.scratch, progress)

    def _written(self, advice: Advice) -> Path:
        (plan := self.scratch / "chosen.toml").write_text(advice.chosen_plan(), encoding="utf-8")
        return plan

    async def _to_plan(self, summary: Summary, progress: Progress) -> Path:
        """The trace, or a copy of as much as is planned for, since a replay makes every call."""
        end = self.selection.end
        end_ns = summary.planned_ns if end == math.inf else min(round(end * 1e9), summary.end_ns)
        if end_ns is None or end_ns == summary.end_ns:
            return self.trace.absolute()
        if not (copy := self.scratch / "beginning.db").exists():
            progress("copying the first calls")
            arguments = [self.trace.absolute(), copy, end_ns]
            module = "callfold.ui.tui.beginning"
            (await run_module(module, arguments, self.scratch, progress)).check()
        return copy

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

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


@dataclass
class Session:
    trace: Path
    scratch: Path  # a private folder that outlives the session
    source: Path | None = None
    include_dirs: Sequence[Path] = ()
    selection: Selection = field(default_factory=Selection)
    profile: str = "published"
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
        plan = self.scratch / PLAN
        options = [*self._choices(), *(f"-I{folder}" for folder in self.include_dirs)]
        options += [f"--source={self.source}"] * bool(self.source)
        done = await self.callfold(
            ["suggest", self.trace.absolute(), "--json", "-o", plan, *options], progress
        )
        # It also fails if the trace has no arguments, and then there is advice but no plan.
        data = json.loads(done.output or done.check().output)
        data["plan"] = plan.read_text(encoding="utf-8") if plan.exists() else ""
        data["notes"] = [note for note in done.notes if str(plan) not in note]
        if not self.source:
            with suppress(CallfoldError), replacing(self.entry / ADVICE) as file:
                file.write_text(json.dumps(data))
        return Advice.of(data, data["plan"])

    async def replay(self, advice: Advice, progress: Progress) -> None:
        ids = advice.enabled_ids
        plan = await self._plan(advice, ids)
        options = ["--enabled", "--json", f"--profile={self.profile}"]
        done = await self.callfold(["replay", self.trace.absolute(), plan, *options], progress)
        # It also fails if results differ, and then its JSON says where.
        advice.take_replay(json.loads(done.output or done.check().output), ids)

    async def patch(
        self, advice: Advice, ids: Collection[int], source: Path, progress: Progress
    ) -> Finished:
        plan = await self._plan(advice, ids)
        return (await self.callfold(["patch", plan, f"--source={source}"], progress)).check()

    async def save_plan(self, advice: Advice, path: Path) -> None:
        plan = await asyncio.to_thread(advice.plan_with, advice.enabled_ids)
        self._write(path, plan, f"callfold run {shlex.quote(str(path))} -- CMD")

    def save_patch(self, diff: str, source: Path, path: Path) -> None:
        command = ["patch", "-p1", "-d", str(source), "-i", str(path.absolute())]
        self._write(path, diff, shlex.join(command))

    def _write(self, path: Path, text: str, next_step: str) -> None:
        if path.exists() and path.samefile(self.trace):
            raise CallfoldError(f"{path} is the trace itself: choose another name")
        with replacing(path) as file:
            file.write_bytes(text.encode(errors="surrogateescape"))
        self.next_steps[path] = f"wrote {path}; next: {next_step}"

    async def callfold(self, arguments: Sequence[object], progress: Progress) -> Finished:
        return await run_module("callfold.ui", arguments, self.scratch, progress)

    async def _plan(self, advice: Advice, ids: Collection[int]) -> Path:
        path = self.scratch / f"chosen-{PLAN}"
        path.write_text(await asyncio.to_thread(advice.plan_with, ids), encoding="utf-8")
        return path

    def _choices(self) -> list[str]:
        chosen = self.selection
        return [
            f"--profile={self.profile}",
            f"--from={chosen.start}",
            *[f"--to={chosen.end}"] * (chosen.end < math.inf),
            *(f"--thread={thread}" for thread in chosen.threads),
        ]

"""The trace that the browser has open, and the commands that the views run on it."""

import json
import math
import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from callfold.analyzer.metrics.costs import PROFILES
from callfold.analyzer.metrics.working_sets import DEFAULT_EPC_BYTES
from callfold.errors import CallfoldError
from callfold.paths import write_file
from callfold.progress import Progress
from callfold.store import Selection
from callfold.toolchain import load_calibration
from callfold.ui.tui.data.choices import Choices
from callfold.ui.tui.data.jobs import Finished, run_module
from callfold.ui.tui.data.patch_preview import PatchPreview
from callfold.ui.tui.data.summary import PLANNED, Summary
from callfold.ui.tui.data.summary_cache import ADVICE, SUMMARY, entry_for, filling
from callfold.ui.tui.data.tracks import Tracks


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
    next_steps: dict[Path, str] = field(default_factory=dict)  # saved file → command to run next

    def __post_init__(self) -> None:
        costs = PROFILES.get(self.profile) or load_calibration()
        # This is the trace's folder in the cache. It exists once the trace has been analysed.
        self.entry = entry_for(self.trace, self.selection, self.profile, costs, self.epc_bytes)

    def cached(self) -> tuple[Summary, Tracks] | None:
        """Returns the cached analysis, or None if it is missing or damaged."""
        with suppress(OSError, ValueError, KeyError, TypeError, EOFError):
            os.utime(self.entry)
            return Summary.from_json((self.entry / SUMMARY).read_text()), Tracks(self.entry)
        return None

    def cached_choices(self) -> Choices | None:
        """Returns the cached suggestions, or None if there are none.

        With a source tree it always returns None, because the source may have changed.
        """
        with suppress(OSError, ValueError, KeyError, TypeError):
            data = json.loads((self.entry / ADVICE).read_text())
            return None if self.source else Choices.of(data, data["plan"])
        return None

    async def analyse(self, progress: Progress) -> tuple[Summary, Tracks]:
        with filling(self.entry) as folder:
            arguments = [
                self.trace.absolute(),
                folder,
                *self._analysis_options(),
                f"--epc={self.epc_bytes}",
            ]
            module = "callfold.ui.tui.data.summarize"
            (await run_module(module, arguments, self.scratch, progress)).check()
        if not (analysed := self.cached()):
            raise CallfoldError(f"cannot read the analysis back from {self.entry}")
        return analysed

    async def suggest(self, summary: Summary, progress: Progress) -> Choices:
        trace, plan = await self._planned_trace(summary, progress), self.scratch / "suggested.toml"
        options = [*self._analysis_options(), *self._include_options()]
        if self.source:
            options += [f"--source={self.source}", *self.patch_options]
        done = await self.callfold(["suggest", trace, "--json", "-o", plan, *options], progress)
        # For a trace without arguments, `suggest` fails and writes no plan, but still prints JSON.
        data = done.json()
        data["plan"] = plan.read_text(encoding="utf-8") if plan.exists() else ""
        data["notes"] = [note for note in done.notes if str(plan) not in note]
        if summary.planned_ns is not None and self.selection.end == math.inf:
            first = f"the first {PLANNED:,} calls, up to {summary.planned_ns / 1e9:.3f} s"
            data["notes"].insert(0, f"The suggestions are for {first}: see --from and --to.")
        # `suggest` may have found a source by itself, which may change before the next visit.
        if not (self.source or "\nsource.root = " in data["plan"]):
            with suppress(CallfoldError):
                write_file(self.entry / ADVICE, json.dumps(data), private=True)
        return Choices.of(data, data["plan"])

    async def replay(self, summary: Summary, choices: Choices, progress: Progress) -> None:
        ids, plan = choices.enabled_ids, self._write_chosen_plan(choices)
        options = ["--json", f"--profile={self.profile}", *(f"--only={n}" for n in sorted(ids))]
        if self.selection.start > 0:
            options.append(f"--from={self.selection.start}")
        trace = await self._planned_trace(summary, progress)
        # If results differ, `replay` fails, but still prints JSON that says where.
        done = await self.callfold(["replay", trace, plan, *options], progress)
        choices.take_replay(done.json(), ids)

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

    def _write_chosen_plan(self, choices: Choices) -> Path:
        (plan := self.scratch / "chosen.toml").write_text(choices.chosen_plan(), encoding="utf-8")
        return plan

    async def _planned_trace(self, summary: Summary, progress: Progress) -> Path:
        """Returns the trace to give to `suggest` and `replay`.

        If only the first calls are planned for, this is a copy that ends after them, because a
        replay makes every call of the trace that it is given.
        """
        end = self.selection.end
        end_ns = summary.planned_ns if end == math.inf else min(round(end * 1e9), summary.end_ns)
        if end_ns is None or end_ns == summary.end_ns:
            return self.trace.absolute()
        if not (copy := self.scratch / "beginning.db").exists():
            progress("copying the first calls")
            arguments = [self.trace.absolute(), copy, end_ns]
            module = "callfold.ui.tui.data.copy_first_calls"
            (await run_module(module, arguments, self.scratch, progress)).check()
        return copy

    def _include_options(self) -> list[str]:
        return [f"-I{folder}" for folder in self.include_dirs]

    def _analysis_options(self) -> list[str]:
        options = [f"--profile={self.profile}", f"--from={self.selection.start}"]
        if self.selection.end < math.inf:
            options.append(f"--to={self.selection.end}")
        return options + [f"--thread={thread}" for thread in self.selection.threads]

"""Drives the full-screen apps in tests, and stands in for the commands that they run.

The stand-ins give fixed text, so that the snapshots do not change with the planner's wording.
"""

import asyncio
import json
import time
from dataclasses import replace
from functools import wraps
from itertools import groupby
from pathlib import Path

import tomlkit
from textual import events
from textual.geometry import Region
from textual.strip import Strip

from callfold.analyzer import PUBLISHED, Pattern, analyze
from callfold.store import Frame, open_trace
from callfold.ui.tui.data.jobs import Finished
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.pattern_search import write_patterns
from callfold.ui.tui.data.summarize import write_summary
from callfold.ui.tui.data.summary_cache import filling
from callfold.ui.tui.widgets.job_bar import JobBar
from helpers.support import ROOT

COSTS = replace(PUBLISHED, source="the test's costs", transition_ns=4000, ocall_ns=2000)
PLAN = (ROOT / "tests/store/format-1/plan.toml").read_text()
DIFF = "--- a/app.c\n+++ b/app.c\n@@ -44,1 +44,2 @@\n+\tahead([bold]);\n \tstep(44);\n"
_PATIENCE_SECONDS = 120  # This limit only makes a failing test end.
# A pass can look quiet while a callback or a repaint is pending, since neither counts as a message.
_QUIET_PASSES = 3
_LOOPS = {
    "delete_flows": ["flow_is_hidden", "flow_cookie", "flow_unlink", "flow_destroy"],
    "forward": ["flow_lookup"],
}


def _loop(function, calls):
    counts = dict.fromkeys(("instances", "agreeing", "transitions"), 8) | {"wasted_ns": 32_000}
    words = {"expression": f"( {' · '.join(calls)} )ⁿ", "formula": "n", "agreement": "agree"}
    place = Frame(function, "/flows/app.c", 31 if function == "forward" else 45)
    return Pattern(
        kind="loop", place=place, calls=calls, variables={"n": (2, 8)}, **counts, **words
    )


def _suggestion(keys):
    saved = keys["transitions_saved"]
    calls = [keys["call"]] if "call" in keys else _LOOPS.get(keys["function"], ["flow_add"])
    return {
        **keys,
        "calls": calls,
        "applied_by": "patch" if keys["kind"] == "bundle" else "preload",
        "predicted_ns_saved": 4000 * saved,
        "transitions_saved_alone": saved,
        "crossings_saved": 0,
        "summary": "its summary",
        "explanation": "Its explanation.",
        "rewrite": keys,
        "needs": [],
    }


def _needs(keys):
    """Returns a suggestion's assumptions. Only suggestion 2 has any."""
    whys = {"unseen-code": "app.c:7 calls log", "always-returns:flow_add": "it may abort"}
    return [
        {"name": name, "meaning": "Its meaning.", "why": why, "optional": False}
        | {"vouched": name in keys.get("vouched", ())}
        for name, why in whys.items()
        if keys["id"] == 2
    ]


class FixedTrace(OpenTrace):
    """An open trace with real statistics, but with fixed patterns and commands' results."""

    problem = None  # the difference in results that a replay reports
    least_saved = 80_000  # the low end of a replay's confidence interval, in ns
    replay_may_end = None  # an event that a replay waits for before it ends
    source_may_end = None  # the same for the planner, when it has a source

    async def analyse(self, progress):
        with open_trace(self.trace) as trace, filling(self.entry) as folder:
            write_summary(trace, COSTS, folder, self.handlers)
        return self.cached()

    def cached(self):
        found = super().cached()
        return found and (replace(found[0], cost="its cost"), found[1])

    async def find_patterns(self, tracks, progress):
        with open_trace(self.trace) as trace:
            loops = [_loop(*loop) for loop in _LOOPS.items()]
            write_patterns(replace(analyze(trace, COSTS), patterns=loops), self.entry)
        return self.cached_patterns(tracks)

    def suggestions(self, has_source):
        return list(map(_suggestion, tomlkit.parse(PLAN).unwrap()["suggestion"]))

    async def callfold(self, arguments, progress):
        words = self.command = list(map(str, arguments))
        if words[0] == "patch":
            return self._patch(words)
        if words[0] == "suggest":
            return await self._suggest(words)
        progress("measuring", 0.5)
        if self.replay_may_end:
            await self.replay_may_end.wait()
        ids = [int(word[7:]) for word in words if word.startswith("--only=")]
        variants = [self._variant("plain", []), self._variant("plan", ids)]
        answer = {"backend": "the test's backend", "caveats": [], "variants": variants}
        return Finished(bool(self.problem), json.dumps(answer), ["a note of the replay"])

    async def _suggest(self, words):
        has_source = "--no-bundles" not in words
        if has_source and self.source_may_end:
            await self.source_may_end.wait()
        Path(words[words.index("-o") + 1]).write_text(PLAN)
        answer = {
            "predicted_ns": 500_000,
            "estimated_from": None,
            "suggestions": self.suggestions(has_source),
            "patch_only": [],
            "remaining": [{"call": "flow_add", "transitions": 3, "reason": "its reason"}],
            "declined": [{"kind": "defer", "calls": ["flow_add"], "function": "", "reason": "why"}],
            "contradictions": [],
            "needs_runtime": False,
        }
        return Finished(0, json.dumps(answer), [])

    def _patch(self, words):
        """Imitates `callfold patch`. The tree must have an app.c. Suggestion 2 needs approval."""
        options = dict(word.split("=") for word in words if "=" in word)
        if not Path(options["--source"], "app.c").exists():
            return Finished(1, "", ["no EDL file fits the plan"])
        ids = set(map(int, options["--only"].split(",")))
        plan = tomlkit.parse(Path(words[1]).read_text()).unwrap()
        outcomes = [
            keys | {"status": "patched", "reason": "", "needs": _needs(keys)}
            for keys in plan["suggestion"]
            if keys["id"] in ids
        ]
        for outcome in outcomes:
            if not all(need["vouched"] for need in outcome["needs"]):
                outcome["status"] = "needs-yes"
        if is_patched := any(outcome["status"] == "patched" for outcome in outcomes):
            Path(words[words.index("-o") + 1]).write_text(DIFF)
        return Finished(not is_patched, json.dumps({"suggestions": outcomes}), [])

    def _variant(self, name, ids):
        return {
            "name": name,
            "problem": self.problem,
            "folds": True,
            "not_compared": [],
            "transitions": 128 - 10 * sum(ids),
            "crossings": 128 - 10 * sum(ids),
            "samples_ns": [0, 0],
            "measured_ns": 600_000 - 90_000 * len(ids),
            "measured_ns_saved": 90_000 * len(ids),
            "measured_ns_saved_spread": {"interval": [self.least_saved, 200_000]},
            "suggestions": [{"id": n, "transitions_saved": 10 * n} for n in ids],
        }


class Driver:
    """Plays the user of an app: presses keys, waits until the app is at rest, and reads its screen.

    Rest is not judged by the clock, as `Pilot.press` judges it, since that fails on a loaded
    machine. With `jobs=False`, a method does not wait for the job that the `JobBar` runs.
    """

    def __init__(self, app, size=(80, 24), jobs=True):
        self.app, self._waits_for_jobs = app, jobs
        self._running = app.run_test(size=size, message_hook=self._on_message)
        self._activity = asyncio.Event()

    async def __aenter__(self):
        self.pilot = await self._running.__aenter__()
        await self.settle(self._waits_for_jobs)
        return self

    async def __aexit__(self, *error):
        await self._running.__aexit__(*error)

    @property
    def screen(self):
        return "\n".join(line.text.rstrip() for line in self._lines())

    @property
    def colours(self):
        """For each line: each character, with its colour and its background."""
        return [
            [(c, part.style.color, part.style.bgcolor) for part in line for c in part.text]
            for line in self._lines()
        ]

    async def press(self, keys, jobs=True):
        """Presses the keys, whose names are separated by spaces, and returns the screen."""
        for key in keys.split():
            self.app.simulate_key(key)
            await self.settle(jobs)
        return self.screen

    async def click(self, selector, **options):
        await self.pilot.click(selector, **options)
        await self.settle()
        return self.screen

    async def scroll_up(self, selector, offset):
        """Turns the mouse wheel over a widget, which `Pilot` cannot do, and returns the screen."""
        x, y = self.app.screen.query_one(selector).region.offset + offset
        self.app.post_message(
            events.MouseScrollUp(None, x, y, 0, 0, button=0, shift=False, meta=False, ctrl=False)
        )
        await self.settle()
        return self.screen

    async def wait_until_shown(self, words):
        """Waits for text that comes by itself, and not in response to a key."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while words not in self.screen:
            await asyncio.wait_for(self._activity.wait(), deadline - time.monotonic())
            await self.settle()

    async def settle(self, jobs=True):
        """Waits until the app has handled all messages, and has drawn what they changed.

        In one pass, `Pilot.pause` lets every widget empty its queue, and then updates the screen.
        The app is at rest after several passes in a row in which no widget got a message.
        """
        deadline, quiet_passes = time.monotonic() + _PATIENCE_SECONDS, 0
        while quiet_passes < _QUIET_PASSES and self.app.return_code is None:
            assert time.monotonic() < deadline, "the screen never came to rest"
            self._activity.clear()
            await self.pilot.pause(0)
            # Textual passes a new terminal size to the screen only after a delay.
            is_resizing = self.app.screen.outer_size != self.app.size
            if is_resizing or (jobs and self._has_unfinished_job()):
                await asyncio.wait_for(self._activity.wait(), deadline - time.monotonic())
            quiet_passes = 0 if self._activity.is_set() else quiet_passes + 1

    def _on_message(self, message):
        if not isinstance(message, events.Callback):  # `Pilot.pause` sends these to every widget.
            self._activity.set()

    def _has_unfinished_job(self):
        return any(
            isinstance(worker.node, JobBar) and not worker.is_finished
            for worker in self.app.workers
        )

    def _lines(self):
        """Yields the screen's lines, each pieced together from the widgets that are in front."""
        screen, (width, height) = self.app.screen, self.app.size
        for y in range(height):
            pieces, x = [], 0
            widgets = (screen.get_widget_at(column, y) for column in range(width))
            for (widget, region), columns in groupby(widgets):
                length = len(list(columns))
                pieces += widget.render_lines(Region(x - region.x, y - region.y, length, 1))
                x += length
            yield Strip.join(pieces)


def driven(test):
    """Turns an async test into an ordinary one, which pytest can run."""

    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run

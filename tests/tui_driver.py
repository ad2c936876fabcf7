"""Drives the full-screen views. Their snapshots hold no words but the views' own and these."""

import asyncio
import json
import time
from dataclasses import replace
from functools import wraps
from pathlib import Path

import tomlkit
from textual import events

from callfold.analyzer import PUBLISHED, Pattern, analyze
from callfold.store import Frame, open_trace
from callfold.ui.tui import digest
from callfold.ui.tui.cache import SUMMARY, filling
from callfold.ui.tui.jobs import Finished
from callfold.ui.tui.session import Session
from callfold.ui.tui.summary import Summary
from support import ROOT

COSTS = replace(PUBLISHED, source="the test's costs", transition_ns=4000, ocall_ns=2000)
PLAN = (ROOT / "tests/store/format-1/plan.toml").read_text()
DIFF = "--- a/app.c\n+++ b/app.c\n@@ -44,1 +44,2 @@\n+\tahead([bold]);\n \tstep(44);\n"
_LOOPS = {
    "delete_flows": ["flow_is_hidden", "flow_cookie", "flow_unlink", "flow_destroy"],
    "forward": ["flow_lookup"],
}


def _loop(function, calls):
    counts = dict.fromkeys(("instances", "agreeing", "transitions", "wasted_ns"), 0)
    words = {"expression": f"( {' · '.join(calls)} )ⁿ", "formula": "n", "agreement": ""}
    return Pattern(kind="loop", place=Frame(function), calls=calls, **counts, **words)


def _suggestion(keys):
    saved = keys["transitions_saved"]
    calls = [keys["call"]] if "call" in keys else _LOOPS.get(keys["function"], ["flow_add"])
    return {
        **keys,
        "calls": calls,
        "applied_by": "patch" if keys["kind"] == "bundle" else "preload",
        "gain": {"transitions_saved": saved, "predicted_ns_saved": 4000 * saved},
        "crossings_saved": 0,
        "summary": "its summary",
        "explanation": "Its explanation.",
        "rewrite": keys,
    }


class FixedSession(Session):
    """The statistics are the analyzer's. The patterns and the commands' answers are fixed."""

    problem = None  # what a replay finds
    least_saved = 80_000  # within the noise of a replay
    gate = None  # an event that a replay waits for

    async def analyse(self, progress):
        with open_trace(self.trace) as trace, filling(self.entry) as folder:
            loops = [_loop(*loop) for loop in _LOOPS.items()]
            digest.write_digest(replace(analyze(trace, COSTS), patterns=loops), folder)
            summary = Summary.from_json((folder / SUMMARY).read_text())
            rows = [p._replace(title=p.function, remarks=["its figures"]) for p in summary.patterns]
            (folder / SUMMARY).write_text(replace(summary, patterns=rows).to_json())
        return self.cached()

    async def callfold(self, arguments, progress):
        words = self.command = list(map(str, arguments))
        if words[0] == "patch":
            return self._patch(words)
        if words[0] == "suggest":
            Path(words[words.index("-o") + 1]).write_text(PLAN)
            declined = {"kind": "defer", "calls": ["flow_add"], "function": "", "reason": "why"}
            answer = {
                "suggestions": list(map(_suggestion, tomlkit.parse(PLAN).unwrap()["suggestion"])),
                "declined": [declined],
                "contradictions": [],
                "needs_runtime": False,
            }
            return Finished(0, json.dumps(answer), [])
        progress("measuring", 0.5)
        if self.gate:
            await self.gate.wait()
        ids = [int(word[7:]) for word in words if word.startswith("--only=")]
        variants = [self._variant(f"{n} bundle", [n]) for n in ids] + [self._variant("plan", ids)]
        answer = {"backend": "the test's backend", "caveats": [], "variants": variants}
        return Finished(bool(self.problem), json.dumps(answer), [])

    def _patch(self, words):
        """Its second suggestion waits for a yes. It wants a tree with an app.c."""
        options = dict(word.split("=") for word in words if "=" in word)
        if not Path(options["--source"], "app.c").exists():
            return Finished(1, "", ["no EDL file fits the plan"])
        ids = set(map(int, options["--only"].split(",")))
        plan = tomlkit.parse(Path(words[1]).read_text()).unwrap()
        outcomes = [
            keys | {"status": "patched", "reason": ""}
            if keys["id"] != 2 or keys.get("reorder")
            else keys | {"status": "needs-yes", "reason": "a lock is taken at app.c:7"}
            for keys in plan["suggestion"]
            if keys["id"] in ids
        ]
        if is_patched := any(outcome["status"] == "patched" for outcome in outcomes):
            Path(words[words.index("-o") + 1]).write_text(DIFF)
        return Finished(not is_patched, json.dumps({"suggestions": outcomes}), [])

    def _variant(self, name, ids):
        return {
            "name": name,
            "problem": self.problem,
            "folds": True,
            "speedup": 1.5,
            "measured_ns_saved": 90_000 * len(ids),
            "measured_ns_saved_spread": {"interval": [self.least_saved, 200_000]},
            "predicted_ns_saved": 100_000 * len(ids),
            "suggestions": [{"id": n} for n in ids],
        }


class Driver:
    def __init__(self, app, size=(80, 24), jobs=True):
        self.app, self._running, self._jobs = app, app.run_test(size=size), jobs

    async def __aenter__(self):
        self.pilot = await self._running.__aenter__()
        await self.settle(self._jobs)
        return self

    async def __aexit__(self, *error):
        await self._running.__aexit__(*error)

    @property
    def screen(self):
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text.rstrip() for strip in strips)

    @property
    def colours(self):
        strips = self.app.screen._compositor.render_strips()
        return [
            [(c, s.style.color, s.style.bgcolor) for s in row for c in s.text] for row in strips
        ]

    def _is_busy(self, jobs):
        """By Textual's own state, since the pilot's idea of rest goes by the clock."""
        screen = self.app.screen
        widgets = screen.walk_children(with_self=True)
        shown = screen._compositor.visible_widgets
        return (
            asyncio.get_running_loop()._ready  # a message is on its way between two widgets
            or any(node.message_queue_size or node._next_callbacks for node in (self.app, *widgets))
            or any(w._layout_required or w._repaint_required for w in (screen, *shown))
            or any(map(_is_due, (t for node in (self.app, *widgets) for t in node._timers)))
            or screen._scroll_required
            or screen._callbacks
            or screen._dirty_widgets
            or (jobs and self.app._jobs.display)
        )

    async def settle(self, jobs=True):
        deadline, calm = time.monotonic() + 120, 0  # the limit is only there so that a failure ends
        while calm < 3 and not self.app._exit:
            assert time.monotonic() < deadline, "the screen never came to rest"
            await asyncio.sleep(0.003)
            calm = 0 if self._is_busy(jobs) else calm + 1
            if calm == 1:
                await self.pilot.pause(0)

    async def press(self, keys, jobs=True):
        """Returns the screen after them."""
        for key in keys.split():
            self.app.post_message(events.Key(key, None))
            await self.settle(jobs)
        return self.screen

    async def click(self, widget, **options):
        await self.pilot.click(widget, **options)
        await self.settle()
        return self.screen


def _is_due(timer):
    return timer._repeat == 0 and timer._task and not timer._task.done()


def driven(test):
    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run

"""Strange traces, missing files, the cache, and work that is cancelled."""

import ast
import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from callfold.progress import silently
from callfold.ui.tui.browser import Browser
from callfold.ui.tui.data.jobs import others_paused, run_module
from callfold.ui.tui.data.open_trace import OpenTrace
from callfold.ui.tui.data.summary_cache import entry_for, filling
from callfold.ui.tui.widgets.source_panel import locate
from helpers.support import ROOT, callfold
from helpers.tui_driver import Driver, FixedTrace, driven


@driven
async def test_names_stay_text(opened_trace):
    name = "'=[/b]\"' || char(27) || '[2J'"
    opened = opened_trace(
        f"UPDATE functions SET name = {name} || name; UPDATE threads SET name = {name};"
        f"UPDATE frames SET function = {name} || function, file = {name};"
        f"UPDATE enclaves SET backend = {name}, path = {name};"
    )
    async with Driver(Browser(opened), (160, 50)) as user:
        for keys in ("1", "2", "3", "f", "s", "enter", "escape s b", "4", "5 r"):
            screen = await user.press(keys)
            assert '=[/b]"\\x1b[2J' in screen
            assert "\x1b" not in screen


@driven
async def test_an_empty_trace_says_what_to_do(opened_trace):
    async with Driver(Browser(opened_trace("DELETE FROM calls"))) as user:
        screen = await user.press("2 5 slash escape")
    assert "trace.db holds no calls" in screen
    assert "callfold record" in screen


@driven
async def test_a_missing_source_says_what_to_do(opened_trace):
    async with Driver(Browser(opened_trace(source=None)), (160, 50)) as user:
        assert "Cannot find /flows/app.c. Give" in await user.press("3")
        assert "Cannot find /flows/app.c." in await user.press("5 e")
        assert "no EDL file fits the plan" in await user.press("enter")
        assert "x is not a folder" in await user.press("x enter")
        assert "The patch, for src" in await user.press("backspace s r c enter")


def test_a_source_file_is_never_a_pipe_or_a_device(tmp_path):
    os.mkfifo(tmp_path / "app.c")
    assert [locate(str(name), None) for name in (tmp_path / "app.c", "/dev/zero", "\0")] == [
        None
    ] * 3


@driven
async def test_a_failed_analysis_gives_its_reason(opened_trace):
    opened = opened_trace("PRAGMA application_id = 0", kind=OpenTrace)
    Path("click.py").write_text("raise SystemExit('this came with the trace')")
    async with Driver(Browser(opened), (200, 24)) as user:
        assert "is not a callfold trace" in user.screen
    assert not list(opened.entry.parent.iterdir())


@driven
@pytest.mark.parametrize("key", ["X", "escape"])
async def test_a_cancelled_analysis_can_be_started_again(opened_trace, key):
    class Slow(FixedTrace):
        ready = asyncio.Event()

        async def analyse(self, progress):
            await self.ready.wait()
            return await super().analyse(progress)

    async with Driver(Browser(opened_trace(kind=Slow)), jobs=False) as user:
        assert "was cancelled" in await user.press(key)
        Slow.ready.set()
        assert "Call sites" in await user.press("R")


@driven
async def test_a_misspelt_handler_is_refused_with_the_right_name(opened_trace):
    def naming(name):
        return lambda *arguments: FixedTrace(*arguments, handlers=[name])

    async with Driver(Browser(opened_trace(kind=naming("forwards"))), (120, 24)) as user:
        assert "did you mean forward?" in user.screen


@driven
async def test_a_child_is_paused_for_a_measurement_and_ended_by_cancelling(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(
        "import os, signal; os.write(2, b'%d ... 50%%\\n' % os.getpid()); signal.pause()"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    stages = asyncio.Queue()
    job = asyncio.create_task(run_module("slow", [], tmp_path, lambda *s: stages.put_nowait(s)))
    pid, done = await stages.get()
    with others_paused():
        assert os.waitid(os.P_PID, int(pid), os.WSTOPPED).si_status == signal.SIGSTOP
    assert os.waitid(os.P_PID, int(pid), os.WCONTINUED).si_status == signal.SIGCONT
    job.cancel()
    await asyncio.wait([job])
    assert done == 0.5
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


@driven
async def test_the_cache_is_private_small_and_for_one_state_of_a_trace(opened_trace):
    opened = opened_trace(source=None)
    await opened.analyse(silently)
    opened.cache_choices(await opened.suggest(silently, in_full=False))
    assert opened.cached() and opened.cached_choices()
    assert opened.entry.stat().st_mode & 0o077 == 0
    (opened.entry / "start.npy").write_bytes(b"\x80\x04K\x01.")  # a pickle
    assert not opened.cached()
    os.utime(opened.trace, ns=(1, 1))
    assert OpenTrace(opened.trace, opened.scratch).entry != opened.entry
    for choice in range(12):
        with filling(entry_for(opened.trace, choice)):
            pass
    assert len(list(opened.entry.parent.iterdir())) == 8


def test_without_a_terminal_it_names_the_report(opened_trace):
    assert "callfold report trace.db" in callfold("ui", opened_trace().trace, status=1).stderr


def test_only_the_tui_imports_textual():
    for source in ROOT.glob("[!.]*/**/*.py"):
        if source.relative_to(ROOT).parts[0] in ("build", "out", "tests") or source.is_relative_to(
            ROOT / "ui/tui"
        ):
            continue
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "textual" not in ast.unparse(node), source
    commands = "callfold.ui.commands.top, callfold.ui.commands.ui"
    check = f"import sys, {commands}; print('textual' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"

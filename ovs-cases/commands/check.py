"""`callfold ovs check`, which runs Open vSwitch's own tests on a switch."""

import os
import shutil
import tempfile
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs.builds.switch_build import SwitchBuild
from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.builds.switch_variants import build_variant
from callfold.ovs.commands.switch_options import choice_options, report_progress
from callfold.ovs.study import suite
from callfold.ui.options.common import note


@click.command(epilog="Example: callfold ovs check --tree switch")
@choice_options
@click.option(
    "-k", "keyword", default="", metavar="TEXT", help="Only tests with this in the title."
)
@click.option(
    "-j",
    "jobs",
    type=click.IntRange(1),
    default=lambda: len(os.sched_getaffinity(0)),
    metavar="N",
    help="How many to run at once. [default: one for each core]",
)
def check(choice: SwitchChoice, keyword: str, jobs: int) -> None:
    """Run Open vSwitch's own ofproto and classifier tests.

    Fails if the switch does not pass a test that the unmodified switch passes.
    """
    switch = choice.build(report_progress)
    titles = {
        n: title for n, title in suite.list_tests(switch.upstream).items() if keyword in title
    }
    if not titles:
        raise click.UsageError(f"no test's title contains '{keyword}'")
    prefix = suite.namespace()
    if not prefix:
        note("no network namespace can be made here: the tests will use this host's loopback")
    folder = Path(tempfile.mkdtemp(prefix="callfold-check-"))

    def outcomes_of(
        build: SwitchBuild, name: str, title: str, numbers: list[int]
    ) -> dict[int, str]:
        report_progress(f"running {len(numbers)} tests on the {title}")
        outcomes = suite.run_tests(build, numbers, folder / name, prefix, jobs)
        # On a busy machine some tests fail on any switch, as when a client warns of a long wait.
        if failed := [n for n in numbers if outcomes[n] == "FAILED"]:
            report_progress(f"running again, one at a time, those that failed: {failed}")
            outcomes |= suite.run_tests(build, failed, folder / f"{name}-again", prefix, 1)
        return outcomes

    outcomes = outcomes_of(switch, "chosen", choice.title, list(titles))
    not_passed = [n for n in titles if outcomes[n] != "ok"]
    unmodified = {}
    if not_passed:
        baseline = build_variant("baseline", choice.source, report_progress)
        unmodified = outcomes_of(baseline, "unmodified", "unmodified switch", not_passed)
    for n in not_passed:
        click.echo(f"{n}: {titles[n]}: {outcomes[n]}; on the unmodified switch: {unmodified[n]}")
    click.echo(f"The {choice.title} passes {len(titles) - len(not_passed)} of {len(titles)} tests.")
    if regressions := [n for n in not_passed if unmodified[n] == "ok"]:
        raise CallfoldError(
            f"the unmodified switch passes {len(regressions)} more: logs are in {folder}"
        )
    if len(not_passed) == len(titles):
        raise CallfoldError(f"no test passed on either switch: logs are in {folder}")
    shutil.rmtree(folder)

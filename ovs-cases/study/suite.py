"""Runs Open vSwitch's own tests of ofproto and the classifier on a variant of the switch."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs.builds import upstream
from callfold.ovs.builds.cached_step import make, once
from callfold.ovs.builds.switch_build import SwitchBuild

FILES = ("ofproto.at", "classifier.at")

_LISTED = re.compile(r"^(\d+);([\w.-]+):\d+;([^;]*);", re.MULTILINE)
_BODY = re.compile(r"^#AT_START_(\d+)$(.*?)^#AT_STOP_", re.MULTILINE | re.DOTALL)
_REPORTED = re.compile(r"^ *(\d+): .* (ok|FAILED|skipped)\b(?: \(.*\))?$", re.MULTILINE)
# As root, this block of atlocal creates and deletes an interface named veth0. Only tests that
# callfold does not run need its result.
_VETH_PROBE = re.compile(r'^if test \$HAVE_TC="yes"; then$.*?^fi$', re.MULTILINE | re.DOTALL)


def namespace() -> list[str]:
    """Returns a command prefix that enters a new network namespace, or [] if that fails."""
    loopback = ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare"):
        return []
    for option in ("-n", "-rn"):
        prefix = ["unshare", option, *loopback]
        if not subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode:
            return prefix
    return []


def list_tests(base: Path) -> dict[int, str]:
    """Returns the title of each test in `FILES` by number, except the library's unit tests."""
    script = _script(base).read_text(errors="replace")
    units = {number for number, body in _BODY.findall(script) if "ovstest " in body}
    listed = _LISTED.findall(script)
    return {int(n): title for n, file, title in listed if file in FILES and n not in units}


def local_settings(base: Path, isolated: bool) -> str:
    """Returns the suite's atlocal file, without the block that changes the host's interfaces."""
    text = _VETH_PROBE.sub("", (base / "build" / "tests" / "atlocal").read_text())
    if not isolated and re.search(r"\bip link\b", text):
        raise CallfoldError(
            "this Open vSwitch's tests/atlocal changes network interfaces in a way that callfold "
            "cannot remove, and there is no network namespace to run it in: that needs `unshare`, "
            "`ip`, and either root or user namespaces"
        )
    return text


def run_tests(
    switch: SwitchBuild, numbers: Collection[int], folder: Path, prefix: list[str], jobs: int
) -> dict[int, str]:
    """Returns each test's outcome: ok, skipped or FAILED. The logs go into the new `folder`."""
    base = switch.upstream
    folder.mkdir(parents=True)
    (folder / "atlocal").write_text(local_settings(base, bool(prefix)))
    shutil.copyfile(base / "build" / "tests" / "atconfig", folder / "atconfig")
    path = [switch.vswitchd.parent, *{upstream.tool(base, tool).parent for tool in upstream.TOOLS}]
    command = ["nice", "bash", str(_script(base)), f"-j{jobs}", *map(str, numbers)]
    done = subprocess.run(
        [*prefix, *command, "AUTOTEST_PATH=" + os.pathsep.join(map(str, path))],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    outcomes = {int(number): outcome for number, outcome in _REPORTED.findall(done.stdout)}
    if not outcomes:
        raise CallfoldError(f"Open vSwitch's test suite did not run: {done.stderr.strip()}")
    return {number: outcomes.get(number, "FAILED") for number in numbers}


def _script(base: Path) -> Path:
    """Returns the test suite's script, generating it for a git checkout, which lacks it."""

    def generate() -> None:
        make("generating the test suite", [script], base / "build", base / "build.log")

    script = base / "src" / "tests" / "testsuite"
    if not script.exists():
        once(base, "testsuite", generate)
    return script

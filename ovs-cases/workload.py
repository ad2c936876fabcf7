"""The workload that callfold is demonstrated on: add, use, dump, modify and delete n flows."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import TextIO

import click

from callfold.errors import CallfoldError
from callfold.ovs.builds.switch_variants import build_variant
from callfold.ovs.commands.switch_options import (
    report_progress,
    sizes_option,
    source_option,
    variant_option,
)
from callfold.ovs.control.packets import DummyPorts, udp_packet
from callfold.ovs.pipeline import FULL_SIZE, Pipeline
from callfold.ovs.switch import BRIDGE, PORTS, Switch

_NETWORK = IPv4Network("10.0.0.0/16")
_EVERY_FLOW = f"ip,nw_dst={_NETWORK}"
_IN_PORT, *_OUT_PORTS, _MODIFIED_PORT = PORTS
EVICTING_TABLE = 1


@dataclass(frozen=True)
class Phase:
    """The span of one step and its postponed work, by time.monotonic_ns()."""

    name: str
    n: int
    start_ns: int
    end_ns: int


class _Steps:
    """The steps for one number of flows."""

    def __init__(self, switch: Switch, dummy_ports: DummyPorts, n: int) -> None:
        self._switch = switch
        self._dummy_ports = dummy_ports
        self._routes = {str(_NETWORK[i + 1]): _OUT_PORTS[i % len(_OUT_PORTS)] for i in range(n)}

    def add(self, fields: str = "ip") -> None:
        flows = [f"{fields},nw_dst={to},actions={port}\n" for to, port in self._routes.items()]
        self._ofctl("add-flows", "-", stdin="".join(flows))

    def packets(self) -> None:
        expected: dict[int, list[bytes]] = {}
        for to, port in self._routes.items():
            expected.setdefault(port, []).append(udp_packet(to))
        if self._dummy_ports.send(_IN_PORT, [udp_packet(to) for to in self._routes]) != expected:
            raise CallfoldError("packets did not come out of the ports that their flows name")
        # The datapath's cached flows are purged. Otherwise each later change would look them up
        # again until they expired, and the later steps' ECalls would depend on timing.
        self._switch.appctl("revalidator/purge")

    def dump(self) -> None:
        self.expect(self._routes.values(), "after they were added")

    def modify(self) -> None:
        self._ofctl("mod-flows", f"{_EVERY_FLOW},actions=output:{_MODIFIED_PORT}")

    def delete(self) -> None:
        self._ofctl("del-flows", _EVERY_FLOW)

    def fill(self) -> None:
        self._switch.vsctl("clear", "Flow_Table", "evicting", "flow_limit")
        self.add(f"table={EVICTING_TABLE},hard_timeout=3600,ip")

    def evict(self) -> None:
        self._switch.vsctl("set", "Flow_Table", "evicting", "flow_limit=0")

    def expect(self, ports: Iterable[int], when: str) -> None:
        """Checks that the table has one flow for each of `ports`, and no other."""
        lines = self._ofctl("dump-flows", _EVERY_FLOW).splitlines()
        found = [int(line.rpartition(":")[2]) for line in lines if "actions=" in line]
        if sorted(found) != sorted(ports):
            raise CallfoldError(f"the switch lists the wrong flows {when}")

    def _ofctl(self, command: str, argument: str, stdin: str = "") -> str:
        return self._switch.ofctl("--no-names", command, BRIDGE, argument, stdin=stdin)


def add_evicting_table(switch: Switch) -> None:
    """Turns on eviction in EVICTING_TABLE, through a Flow_Table record named `evicting`.

    This also stops the switch's clock. Otherwise the switch would rank that table's flows again
    every second, and those ECalls would fall into whatever is being counted.
    """
    switch.appctl("time/stop")
    switch.vsctl(
        *("--", "--id=@t", "create", "Flow_Table", "name=evicting", "overflow_policy=evict"),
        *("--", "set", "Bridge", BRIDGE, f"flow_tables:{EVICTING_TABLE}=@t"),
    )


def run(
    switch: Switch, sizes: Iterable[int], evict: bool = False, pipeline: int = 0
) -> list[Phase]:
    """Runs the steps for each size on a started switch, and checks what they do.

    The dumps that check `modify` and `delete` fall between phases. With `pipeline`, that many
    packets go through several tables before the first phase.
    """
    dummy_ports = DummyPorts(switch)
    phases = []

    def measure(step: Callable[[], None], n: int) -> None:
        start = time.monotonic_ns()
        step()
        switch.drain()
        phases.append(Phase(step.__name__, n, start, time.monotonic_ns()))

    if evict:
        add_evicting_table(switch)
    switch.drain()
    if pipeline:
        Pipeline(switch, dummy_ports, pipeline).forward()
    for n in sizes:
        steps = _Steps(switch, dummy_ports, n)
        for step in (steps.add, steps.packets, steps.dump, steps.modify):
            measure(step, n)
        steps.expect([_MODIFIED_PORT] * n, "after they were modified")
        measure(steps.delete, n)
        steps.expect([], "after they were deleted")
        if evict:
            measure(steps.fill, n)
            measure(steps.evict, n)
            steps.expect([], "after they were evicted")
    return phases


@click.command()
@sizes_option([1, 2, 4, 8, 16])
@click.option(
    "--phases",
    type=click.File("w", lazy=False),
    default="-",
    help="Where to write when each step began and ended, as JSON. [default: standard output]",
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path),
    metavar="RUNDIR",
    help="The switch's run directory. [default: a temporary one]",
)
@variant_option
@source_option
@click.option("--evict", is_flag=True, help="Also fill a table with n flows, and evict them.")
@click.option(
    "--pipeline",
    type=click.IntRange(8, FULL_SIZE),
    metavar="N",
    help="First send N packets through five tables that learn and route.",
)
def main(
    sizes: list[int],
    phases: TextIO,
    directory: Path | None,
    variant: str,
    source: Path | None,
    evict: bool,
    pipeline: int | None,
) -> None:
    """Start the switch; add, use, dump, modify and delete n flows for each n; stop it."""
    try:
        with Switch(build_variant(variant, source, report_progress), directory) as switch:
            measured = run(switch, sizes, evict, pipeline or 0)
    except CallfoldError as error:
        raise click.ClickException(str(error)) from error
    json.dump([asdict(phase) for phase in measured], phases, indent=1)
    phases.write("\n")


if __name__ == "__main__":
    main()

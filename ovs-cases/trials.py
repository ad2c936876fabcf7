"""The study's requests, each measured once on a switch that has the probe."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from ipaddress import IPv4Network
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.ovs.openflow import ADD, DELETE, MODIFY, Controller, JsonRpc, flow_dump, flow_mod
from callfold.ovs.switch import BRIDGE, Switch
from callfold.ovs.workload import EVICTING_TABLE, add_evicting_table

CHANGES = ("add", "delete", "modify", "evict")
CASES = (*CHANGES, "dump")

_FLOWS = IPv4Network("10.0.0.0/16")
# Stays in both tables, so that no request pays for making or freeing a subtable.
_RESIDENT = IPv4Network("10.1.0.1/32")
_PORT, _OTHER_PORT = 2, 3
_HOUR = 3600


class Sample(NamedTuple):
    """One request; for `add`, n of them."""

    own_cycles: int
    """In the switch's own function."""
    drained_ns: int
    """From its start until all postponed and deferred work is done."""
    cpu_ns: int
    """Of all threads, over the same time."""
    transitions: int
    crossings: int


@cache
def _additions(table: int, n: int) -> bytes:
    timeout = _HOUR if table == EVICTING_TABLE else 0  # Only a flow that can expire is evicted.
    hosts = (IPv4Network(_FLOWS[i]) for i in range(n))
    return b"".join(flow_mod(ADD, table, host, _PORT, timeout) for host in hosts)


class Trials:
    """Connections to a started switch, which last as long as `stack`.

    With `wake`, the hot channel's worker is polling when a request begins.
    """

    def __init__(self, switch: Switch, stack: ExitStack, wake: bool) -> None:
        add_evicting_table(switch)
        folder = switch.directory
        self._wake = wake
        self._flows = stack.enter_context(closing(Controller(folder / f"{BRIDGE}.mgmt")))
        self._database = stack.enter_context(closing(JsonRpc(folder / "db.sock")))
        control = folder / f"ovs-vswitchd.{switch.pid}.ctl"
        self._probe = stack.enter_context(closing(JsonRpc(control)))
        self._flows.request(flow_mod(ADD, t, _RESIDENT, _PORT) for t in (0, EVICTING_TABLE))

    def run(self, case: str, n: int, check: bool) -> Sample:
        """Leaves the tables as it found them. With `check`, also counts what the request left."""
        table = EVICTING_TABLE if case == "evict" else 0
        deletion = flow_mod(DELETE, table, _FLOWS)
        if case != "add":
            self._flows.request([_additions(table, n)])

        port, left = _PORT, 0
        if case == "add":
            sample, left = self._measure_messages(_additions(table, n), n), n
        elif case == "modify":
            port, left = _OTHER_PORT, n
            sample = self._measure_messages(flow_mod(MODIFY, table, _FLOWS, port), 1)
        elif case == "delete":
            sample = self._measure_messages(deletion, 1)
        elif case == "dump":
            sample, left = self._measure_messages(flow_dump(table, _FLOWS), 1), n
            self._flows.request()  # Passes over the replies.
        else:
            sample = self._measure_limit([1])
            self._measure_limit([])  # The probe tells when the switch has lifted it.

        if check and self._flows.count(table, _FLOWS, port) != left:
            raise CallfoldError(f"the switch lists the wrong flows after `{case}` of {n}")
        self._flows.request([deletion] if left else [])
        return sample

    def _measure_messages(self, messages: bytes, count: int) -> Sample:
        return self._measure(lambda: self._flows.send(messages), count, self._wake)

    def _measure_limit(self, limit: list[int]) -> Sample:
        row = {"flow_limit": ["set", limit]}
        update = {"op": "update", "table": "Flow_Table", "where": [], "row": row}
        sample = self._measure(
            lambda: self._database.ask("transact", "Open_vSwitch", update),
            1,
            self._wake and bool(limit),
        )
        self._database.answer()
        return sample

    def _measure(self, send: Callable[[], None], count: int, wake: bool) -> Sample:
        self._probe.ask("probe/arm", str(count), str(int(wake)))
        self._probe.answer()
        self._probe.ask("probe/result")  # Now, so that this process sleeps through the request.
        send()
        return Sample(*map(int, self._probe.answer().split()))

"""Sends the study's requests to a switch that has the probe, and measures each one."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from ipaddress import IPv4Network
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.ovs.control.openflow import (
    ADD,
    DELETE,
    MODIFY,
    Controller,
    JsonRpc,
    flow_dump,
    flow_mod,
)
from callfold.ovs.switch import BRIDGE, Switch
from callfold.ovs.workload import EVICTING_TABLE, add_evicting_table

CHANGES = ("add", "delete", "modify", "evict")
CASES = (*CHANGES, "dump")

_FLOWS = IPv4Network("10.0.0.0/16")
# This flow stays in both tables, so that no request pays for making or freeing a subtable.
_RESIDENT_FLOW = IPv4Network("10.1.0.1/32")
_PORT, _OTHER_PORT = 2, 3
_HOUR = 3600


class Trial(NamedTuple):
    """The measurements of one request. For `add`, they cover n requests of one flow each."""

    own_cycles: int
    """The cycles spent in the switch's function that handles the request."""
    own_transitions: int
    """The calls into the enclave while that function runs."""
    drained_ns: int
    """The time from the request's start until all postponed and deferred work is done."""
    cpu_ns: int
    """The CPU time of all threads over the span of `drained_ns`."""
    transitions: int
    """The calls into the enclave, whether ordinary or hot."""
    crossings: int
    """The number of those calls that were ordinary ECalls."""


@cache
def _additions(table: int, n: int) -> bytes:
    timeout = _HOUR if table == EVICTING_TABLE else 0  # Only a flow that can expire is evicted.
    hosts = (IPv4Network(_FLOWS[i]) for i in range(n))
    return b"".join(flow_mod(ADD, table, host, _PORT, timeout) for host in hosts)


class TrialRunner:
    """Measures requests on a started switch, over connections that `stack` closes.

    With `wake`, the hot channel's worker is woken so that it is polling when a request begins.
    """

    def __init__(self, switch: Switch, stack: ExitStack, wake: bool) -> None:
        add_evicting_table(switch)
        folder = switch.directory
        self._wake = wake
        self._empty_trips = 0
        self._flows = stack.enter_context(closing(Controller(folder / f"{BRIDGE}.mgmt")))
        self._database = stack.enter_context(closing(JsonRpc(folder / "db.sock")))
        control = folder / f"ovs-vswitchd.{switch.pid}.ctl"
        self._probe = stack.enter_context(closing(JsonRpc(control)))
        self._flows.request(flow_mod(ADD, t, _RESIDENT_FLOW, _PORT) for t in (0, EVICTING_TABLE))

    def run(self, case: str, n: int, check: bool, empty_trips: int = 0) -> Trial:
        """Measures one request on n flows, and then restores the tables.

        With `check`, it also verifies the number of flows that remain after the request. The probe
        adds `empty_trips` round trips into the enclave to the request's own function.
        """
        self._empty_trips = empty_trips
        table = EVICTING_TABLE if case == "evict" else 0
        deletion = flow_mod(DELETE, table, _FLOWS)
        if case != "add":
            self._flows.request([_additions(table, n)])

        port, remaining = _PORT, 0
        if case == "add":
            sample, remaining = self._measure_messages(_additions(table, n), n), n
        elif case == "modify":
            port, remaining = _OTHER_PORT, n
            sample = self._measure_messages(flow_mod(MODIFY, table, _FLOWS, port), 1)
        elif case == "delete":
            sample = self._measure_messages(deletion, 1)
        elif case == "dump":
            sample, remaining = self._measure_messages(flow_dump(table, _FLOWS), 1), n
            self._flows.request()  # This reads and discards the dump's replies.
        else:
            sample = self._measure_limit([1])
            # Lift the limit. Measuring this too makes the probe wait until the switch has done so.
            self._measure_limit([])

        if check and self._flows.count(table, _FLOWS, port) != remaining:
            raise CallfoldError(f"the switch lists the wrong flows after `{case}` of {n}")
        self._flows.request([deletion] if remaining else [])
        return sample

    def _measure_messages(self, messages: bytes, count: int) -> Trial:
        return self._measure(lambda: self._flows.send(messages), count, self._wake)

    def _measure_limit(self, limit: list[int]) -> Trial:
        """Measures setting the table's flow limit. `limit` is [N], or [] for no limit."""
        row = {"flow_limit": ["set", limit]}
        update = {"op": "update", "table": "Flow_Table", "where": [], "row": row}
        sample = self._measure(
            lambda: self._database.ask("transact", "Open_vSwitch", update),
            1,
            self._wake and bool(limit),
        )
        self._database.answer()
        return sample

    def _measure(self, send: Callable[[], None], count: int, wake: bool) -> Trial:
        self._probe.ask("probe/arm", str(count), str(int(wake)), str(self._empty_trips))
        self._probe.answer()
        # Ask before sending, so that this process sleeps while the request runs.
        self._probe.ask("probe/result")
        send()
        return Trial(*map(int, self._probe.answer().split()))

"""Sends the study's requests to a switch that has the probe, and measures each one."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from ipaddress import IPv4Network
from typing import Any, NamedTuple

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
from callfold.ovs.control.packets import QUEUE_LENGTH, tcp_packet
from callfold.ovs.switch import BRIDGE, Switch
from callfold.ovs.workload import EVICTING_TABLE, add_evicting_table

CHANGES = ("add", "delete", "modify", "evict")
PACKET_PATH = ("upcall", "revalidate")
CASES = (*CHANGES, "dump", *PACKET_PATH)

_FLOWS = IPv4Network("10.0.0.0/16")
# This flow stays in both tables, so that no request pays for making or freeing a subtable.
_RESIDENT_FLOW = IPv4Network("10.1.0.1/32")
_PORT, _OTHER_PORT = 2, 3
_HOUR = 3600
# A packet for the resident flow visits five tables. The last one looks at its Ethernet source, so
# each source gets a flow of its own in the datapath's cache.
_PACKET_TABLES = f"""\
table=0,ip,nw_dst={_RESIDENT_FLOW},actions=resubmit(,2)
table=2,in_port=1,actions=resubmit(,3)
table=3,tcp,actions=resubmit(,4)
table=4,tcp,tp_dst=80,actions=resubmit(,5)
table=5,priority=1,dl_src=02:ff:ff:ff:ff:ff,actions=drop
table=5,priority=0,actions=output:{_PORT}
"""


class Trial(NamedTuple):
    """The measurements of one request. For `add` and `upcall`, they cover n requests in all."""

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


@cache
def _packets(n: int) -> list[str]:
    """Returns n packets for the resident flow, in hexadecimal, each from another host."""
    addresses = "192.0.2.1", str(_RESIDENT_FLOW.network_address)
    hosts = ((f"0200{i:08x}", "02:01:00:00:00:01") for i in range(n))
    return [tcp_packet(each, addresses, 80).hex() for each in hosts]


class TrialRunner:
    """Measures requests on a started switch, over connections that `stack` closes.

    With `wake`, the hot channel's worker is woken so that it is polling when a request begins.
    """

    def __init__(self, switch: Switch, stack: ExitStack, wake: bool) -> None:
        switch.vsctl("set", "Open_vSwitch", ".", "other_config:n-revalidator-threads=1")
        switch.ofctl("add-flows", BRIDGE, "-", stdin=_PACKET_TABLES)
        add_evicting_table(switch)
        folder = switch.directory
        self._wake = wake
        self._empty_trips = 0
        self._flows = stack.enter_context(closing(Controller(folder / f"{BRIDGE}.mgmt")))
        self._database = stack.enter_context(closing(JsonRpc(folder / "db.sock")))
        control = folder / f"ovs-vswitchd.{switch.pid}.ctl"
        self._probe = stack.enter_context(closing(JsonRpc(control)))
        self._commands = stack.enter_context(closing(JsonRpc(control)))
        self._put_resident_flow()

    def run(self, case: str, n: int, check: bool, empty_trips: int = 0) -> Trial:
        """Measures one request on n flows, and then restores the tables.

        With `check`, it also verifies the number of flows that remain after the request. The probe
        adds `empty_trips` round trips into the enclave to the request's own function.
        """
        self._empty_trips = empty_trips
        if case in PACKET_PATH:
            return self._run_on_packet_path(case, n, check)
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

    def _run_on_packet_path(self, case: str, n: int, check: bool) -> Trial:
        if case == "upcall":
            sample = self._measure_upcalls(n, self._wake, self._empty_trips)
        else:
            self._measure_upcalls(n, wake=False, empty_trips=0)
            sample = self._measure_revalidation()
        if check:
            cached = self._command("dpctl/dump-flows").splitlines()
            if sum(line.rpartition("actions:")[2].isdigit() for line in cached) != n:
                raise CallfoldError(f"the datapath has the wrong flows after `{case}` of {n}")
        # A purge would skip a flow that the revalidator is looking at.
        for command in ("pause", "purge", "resume"):
            self._command(f"revalidator/{command}")
        return sample

    def _measure_upcalls(self, n: int, wake: bool, empty_trips: int) -> Trial:
        """Measures the packets in batches that fit a port's queue, and adds the figures up."""
        batches = []
        for start in range(0, n, QUEUE_LENGTH):
            packets = _packets(n)[start : start + QUEUE_LENGTH]
            trips = empty_trips * (start + len(packets)) // n - empty_trips * start // n
            self._arm("upcall", len(packets), wake, trips)
            send = partial(self._commands.ask, "netdev-dummy/receive", "p1", *packets)
            batches.append(self._result_of(send))
            self._commands.answer()
        return Trial(*map(sum, zip(*batches, strict=True)))

    def _measure_revalidation(self) -> Trial:
        """Measures the pass that follows a change of a flow which no packet has met."""
        self._command("revalidator/pause")
        self._put_resident_flow()
        self._arm("revalidation", 1, self._wake, self._empty_trips)
        # The switch tells the revalidator of the change early in its next loop, which has begun
        # once it answers this barrier.
        self._flows.request()
        sample = self._result_of(lambda: self._commands.ask("revalidator/resume"))
        self._commands.answer()
        return sample

    def _put_resident_flow(self) -> None:
        self._flows.request([flow_mod(ADD, EVICTING_TABLE, _RESIDENT_FLOW, _PORT)])

    def _command(self, name: str) -> Any:
        self._commands.ask(name)
        return self._commands.answer()

    def _measure_messages(self, messages: bytes, count: int) -> Trial:
        self._arm("control", count, self._wake, self._empty_trips)
        return self._result_of(lambda: self._flows.send(messages))

    def _measure_limit(self, limit: list[int]) -> Trial:
        """Measures setting the table's flow limit. `limit` is [N], or [] for no limit."""
        row = {"flow_limit": ["set", limit]}
        update = {"op": "update", "table": "Flow_Table", "where": [], "row": row}
        self._arm("control", 1, self._wake and bool(limit), self._empty_trips)
        sample = self._result_of(lambda: self._database.ask("transact", "Open_vSwitch", update))
        self._database.answer()
        return sample

    def _arm(self, kind: str, count: int, wake: bool, empty_trips: int) -> None:
        self._probe.ask("probe/arm", kind, str(count), str(int(wake)), str(empty_trips))
        self._probe.answer()

    def _result_of(self, send: Callable[[], None]) -> Trial:
        # Ask before sending, so that this process sleeps while the request runs.
        self._probe.ask("probe/result")
        send()
        return Trial(*map(int, self._probe.answer().split()))

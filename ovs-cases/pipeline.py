"""A load on the packet path: five tables that filter, learn and route, under changing flows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from callfold.ovs.control.packets import DummyPorts, tcp_packet
from callfold.ovs.switch import BRIDGE, PORTS, Switch

FULL_SIZE = 100
"""The number of packets in a round of the load that `make bench` judges."""

_FILTERS, _LEARNING, _LEARNED, _ROUTES = 1, 2, 10, 20
_FILTER_COOKIE, _LEARNED_COOKIE = 0xAC, 0x77
# No learned flow expires by itself, even on a slow machine. Each round warps the clock past this.
_IDLE_SECONDS = 600
_WARP_STEPS = 8
_ROUTER = "50:54:00:00:ff:01"
_SSH, _HTTP = 22, 80


@dataclass
class Outcome:
    """What a run of the load did. Only `seconds` may differ between two switches."""

    flows: list[list[str]] = field(default_factory=list)
    """The flows of all tables, sorted, after the packets of each round and at the end."""
    fates: list[dict[int, list[bytes]]] = field(default_factory=list)
    """For each batch of packets, the frames that came out, by port."""
    seconds: float = field(default=0, compare=False)
    """How long the steps took, without the waits for the revalidators between them."""


class Pipeline:
    """The load on a started switch.

    A round has `size` filters and `size` packets, and there are twice as many routes. Each packet
    misses the datapath's cache and teaches the switch a flow, so that the revalidators look every
    cached flow up again and again.
    """

    def __init__(self, switch: Switch, dummy_ports: DummyPorts, size: int = FULL_SIZE) -> None:
        self._switch = switch
        self._size = size
        self._dummy_ports = dummy_ports
        self._outcome = Outcome()
        self._round = 0

    def run(self, rounds: int = 3) -> Outcome:
        """Runs the load, and leaves the tables empty."""
        self._outcome = Outcome()
        self._time(self._add_tables)
        for self._round in range(1, rounds + 1):
            self._time(self._replace_filters, self._send_packets)
            self._time(self._dump, self._ask_for_totals, self._change_routes, self._expire)
        self._time(self._dump, self._delete_flows)
        return self._outcome

    def forward(self) -> None:
        """Runs only the packet path: one round's packets, and then one pass of revalidation.

        The revalidators wait meanwhile, so that the ECalls do not depend on timing.
        """
        self._time(self._add_tables)
        self._switch.appctl("revalidator/pause")
        self._send_packets()
        self._switch.appctl("revalidator/resume")
        self._switch.drain()
        self._switch.appctl("revalidator/purge")
        self._time(self._delete_flows)

    def _time(self, *steps: Callable[[], object]) -> None:
        for step in steps:
            start = time.monotonic()
            step()
            self._outcome.seconds += time.monotonic() - start
            self._switch.appctl("rcu/drain")
        self._switch.drain()

    def _add_tables(self) -> None:
        learn = (
            f"learn(table={_LEARNED},idle_timeout={_IDLE_SECONDS},priority=50,"
            f"cookie={_LEARNED_COOKIE},NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],output:NXM_OF_IN_PORT[])"
        )
        flows = [
            *(
                f"priority=100,in_port={p},actions=load:{p}->reg0,resubmit(,{_FILTERS})"
                for p in PORTS
            ),
            f"table={_FILTERS},priority=0,actions=resubmit(,{_LEARNING})",
            f"table={_LEARNING},priority=0,actions={learn},resubmit(,{_LEARNED})",
            f"table={_LEARNED},priority=0,actions=resubmit(,{_ROUTES})",
            f"table={_ROUTES},priority=0,actions=drop",
        ]
        flows += [
            f"{_route(i)},cookie=0x20,actions=dec_ttl,output:{_port(i)}"
            for i in range(1, 2 * self._size + 1)
        ]
        self._change_flows(flows)

    def _replace_filters(self) -> None:
        filters = [
            f"add table={_FILTERS},cookie={_FILTER_COOKIE},priority={100 + i},"
            f"tcp,nw_src=192.168.{self._round}.{i},tp_dst={_SSH},actions=drop"
            for i in range(1, self._size + 1)
        ]
        deletion = f"delete table={_FILTERS},cookie={_FILTER_COOKIE}/-1"
        self._change_flows([deletion, *filters], "--bundle")

    def _send_packets(self) -> None:
        """Sends a batch into each port. Its first packet meets a filter, its second goes to a host
        on the port before, and the others are routed."""
        each = self._size // len(PORTS)
        for batch, port in enumerate(PORTS):
            first, second, *others = range(batch * each, (batch + 1) * each)
            neighbour = self._host(second - each) if batch else _ROUTER
            packets = [
                self._packet(first, source=f"192.168.{self._round}.{port}", service=_SSH),
                self._packet(second, next_hop=neighbour),
                *map(self._packet, others),
            ]
            self._outcome.fates.append(self._dummy_ports.send(port, packets))

    def _packet(
        self, k: int, source: str = "172.16.0.1", next_hop: str = _ROUTER, service: int = _HTTP
    ) -> bytes:
        return tcp_packet((self._host(k), next_hop), (source, f"10.{k}.0.1"), service)

    def _host(self, k: int) -> str:
        return f"50:54:00:00:{self._round:02x}:{k:02x}"

    def _dump(self) -> None:
        self._outcome.flows.append(sorted(self._ofctl("dump-flows", "--no-stats").splitlines()))

    def _ask_for_totals(self) -> None:
        self._ofctl("dump-aggregate")
        self._ofctl("dump-tables")

    def _change_routes(self) -> None:
        self._change_flows(
            [
                f"modify_strict {_route(i)},actions=output:{_port(self._round)}"
                for i in range(1, self._size * 3 // 10 + 1)
            ]
        )

    def _expire(self) -> None:
        span_ms = 2000 * _IDLE_SECONDS
        self._switch.appctl("revalidator/purge")
        self._switch.appctl("time/warp", str(span_ms), str(span_ms // _WARP_STEPS))

    def _delete_flows(self) -> None:
        self._ofctl("del-flows")

    def _change_flows(self, lines: list[str], *options: str) -> None:
        self._ofctl("add-flows", *options, "-", stdin="\n".join(lines))

    def _ofctl(self, command: str, *arguments: str, stdin: str = "") -> str:
        options = ("--no-names", "-OOpenFlow14")
        return self._switch.ofctl(*options, command, BRIDGE, *arguments, stdin=stdin)


def _route(i: int) -> str:
    return f"table={_ROUTES},priority=24,ip,nw_dst=10.{i}.0.0/16"


def _port(i: int) -> int:
    return PORTS[i % len(PORTS)]

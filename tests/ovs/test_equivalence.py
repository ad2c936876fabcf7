"""The SGX switch answers as the unmodified one does."""

import random
import re
from collections import Counter

import pytest

from callfold.errors import CallfoldError

STEPS = 250
TABLES = 3
PRIORITIES = (0, 10, 10, 20, 30)
# No table takes this flow, so a bundle that ends with it is begun and then reverted.
DOOMED = "add table=0,priority=7,actions=group:99"


class Requests:
    """Random requests over few enough values that they keep running into each other."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.added = ["table=0,priority=0"]

    def maybe(self, chance, *choices):
        return [self.random.choice(choices)] if self.random.random() < chance else []

    def address(self):
        return "10." + ".".join(str(self.random.randrange(2)) for _ in range(3))

    def match(self, detail):
        fields = self.maybe(detail / 2, "in_port=1", "in_port=2")
        fields += self.maybe(detail / 4, "reg0=1", "reg0=2/2", "dl_src=02:00:00:00:00:01")
        protocol = self.maybe(0.85, "ip", "tcp", "tcp", "udp", "ipv6")
        if protocol == ["ipv6"]:
            fields += self.maybe(detail, "ipv6_dst=2001:db8::/32", "ipv6_dst=2001:db8::1")
        elif protocol:
            for name in ("nw_src", "nw_dst"):
                prefix = self.random.choice((8, 16, 24, 32))
                fields += self.maybe(detail, f"{name}={self.address()}/{prefix}")
            if protocol != ["ip"]:
                fields += self.maybe(detail, "tp_dst=80", "tp_dst=443", "tp_dst=0x100/0xff00")
        return protocol + fields

    def actions(self, table):
        actions = [f"output:{self.random.randint(3, 4)}", *self.maybe(0.3, "load:2->reg0")]
        if table + 1 < TABLES:
            actions += self.maybe(0.7, f"resubmit(,{table + 1})")
        return "actions=" + ",".join(actions)

    def add(self):
        table = self.random.randrange(TABLES)
        key = [f"table={table}", f"priority={self.random.choice(PRIORITIES)}", *self.match(0.6)]
        self.added.append(",".join(key))
        extras = self.maybe(0.25, "check_overlap") + self.maybe(0.5, "cookie=1", "cookie=6")
        return "add " + ",".join([*key, *extras, self.actions(table)])

    def conjunction(self):
        number = self.random.randint(1, 3)
        start = f"add table=0,priority={40 + number},ip"
        return [
            f"{start},nw_src={self.address()}/24,actions=conjunction({number},1/2)",
            f"{start},nw_dst={self.address()}/16,actions=conjunction({number},2/2)",
            f"{start},conj_id={number},{self.actions(0)}",
        ]

    def cookie_filter(self):
        return self.maybe(0.3, "cookie=1/-1", "cookie=6/-1", "cookie=2/2")

    def strict(self):
        return ",".join([self.random.choice(self.added), *self.cookie_filter()])

    def loose(self):
        table = self.maybe(0.8, *(f"table={table}" for table in range(TABLES)))
        return ",".join([*table, *(self.match(0.7) or ["udp"]), *self.cookie_filter()])

    def change(self):
        last = self.actions(TABLES)
        choices = [
            lambda: f"modify {self.loose()},{last}",
            lambda: f"modify_strict {self.strict()},{last}",
            lambda: "delete " + ",".join([self.loose(), *self.maybe(0.3, "out_port=3")]),
            lambda: f"delete_strict {self.strict()}",
        ]
        return self.add() if self.random.random() < 0.65 else self.random.choice(choices)()

    def step(self):
        """The options and the input of one ovs-ofctl add-flows."""
        kind = self.random.random()
        if kind < 0.05:
            return ["--bundle"], self.conjunction()
        if kind < 0.25:
            return ["--bundle"], [self.change() for _ in range(4)] + self.maybe(0.5, DOOMED)
        return [], [self.change()]

    def packet(self):
        start = f"in_port={self.random.randint(1, 2)},dl_src=02:00:00:00:00:01"
        if self.random.random() < 0.1:
            return f"{start},ipv6,ipv6_dst=2001:db8::{self.random.randint(1, 2)}"
        protocol = self.random.choice(("tcp", "udp"))
        addresses = f"nw_src={self.address()},nw_dst={self.address()}"
        return f"{start},{protocol},{addresses},{protocol}_dst={self.random.choice((80, 300, 443))}"


def apply(switch, options, lines):
    try:
        switch.ofctl("--no-names", *options, "add-flows", "br0", "-", stdin="\n".join(lines))
        outcome = "ok"
    except CallfoldError as error:
        outcome = re.search(r"OFP[A-Z]+C_\w+", str(error)).group()
    # Until deleted rules have left the classifier, they still shape its order and its masks.
    switch.appctl("rcu/drain")
    return outcome


def dump(switch, query=""):
    """In the switch's own order."""
    text = switch.ofctl("--no-names", "dump-flows", "br0", query)
    return re.sub(r"(duration|idle_age|hard_age)=[\d.s]+, ", "", text)


@pytest.mark.parametrize("seed", [1, 2])
def test_same_flows_and_traces_after_random_changes(switch, baseline, seed):
    requests = Requests(seed)
    outcomes = Counter()
    traces = []
    for step in range(STEPS):
        options, lines = requests.step()
        outcome = apply(baseline, options, lines)
        assert apply(switch, options, lines) == outcome, lines
        assert dump(switch) == dump(baseline), lines
        outcomes[outcome] += 1

        packet = requests.packet()
        traces.append(baseline.appctl("ofproto/trace", "br0", packet))
        assert switch.appctl("ofproto/trace", "br0", packet) == traces[-1]
        if step % 10 == 0:
            query = requests.loose()
            assert dump(switch, query) == dump(baseline, query)

    assert switch.ofctl("dump-tables", "br0") == baseline.ofctl("dump-tables", "br0")
    # The series must have reached what it is meant to compare.
    assert {"ok", "OFPFMFC_OVERLAP", "OFPBAC_BAD_OUT_GROUP"} <= set(outcomes)
    assert any("conj_id=" in trace for trace in traces)
    assert any(re.search(r"Megaflow:.*nw_dst=[\d.]+/", trace) for trace in traces)
    assert any("\n 2. " in trace for trace in traces)


def test_same_masks_when_prefix_fields_change(switch, baseline):
    flows = "ip,nw_dst=10.1.0.0/16,actions=3\nip,nw_dst=10.1.2.3,actions=4\n"
    megaflows = []
    for each in (switch, baseline):
        each.ofctl("add-flows", "br0", "-", stdin=flows)
        seen = []
        for prefixes in ("nw_dst", "none", "nw_src,nw_dst"):
            each.vsctl(
                *("--", "--id=@t", "create", "Flow_Table", f"prefixes={prefixes}"),
                *("--", "set", "Bridge", "br0", "flow_tables:0=@t"),
            )
            trace = each.appctl("ofproto/trace", "br0", "in_port=1,ip,nw_dst=192.0.2.1")
            seen.append(re.search(r"Megaflow:.*nw_dst=(\S+?),", trace).group(1))
        megaflows.append(seen)
    assert megaflows[0] == megaflows[1] == ["128.0.0.0/1", "192.0.2.1", "128.0.0.0/1"]

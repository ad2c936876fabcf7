"""Every variant of the SGX switch answers as the unmodified one does."""

import random
import re
from functools import cache
from itertools import islice

import pytest

from callfold.errors import CallfoldError
from callfold.ovs import workload
from callfold.ovs.builds.switch_variants import VARIANTS, is_hot
from callfold.ovs.switch import Switch

pytestmark = pytest.mark.slow

STEPS = 250
HOT_STEPS = 30  # A hot variant makes the same calls as its ordinary twin.
OURS = VARIANTS[1:]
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


def random_changes(switch, seed):
    """For each step, what was asked and what the switch said."""
    requests = Requests(seed)
    for step in range(STEPS):
        options, lines = requests.step()
        seen = {"lines": lines, "outcome": apply(switch, options, lines), "flows": dump(switch)}
        seen["trace"] = switch.appctl("ofproto/trace", "br0", requests.packet())
        if step % 10 == 0:
            seen["some flows"] = dump(switch, requests.loose())
        if step % 50 == 49:
            seen["tables"] = switch.ofctl("dump-tables", "br0")
        yield seen


def random_evictions(switch, seed):
    """No two flows are equally important, so the victim is never left to chance."""
    chance = random.Random(seed)
    workload.add_evicting_table(switch)
    importances = iter(chance.sample(range(1, 1000), 999))

    def flows():
        return f"table=1,ip,nw_dst=10.0.0.{chance.randrange(16)}"

    def add():
        timeout = chance.choice((0, 900, 900, 900))
        return f"add {flows()},importance={next(importances)},hard_timeout={timeout},actions=2"

    for _ in range(12):
        switch.vsctl("set", "Flow_Table", "evicting", f"flow_limit={chance.randint(2, 9)}")
        yield dump(switch)
        yield apply(switch, ["-OOpenFlow14"], [add() for _ in range(5)])
        lines = [f"modify {flows()}/29,actions=3", f"delete {flows()}/30"]
        yield apply(switch, ["--bundle"], lines + [DOOMED] * chance.randrange(2))
        yield dump(switch)


@pytest.fixture(scope="module")
def expected(baseline_build):
    @cache
    def on_baseline(series, seed):
        with Switch(baseline_build) as switch:
            return list(series(switch, seed))

    return on_baseline


@pytest.mark.parametrize(
    ("variant", "seed", "steps"),
    [*((name, 1, HOT_STEPS if is_hot(name) else STEPS) for name in OURS), ("slow", 2, STEPS)],
    indirect=["variant"],
)
def test_same_flows_and_traces_after_random_changes(variant, expected, seed, steps):
    wanted = expected(random_changes, seed)
    for seen, step in zip(islice(random_changes(variant, seed), steps), wanted, strict=False):
        assert seen == step

    # The series must have reached what it is meant to compare.
    assert {"ok", "OFPFMFC_OVERLAP", "OFPBAC_BAD_OUT_GROUP"} <= {s["outcome"] for s in wanted}
    traces = [step["trace"] for step in wanted]
    assert any("conj_id=" in trace for trace in traces)
    assert any(re.search(r"Megaflow:.*nw_dst=[\d.]+/", trace) for trace in traces)
    assert any("\n 2. " in trace for trace in traces)


@pytest.mark.parametrize("variant", OURS, indirect=True)
def test_same_flows_after_random_evictions(variant, expected):
    wanted = expected(random_evictions, 1)
    assert list(random_evictions(variant, 1)) == wanted
    assert {"ok", "OFPFMFC_TABLE_FULL", "OFPBAC_BAD_OUT_GROUP"} <= set(wanted)


@pytest.mark.parametrize("variant", OURS, indirect=True)
def test_packets_leave_by_the_ports_that_their_flows_name(variant):
    """The workload itself checks every packet and every dump."""
    assert len(workload.run(variant, [5])) == 5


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

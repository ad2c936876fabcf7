"""What the enclave decides: limits, eviction, hidden rules, and where packets go."""

import re
import socket
import threading

import pytest

from callfold.errors import CallfoldError
from callfold.ovs.control.packets import DummyPorts, udp_packet


def add(switch, *flows):
    switch.ofctl("-O", "OpenFlow14", "add-flows", "br0", "-", stdin="\n".join(flows))


def flows(switch, query=""):
    """Each flow's match and actions."""
    text = switch.ofctl("--no-stats", "dump-flows", "br0", query)
    return sorted(line.rpartition(", ")[2].strip() for line in text.splitlines())


def configure_table(switch, *settings):
    switch.vsctl(
        *("--", "--id=@t", "create", "Flow_Table", *settings),
        *("--", "set", "Bridge", "br0", "flow_tables:0=@t"),
    )


def pass_time(switch, seconds):
    switch.appctl("time/warp", str(seconds * 1000), "500")


def test_a_full_table_refuses_new_flows_only(switch):
    configure_table(switch, "flow_limit=2")
    add(switch, "reg0=1,actions=1", "reg0=2,actions=1")
    with pytest.raises(CallfoldError, match="TABLE_FULL"):
        add(switch, "reg0=3,actions=1")

    add(switch, "reg0=2,actions=2", "table=1,reg0=3,actions=1")
    add(switch, "delete reg0=1", "reg0=4,actions=1")
    assert flows(switch, "table=0") == ["reg0=0x2 actions=output:2", "reg0=0x4 actions=output:1"]


def test_eviction_takes_the_least_important_then_the_soonest_to_expire(switch):
    configure_table(switch, "flow_limit=4", "overflow_policy=evict")
    add(
        switch,
        "reg0=1,actions=drop",
        "reg0=2,hard_timeout=100,importance=5,actions=drop",
        "reg0=3,hard_timeout=900,actions=drop",
        "reg0=4,hard_timeout=500,actions=drop",
    )
    for newcomer, victim in ((5, 4), (6, 3), (7, 2)):
        before = flows(switch)
        add(switch, f"reg0={newcomer},actions=drop")
        assert set(before) - set(flows(switch)) == {f"reg0={victim:#x} actions=drop"}
    with pytest.raises(CallfoldError, match="TABLE_FULL"):
        add(switch, "reg0=8,actions=drop")


def test_eviction_takes_from_the_largest_group(switch):
    # The lone flow of group 1 expires first, and would go first if there were no groups.
    add(switch, "reg0=0x11,hard_timeout=100,actions=drop")
    add(switch, *(f"reg0={0x20 + i},hard_timeout={500 + 100 * i},actions=drop" for i in range(4)))
    configure_table(switch, "flow_limit=3", "overflow_policy=evict", 'groups="reg0[4..7]"')
    assert flows(switch) == [f"reg0={value:#x} actions=drop" for value in (0x11, 0x22, 0x23)]


def test_a_reverted_bundle_gives_back_the_flow_it_evicted(switch):
    configure_table(switch, "flow_limit=1", "overflow_policy=evict")
    add(switch, "reg0=1,hard_timeout=100,actions=drop")
    with pytest.raises(CallfoldError, match="BAD_OUT_GROUP"):
        bundle = "reg0=2,actions=drop\nreg0=3,actions=group:9"
        switch.ofctl("--bundle", "add-flows", "br0", "-", stdin=bundle)
    assert flows(switch) == ["reg0=0x1 actions=drop"]

    add(switch, "reg0=4,actions=drop")
    assert flows(switch) == ["reg0=0x4 actions=drop"]


def test_flows_expire(switch):
    switch.appctl("time/stop")
    add(switch, "ip,hard_timeout=5,actions=2", "arp,idle_timeout=20,actions=2", "ipv6,actions=2")
    dummy_ports = DummyPorts(switch)
    packet = udp_packet("10.0.0.1")
    assert dummy_ports.send(1, [packet]) == {2: [packet]}

    pass_time(switch, 10)
    assert flows(switch) == ["arp actions=output:2", "ipv6 actions=output:2"]
    assert dummy_ports.send(1, [packet]) == {}
    pass_time(switch, 15)
    assert flows(switch) == ["ipv6 actions=output:2"]


def test_hidden_rules_are_out_of_a_controllers_reach(switch):
    def hidden():
        return re.findall(r"priority=18\d{4}\b.*", switch.appctl("bridge/dump-flows", "br0"))

    # In-band control adds hidden rules for any TCP controller, even one that never answers.
    with socket.socket() as controller:
        controller.bind(("127.0.0.1", 0))
        switch.vsctl("set-controller", "br0", f"tcp:127.0.0.1:{controller.getsockname()[1]}")
        switch.drain()
        rules = hidden()
        assert rules
        assert flows(switch) == []
        assert "active=0," in switch.ofctl("dump-tables", "br0").splitlines()[2]

        switch.ofctl("del-flows", "br0")
        assert hidden() == rules
        switch.vsctl("del-controller", "br0")
        switch.drain()
        assert hidden() == []


def test_packets_follow_priorities_and_changes(switch):
    dummy_ports = DummyPorts(switch)
    near, far = udp_packet("10.0.0.1"), udp_packet("10.9.0.1")
    add(switch, "priority=1,ip,actions=2", "priority=2,ip,nw_dst=10.0.0.0/24,actions=3")
    assert dummy_ports.send(1, [near, far]) == {2: [far], 3: [near]}

    switch.ofctl("mod-flows", "br0", "ip,nw_dst=10.0.0.0/8,actions=4")
    switch.drain()
    assert dummy_ports.send(1, [near, far]) == {2: [far], 4: [near]}

    switch.ofctl("del-flows", "br0", "ip,nw_dst=10.0.0.0/8")
    switch.drain()
    assert dummy_ports.send(1, [near, far]) == {2: [near, far]}


def test_learned_flows_forward_and_go_with_their_source(switch):
    learn = "learn(table=1,delete_learned,cookie=7,dl_type=0x800,nw_dst=nw_src,output:in_port)"
    add(switch, f"ip,actions={learn},resubmit(,1)")
    dummy_ports = DummyPorts(switch)
    reply = udp_packet("10.0.0.1", source="10.0.0.2")
    assert dummy_ports.send(1, [udp_packet("10.0.0.2", source="10.0.0.1")]) == {}
    assert dummy_ports.send(2, [reply]) == {1: [reply]}
    assert len(flows(switch, "table=1")) == 2

    switch.ofctl("del-flows", "br0", "table=0")
    assert flows(switch) == []


def test_a_request_may_match_more_rules_than_the_first_list_holds(switch):
    add(switch, *(f"table={i % 3},reg0={i},actions=1" for i in range(1000)))
    assert len(flows(switch)) == 1000
    switch.ofctl("del-flows", "br0", "table=1")
    assert len(flows(switch)) == 667


def test_lookups_stay_right_while_subtables_come_and_go(switch):
    """Revalidators and packets read the classifier as the main and RCU threads change it."""
    add(switch, "priority=1,ip,actions=2")
    dummy_ports = DummyPorts(switch)
    packets = [udp_packet(f"10.0.{i}.1") for i in range(64)]
    masks = [f"priority=9,ip,nw_dst=10.0.0.0/{length},reg1=1,actions=3" for length in range(9, 33)]

    def churn():
        for _ in range(100):
            add(switch, *masks, "delete reg1=1")

    writer = threading.Thread(target=churn)
    writer.start()
    results = [dummy_ports.send(1, packets)]
    while writer.is_alive():
        results.append(dummy_ports.send(1, packets))
    assert all(result == {2: packets} for result in results)
    assert flows(switch) == ["priority=1,ip actions=output:2"]


def test_bridges_have_their_own_tables(switch):
    add(switch, "ip,actions=1")
    switch.vsctl("add-br", "br1", "--", "set", "Bridge", "br1", "fail_mode=secure")
    switch.ofctl("add-flow", "br1", "arp,actions=drop")
    assert switch.ofctl("--no-stats", "dump-flows", "br1").split() == ["arp", "actions=drop"]

    switch.vsctl("del-br", "br1")
    switch.appctl("rcu/drain")
    assert flows(switch) == ["ip actions=output:1"]


def test_a_full_enclave_refuses_flows_and_recovers(switch):
    wide = ",".join(f"xxreg{i}=1" for i in range(4))
    with pytest.raises(CallfoldError, match="TABLE_FULL"):
        add(switch, *(f"{wide},metadata={i},actions=drop" for i in range(70_000)))
    with pytest.raises(CallfoldError, match="TABLE_FULL"):
        switch.ofctl("mod-flows", "br0", "actions=1")
    switch.vsctl("add-br", "br1", "--", "set", "Bridge", "br1", "fail_mode=secure")

    switch.ofctl("del-flows", "br0")
    switch.appctl("rcu/drain")
    add(switch, "ip,actions=1")
    assert flows(switch) == ["ip actions=output:1"]

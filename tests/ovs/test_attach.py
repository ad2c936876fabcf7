"""Attaching to the switch while it works."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from callfold.paths import cache_dir
from callfold.store import read_trace
from helpers.support import attach_repeatedly, callfold

PACKET = (
    "in_port(1),eth(src=50:54:00:00:00:01,dst=50:54:00:00:00:02),eth_type(0x0800),"
    "ipv4(src=10.1.0.1,dst=10.0.0.{},proto=17,tos=0,ttl=64,frag=no),udp(src=1,dst=2)"
)


def churn(switch, stop):
    """Adds, uses and deletes flows until told to stop. Returns the rounds that it made."""
    rounds = 0
    while not stop.is_set():
        rounds += 1
        switch.ofctl("add-flow", "br0", f"ip,nw_dst=10.0.0.{rounds % 250},actions=output:2")
        switch.appctl("netdev-dummy/receive", "p1", PACKET.format(rounds % 250))
        switch.ofctl("del-flows", "br0", "ip,nw_dst=10.0.0.0/24")
    return rounds


def flows(switch):
    return sorted(switch.ofctl("--no-stats", "dump-flows", "br0").splitlines())


def test_attaching_under_flow_churn_and_traffic_changes_nothing(switch, tmp_path):
    for n in range(20):
        switch.ofctl("add-flow", "br0", f"priority={n},ip,nw_dst=192.168.0.{n},actions=output:3")
    before, stop, trace = flows(switch), threading.Event(), tmp_path / "trace.db"
    with ThreadPoolExecutor(1) as pool:
        rounds = pool.submit(churn, switch, stop)
        try:
            calls = attach_repeatedly(switch.pid, tmp_path)
            pid = callfold("ovs", "pid", "--dir", switch.directory).stdout.strip()
            searching = os.environ | {"CALLFOLD_NO_SEARCH": "0"}
            said = callfold("record", "-p", pid, "--duration", 1, "-o", trace, env=searching).stderr
        finally:
            stop.set()
    assert calls > 0
    assert rounds.result() > 0
    assert flows(switch) == before
    assert len(before) == 20

    lookups = [call for call in read_trace(trace).calls if call.name == "ft_table_lookup"]
    assert "rule_dpif_lookup_from_table" in [frame.function for frame in lookups[0].stack.frames]
    assert lookups[0].arguments
    assert "ft_table_lookup" in lookups[0].function.enclave.hints.effects
    assert "found the hints flowtable.hints.toml" in said
    assert str(cache_dir()) not in said

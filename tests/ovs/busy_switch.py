"""Dumps, modifies and deletes 100 flows while packets miss and revalidators run.

Prints, as JSON, when each step ran, the flows after it, and where the packets came out.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from callfold.ovs.control.packets import DummyPorts, udp_packet
from callfold.ovs.switch import BRIDGE, Switch

N = 100
CHANGING = "ip,nw_dst=10.0.0.0/16"
STEPS = {
    "dump": ("dump-flows", CHANGING),
    "modify": ("mod-flows", f"{CHANGING},actions=output:4"),
    "delete": ("del-flows", CHANGING),
}


def packets(network):
    return [udp_packet(f"{network}.{host + 1}") for host in range(N)]


def main():
    windows, results = {}, {}
    with Switch() as switch, ThreadPoolExecutor(1) as sender:
        dummy_ports = DummyPorts(switch)
        flows = [f"ip,nw_dst=10.0.0.{n + 1},actions=output:{2 + n % 2}" for n in range(N)]
        flows += [f"ip,nw_dst=10.1.{n}.7,actions=output:3" for n in range(len(STEPS))]
        switch.ofctl("add-flows", BRIDGE, "-", stdin="\n".join(flows))
        dummy_ports.send(1, packets("10.0.0"))  # so that the revalidators have work
        for number, (name, (verb, flow)) in enumerate(STEPS.items()):
            switch.drain()
            start = time.monotonic_ns()
            missing = sender.submit(dummy_ports.send, 1, packets(f"10.1.{number}"))
            switch.ofctl("--no-names", verb, BRIDGE, flow)
            fates = [missing.result()]
            switch.drain()
            windows[name] = start, time.monotonic_ns()
            fates.append(dummy_ports.send(1, packets("10.0.0")))
            listed = switch.ofctl("--no-names", "--no-stats", "dump-flows", BRIDGE)
            results[name] = {
                "flows": sorted(listed.splitlines()),
                "fates": [{p: [f.hex() for f in sent] for p, sent in by.items()} for by in fates],
            }
    print(json.dumps({"windows": windows, "results": results}))


if __name__ == "__main__":
    main()

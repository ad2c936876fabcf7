#!/bin/sh -e
routes() { for i in $(seq "$1"); do echo "ip,nw_dst=10.0.$((i / 250)).$((i % 250)),actions=output:2"; done; }
for n in 10 100 1000; do
    ovs-ofctl del-flows br0
    routes $n | ovs-ofctl add-flows br0 -
    ovs-ofctl mod-flows br0 ip,actions=output:3
    ovs-ofctl dump-flows br0 | grep -c output:3
done
ovs-ofctl del-flows br0 ip,nw_dst=10.0.0.0/23

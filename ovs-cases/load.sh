#!/bin/sh -e
for n in 10 100 1000; do
    ovs-ofctl del-flows br0
    seq -f 'tcp,tp_dst=%g,actions=output:2' $n | ovs-ofctl add-flows br0 -
    ovs-ofctl mod-flows br0 tcp,actions=output:3
    ovs-ofctl dump-flows br0 | grep -c output:3
done
ovs-ofctl del-flows br0 tcp,tp_dst=0/0xfe00

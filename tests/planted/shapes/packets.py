"""Shapes as a packet function in an enclave has them."""

from planted.registry import shape


@shape
def firewall_burst(p):
    p.ecall("int $screen(int packet)", "return (mix(packet) >> 9) % 4 ? 0 : -13;")
    p.ecall("int $decrypt(int packet)", "return mix(packet + 1);")
    p.ecall("void $forward(int plain)", "sink(plain);")
    p.app("""
        static void $run(int n)
        {
            int burst[LARGEST];
            for (int i = 0; i < n; i++) {
                burst[i] = fresh();
            }
            UNROLL for (int i = 0; i < n; i++) { // @loop
                if ($screen(burst[i])) { // @test
                    continue;
                }
                int plain = $decrypt(burst[i]); // @pass
                WORK;
                $forward(plain);
            }
        }
    """)
    p.expect("loop", "loop", "screen decrypt forward", formula="n + 2p")
    spellings = {"screen == 0", "screen >= 0", "screen != -13"}
    p.expect("branch", "test", "screen decrypt forward", predicate=spellings)
    p.allow("sequence", "pass", "decrypt forward")


@shape
def ether_type(p):
    p.ecall(
        "int $classify(int packet)",
        "static const int types[] = {0x800, 0x806, 0x86dd}; return types[(mix(packet) >> 9) % 3];",
    )
    p.actions("ipv4 arp ipv6")
    p.app("""
        static void $run(int n)
        {
            int packet = fresh();
            switch ($classify(packet)) { // @test
            case 0x800:
                $ipv4(packet);
                break;
            case 0x806:
                $arp(packet);
                break;
            default:
                $ipv6(packet);
            }
            WORK;
        }
    """)
    p.expect("branch", "test", "classify ipv4 arp ipv6")


@shape
def route_table(p):
    p.state("static int $hops[2][3], $epoch;")
    p.ecall(
        "int $lookup(int vrf, int net)", "return mix($hops[vrf - 10][net - 20] + $epoch + net);"
    )
    p.ecall("void $replace(int hop, int vrf, int net)", "$hops[vrf - 10][net - 20] = hop;")
    p.ecall("void $reload(int epoch)", "$epoch = epoch >> 1;")
    p.app("""
        static void $run(int n)
        {
            int event = below(6);
            if (event < 3) {
                $replace(fresh(), 10 + below(2), 20 + below(3));
            } else if (event == 3) {
                $reload(fresh());
            }
            long_work();
            UNROLL for (int i = 0; i < 2 * n; i++) { // @loop
                $lookup(10 + below(2), 20 + below(3)); // @get
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "lookup", formula="n")
    p.expect("repeat", "get", "lookup", invalidators={"replace": "key", "reload": "whole"})

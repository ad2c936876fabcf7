"""What `make fuzz` once found in the trusted half's handling of OCalls."""

import subprocess

from helpers.support import PROGRAMS, ROOT, facts


def test_a_post_reads_nothing_of_a_graph_whose_thread_has_ended(tmp_path):
    target = tmp_path / "target"
    sources = [*(ROOT / "hotcall/trusted").glob("*.c"), PROGRAMS / "fuzz/ended_graph.c"]
    flags = [f"-I{ROOT / each}" for each in ("hotcall/include", "edl/abi", "toolchain/sim/include")]
    subprocess.run(["gcc", *flags, *sources, "-o", target], check=True)
    assert facts(subprocess.check_output([target], text=True)) == {"is_posted": 1, "position": 0}

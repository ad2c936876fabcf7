"""Stands in for sgx_edger8r: it takes the same options, and writes the simulator's bridges."""

import argparse
from pathlib import Path

from callfold.edl import read_edl
from callfold.toolchain import sim_bridges

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--trusted", action="store_true")
    parser.add_argument("--untrusted", action="store_true")
    parser.add_argument("--search-path", action="append", type=Path, default=[])
    parser.add_argument("edl", type=Path)
    options = parser.parse_args()
    side = "_t" if options.trusted else "_u"
    for name, text in sim_bridges.generate(read_edl(options.edl, options.search_path)).items():
        if Path(name).stem.endswith(side):
            Path(name).write_text(text)

"""Open vSwitch with its flow tables in an enclave."""

from pathlib import Path

ROOM = Path(__file__).resolve().parent
EDL = ROOM / "enclave" / "flowtable.edl"
HINTS = ROOM / "enclave" / "flowtable.hints.toml"

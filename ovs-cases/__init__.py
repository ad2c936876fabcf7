"""Open vSwitch with its flow tables in an enclave."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent
EDL = ROOT / "enclave" / "flowtable.edl"
HINTS = ROOT / "enclave" / "flowtable.hints.toml"

"""The examples do their real work, and callfold finds in each what its study found."""

import re
import shutil
import struct
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from callfold.errors import CallfoldError
from callfold.examples import EXAMPLES
from callfold.examples.traffic import FRAMES
from callfold.store import read_plan, read_trace
from callfold.store.trace.call_table import SERVICE
from helpers.support import CALLFOLD, ROOT, callfold, callfold_json

pytestmark = pytest.mark.slow

KEY = b"callfold's example: not a secret"
FILE_HEADER = 24


@dataclass
class Demo:
    out: Path
    shown: str

    def patterns(self, kind):
        found = report(self.out)["patterns"]
        return {(each["function"], *each["calls"]) for each in found if each["kind"] == kind}

    def suggestions(self):
        return read_plan(self.out / "plan.toml").suggestions

    def replays_alike(self):
        return bool(re.search(r"^plan .* same$", self.shown, re.MULTILINE))

    def run(self, *arguments):
        command = [self.out / "app", self.out / "enclave.signed.so", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)


@cache
def report(out):
    return callfold_json("report", out / "trace.db")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    @cache
    def run(name):
        out = tmp_path_factory.mktemp(name) / "a b"
        return Demo(out, callfold("demo", name, "-o", out).stdout)

    return run


def frames(capture):
    """Each frame, by its time."""
    data, offset, found = capture.read_bytes(), FILE_HEADER, {}
    while offset < len(data):
        _, time, length, _ = struct.unpack_from("<4I", data, offset)
        offset += 16 + length
        found[time] = data[offset - length : offset]
    return found


def has_valid_checksum(ip):
    return sum(struct.unpack_from("!10H", ip)) % 0xFFFF == 0


def test_tls_polls_as_in_its_study(demo):
    tls = demo("tls")
    assert "flooded 400 of 1000 packets, and found nothing to read 950 times" in tls.shown
    empty_receive = ("tls_get_state", "tls_read", "tls_get_error")
    assert tls.patterns("polling") == {("run_switch", *empty_receive)}
    assert ("receive_message", *empty_receive) in tls.patterns("sequence")
    assert ("send_message", "tls_get_state", "tls_write") in tls.patterns("sequence")
    assert "run_switch" not in {each.function for each in tls.suggestions()}
    assert tls.replays_alike()


def test_kv_has_oversized_buffers_and_mergeable_calls(demo):
    kv = demo("kv")
    assert kv.shown.count("125 of 125 replies were right") == 4
    assert kv.patterns("oversized-buffer") == {
        ("serve_request", "kv_from_client"),
        ("serve_request", "kv_from_store"),
    }
    calls = ("kv_is_open", "kv_from_client", "kv_from_store", "kv_charge")
    assert ("serve_request", *calls) in kv.patterns("sequence")
    assert kv.replays_alike()


def test_the_source_alone_folds_the_flows_fivefold(demo, tmp_path):
    out, trace, plan = demo("flows").out, tmp_path / "trace.db", tmp_path / "plan.toml"
    source, app = ROOT / "examples/flows", [out / "app", out / "enclave.signed.so"]
    callfold("record", "--edl", source / "flows.edl", "-o", trace, "--", *app)
    advice = callfold_json("suggest", trace, "--source", source, "-o", plan)
    left = advice["transitions"] - advice["enabled"]["transitions_saved"]
    assert advice["transitions"] >= 5 * left
    folded = tmp_path / "folded.db"
    done = callfold("record", "-o", folded, "--", *CALLFOLD, "run", plan, "--", *app)
    assert done.stdout == demo("flows").run().stdout
    routes = read_trace(folded).table.switchless
    assert advice["transitions"] >= 5 * sum(route != SERVICE for route in routes) > 0


def test_the_source_alone_patches_the_ledger_in_cxx_fivefold(demo, tmp_path):
    ledger, source, built = demo("ledger"), tmp_path / "ledger", tmp_path / "built"
    for name in ("ledger", "common"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    callfold("patch", ledger.out / "plan.toml", "--source", source, "-o", tmp_path / "fold.patch")
    subprocess.run(["patch", "-p1", "-i", tmp_path / "fold.patch"], cwd=source, check=True)
    sources = ["--enclave", source / "enclave.cpp", "--app", source / "app.cpp"]
    callfold("build", "--edl", source / "ledger.edl", *sources, "-o", built)
    app, folded = [built / "app", built / "enclave.signed.so"], tmp_path / "folded.db"
    assert callfold("record", "-o", folded, "--", *app).stdout == ledger.run().stdout
    before, after = (
        read_trace(path).table.switchless for path in (ledger.out / "trace.db", folded)
    )
    assert len(before) >= 5 * sum(route != SERVICE for route in after) > 0


def test_a_call_for_each_packet_is_a_loop(demo):
    packets = demo("packets")
    assert packets.patterns("loop") == {("forward_frames", "packets_forward")}
    # Its source shows that a graph would hold frames back, so the plan promises none.
    options = *EXAMPLES["packets"].suggest_options(), "--explain", "forward_frames"
    why = callfold("suggest", packets.out / "trace.db", *options).stdout
    assert "its rounds are not known before the first" in " ".join(why.split())
    assert {each.kind for each in packets.suggestions()} <= {"switchless"}


def test_rings_leave_nothing_to_fold(demo):
    ring = demo("packets-ring")
    assert not ring.suggestions()
    assert "nothing to replay" in ring.shown.splitlines()[-1]
    assert frames(ring.out / "forwarded.pcap") == frames(demo("packets").out / "forwarded.pcap")


def test_packets_are_routed_balanced_and_encrypted(demo):
    out = demo("packets").out
    received, sent = frames(out / "generated/traffic.pcap"), frames(out / "forwarded.pcap")
    blocked = bytes([203, 0, 113])
    assert len(received) == FRAMES
    assert list(sent) == [t for t, f in received.items() if f[22] > 1 and f[30:33] != blocked]

    servers = defaultdict(set)
    for time, frame in sent.items():
        original, outer, esp = received[time][14:], frame[14:34], frame[34:]
        text = ChaCha20Poly1305(KEY).decrypt(bytes(4) + esp[8:16], esp[16:], esp[:8])
        inner = text[: -2 - text[-2]]
        assert has_valid_checksum(outer)
        assert has_valid_checksum(inner)
        assert (inner[8], inner[12:]) == (original[8] - 1, original[12:])
        servers[inner[12:24]].add(outer[16:])
    assert {len(of_flow) for of_flow in servers.values()} == {1}
    assert len(set().union(*servers.values())) == 7


@pytest.mark.parametrize("name", ["packets", "packets-ring"])
def test_bad_frames_are_dropped_and_bad_captures_named(demo, name, tmp_path):
    example, capture = demo(name), tmp_path / "in.pcap"
    generated = example.out / "generated/traffic.pcap"
    header, good = generated.read_bytes()[:FILE_HEADER], frames(generated)[10]
    bad = [b"", good[:30], good[:-1], good + bytes(2000), good[:30] + b"\xff" + good[31:]]
    records = b"".join(struct.pack("<4I", 0, 0, len(f), len(f)) + f for f in [*bad, good])

    capture.write_bytes(header + records)
    done = example.run(capture, tmp_path / "out.pcap")
    assert done.stdout == "received 6 frames, forwarded 1, dropped 5\n"
    for damaged in (header + records[:-1], b"not a capture"):
        capture.write_bytes(damaged)
        done = example.run(capture, tmp_path / "out.pcap")
        assert (done.returncode, "cannot read the capture" in done.stderr) == (1, True)


def test_a_capture_is_not_ignored_or_overwritten(tmp_path):
    capture = tmp_path / "forwarded.pcap"
    capture.touch()
    assert "reads no capture" in callfold("demo", "kv", "--pcap", capture, status=2).stderr
    done = callfold("demo", "packets", "--pcap", capture, "-o", tmp_path, status=2)
    assert "would overwrite" in done.stderr


def test_a_missing_library_is_named_by_its_package(tmp_path):
    (library,) = EXAMPLES["tls"].enclave_libraries
    example = replace(EXAMPLES["tls"], enclave_libraries=(replace(library, binary=tmp_path / "a"),))
    with pytest.raises(CallfoldError, match="apt-get install libbearssl-dev"):
        example.build_options()


@pytest.mark.parametrize("name", ["flows", "kv"])
def test_each_suggestion_saves_exactly_the_transitions_that_were_predicted(demo, name):
    out = demo(name).out
    result = callfold_json("replay", out / "trace.db", out / "plan.toml", "--rounds", 1)
    for variant in result["variants"][1:]:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], variant["name"]
    assert result["variants"][-1]["transitions_saved"] > 0

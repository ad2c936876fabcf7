"""A trace in Perfetto's protobuf format: a track for each thread, and a slice for each call."""

from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace as Packets
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent

from callfold.progress import Progress
from callfold.store import Call, Frame, Thread, Trace
from callfold.ui import values
from callfold.ui.text import plain

_SEQUENCE = 1
_PACKETS_A_WRITE = 4096  # a file of them is just such messages, one after another
_LARGEST_ID = (1 << 31) - 1


def write_perfetto(trace: Trace, path: Path, progress: Progress) -> None:
    tracks = {thread: uuid for uuid, thread in enumerate(trace.table.threads, 1)}
    packets = Packets()
    _describe(packets, tracks, trace.command[0] if trace.command else "")
    origin = min(int(trace.table.start.min(initial=0)), 0)
    with path.open("wb") as file:
        for call, place in values.placed_calls(trace.table, progress):
            _add_slice(packets, call, place, tracks[call.thread], origin)
            if len(packets.packet) >= _PACKETS_A_WRITE:
                file.write(packets.SerializeToString())
                packets = Packets()
        file.write(packets.SerializeToString())


def _describe(packets: Packets, tracks: dict[Thread, int], program: str) -> None:
    for uuid, pid in enumerate({_id(thread.pid) for thread in tracks}, len(tracks) + 1):
        track = packets.packet.add().track_descriptor
        track.uuid, track.process.pid, track.process.process_name = uuid, pid, plain(program)
    for thread, uuid in tracks.items():
        track = packets.packet.add().track_descriptor
        track.uuid, track.thread.pid, track.thread.tid = uuid, _id(thread.pid), _id(thread.tid)
        track.thread.thread_name = plain(thread.name or "")


def _id(number: int | None) -> int:
    """Perfetto takes 0 for the kernel's idle task, and an imported trace has no real ids."""
    return int(number) if number and 0 < number <= _LARGEST_ID else _LARGEST_ID


def _add_slice(packets: Packets, call: Call, place: Frame, track: int, origin: int) -> None:
    def add(time: int, kind: "TrackEvent.Type.ValueType") -> TrackEvent:
        event = packets.packet.add(timestamp=time, trusted_packet_sequence_id=_SEQUENCE).track_event
        event.type, event.track_uuid = kind, track
        return event

    begin = add(call.start - origin, TrackEvent.TYPE_SLICE_BEGIN)
    begin.name = plain(call.name)
    begin.categories.extend([plain(call.function.kind), *["switchless"] * call.switchless])
    notes = {f"argument {name}": value for name, value in values.arguments(call).items()}
    notes |= {"result": values.result(call), "status": values.outcome(call)}
    notes |= {"function": place.function, "line": place.position}
    for name, text in notes.items():
        if text:
            begin.debug_annotations.add(name=plain(name), string_value=plain(text))
    if call.duration is not None:
        add(max(call.end, call.start) - origin, TrackEvent.TYPE_SLICE_END)

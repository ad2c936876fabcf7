"""Exports Perfetto's protobuf format, with a track for each thread and a slice for each call."""

from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, TrackEvent
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace as Packets

from callfold.analyzer.metrics.exits import CallExits
from callfold.analyzer.metrics.working_sets import working_sets
from callfold.progress import Progress
from callfold.store import Call, Frame, Thread, Trace
from callfold.store.trace.memory_use import ExitCauses
from callfold.ui.display import call_text
from callfold.ui.display.text import plain
from callfold.ui.report.memory_figures import working_set_names

_SEQUENCE = 1
# Concatenated protobuf messages read as one message, so the file can be written in parts.
_PACKETS_A_WRITE = 4096
_LARGEST_ID = (1 << 31) - 1


def write_perfetto(trace: Trace, path: Path, progress: Progress) -> None:
    tracks = {thread: uuid for uuid, thread in enumerate(trace.table.threads, 1)}
    packets = Packets()
    _describe_tracks(packets, tracks, trace.program)
    origin = min(int(trace.table.start.min(initial=0)), 0)
    _add_working_sets(packets, trace, origin)
    exits = CallExits(trace)
    with path.open("wb") as file:
        for call, place in call_text.placed_calls(trace.table, progress):
            _add_slice(packets, call, place, exits.of(call.id), tracks[call.thread], origin)
            if len(packets.packet) >= _PACKETS_A_WRITE:
                file.write(packets.SerializeToString())
                packets = Packets()
        file.write(packets.SerializeToString())


def _describe_tracks(packets: Packets, tracks: dict[Thread, int], program: str) -> None:
    for uuid, pid in enumerate({_id(thread.pid) for thread in tracks}, len(tracks) + 1):
        track = packets.packet.add().track_descriptor
        track.uuid, track.process.pid, track.process.process_name = uuid, pid, plain(program)
    for thread, uuid in tracks.items():
        track = packets.packet.add().track_descriptor
        track.uuid, track.thread.pid, track.thread.tid = uuid, _id(thread.pid), _id(thread.tid)
        track.thread.thread_name = plain(thread.name or "")


def _add_working_sets(packets: Packets, trace: Trace, origin: int) -> None:
    """Adds a counter track for each working set.

    `packets` must hold only the descriptors of the earlier tracks, since the new tracks' uuids
    continue from its length.
    """
    found = working_sets(trace.memory.samples)
    named = zip(working_set_names(found), found, strict=True)
    for uuid, (name, working_set) in enumerate(named, len(packets.packet) + 1):
        track = packets.packet.add().track_descriptor
        track.uuid, track.name = uuid, plain(f"Working set of {name}, on {trace.backend}")
        track.counter.unit = CounterDescriptor.UNIT_SIZE_BYTES
        steps = [(sample.start, sample.touched_bytes) for sample in working_set.samples]
        for time, value in [*steps, (working_set.samples[-1].end, 0)]:
            packet = packets.packet.add(timestamp=time - origin)
            packet.trusted_packet_sequence_id = _SEQUENCE
            event = packet.track_event
            event.type, event.track_uuid, event.counter_value = TrackEvent.TYPE_COUNTER, uuid, value


def _id(number: int | None) -> int:
    """Returns a pid or tid that Perfetto can use, or a stand-in for a missing or invalid one.

    An imported trace has no real ids, and Perfetto would take 0 for the kernel's idle task.
    """
    return int(number) if number and 0 < number <= _LARGEST_ID else _LARGEST_ID


def _add_slice(
    packets: Packets, call: Call, place: Frame, exits: ExitCauses | None, track: int, origin: int
) -> None:
    def add(time: int, kind: "TrackEvent.Type.ValueType") -> TrackEvent:
        event = packets.packet.add(timestamp=time, trusted_packet_sequence_id=_SEQUENCE).track_event
        event.type, event.track_uuid = kind, track
        return event

    begin = add(call.start - origin, TrackEvent.TYPE_SLICE_BEGIN)
    begin.name = plain(call.name)
    begin.categories.append(plain(call.function.kind))
    if call.switchless:
        begin.categories.append("switchless")
    notes = {f"argument {name}": value for name, value in call_text.arguments(call).items()}
    notes |= {"result": call_text.result(call), "status": call_text.outcome(call.status)}
    notes |= {"function": place.function, "line": place.position}
    for name, text in notes.items():
        if text:
            begin.debug_annotations.add(name=plain(name), string_value=plain(text))
    if exits is not None:
        begin.debug_annotations.add(name="page faults", uint_value=exits.page_faults)
        begin.debug_annotations.add(name="preemptions", uint_value=exits.preemptions)
        begin.debug_annotations.add(name="asynchronous exits, at least", uint_value=sum(exits))
    if call.duration is not None:
        add(max(call.end, call.start) - origin, TrackEvent.TYPE_SLICE_END)

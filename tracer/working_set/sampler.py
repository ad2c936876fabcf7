"""Samples the working set of each enclave, in a thread of the recorder."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from callfold.store.trace.writing.trace_writer import TraceWriter
from callfold.tracer.collector.collector import Collector
from callfold.tracer.record_options import RecordOptions
from callfold.tracer.targets.target import RecordingTarget
from callfold.tracer.working_set.enclave_ranges import enclave_ranges
from callfold.tracer.working_set.process_pages import ProcessPages
from callfold.tracer.working_set.sample_requests import Event, Requests, SampleRequest

_POLL_SECONDS = 0.002
_FORBIDDEN = (
    "the recorder may not read the process's memory, which takes the rights of a debugger; "
    "record as root, or start the program under `callfold record` as its own user"
)


class _Sample(NamedTuple):
    """A row of the trace's `working_sets`."""

    enclave: int
    pid: int
    start: int
    duration: int
    touched_bytes: int
    huge_bytes: int

    @property
    def end(self) -> int:
        return self.start + self.duration


class _Enclave(NamedTuple):
    number: int
    ranges: list[range]


@dataclass
class _Process:
    """A sampled process. Clearing acts on a whole process, so its enclaves share their windows."""

    pages: ProcessPages
    enclaves: dict[int, _Enclave] = field(default_factory=dict)  # by the uRTS's enclave id
    cleared_ns: int = 0


class Sampler:
    def __init__(
        self,
        target: RecordingTarget,
        collector: Collector,
        origin_ns: int,
        options: RecordOptions,
        note: Callable[[str], None],
    ) -> None:
        assert options.window
        self._requests = Requests(collector.segment, collector.sampling_offset)
        self._target, self._origin_ns, self._note = target, origin_ns, note
        self._window_ns = round(options.window * 1e9)
        self._kept_ns = options.last * 1e9 if options.last else float("inf")
        self._processes: dict[tuple[int, int], _Process] = {}
        self._samples: deque[_Sample] = deque()
        self._active_ns = 0  # the start of the latest window in which a page was touched
        self._unmeasured: list[str] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ends the open windows. It must be called before the processes leave the session."""
        self._stopping.set()
        self._thread.join()

    def save(self, trace: TraceWriter) -> None:
        trace.add_working_sets(self._samples)
        trace.set_meta("working_set_window_ns", self._window_ns)
        trace.set_meta("working_set_unmeasured", json.dumps(self._unmeasured))

    def _run(self) -> None:
        try:
            while not self._stopping.wait(_POLL_SECONDS):
                for request in self._requests.take():
                    self._serve(request)
                    self._requests.answer(request)
                for key, process in list(self._processes.items()):
                    if time.monotonic_ns() - process.cleared_ns >= self._window_ns:
                        self._next_window(key)
            for key in list(self._processes):
                self._next_window(key)
        finally:
            self._requests.close()  # No process waits for an answer after this.
            for key in list(self._processes):
                self._forget(key)

    def _serve(self, request: SampleRequest) -> None:
        key = request.pid, request.flush_address
        if request.event == Event.FIRST_CALL:
            self._watch(key, request)
        elif key in self._processes:
            enclaves = self._processes[key].enclaves
            if request.event == Event.PROCESS_EXIT or request.eid in enclaves:
                self._next_window(key)
                enclaves.pop(request.eid, None)
            if request.event == Event.PROCESS_EXIT or not enclaves:
                self._forget(key)

    def _watch(self, key: tuple[int, int], request: SampleRequest) -> None:
        """Starts to sample an enclave. Its first window leaves out the pages touched to load it."""
        if key in self._processes:
            self._next_window(key)
        try:
            if key not in self._processes:
                pages = ProcessPages(
                    self._target.locate(request.pid), request.flush_address, self._requests
                )
                self._processes[key] = _Process(pages)
            process = self._processes[key]
            ranges = enclave_ranges(process.pages.pid, request.eid, process.pages.read)
            if not process.enclaves:
                process.pages.clear()
                process.cleared_ns = time.monotonic_ns()
            process.enclaves[request.eid] = _Enclave(request.enclave, ranges)
        except Exception as error:  # A strange uRTS must not end the sampling of the others.
            self._explain(error)
            if key in self._processes and not self._processes[key].enclaves:
                self._forget(key)

    def _next_window(self, key: tuple[int, int]) -> None:
        process = self._processes[key]
        enclaves, pid = list(process.enclaves.values()), process.pages.pid
        try:
            usages = process.pages.usage([enclave.ranges for enclave in enclaves])
            start = process.cleared_ns - self._origin_ns
            duration = time.monotonic_ns() - process.cleared_ns
            for enclave, usage in zip(enclaves, usages, strict=True):
                if usage:
                    self._keep(_Sample(enclave.number, pid, start, duration, *usage))
            process.pages.clear()
            process.cleared_ns = time.monotonic_ns()
        except OSError as error:
            if not isinstance(error, ProcessLookupError | FileNotFoundError):
                self._explain(error)
            self._forget(key)

    def _keep(self, sample: _Sample) -> None:
        """Stores a sample. With `--last`, the samples that stay are those around the enclave's
        latest activity, however long it is idle afterwards."""
        if sample.touched_bytes:
            self._active_ns = max(self._active_ns, sample.start)
        if sample.start - self._active_ns <= self._kept_ns:
            self._samples.append(sample)
        while self._samples and self._active_ns - self._samples[0].end > self._kept_ns:
            self._samples.popleft()

    def _forget(self, key: tuple[int, int]) -> None:
        if process := self._processes.pop(key, None):
            process.pages.close()

    def _explain(self, error: Exception) -> None:
        reason = str(error)
        if isinstance(error, PermissionError):
            reason = _FORBIDDEN
        elif isinstance(error, ProcessLookupError | FileNotFoundError):
            reason = "its process has ended, or cannot be seen from the recorder's namespace"
        sentence = f"The working set of an enclave was not measured: {reason}."
        if sentence not in self._unmeasured:
            self._unmeasured.append(sentence)
            self._note(sentence)

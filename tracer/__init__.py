"""Records a program's ECalls and OCalls into a trace.

There are four parts. The *tracer* (preload/) is a library in the traced program, where each thread
appends records to a ring buffer of its own. The *collector* (collector/) is a process that moves
those records into SQLite. The shared memory between the two is a *session* (session.h). The
*injector* (injector/) loads the tracer into a process that is already running. The *recorder* is
this Python package: it starts the other parts, and adds names and symbols to the trace.
"""

from callfold.tracer.record_options import RecordOptions
from callfold.tracer.recording import Recording, record

__all__ = ["RecordOptions", "Recording", "record"]

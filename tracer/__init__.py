"""Records a program's ECalls and OCalls into a trace."""

from callfold.tracer.options import Options
from callfold.tracer.record import Recording, record

__all__ = ["Options", "Recording", "record"]

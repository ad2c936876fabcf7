"""The full-screen views. Long work runs in child processes, so that keys never wait for it."""

import os

# Textual reads this when it is imported. Other keys begin with an escape byte, so it holds a lone
# one back, by default for as long as a key may take altogether.
os.environ.setdefault("ESCDELAY", "40")

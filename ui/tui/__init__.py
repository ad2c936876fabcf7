"""The full-screen views. Long work runs in child processes, so that keys never wait for it."""

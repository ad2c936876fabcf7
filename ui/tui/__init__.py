"""The full-screen apps, `ui` and `top`. Long work runs in child processes, so keys never wait."""

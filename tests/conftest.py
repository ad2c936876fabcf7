import signal

import pytest

from support import build_program

# In a background job it is ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Builds a test program on the selected backend, once for each set of options."""
    built = {}

    def build(name, *cflags, **options):
        key = repr((name, cflags, options))
        if key not in built:
            built[key] = build_program(name, tmp_path_factory.mktemp(name), cflags, **options)
        return built[key]

    return build

from functools import cache

import pytest

from callfold.ovs.builds.switch_build import build_switch
from callfold.ovs.builds.switch_variants import build_variant
from callfold.ovs.switch import Switch


@pytest.fixture(scope="session")
def sgx_build():
    return build_switch()


@pytest.fixture(scope="session")
def baseline_build():
    return build_switch(baseline=True)


def running(build, directory):
    with Switch(build, directory) as switch:
        yield switch
        assert switch.pid is not None, "the switch died"
    # An orderly exit destroys every rule and bridge, and the enclave refuses any that is misused.
    assert "|EMER|" not in switch.log.read_text()


@pytest.fixture
def switch(sgx_build, tmp_path):
    yield from running(sgx_build, tmp_path / "sgx")


@pytest.fixture
def baseline(baseline_build, tmp_path):
    yield from running(baseline_build, tmp_path / "baseline")


@pytest.fixture(scope="session")
def built():
    return cache(build_variant)


@pytest.fixture
def variant(request, built, tmp_path):
    """The running switch that an indirect parameter names."""
    yield from running(built(request.param), tmp_path / request.param)

import shutil

import pytest

from callfold.toolchain import EnclaveSpec, build_enclave
from helpers.support import PROGRAMS, callfold


@pytest.fixture(scope="session")
def ledger(programs):
    return programs("ledger", ldflags=("-ldl",))


@pytest.fixture(scope="session")
def planned(ledger, tmp_path_factory):
    """The ledger's trace and plan. Tests must change neither."""
    folder = tmp_path_factory.mktemp("planned")
    trace, plan = folder / "trace.db", folder / "plan.toml"
    ledger.record(trace, "busy", ledger.enclave, options=["--lossless"])
    callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    return trace, plan


@pytest.fixture
def edited(tmp_path):
    """Copies the ledger's source to another folder, with one change."""

    def edit(old="", new="", name="ledger"):
        source = shutil.copytree(PROGRAMS / name, tmp_path / "another folder", dirs_exist_ok=True)
        files = (source / f"{name}.edl", next(source.glob("enclave.c*")))
        assert any(old in file.read_text() for file in files)
        for file in files:
            file.write_text(file.read_text().replace(old, new))
        return EnclaveSpec(files[0], files[1:])

    return edit


@pytest.fixture
def with_fee(edited, tmp_path):
    """An enclave with the ledger's EDL, in which the cached call has an effect."""
    spec = edited("return accounts[account & 7];", "return accounts[account & 7]--;")
    return build_enclave(spec, tmp_path / "with fee").enclave

import pytest

from callfold.edl import lay_out, read_edl


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into an empty working folder, and gives its relative path."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path.relative_to(tmp_path)

    return write_file


@pytest.fixture
def read(write):
    """Reads an EDL file with this between its outer braces."""
    return lambda body: read_edl(write("e.edl", f"enclave {{ {body} }};"))


@pytest.fixture
def layout(read):
    return lambda body: lay_out(read(body))

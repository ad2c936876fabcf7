"""The cache of compiled libraries never serves a stale one."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from callfold.toolchain.archives import build_archive
from callfold.toolchain.tools import compiler


class Library:
    """One function, named by a header, and a compiler that counts its runs."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.header, self.source, self.cc = (folder / name for name in ("name.h", "one.c", "cc"))
        self.header.write_text("#define NAME first_name\n")
        self.source.write_text('#include "name.h"\nint NAME(void) { return 1; }\n')
        count = 'case "$*" in *" -c "*) echo >>"$0.runs";; esac'
        self.cc.write_text(f'#!/bin/sh\n{count}\nexec {shlex.join(compiler([]))} "$@"\n')
        self.cc.chmod(0o755)

    def build(self, *flags, name="one.a"):
        return build_archive([self.source], flags, self.folder / name).read_bytes()

    @property
    def runs(self):
        return len(self.cc.with_suffix(".runs").read_text())


@pytest.fixture
def library(tmp_path, monkeypatch):
    folder = tmp_path / "a b#é$"
    folder.mkdir()
    made = Library(folder)
    monkeypatch.setenv("CALLFOLD_CACHE", str(made.cache))
    monkeypatch.setenv("CC", shlex.quote(str(made.cc)))
    return made


def test_the_same_library_is_compiled_once(library):
    assert library.build() == library.build()
    assert library.runs == 1


def test_a_changed_header_replaces_the_entry_even_with_its_old_size_and_date(library):
    assert b"first_name" in library.build()
    before = library.header.stat()
    library.header.write_text("#define NAME other_name\n")
    os.utime(library.header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert b"other_name" in library.build()
    assert len(list(library.cache.glob("archives/*"))) == 1


def test_other_flags_or_another_compiler_compile_again(library):
    library.build()
    assert b"flag_name" in library.build("-Dfirst_name=flag_name")
    library.cc.write_text(library.cc.read_text() + "# upgraded\n")
    library.build()
    assert library.runs == 3


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"", lambda _: b"[1]\n"])
def test_a_damaged_entry_is_not_used(library, damage):
    library.build()
    (entry,) = library.cache.glob("archives/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert b"first_name" in library.build()
    assert library.runs == 2


def test_a_cache_that_cannot_be_written_is_done_without(library):
    library.cache.touch()
    assert b"first_name" in library.build()


def test_builds_at_the_same_time_all_get_a_whole_library(library):
    with ThreadPoolExecutor(4) as pool:
        built = list(pool.map(lambda n: library.build(name=f"{n}.a"), range(4)))
    assert all(b"first_name" in each for each in built)
    assert library.build() in built
